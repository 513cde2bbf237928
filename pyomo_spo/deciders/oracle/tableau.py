"""A dense tableau of one small polytope, which goes quickly from the optimum of some costs to that of the next."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pyomo_spo import kernels
from pyomo_spo.core.budget import enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.oracle.stack import Stack
from pyomo_spo.kernels.layouts import floats, indices, table
from pyomo_spo.kernels.simplex.arrays import AT_LOWER, BASIC
from pyomo_spo.lp.matrices import with_entries

# It pays up to this many entries, and for at least this many solves.
_ENTRIES, _SOLVES = 1_000_000, 24
# It is made afresh for each run of this many solves, so that its rounding does not add up.
_RUN = 256


def wants_tableau(stack: Stack, solves: int) -> bool:
    """Whether a tableau would save time on so many ``solves`` that have no basis."""
    count, width = stack.outline.rows.shape
    return stack.is_one_polytope and 0 < count * (count + width) <= _ENTRIES and solves >= _SOLVES


def _runs(stack: Stack, start: Array, solves: int, *, fixed: bool) -> Iterator[tuple[slice, tuple[Array, ...]]]:
    """Each run with a fresh state at the feasible basis ``start``. Quantities that cannot move count if ``fixed``."""
    lower, upper = stack.bounds[0]
    count = stack.outline.rows.shape[0]
    columns = np.hstack([stack.first.rows.toarray(), np.eye(count)])
    basic, bound = start == BASIC, np.where(start == AT_LOWER, lower, upper)
    directions = np.where(start == AT_LOWER, 1.0, -1.0) * ((lower < upper) & np.isfinite(bound))
    nonbasic = ~basic if fixed else ~basic & (directions != 0)
    values = np.where(basic | np.isinf(bound), 0.0, bound)
    solved = -np.linalg.solve(columns[:, basic], np.column_stack([columns @ values, columns[:, nonbasic]]))
    values[basic] = solved[:, 0]
    # The kernel overwrites the first of the last two rows with the reduced costs.
    tableau = floats(np.vstack([solved[:, 1:], directions[nonbasic], directions[nonbasic]]))
    members = indices(np.r_[np.flatnonzero(basic), np.flatnonzero(nonbasic)])
    room = indices(np.zeros(count + 1))
    for begin in range(0, solves, _RUN):
        enforced().check()
        yield slice(begin, begin + _RUN), (tableau.copy(), members.copy(), values.copy(), stack.bounds[0], room)


def guess_bases(stack: Stack, costs: Array, start: Array) -> Array:
    """(M, quantities) bases that are usually optimal for ``costs`` (M, d), from the feasible basis ``start``."""
    objectives = floats(costs @ with_entries(stack.outline.usage, stack.usage[0]) + stack.known[0])
    bases = np.tile(start, (len(costs), 1))
    objectives /= abs(objectives).max(axis=1, keepdims=True, initial=np.finfo(float).tiny)
    # A quantity that cannot move may leave the basis, and then is not written.
    bases[:, start == BASIC] = AT_LOWER
    for run, state in _runs(stack, start, len(costs), fixed=False):
        kernels.walk_to_optima(state, objectives[run], bases[run])
    return bases


def sweep(stack: Stack, costs: Array, start: Array) -> Array:
    """(M, variables) optima of an LP for ``costs`` (M, d), in the user's units; NaN where one could not be checked."""
    width, costs = stack.outline.rows.shape[1], floats(costs)
    program = (
        table(stack.first.rows),
        table(with_entries(stack.outline.usage, stack.usage[0])),
        stack.known[0],
        floats(np.ones(width) * stack.units),
    )
    decisions, room = np.empty((len(costs), width)), np.empty((3, len(start)))
    for run, state in _runs(stack, start, len(costs), fixed=True):
        kernels.sweep_optima(state, program, costs[run], room, decisions[run])
    return decisions
