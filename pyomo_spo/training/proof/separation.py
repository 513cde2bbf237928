"""Find conflicts that a fractional choice of decisions violates.

A literal's *doubt* is the share of its group's choice that does not imply it. A conflict is violated when the
doubts of its literals sum to less than 1. An LP picks the conflict of least weighted doubt; raising the price
of the literals just used then leads it to a different one.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from pyomo_spo.clock import Clock
from pyomo_spo.data.tables import Array
from pyomo_spo.training.proof.certificate import Certifier
from pyomo_spo.training.proof.tableau import Tableau

Conflict = dict[tuple[int, int], frozenset[int]]
"""By (part, sample), a set of decisions: no point makes a choice from every one of these sets."""

VIOLATION = 0.1
"""A cut that is violated by less than this is not worth a row."""

# Only decisions with more than this share of their group's choice give literals.
_LEANING = 0.75
# The weight of the preference for literals that are dear to give up.
_PREFERENCE = 0.04
# Solves without a new cut, before a round ends.
_FAILURES = 3
# The LP holds at most this many coefficients; past that, the literals nearest to the incumbent's cell walls.
_MAX_COEFFICIENTS = 150_000


def conflict_of(certifier: Certifier, rows: Array, walls: Array) -> Conflict | None:
    """The conflict that the literals ``rows`` (3, m) stand for, if its certificate holds."""
    proven = certifier.certify(rows, walls)
    if proven is None:
        return None
    conflict: Conflict = {}
    for sample, chosen, rival in proven.T.tolist():
        group = int(certifier.instance.part_of[chosen]), sample
        members = frozenset(certifier.literals.members(sample, chosen, rival))
        conflict[group] = conflict.get(group, members) & members
    return conflict


class Separator:
    """A persistent LP over the literals of the choices seen so far."""

    def __init__(self, certifier: Certifier, random: np.random.Generator) -> None:
        self.certifier, self.instance, self.random = certifier, certifier.instance, random
        self.work = 0.0
        self.point: Array | None = None
        self._reset()

    def _reset(self) -> None:
        self.lp = Tableau(self.instance.space.size, self.random)
        self.lp.add(self.instance.space.walls, 0.0)
        self.seen = np.zeros(self.instance.regrets.shape, dtype=bool)
        self.keys: set[tuple[int, int]] = set()
        self.rows = np.zeros((3, 0), dtype=int)
        self.members = sparse.csr_array((0, self.seen.size))
        self.stakes = np.zeros(0)
        self.base = 0

    def _extend(self, choice: Array, near: Array) -> None:
        """Add the literals of the decisions that ``choice`` leans to."""
        instance, literals = self.instance, self.certifier.literals
        room = _MAX_COEFFICIENTS // instance.space.size
        if self.base and self.rows.shape[1] > 1.5 * self.base + 100:
            self._reset()
        decisions, samples = np.nonzero((choice > _LEANING) & ~self.seen)
        if not len(decisions):
            return
        self.seen[decisions, samples] = True
        rivals = list(map(literals.rivals, samples.tolist(), decisions.tolist()))
        counts = [len(some) for some in rivals]
        rows = np.array([np.repeat(samples, counts), np.repeat(decisions, counts), np.concatenate(rivals)])
        if not instance.generic:
            rows = rows[:, instance.regrets[rows[2], rows[0]] > instance.regrets[rows[1], rows[0]]]
        if rows.shape[1] > room:
            scores = instance.scores(near) / instance.lengths
            rows = rows[:, np.argpartition(scores[rows[2], rows[0]] - scores[rows[1], rows[0]], room)[:room]]
        vectors = instance.rows(*rows)
        lengths = np.linalg.norm(vectors, axis=1)
        fresh, places, starts, losses = [], [], [0], []
        for i, (sample, chosen, rival) in enumerate(rows.T.tolist()):
            key = sample, literals.direction(sample, chosen, rival)
            if lengths[i] and key not in self.keys:
                self.keys.add(key)
                fresh.append(i)
                places += [k * instance.count + sample for k in literals.members(sample, chosen, rival)]
                starts.append(len(places))
                losses.append(instance.regrets[rival, sample] - instance.regrets[chosen, sample])
        self.work += 2e-4 + 5e-6 * rows.shape[1]
        if not fresh:
            return
        self.lp.add(vectors[fresh] / lengths[fresh, None], 1.0)
        members = sparse.csr_array((np.ones(len(places)), places, starts), shape=(len(fresh), self.seen.size))
        self.members = sparse.csr_array(sparse.vstack([self.members, members]))
        self.rows = np.hstack([self.rows, rows[:, fresh]])
        self.stakes = np.r_[self.stakes, np.maximum(losses, 0.0)]
        self.base = self.base or self.rows.shape[1]

    def separate(self, choice: Array, near: Array, scale: float, most: int, clock: Clock) -> list[Conflict]:
        """Up to ``most`` proven conflicts that ``choice`` (K, N) violates. ``scale`` is a typical loss."""
        self._extend(choice, near)
        walls = len(self.instance.space.walls)
        doubt = np.clip(1 - self.members @ choice.ravel(), 0.0, 1.0)
        # Among equal doubts, literals that are dear to give up make the stronger cut.
        price = doubt + _PREFERENCE * scale / (scale + self.stakes) * self.random.uniform(0.5, 1.5, len(doubt))
        found: list[Conflict] = []
        tried: set[bytes] = set()
        failures, self.point = 0, None
        if not len(doubt):
            return found
        self.lp.refresh()
        while len(found) < most and failures < _FAILURES and clock.left:
            multipliers, point = self.lp.solve(np.r_[np.zeros(walls), price])
            self.work += 1e-4 + (2 + self.lp.pivots) * (2e-5 + 1e-9 * self.lp.table.size)
            self.point = point if self.point is None else self.point
            support = np.flatnonzero(multipliers[walls:])
            if not len(support):
                break
            conflict = None
            if doubt[support].sum() < 1 - VIOLATION and support.tobytes() not in tried:
                tried.add(support.tobytes())
                held = np.flatnonzero(multipliers[:walls])
                conflict = conflict_of(self.certifier, self.rows[:, support], held)
                self.work += 2e-4 + 3e-7 * len(support) ** 2
            if conflict is None:
                failures += 1
                price[support] += doubt[support] / (multipliers[walls:][support] * len(support))
            else:
                found.append(conflict)
                price[support] += self.random.uniform(0, 3, len(support)) / len(support)
        return found
