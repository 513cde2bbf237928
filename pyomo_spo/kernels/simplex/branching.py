"""Depth-first branch and bound, with pseudocosts and reduced-cost fixing. An LP is one node, without a tree."""

from __future__ import annotations

import numpy as np

from pyomo_spo.core.tolerances import ORACLE_TOLERANCE
from pyomo_spo.kernels.layouts import LARGEST_USAGE, ROUGHLY, WORST_TIE
from pyomo_spo.kernels.running import flag, inlined, pasted, signed
from pyomo_spo.kernels.simplex.arrays import CUT_OFF, DOUBTFUL, INFEASIBLE, SOLVED, TOO_LONG, Simplex, Tree
from pyomo_spo.kernels.simplex.basis import reprice
from pyomo_spo.kernels.simplex.checking import (
    BETTER,
    LARGEST_VALUE,
    TIED,
    UNCLEAR,
    compare_with,
    fix_to_optimal_face,
    refine,
    store_if_feasible,
)
from pyomo_spo.kernels.simplex.pivoting import gain, reoptimise

# In place of a variable to branch on: the node is finished, or it cannot be.
_DONE, FAILED = -1, -2
# A bound within this share of the incumbent's terms is recomputed before it is believed.
_CLOSE = 1e-7
# Reduced costs are recomputed after this many nodes, so that their rounding does not add up.
_REPRICING = 64
# The upper branch is searched first from this fractional part on.
_UP_FIRST = 0.3


@inlined
def _fractional(lp: Simplex, tree: Tree | None, tolerance: float) -> int:
    """The fractional variable whose two branches are expected to gain most, or ``_DONE``."""
    if tree is None:
        return _DONE
    chosen, most = _DONE, 0.0
    usual = tree.pseudocosts[-1, 0].gain / tree.pseudocosts[-1, 0].count if tree.pseudocosts[-1, 0].gain else 1.0
    for i in range(len(lp.rows)):
        j = lp.rows[i].basic
        var = lp.quantities[j]
        part = var.value - np.floor(var.value)
        if var.integer and tolerance < part < 1 - tolerance and var.lower < var.value < var.upper:
            down, up = tree.pseudocosts[j, 0], tree.pseudocosts[j, 1]
            score = part * (down.gain + usual) / (down.count + 1) * (1 - part) * (up.gain + usual) / (up.count + 1)
            if chosen < 0 or score > most:
                chosen, most = signed(j), score
    return chosen


@pasted
def close_node(lp: Simplex, tree: Tree | None, best: np.ndarray, tie: int) -> int:
    """Decide a node that is integral or about as good as ``best``, which it may replace. Returns where to branch.

    If the node ties with ``best``, so do just the integer points on its optimal face.
    """
    # Only integers need the snapping that comes with refining.
    if (tie != ROUGHLY or tree is not None) and refine(lp) != SOLVED:
        return FAILED
    ties = 0 if tie == ROUGHLY else fix_to_optimal_face(lp, flag(True))
    verdict = BETTER if np.isnan(best[0]) else compare_with(lp, best)
    if ties < 0 or (verdict == UNCLEAR and tie != ROUGHLY):
        return FAILED
    if verdict == BETTER:
        j = _fractional(lp, tree, 0.0)
        if j >= 0:
            return j
        if not store_if_feasible(lp, best):
            return FAILED
    if tie != WORST_TIE or not (verdict == TIED or (verdict == BETTER and ties > 0)):
        return _DONE
    lp.state[0].aim = 1
    verdict = compare_with(lp, best) if refine(lp) == SOLVED and fix_to_optimal_face(lp, flag(True)) >= 0 else UNCLEAR
    j = _fractional(lp, tree, 0.0) if verdict == BETTER else _DONE
    lp.state[0].aim = 0
    reprice(lp)
    return FAILED if verdict == UNCLEAR or (verdict == BETTER and j < 0 and not store_if_feasible(lp, best)) else j


@inlined
def _incumbent_value(lp: Simplex, best: np.ndarray) -> tuple[float, float]:
    """The value of ``best``, and the size of its terms."""
    if np.isnan(best[0]):
        return np.inf, 0.0
    value = size = 0.0
    for j in range(len(best)):
        value, size = value + lp.prices[0, j].cost * best[j], size + lp.prices[0, j].terms * abs(best[j])
    return value, size


