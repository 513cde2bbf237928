"""Which vertices are adjacent: their cases share a facet. Those are the irredundant conditions of a case."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from math import inf, lcm

from pyomo_spo.casetree.limits import OutOfWork, WorkLimit
from pyomo_spo.casetree.vectors import Vector, dot, primitive, set_bits, unit
from pyomo_spo.casetree.vertices.cone import Cone
from pyomo_spo.casetree.vertices.envelope import coordinates, value_gap
from pyomo_spo.casetree.vertices.separation import strict_point

CONE_WORK_PER_VERTEX = 1000
"""The cone of a vertex gets this much work for each other vertex, which is less than an LP for each would take."""

CONE_FAILURES = 2
"""Once the cone of a vertex has proved too large this many times more than not, it is not tried again."""

MAX_PACKED_BITS = 256
"""With a longer common denominator, sums of images are too long to pack, and seldom coincide."""


class Neighbours:
    """The adjacency graph of the vertices, worked out one vertex at a time. Sets of vertices are bit masks."""

    def __init__(self, images: Sequence[Vector], cone_failures: int = CONE_FAILURES) -> None:
        self.images = images
        self._known: dict[int, int] = {}
        self._faces: list[int] = []
        self._faces_of = [0] * len(images)
        self._supporting: set[Vector] = set()
        self._cone_failures_left = cone_failures
        for i, column in enumerate(zip(*map(coordinates, images), strict=True)):
            # The last column is the known cost, whose largest value is no face of a lower envelope.
            for end in {min(column), max(column)} if i < len(images[0]) - 2 else {min(column)}:
                self._add_face(sum(1 << k for k, v in enumerate(column) if v == end))

    def of(self, k: int) -> list[int]:
        if k not in self._known:
            self._known[k] = self._search(k)
        return list(set_bits(self._known[k]))

    def _search(self, k: int) -> int:
        rivals = ((1 << len(self.images)) - 1) ^ (1 << k)
        # Vertices that share many faces with k are the likeliest neighbours, and rule out the others.
        order = sorted(set_bits(rivals), key=lambda j: -(self._faces_of[j] & self._faces_of[k]).bit_count())
        found: list[int] = []
        try_cone = self._cone_failures_left > 0
        for j in order:
            adjacent = self._by_shortcuts(k, j, rivals, found)
            if adjacent is None and try_cone:
                try:
                    likely = dict.fromkeys([*found, *[i for i in order if rivals >> i & 1]])
                    neighbours = self._by_cone(k, list(likely))
                    self._cone_failures_left += 1
                    return neighbours
                except OutOfWork:
                    self._cone_failures_left -= 1
                    try_cone = False
            if adjacent is None:
                adjacent = self._by_separation(k, j, rivals)
            if adjacent:
                found.append(j)
            else:
                rivals ^= 1 << j
        return rivals

    def _by_shortcuts(self, k: int, j: int, rivals: int, found: list[int]) -> bool | None:
        """Whether two vertices are neighbours, where that needs no linear algebra."""
        if j in self._known:
            return bool(self._known[j] >> k & 1)
        if not self._on_common_face(k, j, rivals):
            return True
        if self._packed is not None:
            packed, present = self._packed
            # The diagonal of a parallelogram is no edge.
            total = packed[k] + packed[j]
            if any(total - packed[i] in present for i in found):
                return False
        return None

    def _on_common_face(self, k: int, j: int, rivals: int) -> int:
        """The other rivals of k that lie on every known face which holds both k and j."""
        others = rivals ^ (1 << j)
        for face in set_bits(self._faces_of[k] & self._faces_of[j]):
            others &= self._faces[face]
        return others

    def _by_cone(self, k: int, rivals: list[int]) -> int:
        """The neighbours of k, as the facets of its cone of costs, which is cut until no rival wins at a generator."""
        image = self.images[k]
        work_limit = WorkLimit(CONE_WORK_PER_VERTEX * len(self.images))
        cone = Cone(len(image) - 1, work_limit)
        cone.add(unit(cone.size, cone.size - 1))
        added: list[int] = []
        while True:
            for costs in cone.generators():
                # A supporting hyperplane touches many vertices, and is checked for the first of them only.
                plane = primitive([*[c * image[-1] for c in costs], -dot(costs, image)])
                work_limit.spend(10 + 2 * cone.size)
                if plane in self._supporting:
                    continue
                at = next((n for n, j in enumerate(rivals) if dot(plane, self.images[j]) < 0), None)
                work_limit.spend((len(rivals) if at is None else at) * (4 + cone.size / 2))
                if at is not None:
                    added.append(rivals.pop(at))
                    cone.add(value_gap(self.images[added[-1]], image))
                    break
                self._supporting.add(plane)
            else:
                return sum(1 << added[row - 1] for row in cone.facets() if row)

    def _by_separation(self, k: int, j: int, rivals: int) -> bool:
        """Whether k and j are adjacent: at some costs j beats k, while k beats the rest of their common face."""
        image, size = self.images[k], len(self.images[k]) - 1
        rows = [unit(size, size - 1), value_gap(image, self.images[j])]
        rows += [value_gap(self.images[i], image) for i in set_bits(self._on_common_face(k, j, rivals))]
        return strict_point(rows, WorkLimit(inf)) is not None

    def _add_face(self, vertices: int) -> None:
        for k in set_bits(vertices):
            self._faces_of[k] |= 1 << len(self._faces)
        self._faces.append(vertices)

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
