"""Each layout's coordinates, against the matrix that takes weights to predictions."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import linalg, sparse

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Columns
from pyomo_spo.predictors.layouts.coordinates import Span
from pyomo_spo.predictors.layouts.per_cost import PerCost
from pyomo_spo.predictors.layouts.shared import Shared

COUNT, COSTS = 9, 5


@pytest.fixture(params=[(PerCost, 0), (PerCost, COSTS), (Shared, 0), (Shared, 1), (Shared, COSTS)], ids=str)
def layout(request, rng):
    """Its features repeat one another, and some are alike in all samples, or for all costs, or only in a mix."""
    kind, intercepts = request.param
    plain = rng.integers(-4, 5, (2, COUNT, COSTS)).astype(float)
    by_cost, by_sample = rng.integers(9, size=COSTS) + 0 * plain[0], rng.integers(9, size=(COUNT, 1)) + 0 * plain[0]
    features = np.stack([*plain, plain[0] + plain[1], by_cost - plain[0], by_sample + 1000], axis=2)
    return kind(features if kind is Shared else features[:, 0], Columns.of(range(COSTS)), None, intercepts)


@pytest.fixture(params=range(3))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.fixture(params=["dense", "sparse"])
def span(request):
    """Decisions that keep a total, and never use the last cost."""
    differences = np.column_stack([-np.ones(COSTS - 2), np.eye(COSTS - 2), np.zeros(COSTS - 2)])
    return Span.spanning(differences if request.param == "dense" else sparse.csr_array(differences))


def predictions(layout):
    """(N, d, size)"""
    return np.stack([layout.predict(unit) for unit in np.eye(layout.size)], axis=2)


def reduced(layout, span):
    """(N r, size)"""
    return (sparse.csr_array(span.basis).toarray() @ predictions(layout)).reshape(-1, layout.size)


def test_a_point_has_one_coordinate_for_each_way_to_change_a_decision(layout, span, rng):
    coordinates, matrix, weights = layout.coordinates(span), reduced(layout, span), rng.normal(size=layout.size)
    assert coordinates.size == np.linalg.matrix_rank(matrix)
    point = coordinates.reduce(weights)
    assert coordinates.reduction @ weights == pytest.approx(point)
    assert coordinates.costs(point).ravel() == pytest.approx(matrix @ weights, abs=1e-7)
    assert matrix @ coordinates.lift(point) == pytest.approx(matrix @ weights, abs=1e-7)
    assert coordinates.take(np.array([4, 1])).costs(point) == pytest.approx(coordinates.costs(point)[[4, 1]])


def test_rows_and_gradients_are_those_of_the_costs(layout, span, rng):
    coordinates = layout.coordinates(span)
    point, slopes = rng.normal(size=coordinates.size), rng.normal(size=(COUNT, len(span.pivots)))
    products = (slopes * coordinates.costs(point)).sum(axis=1)
    assert coordinates.rows(np.arange(COUNT), slopes) @ point == pytest.approx(products)
    assert coordinates.pullback(slopes) @ point == pytest.approx(products.sum())


def test_exact_rows_depend_on_each_other_as_the_rounded_ones_do(layout, span):
    coordinates, basis = layout.coordinates(span), sparse.csr_array(span.basis).toarray()
    usages = [np.array([Fraction(entry) for entry in row], dtype=object) for row in basis]
    exact = np.array([coordinates.exact_row(n, usage) for n in range(COUNT) for usage in usages], dtype=float)
    ranks = [np.linalg.matrix_rank(rows) for rows in (exact, np.hstack([exact, reduced(layout, span)]))]
    assert ranks == [coordinates.size] * 2
    assert np.linalg.matrix_rank(exact[:: len(usages)]) <= coordinates.rank_bound(COUNT, 1)


def test_idle_weights_fit_as_least_squares_does_among_those_that_change_no_decision(layout, span, rng):
    observed = rng.normal(size=(COUNT, COSTS))
    effects = predictions(layout).reshape(-1, layout.size) @ linalg.null_space(reduced(layout, span), 1e-11)
    left, singular, _ = np.linalg.svd(effects, full_matrices=False)
    axes = left[:, singular > 1e-7]
    fitted = layout.predict(layout.fit_idle(Samples(observed), span))
    assert fitted.ravel() == pytest.approx(axes @ (observed.ravel() @ axes), abs=1e-6)


def test_entries_and_the_gram_matrix_are_those_of_the_predictions(layout, rng):
    matrix, shares = predictions(layout), rng.dirichlet(np.ones(COUNT))
    samples, costs = np.array([3, 3, 0]), np.array([4, 1, 1])
    assert layout.entries(samples, costs).toarray() == pytest.approx(matrix[samples, costs])
    assert layout.gram(shares) == pytest.approx(np.einsum("n,nci,ncj->ij", shares, matrix, matrix))
