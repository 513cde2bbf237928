"""The symbolic argmin of a program."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pyomo_spo.casetree.output import render, storage
from pyomo_spo.casetree.output.cases import Cases
from pyomo_spo.casetree.part import Part
from pyomo_spo.lp.program import Program


@dataclass(frozen=True)
class Solution:
    """A program and its optimal decisions for all costs. Every variable is in exactly one of ``parts``."""

    program: Program
    parts: tuple[Part, ...]

    @cached_property
    def cases(self) -> Cases:
        return Cases(self.program, self.parts)

    def to_text(self) -> str:
        """The cases of each part, abridged when long."""
        return render.to_text(self.program, self.parts)

    def to_latex(self) -> str:
        """The cases of each part, abridged when long, for math mode and without its delimiters."""
        return render.to_latex(self.program, self.parts)

    def to_dot(self) -> str:
        """The decision diagram of each part, for Graphviz."""
        return render.to_dot(self.program, self.parts)

    def to_sympy(self) -> dict[str, Any]:
        """For each variable name, a ``Piecewise`` over real symbols named as the costs, or a constant."""
        return render.to_sympy(self.program, self.parts)

    def to_dict(self) -> dict[str, Any]:
        """The program and the decisions, exactly, as JSON data."""
        return storage.write(self.program, self.parts)

    @classmethod
    def from_dict(cls, data: Any) -> Solution:
        """The inverse of ``to_dict``. Raises InputError if the data is malformed or a decision infeasible."""
        return cls(*storage.read(data))
