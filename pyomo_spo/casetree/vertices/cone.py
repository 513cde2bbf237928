"""The double description method: the generators of a polyhedral cone, kept exact as rows are added."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from operator import mul, or_

from pyomo_spo.casetree.limits import WorkLimit, integer_work
from pyomo_spo.casetree.vectors import Vector, combine, dot, negated, set_bits, unit


class Cone:
    """The polyhedral cone ``{y : row · y ≥ 0 for every row added}``: the span of ``lines`` plus the cone of ``rays``.

    ``rays`` maps each extreme ray to the bit mask of the rows that are tight on it.
    """

    def __init__(self, size: int, work_limit: WorkLimit) -> None:
        work_limit.spend(size * size)
        self.size, self.work_limit = size, work_limit
        self.lines = [unit(size, position) for position in range(size)]
        self.rays: dict[Vector, int] = {}
        self.count = 0
        self._rank = 0

    def add_equality(self, row: Vector) -> None:
        """Keep ``row · y = 0``. Equalities must come before every inequality."""
        self._take_line(row)

    def add(self, row: Vector) -> None:
        """Keep ``row · y ≥ 0``."""
        bit = 1 << self.count
        self.count += 1
        line = self._take_line(row)
        self.work_limit.spend(60 + len(self.rays) * (3 + self.size / 2) * integer_work(max(map(abs, row))))
        rays, masks = list(self.rays), list(self.rays.values())
        slack = [sum(map(mul, row, ray)) for ray in rays]
        if line is not None:
            rise = dot(row, line)
            self.rays = {
                combine(rise, ray, -s, line) if s else ray: tight | bit
                for ray, tight, s in zip(rays, masks, slack, strict=True)
            }
            self.rays[line] = bit - 1
            self._rank += 1
            return
        reached = [k for k, s in enumerate(slack) if s <= 0]
        cut = [k for k in reached if slack[k]]
        for k in reached:
            if slack[k]:
                del self.rays[rays[k]]
            else:
                self.rays[rays[k]] |= bit
        for k, near in zip(cut, self._edge_candidates(cut, masks), strict=True):
            crossing = [(j, tight) for j, tight in self._adjacent(k, near, masks) if slack[j] > 0]
            self.work_limit.spend(len(crossing) * (20 + 3 * self.size * integer_work(slack[k])))
            for j, tight in crossing:
                self.rays[combine(slack[j], rays[k], -slack[k], rays[j])] = tight | bit

    def generators(self) -> tuple[Vector, ...]:
        """Vectors whose nonnegative combinations are the cone: each line in both directions, then the rays."""
        return (*self.lines, *map(negated, self.lines), *self.rays)

    def facets(self) -> list[int]:
        """The rows that are not redundant, for a cone of full dimension whose rows are not parallel."""
        self.work_limit.spend(sum(5 * tight.bit_count() for tight in self.rays.values()))
        # A row is redundant exactly when another row is tight on all of its rays.
        shared = [(1 << self.count) - 1] * self.count
        for tight in self.rays.values():
            for row in set_bits(tight):
                shared[row] &= tight
        return [row for row in range(self.count) if shared[row] == 1 << row]

    def _edge_candidates(self, cut: list[int], masks: list[int]) -> Iterator[list[int]]:
        """For each ray that is cut off, the rays that may be adjacent: those that share rank − 2 tight rows with it."""
        if not cut:
            return
        needed, around = self._rank - 2, reduce(or_, [masks[k] for k in cut])
        pool = [j for j, tight in enumerate(masks) if (tight & around).bit_count() >= needed]
        self.work_limit.spend(len(masks) * (1 + self.count / 1000))
        self.work_limit.spend(len(cut) * len(pool) * (1 + self.count / 1000))
        yield from ([j for j in pool if (masks[k] & masks[j]).bit_count() >= needed] for k in cut)

    def _adjacent(self, k: int, near: list[int], masks: list[int]) -> list[tuple[int, int]]:
        """The rays that share an edge with ray k: those whose common tight rows are maximal."""
        shared = sorted([(j, masks[k] & masks[j]) for j in near if j != k], key=lambda p: -p[1].bit_count())
        found: list[tuple[int, int]] = []
        for j, common in shared:
            for _, larger in found:
                if common & larger == common:
                    break
            else:
                found.append((j, common))
        self.work_limit.spend(20 + len(near) * (4 + len(found) / 4) * (1 + self.count / 1000))
        return found

    def _take_line(self, row: Vector) -> Vector | None:
        """Remove and return a line on which the row rises, and make the row zero on the other lines."""
        self.work_limit.spend(len(self.lines) * self.size / 2)
        rises = [dot(row, line) for line in self.lines]
        position = next((k for k, rise in enumerate(rises) if rise), None)
        if position is None:
            return None
        line, rise = self.lines.pop(position), rises.pop(position)
        if rise < 0:
            line, rise = negated(line), -rise
        self.work_limit.spend(2 * self.size * integer_work(rise) * sum(map(bool, rises)))
        self.lines = [
            combine(rise, other, -r, line) if r else other for other, r in zip(self.lines, rises, strict=True)
        ]
        return line
