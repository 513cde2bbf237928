"""The double description method: the generators of a polyhedral cone, kept exact as rows are added."""

from __future__ import annotations

from pyomo_spo.casetree.budget import Budget, weight
from pyomo_spo.casetree.vectors import Vector, combine, dot, members, negated, unit


class Cone:
    """``{y : row · y ≥ 0 for every row added}``, as the span of ``lines`` plus the cone of ``rays``.

    ``rays`` maps each extreme ray to the bit mask of the rows that are tight on it.
    """

    def __init__(self, size: int, budget: Budget) -> None:
        budget.spend(size * size)
        self.size, self.budget = size, budget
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
        cost = (8 + self.size / 2) * weight(max(map(abs, row)))
        self.budget.spend(30 + len(self.rays) * cost)
        slack = {ray: dot(row, ray) for ray in self.rays}
        if line is not None:
            rise = dot(row, line)
            self.rays = {
                combine(rise, ray, -slack[ray], line) if slack[ray] else ray: tight | bit
                for ray, tight in self.rays.items()
            }
            self.rays[line] = bit - 1
            self._rank += 1
            return
        kept = {
            ray: tight if s else tight | bit for ray, tight in self.rays.items() if (s := slack[ray]) >= 0
        }
        for ray in self.rays:
            if slack[ray] < 0:
                crossing = [(other, tight) for other, tight in self._adjacent(ray) if slack[other] > 0]
                self.budget.spend(len(crossing) * (20 + 3 * self.size * weight(slack[ray])))
                for other, tight in crossing:
                    kept[combine(slack[other], ray, -slack[ray], other)] = tight | bit
        self.rays = kept

    def facets(self) -> list[int]:
        """The rows that are not redundant, for a cone of full dimension whose rows are not parallel."""
        self.budget.spend(sum(5 * tight.bit_count() for tight in self.rays.values()))
        # A row is redundant exactly when another row is tight on all of its rays.
        shared = [(1 << self.count) - 1] * self.count
        for tight in self.rays.values():
            for row in members(tight):
                shared[row] &= tight
        return [row for row in range(self.count) if shared[row] == 1 << row]

    def _adjacent(self, ray: Vector) -> list[tuple[Vector, int]]:
        """The rays that share an edge with this one: those whose common tight rows are maximal."""
        own, needed = self.rays[ray], self._rank - 2
        near = [
            (other, common)
            for other, tight in self.rays.items()
            if (common := own & tight).bit_count() >= needed and other is not ray
        ]
        near.sort(key=lambda pair: -pair[1].bit_count())
        found: list[tuple[Vector, int]] = []
        for other, common in near:
            for _, larger in found:
                if common & larger == common:
                    break
            else:
                found.append((other, common))
        self.budget.spend((len(self.rays) + len(near) * (4 + len(found) / 4)) * (1 + self.count / 1000))
        return found

    def _take_line(self, row: Vector) -> Vector | None:
        """Remove and return a line on which the row rises, and make the row zero on the other lines."""
        self.budget.spend(len(self.lines) * self.size / 2)
        rises = [dot(row, line) for line in self.lines]
        position = next((k for k, rise in enumerate(rises) if rise), None)
        if position is None:
            return None
        line, rise = self.lines.pop(position), rises.pop(position)
        if rise < 0:
            line, rise = negated(line), -rise
        self.budget.spend(2 * self.size * weight(rise) * sum(map(bool, rises)))
        self.lines = [
            combine(rise, other, -r, line) if r else other for other, r in zip(self.lines, rises, strict=True)
        ]
        return line
