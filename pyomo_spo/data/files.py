"""The file format of saved objects: versioned JSON with a checksum, written atomically."""

from __future__ import annotations

import hashlib
import json
import os
import stat
import uuid
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Columns

FORMAT = "pyomo_spo"
VERSION = 3
"""The newest that can be read. A file is written in the oldest version that holds it."""

PathLike = str | os.PathLike[str]
T = TypeVar("T")


def _checksum(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()


def file_name(path: object) -> str:
    """``path`` as text."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The path must be text or a Path, not a {type(path).__name__}. Pass the path of the file.")
    return os.fsdecode(path)


def _replaceable(name: str) -> os.stat_result | None:
    """The status of the file that saving to ``name`` would replace, if there is one.

    Replacing takes only the right to write to the folder, so the file's own protection is checked here.
    """
    try:
        earlier = os.stat(name)
    except FileNotFoundError:
        if os.path.basename(name):
            return None
        raise
    if not stat.S_ISREG(earlier.st_mode):
        raise InputError(f"Cannot write {name}: it is a folder, a pipe or a device. Name a file.")
    # The superuser has access to everything, but a file that nobody may write to is meant to stay.
    if not (os.access(name, os.W_OK) and earlier.st_mode & (stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH)):
        raise InputError(f"Cannot write {name}: it is write-protected. Make it writable, or name another file.")
    return earlier


def _inherit(file: Path, earlier: os.stat_result) -> None:
    """Give ``file`` the permissions of an ``earlier`` one, and its group and owner as far as the user may."""
    if os.name == "posix":
        with suppress(OSError):
            os.chown(file, -1, earlier.st_gid)
            os.chown(file, earlier.st_uid, -1)
    file.chmod(stat.S_IMODE(earlier.st_mode))


def write(path: PathLike, kind: str, content: Mapping[str, Any], version: int = 1) -> None:
    """Save ``content``. A failure leaves an earlier file at ``path`` as it was."""
    document = {"format": FORMAT, "version": version, "kind": kind, "sha256": _checksum(content)}
    text = json.dumps({**document, "content": content}, indent=1)
    name = file_name(path)
    target = Path(os.path.realpath(name))
    scratch = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        earlier = _replaceable(name)
        try:
            with scratch.open("x", encoding="utf-8") as file:
                if earlier is not None:
                    _inherit(scratch, earlier)
                file.write(text + "\n")
                file.flush()
                os.fsync(file.fileno())
            os.replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"Cannot write {name}: {error.strerror or error}. "
            "Name a file in a folder that exists and that you may write to."
        ) from error


def read(path: PathLike, readers: Mapping[str, Callable[[Any], T]]) -> T:
    """Open a file that ``write`` made, with the reader for its kind."""
    name = file_name(path)

    def damaged(cause: object) -> InputError:
        return InputError(
            f"{name} is damaged, or is not a file that pyomo_spo saved: {cause}. "
            "Restore it from a copy, or save it again."
        )

    try:
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
    except (ValueError, RecursionError) as error:
        raise damaged(f"it is not JSON ({error})") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise damaged("its format mark is missing")
    version, kind = document.get("version"), document.get("kind")
    if type(version) is not int or version < 1:
        raise damaged(f"its format version is {version!r}")
    if version > VERSION:
        raise InputError(
            f"{name} has format version {version}, and this release reads up to {VERSION}. Upgrade pyomo_spo."
        )
    if not isinstance(kind, str) or kind not in readers:
        raise InputError(f"{name} holds a {kind!r}. Name a file that holds one of: {', '.join(readers)}.")
    try:
        if document["sha256"] != _checksum(document["content"]):
            raise ValueError("its checksum does not match its content")
        return readers[kind](document["content"])
    except KeyError as error:
        raise damaged(f"the field {error} is missing") from error
    except (TypeError, ValueError) as error:
        raise damaged(str(error).rstrip(".")) from error


def encode_columns(columns: Columns) -> dict[str, Any]:
    """Columns as JSON. A label that JSON cannot hold, such as a date, is kept as its text."""

    def is_plain(label: Hashable) -> bool:
        if isinstance(label, tuple):
            return all(map(is_plain, label))
        return label is None or isinstance(label, str | int | float)

    labels = [label if is_plain(label) else str(label) for label in columns.labels]
    content = {"labels": labels, "names": list(columns.names), "optional": sorted(columns.optional)}
    # The names of several sets tell which level of a table is which.
    return content | ({"sets": list(columns.sets)} if columns.sets else {})


def decode_columns(content: Mapping[str, Any]) -> Columns:
    """The inverse of ``encode_columns``."""

    def label(item: Any) -> Hashable:
        return tuple(map(label, item)) if isinstance(item, list) else item

    labels, names = tuple(map(label, content["labels"])), tuple(content["names"])
    if len(set(labels)) != len(names) or len(labels) != len(names):
        raise ValueError("its labels repeat, or do not match its names")
    return Columns(labels, names, frozenset(content.get("optional", ())), tuple(content.get("sets", ())))
