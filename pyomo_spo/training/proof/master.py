"""The master problem: the cheapest choice of decisions that breaks no known conflict.

It has no weights, no box and no margin, so its bound holds for every predictor. Each group's cheapest decision
is its default, and the columns are the departures from it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.solvers.linear import LinearModel
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.proof.separation import VIOLATION, Conflict

# The LP's costs are scaled so that the incumbent costs about this much.
_INCUMBENT_COST = 100.0
# A cut leaves the LP after this many solves without being tight.
_SLACK_SOLVES = 8
# The pool keeps at most this many coefficients, dropping the cuts that were least recently tight.
_POOL_COEFFICIENTS = 600_000
# Past this many columns, the other samples are charged only their least regret.
_MAX_COLUMNS = 20_000


@dataclass(frozen=True)
class Relaxation:
    """A fractional ``choice`` (K, N), a proven ``bound``, and what each decision would add to it (K, N)."""

    choice: Array
    bound: float
    penalty: Array


def _dearest(losses: Array, allowed: Array) -> Array:
    """Flags on the samples that fit in the LP, taking first those whose least mistake costs most."""
    order = np.argsort(-np.where(losses > 0, losses, losses.max(axis=0)).min(axis=0), kind="stable")
    included = np.zeros(losses.shape[1], dtype=bool)
    included[order[np.cumsum(allowed.sum(axis=0)[order]) <= _MAX_COLUMNS]] = True
    return included


class Master:
    """A persistent LP over a pool of cuts ``row @ departures ≥ side``."""

    def __init__(self, instance: Instance, allowed: Array, incumbent: float) -> None:
        self.instance = instance
        self.defaults = instance.winners(instance.regrets)
        self.is_default = np.zeros(allowed.shape, dtype=bool)
        self.is_default[self.defaults, np.arange(instance.count)] = True
        self.losses = instance.regrets - instance.least(instance.regrets)[instance.part_of]
        self.included = _dearest(self.losses, allowed)
        self.losses[:, ~self.included] = 0.0
        self.places = np.flatnonzero(allowed & ~self.is_default & self.included)
        self.column = np.full(allowed.shape, -1)
        self.column.flat[self.places] = np.arange(len(self.places))
        decisions, samples = np.divmod(self.places, instance.count)
        self.groups, owner = np.unique(instance.part_of[decisions] * instance.count + samples, return_inverse=True)
        width = len(self.places)
        self.choose_one = sparse.csr_array((np.ones(width), (owner, np.arange(width))), (len(self.groups), width + 1))
        # A last column satisfies every cut at a price above the incumbent's, so the LP is always feasible.
        self.lp = LinearModel(
            self.choose_one,
            (0.0, 1.0),
            (0.0, 1.0),
            presolve="off",
            simplex_scale_strategy=0,
            simplex_dual_edge_weight_strategy=1,
        )
        self.pool = sparse.csr_array((0, width + 1))
        self.sides, self.last_tight = np.zeros(0), np.zeros(0, dtype=int)
        self.active = np.zeros(0, dtype=int)
        self.forced = np.zeros(len(self.groups), dtype=bool)
        self.allowed = allowed
        self.unit, self.solves, self.work = np.inf, 0, 0.0
        self.rescale(incumbent)

    def rescale(self, incumbent: float) -> None:
        """Keep the costs well above the LP's tolerances as the incumbent improves."""
        if incumbent < self.unit * _INCUMBENT_COST / 2:
            self.unit = incumbent / _INCUMBENT_COST
            self.lp.set_cost(np.r_[np.minimum(self.losses.flat[self.places] / self.unit, 1e6), 1e3 * _INCUMBENT_COST])

    def add(self, conflicts: list[Conflict]) -> None:
        """Add the cut of each conflict: at least one of its groups chooses outside its set."""
        rows = np.zeros((len(conflicts), self.pool.shape[1] + 1))
        sides = np.ones(len(conflicts))
        for i, conflict in enumerate(conflicts):
            for (part, sample), members in conflict.items():
                # Decisions without a column land in the scratch entry at the end.
                if self.defaults[part, sample] in members:
                    rows[i, self.column[self.instance.parts[part], sample]] = 1.0
                else:
                    sides[i] -= 1
                rows[i, self.column[list(members), sample]] -= 1.0
        rows[:, -2] = 1.0
        first = len(self.sides)
        self.pool = sparse.csr_array(sparse.vstack([self.pool, sparse.csr_array(rows[:, :-1])], format="csr"))
        self.sides = np.r_[self.sides, sides]
        self.last_tight = np.r_[self.last_tight, np.zeros(len(sides), dtype=int)]
        self._activate(np.arange(first, len(self.sides)))
        self.work += 4e-4 + 1e-9 * self.pool.nnz + 1e-4 * len(conflicts)

    def _activate(self, cuts: Array) -> None:
        self.lp.add_rows(self.pool[cuts], self.sides[cuts], np.inf)
        self.active = np.r_[self.active, cuts]
        self.last_tight[cuts] = self.solves

    def recall(self, choice: Array, most: int) -> int:
        """Bring back the pool's cuts that ``choice`` violates most; say how many."""
        violation = self.sides - self.pool @ np.r_[choice.flat[self.places], 0.0]
        violation[self.active] = 0.0
        cuts = np.flatnonzero(violation > VIOLATION)
        if len(cuts):
            self._activate(cuts[np.argsort(-violation[cuts] / np.sqrt(np.diff(self.pool.indptr)[cuts]))[:most]])
        self.work += 1e-4 + 1e-9 * self.pool.nnz
        return min(len(cuts), most)

    def retire(self) -> None:
        """Take cuts that have long been slack out of the LP, and the stalest out of the pool."""
        stale = self.last_tight[self.active] < self.solves - _SLACK_SOLVES
        if stale.sum() > len(stale) // 8:
            self.lp.delete_rows(len(self.groups) + np.flatnonzero(stale))
            self.active = self.active[~stale]
        if self.pool.nnz > _POOL_COEFFICIENTS:
            keep = self.last_tight >= np.quantile(self.last_tight, 0.3)
            keep[self.active] = True
            self.active = (np.cumsum(keep) - 1)[self.active]
            self.pool, self.sides, self.last_tight = (
                self.pool[np.flatnonzero(keep)],
                self.sides[keep],
                self.last_tight[keep],
            )

    def active_cuts(self) -> Iterator[tuple[dict[tuple[int, int], float], float]]:
        """Each cut now in the LP: its coefficients by (decision, sample), and its lower side."""
        for row, side in zip(self.pool[self.active].toarray()[:, :-1], self.sides[self.active].tolist(), strict=True):
            yield {divmod(int(self.places[j]), self.instance.count): float(row[j]) for j in np.flatnonzero(row)}, side

    def restrict(self, allowed: Array) -> None:
        """Admit only the decisions ``allowed`` (K, N), of which every group has one."""
        self.allowed = allowed
        self.lp.set_bounds(0.0, np.r_[allowed.flat[self.places], 1.0])
        forced = ~allowed[self.defaults, np.arange(self.instance.count)].ravel()[self.groups]
        for row in np.flatnonzero(forced != self.forced).tolist():
            self.lp.set_row_bounds(row, float(forced[row]), 1.0)
        self.forced = forced

    def solve(self, cutoff: float, clock: Clock) -> Relaxation | None:
        """Solve, stopping early at ``cutoff``. None if the LP fails or time runs out."""
        instance = self.instance
        self.lp.set_options(objective_bound=(cutoff - instance.floor) / self.unit * (1 + 1e-6))
        stop = self.lp.solve(clock.left)
        self.solves += 1
        self.work += 7e-4 + 3e-8 * self.losses.size + self.lp.pivots * (1e-5 + 3e-7 * len(self.active))
        if stop not in ("optimal", "cutoff"):
            self.lp.forget()
            return None
        # The bound is worked out afresh from the multipliers, so it holds however inexact they are.
        multipliers = np.zeros(len(self.sides))
        multipliers[self.active] = np.maximum(self.lp.duals[len(self.groups) :], 0.0) * self.unit
        tight = np.flatnonzero(multipliers)
        self.last_tight[tight] = self.solves
        penalty = np.where(self.allowed, self.losses, np.inf)
        penalty.flat[self.places] -= (multipliers[tight] @ self.pool[tight])[:-1]
        least = instance.least(penalty)
        bound = instance.floor + float(multipliers @ self.sides + least.sum())
        choice = np.zeros(penalty.shape)
        choice.flat[self.places] = self.lp.values[:-1]
        choice += self.is_default * (1 - np.add.reduceat(choice, instance.starts))[instance.part_of]
        return Relaxation(choice * self.included, bound, penalty - least[instance.part_of])
