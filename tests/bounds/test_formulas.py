"""The plain functions, on values worked out separately."""

import itertools
import math
import pickle

import numpy as np
import pytest

import pyomo_spo as spo
from pyomo_spo import bounds

# With this delta, log(2 / delta) is 2.
DELTA = 2 / math.e**2
REPORTS = {
    "natarajan": bounds.natarajan_bound(0.1, samples=10_000, weights=4, vertices=10, omega=2, delta=math.exp(-2)),
    "covering": bounds.covering_bound(0.1, samples=10_000, dimension=2, features=2, radius=25, omega=2, delta=DELTA),
    "margin": bounds.margin_bound(0.1, samples=100, gamma=0.5, complexity=0.01, lipschitz=5, omega=2, delta=DELTA),
    "rademacher": bounds.rademacher_bound(0.1, samples=100, complexity=0.05, omega=2, delta=DELTA),
    "holdout": bounds.holdout_bound(0.1, samples=100, variance=0.25, omega=2, delta=DELTA),
}


@pytest.mark.parametrize(
    ("kind", "terms"),
    [
        ("natarajan", [0.420522, 0.02]),
        ("covering", [1.189415, 0.06]),
        ("margin", [0.282843, 0.6]),
        ("rademacher", [0.1, 0.6]),
        ("holdout", [0.1, 28 / 297]),
    ],
)
def test_worked_values(kind, terms):
    report = REPORTS[kind]
    assert list(report.terms.values()) == pytest.approx(terms, rel=1e-5)
    assert report.value == pytest.approx(0.1 + sum(terms), rel=1e-5)
    assert not report.vacuous
    assert report.certified == (kind != "covering")
    assert ("leading terms, not a certificate" in str(report)) == (kind == "covering")
    assert str(pickle.loads(pickle.dumps(report))) == str(report)


@pytest.mark.parametrize("kind", REPORTS)
def test_the_samples_for_a_width_are_the_fewest(kind):
    report = REPORTS[kind]
    assert report.samples_for(report.width * (1 + 1e-9)) == report.samples
    assert report.samples_for(report.width * (1 - 1e-9)) == report.samples + 1
    with pytest.raises(spo.SPOError, match="Pass a wider one"):
        report.samples_for(1e-30)


def test_more_vertices_than_a_float_holds():
    report = bounds.natarajan_bound(0, samples=100, weights=2, vertices=10**400, omega=1)
    assert report.vacuous
    assert "vertices=1.00000e+400" in str(report)


def test_the_line_search_pays_for_its_choice():
    margins, constants = np.linspace(0.5, 4, 5000), {"complexity": 0.02, "lipschitz": 1, "omega": 1}
    best = bounds.uniform_margin_bound(0 * margins, margins, **constants)

    def fixed(gamma, delta):
        loss = bounds.margin_loss(0 * margins, margins, gamma=gamma, omega=1).mean()
        return bounds.margin_bound(loss, samples=5000, gamma=gamma, delta=delta, **constants).value

    shares = {j: 2 / (3 * (abs(j) + 1) * (abs(j) + 2)) for j in range(-40, 40)}
    assert sum(shares.values()) < 1
    assert best.value == pytest.approx(min(fixed(2 ** (j / 4), 0.05 * share) for j, share in shares.items()))
    assert fixed(best.constants["gamma"], 0.05) < best.value < 1
    assert best.delta == 0.05


@pytest.mark.parametrize("shape", [(4, 3), (4, 2, 3)])
def test_the_linear_complexity_covers_the_mean_over_all_signs(shape):
    features = np.random.default_rng(0).normal(size=shape)
    signs = np.reshape(list(itertools.product([-1, 1], repeat=8)), (-1, 4, 2))
    slopes = np.einsum("snd,np->sdp" if len(shape) == 2 else "snd,ndp->sp", signs, features).reshape(256, -1)
    norms = 3 * np.linalg.norm(np.hstack([slopes, signs.sum(axis=1)]), axis=1) / 4
    found = bounds.linear_complexity(features, costs=2, weight_norm=3)
    assert norms.mean() <= found == pytest.approx(np.sqrt((norms**2).mean()))


@pytest.mark.parametrize(
    "wrong",
    [{"samples": 1}, {"samples": 2.5}, {"delta": 1}, {"omega": -1}, {"omega": math.inf}, {"variance": math.nan}],
)
def test_bad_constants(wrong):
    with pytest.raises(spo.SPOError, match=next(iter(wrong))):
        bounds.holdout_bound(0.1, **{"samples": 10, "variance": 0.1, "omega": 1, **wrong})
