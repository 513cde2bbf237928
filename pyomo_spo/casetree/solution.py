"""The symbolic argmin of a program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pyomo_spo.casetree.envelope import Objective
from pyomo_spo.casetree.part import Part
from pyomo_spo.casetree.presolve import restrict
from pyomo_spo.casetree.program import Program
from pyomo_spo.casetree.vectors import Decision


@dataclass(frozen=True)
class Solution:
    """Every variable of ``program`` is in exactly one of ``parts``."""

    program: Program
    parts: tuple[Part, ...]


def assemble(program: Program, pieces: Sequence[tuple[Sequence[int], Sequence[Decision]]]) -> Solution:
    """The solution with these groups of variables, each with its decisions."""
    parts = []
    owners = restrict(replace(program, rows=()), [group for group, _ in pieces])
    for (group, decisions), (costs, own) in zip(pieces, owners, strict=True):
        parts.append(Part(tuple(group), tuple(decisions), costs, tuple(map(Objective(own).image, decisions))))
    return Solution(program, tuple(parts))
