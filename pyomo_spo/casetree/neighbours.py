"""Which vertices of an envelope share a wall in cost space. Their comparisons are the irredundant conditions."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from math import inf, lcm

from pyomo_spo.casetree.budget import Budget, OutOfWork
from pyomo_spo.casetree.envelope import coordinates, excess, value_cone
from pyomo_spo.casetree.separation import strict_point
from pyomo_spo.casetree.vectors import Vector, members, negated, unit

HULL_WORK_PER_PAIR = 300
"""Listing all faces is tried for this much work per pair of vertices, well below one LP for each."""

MAX_HULL_WORK = 100_000_000
"""A cap on that attempt, which bounds its memory."""

MAX_PACKED_BITS = 256
"""With a longer common denominator, sums of images are too long to pack, and seldom coincide."""


class Neighbours:
    """The graph of an envelope, worked out one vertex at a time. Sets of vertices are bit masks."""

    def __init__(self, images: Sequence[Vector]) -> None:
        self.images = images
        self._known: dict[int, int] = {}
        self._faces: list[int] = []
        self._faces_of = [0] * len(images)
        self._complete = self._tried = False
        for i, column in enumerate(zip(*map(coordinates, images), strict=True)):
            # The last column is the known cost, whose largest value is no face of a lower envelope.
            for end in {min(column), max(column)} if i < len(images[0]) - 2 else {min(column)}:
                self._add_face(sum(1 << k for k, v in enumerate(column) if v == end))

    def of(self, k: int) -> list[int]:
        if k not in self._known:
            self._known[k] = self._search(k)
        return list(members(self._known[k]))

    def _search(self, k: int) -> int:
        count = len(self.images)
        rivals = ((1 << count) - 1) ^ (1 << k)
        found: list[int] = []
        # Vertices that share many faces with k are the likeliest neighbours, and rule out the others.
        for j in sorted(members(rivals), key=lambda j: -(self._faces_of[j] & self._faces_of[k]).bit_count()):
            if self._known[j] >> k & 1 if j in self._known else self._adjacent(k, j, rivals, found):
                found.append(j)
            else:
                rivals ^= 1 << j
        return rivals

    def _adjacent(self, k: int, j: int, rivals: int, found: list[int]) -> bool:
        if not self._complete and self._packed is not None:
            packed, present = self._packed
            # The diagonal of a parallelogram is no edge.
            total = packed[k] + packed[j]
            if any(total - packed[i] in present for i in found):
                return False
        # Bit len(images) stands for the direction in which the known cost grows.
        others = ((2 << len(self.images)) - 1) ^ (1 << k) ^ (1 << j)
        if not self._complete:
            others &= rivals
        for face in members(self._faces_of[k] & self._faces_of[j]):
            others &= self._faces[face]
            if not others:
                break
        if not others or self._complete:
            return not others
        if not self._tried:
            self._list_faces()
            return self._adjacent(k, j, rivals, found)
        size = len(self.images[k]) - 1
        rows = [unit(size, size - 1), negated(excess(self.images[j], self.images[k]))]
        rows += [excess(self.images[i], self.images[k]) for i in members(others)]
        return strict_point(rows, Budget(inf)) is not None

    def _add_face(self, vertices: int) -> None:
        for k in members(vertices & ((1 << len(self.images)) - 1)):
            self._faces_of[k] |= 1 << len(self._faces)
        self._faces.append(vertices)

    def _list_faces(self) -> None:
        """With every facet known, two vertices are neighbours when no third lies on all that they share."""
        self._tried = True
        count = len(self.images)
        with suppress(OutOfWork):
            cone = value_cone(len(self.images[0]), Budget(min(HULL_WORK_PER_PAIR * count**2, MAX_HULL_WORK)))
            for image in self.images:
                cone.add(image)
            self._faces, self._faces_of, self._complete = [], [0] * count, True
            for tight in cone.rays.values():
                self._add_face(tight >> 1 | (tight & 1) << count)

    @cached_property
    def _packed(self) -> tuple[list[int], set[int]] | None:
        """Each image as one integer, such that adding and subtracting three never carries between entries."""
        common = 1
        for image in self.images:
            common = lcm(common, image[-1])
            if common.bit_length() > MAX_PACKED_BITS:
                return None
        whole = [[v * (common // image[-1]) for v in image[:-1]] for image in self.images]
        width = max(abs(v) for point in whole for v in point).bit_length() + 3
        packed = [sum(v << (width * i) for i, v in enumerate(point) if v) for point in whole]
        return packed, set(packed)
