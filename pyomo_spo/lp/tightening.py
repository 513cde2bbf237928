"""The lower level with tighter bounds and Ms, and the same vertices."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from pyomo_spo.core.tolerances import DATA_ROUNDING
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.propagation import LOOSE, System
from pyomo_spo.lp.units import Units

# Enough for a bound to travel along a long chain of stocks.
_MAX_PASSES = 500

Cutoff = tuple[Array, float]
"""(variables,) coefficients, and a value that they must not pass."""


def conditioned(matrices: Matrices, units: Units) -> Matrices:
    """``matrices`` as a solver should see them: in ``units``, and tightened."""
    return matrices if units.plain else tighten(units.scale(matrices))


def tighten(matrices: Matrices, cutoff: Cutoff | None = None) -> Matrices:
    """A scaled program with the same decisions and sparsity, with no fixed integer in its rows and no needless M.

    With a ``cutoff``, decisions that pass it may be lost.
    """
    given = np.array(matrices.bounds)
    system = System(matrices.rows, np.array(matrices.row_bounds), matrices.integer, matrices.row_units)
    system = limited = system.without_fixed_integers(given)
    if cutoff is not None:
        rows = sparse.csr_array(sparse.vstack([system.rows, sparse.csr_array(cutoff[0][None])]))
        limited = System(rows, np.c_[system.sides, [-np.inf, cutoff[1]]], system.integer)
    bounds, implied = given, limited.implied_bounds(given, _MAX_PASSES, float(DATA_ROUNDING))
    # Where they cross, the solver says that it is infeasible.
    if (implied[0] <= implied[1]).all():
        # A continuous bound stays clear of all decisions, so that it makes no vertex.
        implied += np.where(matrices.integer, 0.0, 1 + abs(implied) / LOOSE) * [[-1], [1]]
        used = matrices.integer | (abs(given - np.nan_to_num(implied)) > LOOSE * abs(implied))
        bounds = np.where(used, implied, given).clip(*given)
        system = system.without_fixed_integers(bounds).with_lower_ms(bounds, least=1.0)
    return replace(matrices, rows=system.rows, row_bounds=tuple(system.sides), bounds=tuple(bounds))
