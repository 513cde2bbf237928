"""Inner loops: arrays in, arrays out. ``running`` decides when one is compiled."""

from pyomo_spo.kernels.elastic import solve_elastic
from pyomo_spo.kernels.lines import walk_lines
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
    "walk_lines",
    "walk_to_optima",
    "write_cuts",
]
