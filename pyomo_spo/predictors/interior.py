"""The interior of a polyhedron: which of its rows are equations, a point inside the others, or why it is empty."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy import linalg, sparse

from pyomo_spo.casetree.vectors import dependencies, integral
from pyomo_spo.core.errors import InputError, SPOError
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.predictors.layouts.coordinates import as_fractions

TOLERANCE = 1e-9
"""Rows that contradict each other, or leave room between them, by less than this share of their terms just touch."""

# A point is interior once it clears every inequality by this much, which is well above the LP's tolerance.
_CLEAR = 1e-6
# How often a thin polyhedron is magnified before its inequalities are taken for equations.
_ZOOMS = 3


class EmptyRegion(InputError):
    """No weights meet all the bounds and rows."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__(f"These cannot all hold: {listing(dict.fromkeys(names), 20)}. Remove or relax one of them.")


@dataclass(frozen=True)
class Interior:
    """A polyhedron in homogeneous form: a vector w stands as (w, 1), and every row as its product with that."""

    subspace: sparse.csr_array
    """(size + 1, m) spans the vectors that meet the equations. Its rows at ``free`` are the identity."""
    exact_subspace: list[dict[int, Fraction]]
    free: Array
    inequalities: sparse.csr_array
    """(count, size + 1) rows that are at least 0 on the polyhedron. None is 0 on all of it."""
    centre: Array
    depth: float
    """How far ``centre`` is from the nearest inequality, in natural sizes. 0 where there is no inequality."""

    @property
    def has_equations(self) -> bool:
        """Whether the polyhedron lies in a proper affine subspace."""
        return self.subspace.shape[1] < self.subspace.shape[0]

    def snap(self, weights: Array) -> Array:
        """(size + 1,) the homogeneous vector that meets the equations and has the free entries of ``weights``."""
        return self.subspace @ np.r_[weights, 1.0][self.free]


def _null_space(equations: sparse.csr_array) -> list[dict[int, Fraction]]:
    """An exact basis, so that weights which the user sets equal come out equal, and tie where they should."""
    columns: list[dict[int, int]] = [{} for _ in range(equations.shape[1])]
    for row, span in enumerate(map(slice, equations.indptr, equations.indptr[1:])):
        whole = integral(as_fractions(equations.data[span]).tolist())
        for column, value in zip(equations.indices[span], whole, strict=True):
            columns[column][row] = value
    found = enumerate(dependencies(columns))
    return [{k: Fraction(a, vector[free]) for k, a in vector.items()} for free, vector in found if vector is not None]


def _solve_equations(rows: sparse.csr_array, sides: Array, names: Array) -> tuple[Array, Array]:
    """The least-norm solution of equations with rows of unit length, and the numbers of independent ones."""
    point, single = np.zeros(rows.shape[1]), np.flatnonzero(np.diff(rows.indptr) == 1)
    # Fixed weights can be thousands, and need no factorisation.
    fixed, first = np.unique(rows.indices[rows.indptr[single]], return_index=True)
    single, others = single[first], np.setdiff1d(np.arange(len(sides)), single[first])
    point[fixed] = sides[single] / rows.data[rows.indptr[single]]
    if not len(others):
        return point, single
    dense = rows[others].toarray()
    dense[:, fixed] = 0.0
    left, singular, right = np.linalg.svd(dense, full_matrices=False)
    rank = int((singular > TOLERANCE).sum())
    for _ in range(2):
        point += (sides - rows @ point)[others] @ left[:, :rank] / singular[:rank] @ right[:rank]
    noise = 10 * TOLERANCE * (abs(rows) @ abs(point) + abs(sides)) + TOLERANCE**1.5 * abs(point).max()
    if (broken := abs(sides - rows @ point) > noise).any():
        broken[single] |= (broken @ abs(rows))[fixed] > 0
        raise EmptyRegion(names[broken].tolist())
    return point, np.r_[single, others[linalg.qr(dense.T, mode="r", pivoting=True)[1][:rank]]]


