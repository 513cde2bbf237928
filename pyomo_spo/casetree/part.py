"""One independent part of a solution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pyomo_spo.casetree.output.diagram import Diagram, build_diagram
from pyomo_spo.casetree.presolve import restrict
from pyomo_spo.casetree.program import Program
from pyomo_spo.casetree.vectors import Decision, Vector
from pyomo_spo.casetree.vertices.envelope import Objective, excess
from pyomo_spo.casetree.vertices.neighbours import Neighbours


@dataclass(frozen=True)
class Part:
    """Variables that share no needed row with the others, and their values at each vertex.

    ``decisions`` are in descending lexicographic order of usage, and the first optimal one wins a tie.
    ``costs`` are the positions of the costs that the part uses, and ``images`` are over those.
    """

    variables: tuple[int, ...]
    decisions: tuple[Decision, ...]
    costs: tuple[int, ...]
    images: tuple[Vector, ...] = field(repr=False)

    @cached_property
    def diagram(self) -> Diagram:
        return build_diagram(self._neighbours, self.costs)

    def walls(self, k: int) -> list[Vector]:
        """Irredundant forms in homogeneous costs, all negative exactly where decision k alone is optimal."""
        return [excess(self.images[k], self.images[j]) for j in self._neighbours.of(k)]

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.images)


def make_parts(program: Program, pieces: Sequence[tuple[Sequence[int], Sequence[Decision]]]) -> tuple[Part, ...]:
    """The parts with these groups of variables, each with its decisions."""
    owners = restrict(replace(program, rows=()), [group for group, _ in pieces])
    return tuple(
        Part(tuple(group), tuple(decisions), costs, tuple(map(Objective(own).image, decisions)))
        for (group, decisions), (costs, own) in zip(pieces, owners, strict=True)
    )
