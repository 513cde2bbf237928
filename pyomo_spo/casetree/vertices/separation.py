"""Solving strict homogeneous inequalities: a certificate is found in floats, and then checked in integers."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from pyomo_spo.casetree.limits import WorkLimit, integer_work
from pyomo_spo.casetree.simplex import Tableau
from pyomo_spo.casetree.vectors import Vector, dependencies, dot, integral, sparse
from pyomo_spo.lp.program import Row, Variable

ROUNDING = 1e-11
"""A smaller residual or weight is taken for zero. It only picks the certificate to try, never the answer."""

GRID = 2**52
"""A proposed point is rounded to this many steps, which is all the precision that it has."""


def strict_point(rows: Sequence[Vector], work_limit: WorkLimit) -> Vector | None:
    """An integer point with ``row · point > 0`` for every row, or None if there is none.

    By Gordan's theorem there is none exactly when the origin is a convex combination of the rows. The
    combination nearest to the origin gives one certificate or the other.
    """
    size = len(rows[0])
    longest = [max(map(abs, row)) for row in rows]
    if not all(longest):
        return None
    cost = integer_work(max(longest))
    work_limit.spend(600 + len(rows) * (10 + 2 * size) * cost)
    matrix = np.array([[a / top for a in row] for row, top in zip(rows, longest, strict=True)])
    weights, direction = _nearest_combination(matrix)
    if (top := np.abs(direction).max()) > 0:
        point = tuple([round(v) for v in (direction / top * GRID).tolist()])
        if all(dot(row, point) > 0 for row in rows):
            return point
    support = [rows[k] for k in np.flatnonzero(weights > ROUNDING).tolist()]
    work_limit.spend(len(support) ** 2 * size * cost)
    for combination in dependencies(map(sparse, support)):
        if combination is not None and len({w > 0 for w in combination.values()}) == 1:
            return None
    return _exact_point(rows, support, work_limit)


def _nearest_combination(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights (rows,) of the combination nearest to the origin, and the direction (columns,) it suggests."""
    # scipy.optimize is slow to import, and many programs never get here.
    from scipy.optimize import nnls

    scale = np.maximum(np.abs(matrix).max(axis=0), ROUNDING)
    scaled = matrix / scale
    scaled /= np.linalg.norm(scaled, axis=1, keepdims=True)
    target = np.zeros(matrix.shape[1] + 1)
    target[-1] = 1
    try:
        weights = nnls(np.vstack([scaled.T, np.ones(len(matrix))]), target)[0]
    except (RuntimeError, np.linalg.LinAlgError):
        weights = np.zeros(len(matrix))
    return weights, weights @ scaled / scale


def _exact_point(rows: Sequence[Vector], start: Sequence[Vector], work_limit: WorkLimit) -> Vector | None:
    """Solve ``row · point ≥ 1`` by the exact simplex method, taking in rows as they are violated."""
    variables = [Variable("", None, None, False)] * len(rows[0])
    active = list(start)
    while True:
        terms = [tuple((j, Fraction(a)) for j, a in sparse(row).items()) for row in active]
        tableau = Tableau(variables, [Row("", t, Fraction(1), None) for t in terms], work_limit)
        if not tableau.make_feasible():
            return None
        point = integral(tableau.point())
        work_limit.spend(len(rows) * len(point) * integer_work(max(map(abs, point))))
        violated = [row for row in rows if dot(row, point) <= 0]
        if not violated:
            return point
        active += violated[: len(point)]
