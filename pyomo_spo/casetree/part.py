"""One independent part of a solution."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from pyomo_spo.casetree.output.diagram import Diagram, build_diagram
from pyomo_spo.casetree.presolve import restrict
from pyomo_spo.casetree.vectors import Decision, Vector
from pyomo_spo.casetree.vertices.envelope import Objective, value_gap
from pyomo_spo.casetree.vertices.neighbours import Neighbours
from pyomo_spo.lp.program import Program


@dataclass(frozen=True)
class Part:
    """A group of variables that can be optimised on its own, and its optimal decisions: one for each vertex.

    ``decisions`` are in descending lexicographic order of usage, and the first optimal one wins a tie.
    ``costs`` are the positions of the costs that the part uses. ``images[k]`` is the image of decision k over those
    costs, as an integer vector whose last entry is its denominator.
    """

    variables: tuple[int, ...]
    decisions: tuple[Decision, ...]
    costs: tuple[int, ...]
    images: tuple[Vector, ...] = field(repr=False)

    @cached_property
    def diagram(self) -> Diagram:
        return build_diagram(self._neighbours, self.costs)

    def facets(self, k: int) -> list[Vector]:
        """The irredundant inequalities ``form · (c, 1) < 0`` that hold exactly where decision k alone is optimal."""
        return [value_gap(self.images[k], self.images[j]) for j in self._neighbours.of(k)]

    @cached_property
    def _neighbours(self) -> Neighbours:
        return Neighbours(self.images)


def make_parts(program: Program, pieces: Sequence[tuple[Sequence[int], Sequence[Decision]]]) -> tuple[Part, ...]:
    """A Part for each pair in ``pieces``: the positions of its variables, and its decisions."""
    subprograms = restrict(replace(program, rows=()), [group for group, _ in pieces])
    return tuple(
        Part(tuple(group), tuple(decisions), costs, tuple(map(Objective(subprogram).image, decisions)))
        for (group, decisions), (costs, subprogram) in zip(pieces, subprograms, strict=True)
    )
