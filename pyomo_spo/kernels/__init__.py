"""Compiled loops: arrays in, arrays out. Numba is imported, and a kernel compiled or loaded, when it is first used."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from pyomo_spo.clock import holding_ctrl_c

if TYPE_CHECKING:
    from pyomo_spo.kernels.gibbs import mean_lengths
    from pyomo_spo.kernels.lines import walk_lines
    from pyomo_spo.kernels.paths import shortest_paths
    from pyomo_spo.kernels.selection import choose, soft_choice
    from pyomo_spo.kernels.simplex.batch import solve_samples
    from pyomo_spo.kernels.simplex.tableau import walk_to_optima

__all__ = ["choose", "mean_lengths", "shortest_paths", "soft_choice", "solve_samples", "walk_lines", "walk_to_optima"]

_MODULES = {
    "choose": "selection",
    "mean_lengths": "gibbs",
    "shortest_paths": "paths",
    "soft_choice": "selection",
    "solve_samples": "simplex.batch",
    "walk_lines": "lines",
    "walk_to_optima": "simplex.tableau",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Training goes on after Ctrl-C, and Numba stays broken if its import is cut short.
    with holding_ctrl_c():
        return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name))
