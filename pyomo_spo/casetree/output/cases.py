"""The cases of a whole program: a lazy product over its parts."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from math import inf, prod
from typing import Any, overload

from pyomo_spo.casetree.limits import OutOfWork, WorkLimit
from pyomo_spo.casetree.output.diagram import as_affine, evaluate
from pyomo_spo.casetree.output.notation import TEXT, assignments, comparison
from pyomo_spo.casetree.part import Part
from pyomo_spo.casetree.presolve import connected
from pyomo_spo.casetree.vectors import Vector, dependencies, dot, independent, negated, unit
from pyomo_spo.casetree.vertices.separation import strict_point
from pyomo_spo.core.errors import InputError, TooLargeError
from pyomo_spo.lp.program import Affine, Program


@dataclass(frozen=True, repr=False)
class Condition:
    """A linear inequality on the costs: ``test > 0`` if ``strict``, else ``test ≤ 0``. Its first term is positive."""

    test: Affine
    strict: bool
    names: tuple[str, ...]

    def holds(self, costs: Sequence[Fraction | float]) -> bool:
        """Evaluate exactly, on one value for each cost of the program."""
        if len(costs) != len(self.names):
            raise InputError(f"Expected {len(self.names)} costs, but got {len(costs)}.")
        return (evaluate(self.test, costs) > 0) == self.strict

    def to_sympy(self) -> Any:
        import sympy

        terms = [sympy.Rational(a) * sympy.Symbol(self.names[i], real=True) for i, a in self.test.terms]
        relation = sympy.Gt if self.strict else sympy.Le
        return relation(sympy.Add(*terms), sympy.Rational(-self.test.constant), evaluate=False)

    def __repr__(self) -> str:
        return comparison(self.test, self.strict, self.names, TEXT)


@dataclass(frozen=True)
class Case:
    """A region of cost space and its decision, which is the first optimal one exactly where all ``conditions`` hold."""

    conditions: tuple[Condition, ...]
    decision: Mapping[str, Fraction]

    def holds(self, costs: Sequence[Fraction | float]) -> bool:
        return all(condition.holds(costs) for condition in self.conditions)

    def __str__(self) -> str:
        where = "if " + " and ".join(map(str, self.conditions)) if self.conditions else "always"
        return f"{where}: {', '.join(assignments(list(self.decision.items()), TEXT))}"


def conditions_of(facets: Sequence[Vector], costs: Sequence[int], program: Program) -> list[Condition]:
    """The condition ``facet < 0`` for each facet, or ``facet ≤ 0`` where this side wins the tie."""
    conditions = []
    for facet in facets:
        strict = next(a for a in facet if a) < 0
        conditions.append(Condition(as_affine(negated(facet) if strict else facet, costs), strict, program.costs))
    return conditions


@dataclass(frozen=True)
class _Factor:
    """One factor of the product: parts that share directions of cost, and which of their decisions occur together."""

    parts: list[Part]
    costs: list[int]
    choices: list[tuple[int, ...]]

    def facets(self, choice: tuple[int, ...]) -> list[Vector]:
        if len(self.parts) == 1:
            return self.parts[0].facets(choice[0])
        pairs = zip(self.parts, choice, strict=True)
        facets = list(dict.fromkeys(facet for part, k in pairs for facet in _lifted(part, k, self.costs)))
        for facet in facets[:]:
            if _interior_point([negated(w) if w == facet else w for w in facets], WorkLimit(inf)) is None:
                facets.remove(facet)
        return facets


@dataclass(frozen=True)
class Cases(Sequence[Case]):
    """One case for each vertex of the whole program, built when asked for. They partition the cost space."""

    program: Program = field(repr=False)
    parts: tuple[Part, ...] = field(repr=False)

    @cached_property
    def size(self) -> int:
        """The number of cases, also where it is too large for ``len``."""
        return prod(len(factor.choices) for factor in self._factors)

    def __len__(self) -> int:
        if self.size > sys.maxsize:
            raise TooLargeError("There are too many cases for len(). Use `cases.size`.")
        return self.size

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Case]:
        return map(self._case, range(self.size))

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> list[Case]: ...
    def __getitem__(self, index: int | slice) -> Case | list[Case]:
        if isinstance(index, slice):
            return [self._case(k) for k in range(self.size)[index]]
        if not -self.size <= operator.index(index) < self.size:
            raise IndexError("case index out of range")
        return self._case(operator.index(index) % self.size)

    def _case(self, index: int) -> Case:
        conditions: list[Condition] = []
        values: dict[int, Fraction] = {}
        for factor in reversed(self._factors):
            index, digit = divmod(index, len(factor.choices))
            conditions[:0] = conditions_of(factor.facets(factor.choices[digit]), factor.costs, self.program)
            for part, k in zip(factor.parts, factor.choices[digit], strict=True):
                values.update(zip(part.variables, part.decisions[k], strict=True))
        return Case(tuple(conditions), {v.name: values[j] for j, v in enumerate(self.program.variables)})

    @cached_property
    def _factors(self) -> list[_Factor]:
        factors = []
        for group in _coupled(self.parts):
            parts = [self.parts[p] for p in group]
            costs = sorted({i for part in parts for i in part.costs})
            try:
                factors.append(_Factor(parts, costs, _combinations(parts, costs, WorkLimit.for_cases())))
            except OutOfWork:
                raise TooLargeError(
                    f"{len(parts)} independent parts share costs, and have too many combinations to list "
                    "as cases. Print the argmin, or use `to_sympy()`: both show one part at a time."
                ) from None
        return factors


def _coupled(parts: Sequence[Part]) -> list[list[int]]:
    """Group the parts, by position, so that different groups depend on linearly independent directions of cost."""
    if len(parts) == 1:
        return [[0]]
    owners, directions = [], []
    for p, part in enumerate(parts):
        first = part.images[0]
        spanning = [
            {i: d for i, a, b in zip(part.costs, image, first, strict=False) if (d := a * first[-1] - b * image[-1])}
            for image in part.images[1:]
        ]
        basis = list(independent(spanning))
        owners += [p] * len(basis)
        directions += basis
    return connected(len(parts), ([owners[k] for k in weights] for weights in dependencies(directions) if weights))


def _combinations(parts: list[Part], costs: list[int], work_limit: WorkLimit) -> list[tuple[int, ...]]:
    """The choices of one decision per part that are optimal together on an open set of costs."""
    if len(parts) == 1:
        return [(k,) for k in range(len(parts[0].decisions))]
    cells: list[tuple[tuple[int, ...], list[Vector], Vector]] = [((), [], unit(len(costs) + 1, len(costs)))]
    for part in parts:
        options = [_lifted(part, k, costs) for k in range(len(part.decisions))]
        refined = []
        for choice, facets, witness in cells:
            for k, added in enumerate(options):
                joint = list(dict.fromkeys(facets + added))
                work_limit.spend(20 + len(joint) * (2 + len(costs)))
                is_inside = all(dot(facet, witness) < 0 for facet in added)
                point = witness if is_inside else _interior_point(joint, work_limit)
                if point is not None:
                    refined.append(((*choice, k), joint, point))
        cells = refined
    return [choice for choice, _, _ in cells]


def _lifted(part: Part, k: int, costs: list[int]) -> list[Vector]:
    """The facets of a decision, over more costs than its part uses."""
    forms = [(dict(zip(part.costs, facet, strict=False)), facet[-1]) for facet in part.facets(k)]
    return [(*[terms.get(i, 0) for i in costs], constant) for terms, constant in forms]


def _interior_point(facets: list[Vector], work_limit: WorkLimit) -> Vector | None:
    size = len(facets[0])
    return strict_point([unit(size, size - 1), *map(negated, facets)], work_limit)
