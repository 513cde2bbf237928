"""Public objects pickle as plain, versioned data, so that no private class is named in a user's file."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Columns

VERSION = 3
"""The two layouts before it had no version. ``pyomo_spo.migration`` reads them."""

_KEY = "pyomo_spo_version"


class Versioned:
    """A mixin. Unless a class says otherwise, its plain data are its attributes."""

    def _to_plain(self) -> dict[str, Any]:
        return dict(vars(self))

    def _from_plain(self, plain: Mapping[str, Any]) -> None:
        vars(self).update(plain)

    def __getstate__(self) -> dict[str, Any]:
        return {_KEY: VERSION, **self._to_plain()}

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        if _KEY not in state:
            upgrade = next((UPGRADES[kind.__name__] for kind in type(self).__mro__ if kind.__name__ in UPGRADES), dict)
            self._from_plain(upgrade(state))
        elif state[_KEY] > VERSION:
            raise InputError(
                f"The pickle has format version {state[_KEY]}, and this release reads up to {VERSION}. "
                "Upgrade pyomo_spo."
            )
        else:
            self._from_plain({name: value for name, value in state.items() if name != _KEY})


UPGRADES: dict[str, Callable[[Mapping[str, Any]], dict[str, Any]]] = {}
"""By the name of a class, what turns its state without a version into plain data."""


def _survives(label: Hashable) -> bool:
    if type(label) is tuple:
        return all(map(_survives, label))
    if label is None or type(label) in (str, int, float):
        return True
    try:
        return bool(pickle.loads(pickle.dumps(label)) == label)
    except Exception:  # Pickling a user's object may raise anything.
        return False


def picklable(label: Hashable) -> Hashable:
    """``label``, or its text if it would not come back from a pickle as an equal label."""
    return label if _survives(label) else str(label)


def plain_columns(columns: Columns) -> tuple[Any, ...]:
    """``columns`` as plain data."""
    return tuple(map(picklable, columns.labels)), columns.names, sorted(columns.optional), columns.sets


def read_columns(plain: tuple[Any, ...]) -> Columns:
    """The inverse of ``plain_columns``."""
    labels, names, optional, sets = plain
    return Columns(labels, names, frozenset(optional), sets)
