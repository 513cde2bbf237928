"""The geometry on which the margin bound rests."""

import numpy as np
import pytest

import pyomo_spo as spo
from pyomo_spo import bounds

SETS = [bounds.ball(3, 2.0, centre=[1, 0, 0]), bounds.ellipsoid([[2, 1, 0], [0, 1, 0], [0, 0.5, 0.7]])]


def norms(rows):
    return np.linalg.norm(rows, axis=1)


def pairs(count=1500):
    """Predictions at all distances from each other and from zero."""
    random = np.random.default_rng(0)
    first, step = random.normal(size=(2, count, 3)) * 10 ** random.uniform(-2, 0.5, (2, count, 1))
    return first, first + step


@pytest.mark.parametrize("region", SETS)
def test_a_strongly_convex_set(region):
    (first, second), cost = pairs(), np.array([0.6, 0.0, -0.8])
    one, other, apart = region.decide(first), region.decide(second), norms(first - second)
    assert (((other - one) * first).sum(axis=1) >= region.mu / 2 * norms(first) * norms(other - one) ** 2 - 1e-12).all()
    assert (norms(one - other) * region.mu * np.minimum(norms(first), norms(second)) <= apart + 1e-12).all()
    best, omega = region.decide(cost), (region.decide(-cost) - region.decide(cost)) @ cost
    losses = [
        bounds.margin_loss((taken - best) @ cost, norms(predicted), gamma=0.3, omega=omega)
        for taken, predicted in ((one, first), (other, second))
    ]
    steepest = (abs(losses[0] - losses[1]) / apart).max()
    allowed = bounds.margin_lipschitz(omega=omega, cost_radius=1, mu=region.mu) / 0.3
    assert 0.2 * allowed < steepest <= allowed


@pytest.mark.parametrize("known_size", [0.0, 0.3])
def test_a_polytope(known_size):
    random = np.random.default_rng(1)
    vertices, known, cost = random.normal(size=(7, 3)), known_size * random.normal(size=7), random.normal(size=3)
    regrets = vertices @ cost + known - (vertices @ cost + known).min()
    predictions = pairs()
    apart = norms(predictions[0] - predictions[1])
    taken = [(predicted @ vertices.T + known).argmin(axis=1) for predicted in predictions]
    margins = [bounds.distance_to_degeneracy(predicted, vertices, known) for predicted in predictions]
    assert (abs(margins[0] - margins[1]) <= apart + 1e-12).all()
    assert (margins[0] + margins[1] <= apart + 1e-12)[taken[0] != taken[1]].all()
    moved = norms(vertices[taken[0]] - vertices[taken[1]])
    assert (moved * bounds.polytope_mu(vertices) * np.minimum(*margins) <= apart + 1e-12).all()
    one, other = (
        bounds.margin_loss(regrets[k], m, gamma=0.3, omega=regrets.max()) for k, m in zip(taken, margins, strict=True)
    )
    assert 0.9 < (abs(one - other) / apart).max() / (regrets.max() / 0.3) <= 1 + 1e-9


def test_worked_geometry():
    square = [[0, 0], [1, 0], [0, 1], [1, 1]]
    assert bounds.distance_to_degeneracy([[3, -2], [0, 5]], square) == pytest.approx([2, 0])
    assert bounds.polytope_mu(square) == pytest.approx(2**0.5)
    assert bounds.ball(2, 5).decide([[3e-200, 4e-200], [0, 0]]) == pytest.approx(np.array([[-3, -4], [0, 0]]))
    assert bounds.ellipsoid([2, 1]).mu == 0.25


def test_classification_gives_the_zero_one_and_ramp_losses():
    random = np.random.default_rng(2)
    scores, labels = random.normal(size=(200, 1)), random.choice([-1.0, 1.0], (200, 1))
    arguments = bounds.ball(1, 0.5), bounds.linear_predictor([[1.0]]), scores, labels
    assert spo.generalization_bound(*arguments, kind="holdout").empirical == pytest.approx((scores * labels < 0).mean())
    ramp = spo.generalization_bound(*arguments, kind="margin", gamma=0.7, cost_radius=1, weight_norm=1)
    assert ramp.empirical == pytest.approx(np.clip(1 - scores * labels / 0.7, 0, 1).mean())
    assert (ramp.omega, ramp.certified) == (1, True)


def test_the_simplex_gives_the_multiclass_error():
    random, m = np.random.default_rng(3), spo.library.classification(3)
    scores, labels = random.normal(size=(100, 3)), random.integers(3, size=100)
    arguments = spo.Problem(m, cost=m.cost), bounds.linear_predictor(np.eye(3)), scores, 1 - np.eye(3)[labels]
    report = spo.generalization_bound(*arguments, kind="natarajan")
    assert report.empirical == pytest.approx((scores.argmin(axis=1) != labels).mean())


def test_the_scale_of_the_weights_does_not_matter():
    features = np.random.default_rng(4).normal(size=(500, 3))
    small, large = (
        spo.generalization_bound(SETS[0], bounds.linear_predictor(k * np.eye(3)), features, features, kind="margin")
        for k in (1e-6, 3e5)
    )
    assert small.value == pytest.approx(large.value)
    assert small.estimated == ("cost_radius", "omega")


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: bounds.ellipsoid([1, 0]), "no solid ellipsoid"),
        (lambda: bounds.ball(2, centre=[0]), "centre has shape"),
        (lambda: bounds.ConvexSet(lambda c: -c, 2, radius=1).decide([3, 4]), "radius is 1"),
        (lambda: bounds.ConvexSet(lambda c: c[:1], 2, radius=9).decide([3, 4]), "oracle's answer"),
        (lambda: bounds.margin_loss([2.0], [1.0], gamma=1, omega=1), "omega is 1"),
        (lambda: bounds.distance_to_degeneracy([1, 2], [[0], [1]]), "predicted has shape"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(spo.SPOError, match=message):
        make()
