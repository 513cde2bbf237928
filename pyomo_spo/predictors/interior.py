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

# A point is inside once it clears every inequality by this much, which is well above the LP's tolerance.
_CLEAR = 1e-6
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
    """(inequalities, size + 1) the inequalities, each at least 0. None is tight on the whole polyhedron."""
    centre: Array
    depth: float
    """How far ``centre`` is from the nearest inequality, in natural sizes. 0 where there is no inequality."""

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
    return [{k: Fraction(value, mix[own]) for k, value in mix.items()} for own, mix in found if mix is not None]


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
    """A short step that clears ``rows @ step ≥ sides`` by a depth of up to ½; that depth; and the LP's multipliers."""
    count = rows.shape[1]
    matrix = sparse.hstack([rows, -rows, sparse.csr_array(-1.0 * ~equal[:, None])])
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


def find_interior(rows: sparse.csr_array, sides: Array, scale: Array, names: Sequence[str]) -> Interior:
    """The interior of ``sides[0] ≤ rows @ w ≤ sides[1]``, where the first rows are the identity. Raises EmptyRegion."""
    size = len(scale)
    side, number = np.nonzero(np.isfinite(sides) & [np.ones(sides.shape[1], dtype=bool), sides[0] != sides[1]])
    # From here on each row is one inequality, unit·x ≥ least, on x = w / scale; ``equal`` flags the equations.
    exact = sparse.hstack([rows[number], sparse.csr_array(-sides[side, number][:, None])])
    exact = sparse.csr_array(sparse.diags(1.0 - 2 * side, shape=(len(side),) * 2) @ exact)
    exact.eliminate_zeros()
    scaled = sparse.csr_array(exact[:, :size] @ sparse.diags(scale))
    lengths = np.sqrt((scaled**2).sum(axis=1))
    lengths[lengths == 0] = 1.0
    unit = sparse.csr_array(sparse.diags(1 / lengths, shape=(len(side),) * 2) @ scaled)
    least, equal = (1 - 2 * side) * sides[side, number] / lengths, (sides[0] == sides[1])[number]
    labels = np.array([*names, *[""] * (sides.shape[1] - len(names))], dtype=object)[number]
    while True:
        equations = np.flatnonzero(equal)
        point, independent = _solve_equations(unit[equations], least[equations], labels[equations])
        used, depth, zoom = np.r_[equations[independent], np.flatnonzero(~equal)], 0.0, 1.0
        if equal.all():
            break
        # Where the room is too small for the LP's tolerance, it is magnified and the LP is solved again.
        for _ in range(_ZOOMS):
            step, depth, multipliers = _deepest(unit[used], (least - unit @ point)[used] / zoom, equal[used])
            point, binding = point + zoom * step, abs(multipliers) > TOLERANCE
            # A mix of these rows has no terms left, so its side is the room between them.
            terms = -(multipliers * least[used])[binding]
            room, noise = terms.sum(), TOLERANCE * abs(terms).sum()
            if depth > _CLEAR or abs(room) <= noise:
                break
            if room < 0:
                raise EmptyRegion(labels[used[binding]].tolist())
            zoom = room
        if depth > _CLEAR:
            break
        # These rows leave no room, so each holds with equality everywhere.
        equal[used[binding]] = True
    basis = _null_space(exact[equations[independent]])
    places, columns, values = zip(
        *((k, j, float(v)) for j, mix in enumerate(basis) for k, v in mix.items()), strict=True
    )
    subspace = sparse.csr_array((values, (places, columns)), shape=(size + 1, len(basis)))
    free = np.array([max(mix) for mix in basis])
    return Interior(subspace, basis, free, exact[np.flatnonzero(~equal)], point * scale, depth * zoom)
