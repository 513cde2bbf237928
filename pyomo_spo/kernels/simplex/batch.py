"""The kernels that solve one sample after another, each from its own basis or the last, and that price such bases."""

from __future__ import annotations

import numpy as np

from pyomo_spo.kernels.layouts import LARGEST_USAGE, WORST_TIE
from pyomo_spo.kernels.running import flag, inlined, kernel, pasted, routine
from pyomo_spo.kernels.simplex.arrays import (
    AT_LOWER,
    BASIC,
    DOUBTFUL,
    SOLVED,
    TOO_LONG,
    UNKNOWN,
    Array,
    Simplex,
    Tree,
)
from pyomo_spo.kernels.simplex.basis import compute_values, factorise, make_nonbasic, reprice
from pyomo_spo.kernels.simplex.branching import FAILED, close_node, search
from pyomo_spo.kernels.simplex.checking import can_move, fix_to_optimal_face, refine, store_if_feasible
from pyomo_spo.kernels.simplex.pivoting import leaving_row, primal, reoptimise

# The work after which the kernel returns, so that Python can check its budget and Ctrl-C.
_SLICE = 3e7


@inlined
def _row(table: Array, program: int) -> int:
    """A program's row of ``table``, which has a single row if all programs agree."""
    return min(program, len(table) - 1)


@inlined
def _load(lp: Simplex, entries: Array) -> None:
    for k in range(len(lp.matrix)):
        source = lp.matrix[k].source
        lp.matrix[k].value = entries[source] if source < len(entries) else 1.0


@routine
def _price(prices: Array, starts: Array, places: Array, usage: Array, known: Array, costs: Array, sign: float) -> None:
    for j in range(len(known)):
        size = abs(known[j])
        prices[j].cost, prices[j].terms, prices[j].least = sign * known[j], size, size if size else np.inf
    for i in range(len(costs)):
        for k in range(starts[i], starts[i + 1]):
            price, term = prices[places[k]], sign * costs[i] * usage[k]
            price.cost += term
            price.terms += abs(term)
            price.least = min(price.least, abs(term) or np.inf)


@pasted
def _start(lp: Simplex, basis: Array, cold: bool, refactorise: bool) -> None:
    """Start from ``basis`` if it is known, else from the slacks if ``cold``, else from the last basis."""
    quantities, width = lp.quantities, len(lp.quantities) - len(lp.rows)
    for attempt in range(2):
        saved = attempt == 0 and basis[0] != UNKNOWN
        slacks = attempt == 1 or (cold and not saved)
        for j in range(len(quantities)):
            var = quantities[j]
            if saved:
                var.side = basis[j]
            elif slacks:
                var.side = BASIC if j >= width else AT_LOWER
            var.value = var.rise = var.fall = var.alpha = 0.0
            var.waiting = False
            if var.side != BASIC:
                make_nonbasic(var, var.side)
        if not (saved or slacks or refactorise) or factorise(lp):
            break
    compute_values(lp)
    reprice(lp)


@pasted
def _largest_usage(lp: Simplex, starts: Array, places: Array, usage: Array, decision: Array) -> int:
    """With an LP restricted to its optimal face, maximise one usage after another."""
    prices, ties = lp.prices[1], 1
    lp.state[0].aim = 1
    for j in range(len(prices)):
        prices[j].cost = prices[j].terms = 0.0
    for i in range(len(starts) - 1):
        may_move = False
        for k in range(starts[i], starts[i + 1]):
            prices[places[k]].cost, prices[places[k]].terms = -usage[k], abs(usage[k])
            may_move |= can_move(lp.quantities[places[k]])
        if may_move and ties:
            reprice(lp)
            if primal(lp) != SOLVED:
                return DOUBTFUL
            ties = fix_to_optimal_face(lp, flag(False))
        for k in range(starts[i], starts[i + 1]):
            prices[places[k]].cost = prices[places[k]].terms = 0.0
    return SOLVED if refine(lp) == SOLVED and store_if_feasible(lp, decision) else DOUBTFUL


