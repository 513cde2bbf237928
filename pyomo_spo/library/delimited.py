"""Reading named number columns from delimited text, however a spreadsheet or an editor saved it."""

import csv
import io
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyomo_spo.errors import InputError

_DELIMITERS = ",;\t| "
_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands} '’\xa0\u202f]\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?", re.ASCII)


_NUMBER_BY_DECIMAL_MARK = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_GROUPING = re.compile(r"[^\d.,eE+-]")


@dataclass(frozen=True)
class Columns:
    """Numbers read from a file.

    Attributes
    ----------
    values : ndarray of shape (rows, columns)
        NaN where the file marks a value as missing.
    lines : list of int
        The line of the file that each row came from, counted from 1.
    """

    values: np.ndarray
    lines: list[int]


def read_columns(path: Path, names: Sequence[str]) -> Columns:
    """Read the named columns, which follow a header that may sit below title rows."""
    try:
        # Only ASCII names and numbers are used, so other text need not survive decoding.
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if "\0" in text:
        raise InputError(f"{path} is a workbook, an archive or UTF-16 text. Save it as 'CSV UTF-8'.")
    lines = io.StringIO(text).readlines()
    try:
        header_line, delimiter, header = _find_header(path, lines, names)
        rows = _split_rows(path, lines, header_line, delimiter, header)
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as 'CSV UTF-8'.") from error
    positions = [header.index(_key(name)) for name in names]
    cells = {line: [row[position].strip() for position in positions] for line, row in rows.items()}
    return Columns(_parse_numbers(path, cells, names), list(cells))


def _key(name: str) -> str:
    """Reduce a column name to what survives changes of case, spacing and a leading '#'."""
    return re.sub(r"[\W_]", "", name).casefold()


def _split(line: str, delimiter: str) -> list[str]:
    # One line at a time, so that a stray quote cannot swallow the rows after it.
    line = line.strip() if delimiter == " " else line.rstrip("\n")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(path: Path, lines: list[str], names: Sequence[str]) -> tuple[int, str, list[str]]:
    """Return the header's line number, its delimiter and its keys."""
    keys = {name: _key(name) for name in names}
    closest_line, fewest_absent = 0, list(names)
    for number, line in enumerate(lines, start=1):
        squeezed = _key(line)
        if not any(key in squeezed for key in keys.values()):
            continue
        for delimiter in _DELIMITERS:
            header = [_key(field) for field in _split(line.lstrip("# "), delimiter)]
            absent = [name for name, key in keys.items() if key not in header]
            if not absent:
                for name, key in keys.items():
                    if header.count(key) > 1:
                        raise InputError(f"{path}, line {number}: two columns are named {name}. Remove one.")
                return number, delimiter, header
            if len(absent) < len(fewest_absent):
                closest_line, fewest_absent = number, absent
    if closest_line:
        raise InputError(
            f"{path}, line {closest_line}: the header lacks {', '.join(fewest_absent)}. "
            "Add each such column, or give it that name."
        )
    raise InputError(f"{path} has no header. Add a line that names the columns, with {', '.join(names)}.")


def _split_rows(
    path: Path, lines: list[str], header_line: int, delimiter: str, header: list[str]
) -> dict[int, list[str]]:
    """Return the fields of each line below the header, by line number."""
    named = max(position for position, key in enumerate(header) if key) + 1
    rows = {}
    for number, line in enumerate(lines[header_line:], start=header_line + 1):
        row = _split(line, delimiter)
        # Files that were joined end to end repeat their header.
        if not "".join(row).strip() or (_key(row[0]) == header[0] and list(map(_key, row)) == header):
            continue
        if len(row) < named or "".join(row[len(header) :]).strip():
            raise InputError(
                f"{path}, line {number}: {line.strip()[:60]!r} has {len(row)} fields, and the header has "
                f"{named}. Complete or delete the line, and quote any value that contains {delimiter!r}."
            )
        rows[number] = row
    if not rows:
        raise InputError(f"{path} has no rows below its header on line {header_line}. Export it again.")
    return rows


def _readings(cell: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark that makes it a finite number."""
    if cell.casefold() in _MISSING:
        return dict.fromkeys(_NUMBER_BY_DECIMAL_MARK, math.nan)
    cell = cell.replace("−", "-")
    readings = {}
    for mark, pattern in _NUMBER_BY_DECIMAL_MARK.items():
        if pattern.fullmatch(cell):
            digits = _GROUPING.sub("", cell).replace("," if mark == "." else ".", "")
            value = float(digits.replace(mark, "."))
            if math.isfinite(value):
                readings[mark] = value
    return readings


def _parse_numbers(path: Path, cells: dict[int, list[str]], names: Sequence[str]) -> np.ndarray:
    """Convert all cells with one decimal mark: the one that the unambiguous cells use."""
    readings: dict[str, dict[str, float]] = {}
    first_use: dict[str, str] = {}
    ambiguous = None
    for line, row in cells.items():
        for name, cell in zip(names, row, strict=True):
            if cell in readings:
                continue
            reading = readings[cell] = _readings(cell)
            place = f"line {line}, column {name}: {cell!r}"
            if not reading:
                raise InputError(f"{path}, {place} is not a number. Correct it, or write ? if it is missing.")
            if len(reading) == 1:
                first_use.setdefault(next(iter(reading)), place)
            elif abs(reading["."] - reading[","]) > 0:
                ambiguous = ambiguous or place
    if len(first_use) > 1:
        raise InputError(
            f"{path}, {first_use[',']} has a decimal comma, but {first_use['.']} has a decimal point. "
            "Use one of the two throughout."
        )
    if ambiguous and not first_use:
        raise InputError(
            f"{path}, {ambiguous} may have decimals or a thousands separator, and no other value settles "
            "which. Save the numbers with two decimals and without thousands separators."
        )
    mark = next(iter(first_use), ".")
    return np.array([[readings[cell][mark] for cell in row] for row in cells.values()])
