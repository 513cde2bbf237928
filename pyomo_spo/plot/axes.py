"""What all pictures share: their axes, their colours, and names as plain text."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from pyomo_spo.core.errors import InputError, SPOError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Users' names may hold $ and _, which mathtext and TeX would read as markup.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
TRAIN, TEST, BOUND = "#0072b2", "#e69f00", "black"


class _MissingMatplotlib(SPOError, ImportError):
    """The extra is not installed."""


def load_pyplot() -> ModuleType:
    try:
        import matplotlib.pyplot as pyplot
    except ImportError as error:
        raise _MissingMatplotlib("Plots need matplotlib. Install it with: pip install matplotlib") from error
    return pyplot


def axes_for(ax: Any, count: int, size: tuple[float, float]) -> list[Axes]:
    pyplot = load_pyplot()
    if ax is None:
        return list(pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0])
    found = list(np.ravel(ax))
    if len(found) != count or not all(isinstance(one, pyplot.Axes) for one in found):
        raise InputError(
            f"ax must be {('one', 'a pair of', count)[min(count, 3) - 1]} matplotlib Axes, as plt.subplots gives."
        )
    return found


def check_kind(name: str, value: object, kind: type, source: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"{name} is a {type(value).__name__}. Pass what {source} returns.")
