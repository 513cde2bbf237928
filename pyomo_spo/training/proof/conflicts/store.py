"""The literals among which conflicts are sought, as arrays for the kernels. They are added as they are needed."""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import floats, indices
from pyomo_spo.kernels.proof.arrays import MOST_DOUBT, LiteralArrays
from pyomo_spo.training.proof.conflicts.certificate import Certifier
from pyomo_spo.training.proof.conflicts.columns import Columns

# Up to this many pairs of a column and a rival, all literals are made at once.
_ALL_AT_ONCE = 12_000
# The most literals, and coefficients, that are added at a time: those with the least margin at the incumbent.
_MOST_LITERALS, _MOST_COEFFICIENTS = 20_000, 1_000_000
# The most pairs of decisions whose directions are worked out at a time.
_MOST_PAIRS = 40_000
# The store starts afresh when it holds this many times as much.
_BATCHES = 3


class LiteralStore:
    """The inequalities of the cone come first.

    Attributes
    ----------
    rows : (3, literals)
        Each literal's sample, chosen decision and rival.
    lines : (literals,)
        Each literal's line, and -1 for an inequality.
    """

    def __init__(self, certifier: Certifier, columns: Columns) -> None:
        self.certifier, self.instance, self.columns = certifier, certifier.instance, columns
        self._batch = min(_MOST_LITERALS, _MOST_COEFFICIENTS // self.instance.space.size + 1)
        self._met = np.zeros(len(self.instance.regrets), dtype=bool)
        self.work = 0.0
        self._clear()

    def __len__(self) -> int:
        return len(self.lines)

    def _clear(self) -> None:
        inequalities = self.instance.space.inequalities
        zeros = np.zeros(len(inequalities))
        self.arrays = LiteralArrays(floats(inequalities), zeros, zeros, indices([0, *zeros]), indices([]))
        self.rows, self.lines = np.zeros((3, len(inequalities)), dtype=int), np.full(len(inequalities), -1)
        self._seen = np.zeros(len(self.columns), dtype=bool)
        self._known: dict[tuple[int, int], tuple[int, list[int]]] = {}

    def cover(self, shares: Array, near: Array) -> None:
        """Add the literals of the columns that have most of their group's ``shares``. ``near`` is a good point."""
        instance, columns = self.instance, self.columns
        favoured = shares > 1 - MOST_DOUBT
        if self._seen[favoured].all():
            return
        if len(self) > _BATCHES * self._batch:
            self._clear()
        is_small = len(columns) * len(instance.regrets) <= _ALL_AT_ONCE
        new = np.flatnonzero((favoured | is_small) & ~self._seen)
        wanted = np.unique(columns.decisions[new])
        unmet = wanted[~self._met[wanted]][: _MOST_PAIRS // len(self._met) + 1]
        self._met[unmet] = True
        new = new[self._met[columns.decisions[new]]]
        decisions, samples = columns.decisions[new], columns.samples[new]
        rivals = list(map(self.certifier.literals.rivals, samples.tolist(), decisions.tolist()))
        counts = [len(some) for some in rivals]
        rows = np.array([np.repeat(samples, counts), np.repeat(decisions, counts), np.concatenate(rivals)])
        if not instance.generic:
            rows = rows[:, instance.regrets[rows[2], rows[0]] > instance.regrets[rows[1], rows[0]]]
        scores = instance.scores(near) / instance.lengths
        margins = scores[rows[2], rows[0]] - scores[rows[1], rows[0]]
        self.numbers(rows[:, np.argsort(margins, kind="stable")[: self._batch]])
        self._seen[new] = True
        self.work += 2e-4 + 2e-8 * scores.size + 1e-7 * rows.shape[1] + 3e-6 * len(unmet) * len(self._met)

    def numbers(self, rows: Array) -> Array:
        """The numbers of the literals ``rows`` (3, m), which are added if need be. A zero has none, and is left out."""
        literals, numbering = self.certifier.literals, self.columns.numbers
        vectors, errors = self.certifier.unit_rows(rows)
        rows, vectors, errors = rows[:, errors < np.inf], vectors[errors < np.inf], errors[errors < np.inf]
        added: dict[tuple[int, int], tuple[int, list[int]]] = {}
        numbers, lines, ends = [], [], []
        fresh: list[int] = []
        members: list[int] = []
        for i, (sample, chosen, rival) in enumerate(rows.T.tolist()):
            key = sample, literals.direction(sample, chosen, rival)
            number, implying = added.get(key) or self._known.get(key, (-1, []))
            # Decisions that imply a literal are found over time, so an earlier copy of it may lack this one.
            if numbering[chosen, sample] not in implying:
                implying = sorted({numbering.item(k, sample) for k in literals.members(sample, chosen, rival)} - {-1})
                number = len(self) + len(fresh)
                members += implying
                assert implying, "A literal without members would pass for an inequality."
                added[key] = number, implying
                fresh.append(i)
                lines.append(literals.line(sample, chosen, rival))
                ends.append(len(members))
            numbers.append(number)
        if fresh:
            samples, chosen, rivals = rows[:, fresh]
            old, regrets = self.arrays, self.instance.regrets
            stakes = np.maximum(regrets[rivals, samples] - regrets[chosen, samples], 0.0)
            new = errors[fresh], stakes, indices(ends) + old.starts[-1], indices(members)
            arrays = LiteralArrays(floats(np.vstack([old.vectors, vectors[fresh]])), *map(np.append, old[1:], new))
            all_rows, all_lines = np.hstack([self.rows, rows[:, fresh]]), np.r_[self.lines, lines]
            self.arrays, self.rows, self.lines = arrays, all_rows, all_lines
            self._known.update(added)
        self.work += 2e-4 + 5e-6 * len(numbers) + 1e-9 * self.arrays.vectors.size
        return indices(numbers)