def _deepest(rows: sparse.csr_array, sides: Array, equal: Array) -> tuple[Array, float, Array]:
    """A short step with ``rows @ step ≥ sides + depth``, for a depth of up to ½; that depth; and the LP's duals."""
    count = rows.shape[1]
    matrix = sparse.hstack([rows, -rows, sparse.csr_array(np.where(equal, 0.0, -1.0)[:, None])])
    bounds = np.r_[np.zeros(2 * count), -np.inf], np.r_[np.full(2 * count, np.inf), 1.0]
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10, "small_matrix_value": 1e-12}
    cost = np.r_[np.zeros(2 * count), -1.0]
    lp = LinearModel(matrix, (sides, np.where(equal, sides, np.inf)), bounds, cost, None, presolve="off", **tight)
    if lp.solve() != "optimal":
        raise SPOError("HiGHS failed on the bounds and rows of the weights. Rescale those with extreme numbers.")
    values, multipliers = lp.values, lp.duals
    if values[-1] > _CLEAR:
        # The deepest vertex may lie at a far bound, and the centre should be of the weights' natural size.
        lp.set_bounds(values[-1] / 2, values[-1] / 2, [2 * count])
        lp.set_cost(cost + 1)
        values = lp.values if lp.solve() == "optimal" else values
    return values[:count] - values[count:-1], float(values[-1]), multipliers


def _interior_point(rows: sparse.csr_array, sides: Array, equal: Array, names: Array) -> tuple[Array, float, Array]:
    """A point inside ``rows @ x ≥ sides``, its depth, and the positions of independent equations.

    The rows have unit length. ``equal`` flags the equations, and gains the inequalities that turn out to be such.
    """
    while True:
        equations = np.flatnonzero(equal)
        point, independent = _solve_equations(rows[equations], sides[equations], names[equations])
        if equal.all():
            return point, 0.0, equations[independent]
        used, zoom = np.r_[equations[independent], np.flatnonzero(~equal)], 1.0
        # Where the room is too small for the LP's tolerance, it is magnified and the LP is solved again.
        for _ in range(_ZOOMS):
            step, depth, duals = _deepest(rows[used], (sides - rows @ point)[used] / zoom, equal[used])
            point = point + zoom * step
            if depth > _CLEAR:
                return point, depth * zoom, equations[independent]
            # The binding rows, times their duals, add up to 0. The sum of their sides is the room between them.
            binding = abs(duals) > TOLERANCE
            terms = -(duals * sides[used])[binding]
            room = terms.sum()
            if abs(room) <= TOLERANCE * abs(terms).sum():
                break
            if room < 0:
                raise EmptyRegion(names[used[binding]].tolist())
            zoom = room
        # These rows leave no room, so each holds with equality everywhere.
        equal[used[binding]] = True


def find_interior(rows: sparse.csr_array, sides: Array, scale: Array, names: Sequence[str]) -> Interior:
    """The interior of ``sides[0] ≤ rows @ w ≤ sides[1]``, where the first rows are the identity. Raises EmptyRegion."""
    size, is_equation = len(scale), sides[0] == sides[1]
    # Each finite side becomes one row that is at least 0. An equation keeps only its lower side.
    side, number = np.nonzero([np.isfinite(sides[0]), np.isfinite(sides[1]) & ~is_equation])
    signs, square = np.where(side == 0, 1.0, -1.0), (len(side), len(side))
    homogeneous = sparse.hstack([rows[number], sparse.csr_array(-sides[side, number][:, None])])
    homogeneous = sparse.csr_array(sparse.diags(signs, shape=square) @ homogeneous)
    homogeneous.eliminate_zeros()
    # The LPs are on w / scale, with rows of unit length.
    scaled = sparse.csr_array(homogeneous[:, :size] @ sparse.diags(scale))
    lengths = np.sqrt((scaled**2).sum(axis=1))
    lengths[lengths == 0] = 1.0
    unit_rows = sparse.csr_array(sparse.diags(1 / lengths, shape=square) @ scaled)
    labels = np.array([*names, *[""] * (sides.shape[1] - len(names))], dtype=object)[number]
    equal = is_equation[number]
    point, depth, equations = _interior_point(unit_rows, signs * sides[side, number] / lengths, equal, labels)
    basis = _null_space(homogeneous[equations])
    entries = [(k, j, float(value)) for j, vector in enumerate(basis) for k, value in vector.items()]
    places, columns, values = zip(*entries, strict=True)
    subspace = sparse.csr_array((values, (places, columns)), shape=(size + 1, len(basis)))
    free = np.array([max(vector) for vector in basis])
    return Interior(subspace, basis, free, homogeneous[np.flatnonzero(~equal)], point * scale, depth)