@kernel
def solve_samples(
    solver: tuple[Array, ...],
    tree_arrays: tuple[Array, ...] | None,
    dual: bool | None,
    programs: tuple[Array, ...],
    samples: tuple[Array, ...],
    waiting: Array,
    tie: int,
    budget: float,
) -> int:
    """Solve some of the samples in ``waiting``, from its beginning. Returns how many.

    Parameters
    ----------
    solver, tree_arrays
        Those of a Simplex and a Tree. With None for an LP, branch and bound is not compiled.
    dual
        None where every start is feasible, so that the dual simplex method is not compiled.
    programs
        The usage's row starts and places. Then, with a row for each program or one for all: the entries of the rows,
        the (2, quantities) bounds, the entries of the usage, and the known costs. Last, the links of a chain, if
        the programs are one: for each stage in turn, rows of a variable, the one that it fixes in the next program, and
        the factor on its value. The call then ends at a program that is not solved.
    samples
        With a row for each sample: its program, its costs, and its second costs for the worst tie. Then what the kernel
        overwrites: its basis, a decision to beat or NaN, and its outcome.
    tie
        Which optimum is wanted. For the largest usage, no sample sees anything of another.
    budget
        The work after which a sample is given up. That ends the call.
    """
    lp = Simplex(*solver)
    starts, places, entries, bounds, usage, known, links = programs
    owners, costs, second, bases, decisions, outcomes = samples
    quantities, state = lp.quantities, lp.state[0]
    loaded, cold, spent = -1, True, 0.0
    for done in range(len(waiting)):
        n = waiting[done]
        program = owners[n]
        changed = loaded < 0 or (len(entries) > 1 and program != loaded)
        if changed:
            _load(lp, entries[_row(entries, program)])
        if program != loaded:
            sides = bounds[_row(bounds, program)]
            for j in range(len(quantities)):
                quantities[j].lower, quantities[j].upper = sides[0, j], sides[1, j]
            loaded = program
        sample_usage, sample_known = usage[_row(usage, program)], known[_row(known, program)]
        _price(lp.prices[0], starts, places, sample_usage, sample_known, costs[n], 1.0)
        if tie == WORST_TIE:
            _price(lp.prices[1], starts, places, sample_usage, sample_known, second[n], -1.0)
        state.work, state.budget, state.aim = 0.0, budget, 0
        # The largest usage of an LP is the same from any start, and in a chain the last basis is a good one.
        forget = tie == LARGEST_USAGE and (len(links) == 0 or tree_arrays is not None)
        _start(lp, bases[n], cold or forget, changed)
        if leaving_row(lp)[0] < 0:
            pivots, outcome = state.pivots, primal(lp)
            if state.pivots > pivots:
                compute_values(lp)
        elif dual is None:
            outcome = DOUBTFUL
        else:
            outcome = reoptimise(lp, np.inf)
        for j in range(len(quantities)):
            bases[n, j] = quantities[j].side if outcome == SOLVED else UNKNOWN
        if tree_arrays is None:
            if outcome == SOLVED and close_node(lp, None, decisions[n], tie) == FAILED:
                outcome = TOO_LONG if state.work >= budget else DOUBTFUL
            if outcome == SOLVED and tie == LARGEST_USAGE:
                outcome = _largest_usage(lp, starts, places, sample_usage, decisions[n])
        elif outcome == SOLVED:
            outcome = search(lp, Tree(*tree_arrays), decisions[n], tie)
        outcomes[n], cold = outcome, outcome != SOLVED
        spent += state.work
        if len(links) and not cold and program + 1 < len(bounds):
            stage = program % len(links)
            for k in range(links.shape[1]):
                value, target = decisions[n, int(links[stage, k, 0])] * links[stage, k, 2], int(links[stage, k, 1])
                bounds[program + 1, 0, target] = bounds[program + 1, 1, target] = value
        if spent > _SLICE or state.work >= budget or (cold and len(links) > 0):
            return done + 1
    return len(waiting)


@kernel
def price_bases(solver: tuple[Array, ...], entries: Array, bases: Array, costs: Array, reduced_costs: Array) -> None:
    """Write the (M, n) reduced costs under ``costs`` (M, n) at ``bases``; or 0 for an unusable basis.

    ``entries`` has those of the rows for each sample, or once for all.
    """
    lp = Simplex(*solver)
    quantities, state = lp.quantities, lp.state[0]
    for n in range(len(bases)):
        if n < len(entries):
            _load(lp, entries[n])
        basic, state.work, state.budget, state.aim = 0, 0.0, _SLICE, 0
        for j in range(len(quantities)):
            quantities[j].side, lp.prices[0, j].cost = bases[n, j], costs[n, j] if j < costs.shape[1] else 0.0
            basic += bases[n, j] == BASIC
        usable = bases[n, 0] != UNKNOWN and basic == len(lp.rows) and factorise(lp)
        if usable:
            reprice(lp)
        for j in range(reduced_costs.shape[1]):
            reduced_costs[n, j] = quantities[j].reduced_cost if usable else 0.0
