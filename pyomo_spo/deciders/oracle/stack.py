"""The numbers of programs with one sparsity, as the kernel takes them."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from pyomo_spo.core.tolerances import DECISION_ABSOLUTE_ERROR
from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import floats, indices
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.violations import missed_rows

# The kernel takes a scaled program whose coefficients lie within this range.
_COEFFICIENTS = 1e-4, 1e5
# A side this near to a value that its row can take is left as it is, for the checks to judge.
_NEARLY_WHOLE = 1e-5


@dataclass(frozen=True)
class Stack:
    """The numbers of some programs. Each array has a row for each of them, or one for all."""

    outline: Matrices
    """Their sparsity and their integers. Its numbers may be those of none of them."""
    entries: Array
    bounds: Array
    """(programs, 2, quantities) on the variables, and then on minus the rows."""
    usage: Array
    known: Array
    units: Array | float = 1.0
    """(variables,) what takes their decisions back to the user's units."""
    original: Stack | None = None
    """The same programs as the user wrote them, if these are scaled."""
    links: Array = field(default_factory=lambda: np.zeros((0, 0, 3)))
    """Where they are a chain, as the kernel takes them."""

    @classmethod
    def of(cls, outline: Matrices, varying: dict[str, Array] | None = None) -> Stack:
        """The program ``outline``, or several whose ``varying`` fields differ from its own."""
        fields = {name: values[None] for name, values in outline.fields().items()} | (varying or {})
        slack_bounds = -_rounded_sides(outline, fields["rows"], fields["row_bounds"])[:, ::-1]
        count = max(len(fields["bounds"]), len(slack_bounds))
        sides = [np.broadcast_to(part, (count, *part.shape[1:])) for part in (fields["bounds"], slack_bounds)]
        bounds = floats(np.concatenate(sides, axis=2))
        return cls(outline, floats(fields["rows"]), bounds, floats(fields["usage"]), floats(fields["known"]))

    @cached_property
    def arrays(self) -> tuple[Array, ...]:
        """As the kernel takes them."""
        usage = self.outline.usage
        return (
            indices(usage.indptr),
            indices(usage.indices),
            self.entries,
            self.bounds,
            self.usage,
            self.known,
            self.links,
        )

    @property
    def is_one_polytope(self) -> bool:
        """Whether all have the same decisions and the same usage."""
        return len(self.entries) == len(self.bounds) == len(self.usage) == len(self.known) == 1

    @cached_property
    def starts_feasible(self) -> bool:
        """Whether it is one polytope, which holds the point where each variable is at its first finite bound or 0."""
        if not self.is_one_polytope:
            return False
        width, (lower, upper) = self.outline.rows.shape[1], self.bounds[0]
        start = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0.0))[:width]
        slacks = -(self.first.rows @ start)
        return bool(((lower[width:] <= slacks) & (slacks <= upper[width:])).all())

    @property
    def suits_kernel(self) -> Array:
        """Flags on the rows of scaled ``entries`` that the kernel can take."""
        sizes = abs(self.entries)
        return np.asarray(((sizes == 0) | ((sizes >= _COEFFICIENTS[0]) & (sizes <= _COEFFICIENTS[1]))).all(axis=1))

    def side_by_side(self, places: Array) -> Matrices:
        """The programs ``places`` as the independent parts of one, which has no objective."""
        rows, copies = self.outline.rows, np.arange(len(places))[:, None]
        count, width = rows.shape
        all_width = width * len(places)
        pattern = (rows.indices + width * copies).ravel(), np.r_[0, (rows.indptr[1:] + rows.nnz * copies).ravel()]
        entries, bounds = self.entries[places % len(self.entries)], self.bounds[places % len(self.bounds)]
        return Matrices(
            sparse.csr_array((entries.ravel(), *pattern), shape=(count * len(places), all_width)),
            (-bounds[:, 1, width:].ravel(), -bounds[:, 0, width:].ravel()),
            (bounds[:, 0, :width].ravel(), bounds[:, 1, :width].ravel()),
            np.tile(self.outline.integer, len(places)),
            sparse.csr_array((0, all_width)),
            np.zeros(0),
            np.zeros(all_width),
            0.0,
        )

    @cached_property
    def first(self) -> Matrices:
        """The rows and bounds of the first program."""
        return self.side_by_side(np.arange(1))

    def missed(self, places: Array, decisions: Array) -> Array:
        """Flags on the ``decisions`` (M, variables), in the user's units, that miss a row of their ``original``."""
        original, give = self.original, np.broadcast_to(DECISION_ABSOLUTE_ERROR * self.units, decisions.shape)
        if original is None or not len(places):
            return np.zeros(len(places), dtype=bool)
        if self.is_one_polytope:
            matrices = original.first
        else:
            matrices, decisions, give = original.side_by_side(places), decisions.ravel(), give.ravel()
        missed = missed_rows(matrices, matrices.row_bounds, decisions, give=give)
        return np.asarray(missed.reshape(len(places), -1).any(axis=1))


def _rounded_sides(outline: Matrices, entries: Array, sides: Array) -> Array:
    """``sides`` (programs, 2, rows). Where a row is all integer, they are rounded in to a multiple of its divisor."""
    count, columns, starts = outline.rows.shape[0], outline.rows.indices, outline.rows.indptr[:-1]
    among_integers = np.bincount(outline.owners, ~outline.integer[columns], count) == 0
    among_integers &= np.diff(outline.rows.indptr) > 0
    if not among_integers.any():
        return sides
    whole = np.pad((entries % 1 == 0) & (abs(entries) < 2**31), [(0, 0), (0, 1)], constant_values=True)
    numbers = np.where(whole, np.pad(abs(entries), [(0, 0), (0, 1)]), 0.0).astype(np.int64)
    all_integer = np.logical_and.reduceat(whole, starts, axis=1) & among_integers
    steps = np.where(all_integer, np.gcd.reduceat(numbers, starts, axis=1), 0)
    step = np.maximum(steps, 1)[:, None]
    moved = np.floor(sides / step * [[-1], [1]]) * step * [[-1], [1]]
    with np.errstate(invalid="ignore"):
        apart = abs(sides - np.round(sides / step) * step) > _NEARLY_WHOLE * (1 + abs(sides))
    # An equation that no multiple meets stays as it is, so that no sides cross.
    return np.where((steps > 0)[:, None] & apart & (moved[:, :1] <= moved[:, 1:]), moved + 0.0, sides)
