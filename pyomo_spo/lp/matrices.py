"""A program as floating-point arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array, listing
from pyomo_spo.lp.program import Program, Terms

Rounding = Callable[[Any], float]


def as_float(value: Fraction) -> float:
    """As ``float``, in half its time."""
    numerator, denominator = value.as_integer_ratio()
    return numerator / denominator


def row_of_entries(rows: sparse.csr_array) -> Array:
    """The row of each entry in ``rows.data``."""
    return np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))


def with_entries(rows: sparse.csr_array, entries: Array) -> sparse.csr_array:
    """A matrix with the sparsity of ``rows`` and other ``entries``."""
    return sparse.csr_array((entries, rows.indices, rows.indptr), shape=rows.shape)


def _matrix(rows: Sequence[Terms], width: int, rounded: Rounding) -> sparse.csr_array:
    starts = np.cumsum([0, *map(len, rows)])
    places = np.array([j for terms in rows for j, _ in terms], dtype=int)
    values = np.array([rounded(value) for terms in rows for _, value in terms])
    return sparse.csr_array((values, places, starts), shape=(len(rows), width))


def _sides(values: Iterable[Fraction | None], open_end: float, rounded: Rounding) -> Array:
    return np.array([open_end if value is None else rounded(value) for value in values])


@dataclass(frozen=True)
class Matrices:
    """A program in floats: minimise ``c · (usage @ x + usage_constant) + known · x + known_constant``.

    ``usage`` is (d, variables). ``row_bounds`` holds the lower and upper sides of ``rows @ x``, and ``bounds`` of x.
    """

    rows: sparse.csr_array
    row_bounds: tuple[Array, Array]
    bounds: tuple[Array, Array]
    integer: Array
    usage: sparse.csr_array
    usage_constant: Array
    known: Array
    known_constant: float
    row_names: tuple[str, ...] = ()
    row_units: Array | float = 1.0
    """What takes each row back to the user's units."""

    @classmethod
    def of(cls, program: Program, rounded: Rounding = as_float) -> Matrices:
        """``program``, with each number ``rounded`` to a float."""
        variables, rows = program.variables, program.rows
        matrix, sides = partial(_matrix, width=len(variables), rounded=rounded), partial(_sides, rounded=rounded)
        return cls(
            matrix([row.terms for row in rows]),
            (sides((row.lower for row in rows), -np.inf), sides((row.upper for row in rows), np.inf)),
            (sides((v.lower for v in variables), -np.inf), sides((v.upper for v in variables), np.inf)),
            np.array([variable.integer for variable in variables], dtype=bool),
            matrix([form.terms for form in program.usage]),
            np.array([rounded(form.constant) for form in program.usage]),
            matrix([program.known.terms]).toarray()[0],
            rounded(program.known.constant),
            tuple(row.name for row in rows),
        )

    @cached_property
    def owners(self) -> Array:
        """The row of each entry in ``rows.data``."""
        return row_of_entries(self.rows)

    @cached_property
    def row_sizes(self) -> sparse.csr_array:
        """``rows`` without their signs."""
        return abs(self.rows)

    @cached_property
    def usage_sizes(self) -> sparse.csr_array:
        """``usage`` without its signs."""
        return abs(self.usage)

    def fields(self) -> dict[str, Array]:
        """The numbers of each field that can differ between the samples of one model."""
        return {
            "rows": self.rows.data,
            "row_bounds": np.array(self.row_bounds),
            "bounds": np.array(self.bounds),
            "usage": self.usage.data,
            "usage_constant": self.usage_constant,
            "known": self.known,
            "known_constant": np.array([self.known_constant]),
        }

    def with_row(self, coefficients: Array, lower: float, upper: float) -> Matrices:
        """The program with one more row, ``lower ≤ coefficients · x ≤ upper``."""
        rows = sparse.csr_array(sparse.vstack([self.rows, sparse.csr_array(coefficients[None])]))
        return replace(self, rows=rows, row_bounds=tuple(np.c_[self.row_bounds, [lower, upper]]))

    def of_variables(self, kept: Array) -> Matrices:
        """The bounds and integers of the variables ``kept``, with no rows and no objective."""
        empty, none, (lower, upper) = sparse.csr_array((0, len(kept))), np.zeros(0), self.bounds
        return Matrices(
            empty, (none, none), (lower[kept], upper[kept]), self.integer[kept], empty, none, 0.0 * kept, 0.0
        )

    def name_rows(self, rows: Array) -> str:
        """The ``rows`` in words."""
        return listing(self.row_names[i] if self.row_names else f"row {i}" for i in rows.tolist())

    def images(self, decisions: Array) -> Array:
        """(N, d + 1): the usage of ``decisions`` (N, variables), and then their known terms."""
        return np.column_stack([self._used(decisions), decisions @ self.known + self.known_constant])

    def value(self, decisions: Array, costs: Array) -> Array:
        """The objective (N,) of ``decisions`` (N, variables) under ``costs`` (N, d)."""
        return (self._used(decisions) * costs).sum(axis=1) + decisions @ self.known + self.known_constant

    def _used(self, decisions: Array) -> Array:
        # With the sparse matrix on the left, SciPy builds no transpose of it.
        return (self.usage @ decisions.T).T + self.usage_constant


def with_one_plan(programs: list[Matrices], shares: Array, committed: Array) -> Matrices:
    """The ``programs`` side by side, with one value for each ``committed`` variable, and no constant."""
    count, width = len(programs), len(programs[0].known)
    copies = (committed + width * np.arange(1, count)[:, None]).ravel()
    picks = sparse.csr_array(sparse.eye(count * width))
    integer = np.tile(programs[0].integer, count)
    integer[copies] = False
    same_plan = picks[copies] - picks[copies % width]
    rows = sparse.vstack([sparse.block_diag([program.rows for program in programs]), same_plan])
    lower, upper = np.hstack([*(program.row_bounds for program in programs), np.zeros((2, len(copies)))])
    return Matrices(
        sparse.csr_array(rows),
        (lower, upper),
        tuple(np.hstack([program.bounds for program in programs])),
        integer,
        sparse.csr_array((0, count * width)),
        np.zeros(0),
        np.concatenate([share * program.known for share, program in zip(shares, programs, strict=True)]),
        0.0,
    )
