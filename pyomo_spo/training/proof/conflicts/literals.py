"""The linear inequalities on the point that choosing a decision implies.

Choosing k says that k scores below each rival j. Many pairs differ by the same direction, up to a positive
factor, and so say the same. A *literal* is that statement for one sample, written as (sample, chosen, rival).
A direction and its opposite are one *line*.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.optimize import nnls

from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.decisions.per_sample import PerSampleInstance

# Up to this many decisions in a part, all pairs are compared at once, and implied rivals are left out.
_SMALL_PART = 40
# A unit direction this near the cone of the others counts as implied. A mistake only loses a cut.
_IMPLIED = 1e-10


def whole_numbers(values: Array) -> Array:
    """Fractions, all multiplied by the least number that makes them whole."""
    factor = math.lcm(*(value.denominator for value in values.flat))
    return np.array([int(value * factor) for value in values.flat], dtype=object).reshape(values.shape)


def literals_of(instance: Instance) -> Literals | PerSampleLiterals:
    """The kind of literals that suits ``instance``."""
    return PerSampleLiterals(instance) if isinstance(instance, PerSampleInstance) else Literals(instance)


class PerSampleLiterals:
    """Where each sample has decisions of its own, every pair counts as a direction of its own."""

    def __init__(self, instance: PerSampleInstance) -> None:
        self.instance = instance

    def exact(self, sample: int, chosen: int, rival: int) -> Array:
        """(d + 1,) whole numbers: the direction from ``chosen`` to ``rival``, known terms last."""
        return whole_numbers(self.instance.exact_image(sample, rival) - self.instance.exact_image(sample, chosen))

    def direction(self, sample: int, chosen: int, rival: int) -> int:
        """A number that only literals with the same direction share."""
        slots = len(self.instance.regrets)
        return (sample * slots + chosen) * slots + rival

    line = direction

    def rivals(self, sample: int, chosen: int) -> Array:
        """The rivals that ``chosen`` must beat."""
        return np.flatnonzero(self.instance.regrets[:, sample] > self.instance.regrets[chosen, sample])

    def members(self, sample: int, chosen: int, rival: int) -> list[int]:
        """The decisions known to imply the literal."""
        return [chosen]


class Literals:
    """The directions between decisions that all samples share, found as they are asked for."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self._whole = [whole_numbers(images) for images in instance.exact]
        self._numbers: dict[tuple[int, ...], int] = {}
        self._pairs: list[list[tuple[int, int]]] = []
        self._lines: list[int] = []
        self._directions: dict[int, Array] = {}
        self._rivals: dict[int, Array] = {}
        for part in instance.parts:
            if part.stop - part.start <= _SMALL_PART:
                for decision in range(part.start, part.stop):
                    self.directions(decision)

    def exact(self, sample: int, chosen: int, rival: int) -> Array:
        """(d + 1,) whole numbers: the direction from ``chosen`` to ``rival``, known terms last."""
        number = self.instance.part_of[chosen]
        whole, first = self._whole[number], self.instance.starts[number]
        return whole[rival - first] - whole[chosen - first]

    def direction(self, sample: int, chosen: int, rival: int) -> int:
        """A number that only literals with the same direction share."""
        return int(self.directions(chosen)[rival])

    def line(self, sample: int, chosen: int, rival: int) -> int:
        """A number that only literals with the same or the opposite direction share."""
        return self._lines[self.directions(chosen)[rival]]

    def directions(self, chosen: int) -> Array:
        """(K,) the number of the direction to each rival, and -1 for what is no rival."""
        if chosen not in self._directions:
            part = int(self.instance.part_of[chosen])
            whole, first = self._whole[part], int(self.instance.starts[part])
            numbers = self._directions[chosen] = np.full(len(self.instance.usage), -1)
            for rival, difference in enumerate((whole - whole[chosen - first]).tolist(), first):
                if rival != chosen:
                    divisor = math.gcd(*difference)
                    key = (part, *(value // divisor for value in difference))
                    numbers[rival] = number = self._numbers.setdefault(key, len(self._numbers))
                    if number == len(self._pairs):
                        self._pairs.append([])
                        self._lines.append(self._numbers.get((part, *(-value for value in key[1:])), number))
                    self._pairs[number].append((chosen, rival))
        return self._directions[chosen]

    def rivals(self, sample: int, chosen: int) -> Array:
        """The rivals that ``chosen`` must beat; beating them beats the rest."""
        if chosen not in self._rivals:
            instance = self.instance
            rivals = np.flatnonzero(self.directions(chosen) >= 0)
            # Without strictness towards every rival, one that is implied may still be the only strict one.
            if instance.generic and 1 < len(rivals) < _SMALL_PART:
                points = np.column_stack([instance.usage, instance.known])
                vectors = points[rivals] - points[chosen]
                vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
                keep = np.ones(len(rivals), dtype=bool)
                for i in range(len(rivals)):
                    keep[i] = False
                    keep[i] = not keep.any() or nnls(vectors[keep].T, vectors[i], maxiter=1000)[1] > _IMPLIED
                rivals = rivals[keep]
            self._rivals[chosen] = rivals
        return self._rivals[chosen]

    def members(self, sample: int, chosen: int, rival: int) -> list[int]:
        """The decisions known to imply the literal."""
        pairs = self._pairs[self.directions(chosen)[rival]]
        if self.instance.generic:
            return [k for k, _ in pairs]
        regrets = self.instance.regrets[:, sample]
        return [k for k, j in pairs if regrets[j] > regrets[k]]