@inlined
def _bound(lp: Simplex) -> float:
    """The objective, less what the reduced costs too small to pivot on could gain. Beside a penalty that counts."""
    bound = lp.state[0].objective
    for j in range(len(lp.quantities)):
        var = lp.quantities[j]
        bound -= max(gain(var), 0.0) * min(var.upper - var.lower, LARGEST_VALUE)
    return bound


@inlined
def _save_bounds(lp: Simplex, tree: Tree, depth: int, j: int) -> np.record:
    change, var = tree.trail[depth], lp.quantities[j]
    change.place, change.lower, change.upper, change.open = j, var.lower, var.upper, False
    return change


@inlined
def _enter_branch(lp: Simplex, change: np.record) -> None:
    var = lp.quantities[change.place]
    var.lower = np.ceil(change.value) if change.up else change.lower
    var.upper = change.upper if change.up else np.floor(change.value)


@inlined
def _update_pseudocosts(tree: Tree, change: np.record, bound: float) -> None:
    distance = np.ceil(change.value) - change.value if change.up else change.value - np.floor(change.value)
    rise = max(bound - change.bound, 0.0) / max(distance, 0.01)
    branch, overall = tree.pseudocosts[change.place, change.up], tree.pseudocosts[-1, 0]
    branch.gain, branch.count = branch.gain + rise, branch.count + 1
    overall.gain, overall.count = overall.gain + rise, overall.count + 1


@pasted
def search(lp: Simplex, tree: Tree, best: np.ndarray, tie: int) -> int:
    """From the relaxation's optimum, improve ``best`` (n,) until it is optimal. It starts as NaN or as any decision."""
    quantities, trail, state = lp.quantities, tree.trail, lp.state[0]
    for j in range(len(tree.pseudocosts) if tie == LARGEST_USAGE else 0):
        for way in range(2):
            tree.pseudocosts[j, way].gain = tree.pseudocosts[j, way].count = 0.0
    value, size = _incumbent_value(lp, best)
    depth, nodes, outcome = 0, 0, SOLVED
    while True:
        j, bound, close = _DONE, _bound(lp), _CLOSE * (size + state.scale)
        if outcome == CUT_OFF and bound <= value + close / 2:
            outcome = DOUBTFUL
        if outcome == SOLVED and bound <= value + close:
            j = _fractional(lp, tree, ORACLE_TOLERANCE)
            if j < 0 or bound >= value - close:
                j = close_node(lp, tree, best, tie)
                value, size = _incumbent_value(lp, best)
            else:
                # Fix the integers whose first step would cost more than the gap.
                for k in tree.integers:
                    var = quantities[k]
                    if (var.rise - var.fall) * var.reduced_cost > value + close - bound and depth + 1 < len(trail):
                        _save_bounds(lp, tree, depth, signed(k))
                        var.lower = var.upper = var.value
                        depth += 1
        failed = j == FAILED or outcome in (DOUBTFUL, TOO_LONG) or (j >= 0 and depth == len(trail))
        if j >= 0 and not failed:
            change = _save_bounds(lp, tree, depth, j)
            # A later node may have a smaller scale, so the uncertainty of this bound is taken off now.
            change.value, change.bound, change.open = quantities[j].value, bound - close, True
            change.up = change.value - np.floor(change.value) > _UP_FIRST
            depth += 1
        else:
            while depth and (failed or not trail[depth - 1].open or trail[depth - 1].bound > value + _CLOSE * size):
                depth -= 1
                change = trail[depth]
                quantities[change.place].lower, quantities[change.place].upper = change.lower, change.upper
            if failed:
                return TOO_LONG if state.work >= state.budget else DOUBTFUL
            if not depth:
                return INFEASIBLE if np.isnan(best[0]) else SOLVED
            change = trail[depth - 1]
            change.open, change.up = False, not change.up
        _enter_branch(lp, change)
        nodes += 1
        if nodes % _REPRICING == 0:
            reprice(lp)
        outcome = reoptimise(lp, value + _CLOSE * (size + state.scale))
        if outcome != INFEASIBLE:
            _update_pseudocosts(tree, change, state.objective)
