"""Compiled loops: arrays in, arrays out. Numba is imported, and a kernel compiled or loaded, when it is first used."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from pyomo_spo.core.budget import holding_ctrl_c

if TYPE_CHECKING:
    from pyomo_spo.kernels.elastic import solve_elastic
    from pyomo_spo.kernels.paths import shortest_paths
    from pyomo_spo.kernels.proof.boxes import bound_boxes
    from pyomo_spo.kernels.proof.certificate import check_signs
    from pyomo_spo.kernels.proof.cuts import recall, write_cuts
    from pyomo_spo.kernels.proof.master import solve_master
    from pyomo_spo.kernels.proof.separation import find_conflicts
    from pyomo_spo.kernels.proof.simplices import bound_simplices
    from pyomo_spo.kernels.selection import choose
    from pyomo_spo.kernels.simplex.batch import price_bases, solve_samples
    from pyomo_spo.kernels.simplex.tableau import sweep_optima, walk_to_optima

__all__ = [
    "bound_boxes",
    "bound_simplices",
    "check_signs",
    "choose",
    "find_conflicts",
    "price_bases",
    "recall",
    "shortest_paths",
    "solve_elastic",
    "solve_master",
    "solve_samples",
    "sweep_optima",
    "walk_to_optima",
    "write_cuts",
]

_MODULES = {
    "bound_boxes": "proof.boxes",
    "bound_simplices": "proof.simplices",
    "check_signs": "proof.certificate",
    "choose": "selection",
    "find_conflicts": "proof.separation",
    "price_bases": "simplex.batch",
    "recall": "proof.cuts",
    "shortest_paths": "paths",
    "solve_elastic": "elastic",
    "solve_master": "proof.master",
    "solve_samples": "simplex.batch",
    "sweep_optima": "simplex.tableau",
    "walk_to_optima": "simplex.tableau",
    "write_cuts": "proof.cuts",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Training goes on after Ctrl-C, and Numba stays broken if its import is cut short.
    with holding_ctrl_c():
        return globals().setdefault(name, getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name))
