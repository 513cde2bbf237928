"""From a model and data to a report."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from helpers import choice
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo
from pyomo_spo import bounds

KINDS = ["holdout", "natarajan", "covering", "margin", "rademacher"]


def packing(sense=pyo.maximize, fee=0.0, domain=pyo.Binary):
    """Take one or two of three items."""
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(3), mutable=True)
    m.x = pyo.Var(range(3), within=domain)
    m.room = pyo.Constraint(expr=(1, sum(m.x.values()), 2))
    m.total = pyo.Objective(expr=sum((m.price[i] + fee * i) * m.x[i] for i in range(3)), sense=sense)
    return m


def fitted(model, shape=(12, 2), **options):
    problem, random = spo.Problem(model, cost=model.price, **options), np.random.default_rng(0)
    features, observed = random.normal(size=shape), random.normal(size=(shape[0], 3))
    return problem, spo.fit(problem, features, observed, method="two-stage"), features, observed


def bound(arguments, kind, **options):
    quick = {"time_limit": 0} if kind == "rademacher" else {}
    return spo.generalization_bound(*arguments, kind=kind, **quick, **options)


@pytest.mark.parametrize("route", ["table", "diagram", "oracle"])
@pytest.mark.parametrize(("sense", "fee", "shape"), [(pyo.maximize, 0.0, (12, 2)), (pyo.minimize, 0.5, (12, 3, 2))])
def test_every_route_gives_the_true_constants_or_refuses(route, sense, fee, shape):
    arguments = _, result, _, observed = fitted(packing(sense, fee), shape, route=route)
    values = (observed + fee * np.arange(3)) @ np.vstack([np.eye(3), 1 - np.eye(3)]).T
    for kind in KINDS:
        if (kind == "covering" and fee) or (kind, route) == ("rademacher", "oracle"):
            with pytest.raises(spo.SPOError, match="Use "):
                bound(arguments, kind)
            continue
        report = bound(arguments, kind)
        assert report.omega == pytest.approx(np.ptp(values, axis=1).max())
        assert (
            report.empirical >= result.regret if kind == "margin" else report.empirical == pytest.approx(result.regret)
        )
        assert report.vacuous or kind == "holdout"
        assert "omega came from the same data" in str(report)
        assert ("weight_norm" in report.estimated) == (kind == "margin" and fee > 0)
    expected = {"weights": 9 if len(shape) == 2 else 3, "vertices": 8 if route == "oracle" else 6}
    assert bound(arguments, "natarajan").constants == expected


def test_the_vertices_of_an_lp_are_bounded_from_its_rows():
    report = bound(fitted(packing(domain=pyo.UnitInterval), route="oracle"), "natarajan", omega=100)
    assert report.constants["vertices"] == 56
    assert report.certified


def test_integers_are_bounded_through_the_rows():
    report = bound(fitted(packing(domain=pyo.NonNegativeIntegers), route="oracle"), "natarajan")
    assert report.constants["vertices"] == 27


@pytest.mark.parametrize("route", ["table", "diagram", "oracle"])
def test_ties_go_as_in_decide_unless_a_milp_solver_breaks_them(route):
    m = packing()
    problem = spo.Problem(m, cost=m.price, route=route)
    arguments = problem, bounds.linear_predictor(np.zeros((3, 1))), [[1.0]], [[-1.0, -1.0, -4.0]]
    first = problem.optimal_value(arguments[3]) - problem.value(problem.decide([[0, 0, 0]]), arguments[3])
    worst = problem.regret([[0, 0, 0]], arguments[3])
    assert bound(arguments, "natarajan").empirical == (worst if route == "oracle" else first)[0]


def test_columns_are_matched_by_label():
    m, random = choice(), np.random.default_rng(1)
    problem, coef = spo.Problem(m, cost=m.price), random.normal(size=(3, 2))
    features, observed = random.normal(size=(30, 2)), random.normal(size=(30, 3))
    plain = problem, bounds.linear_predictor(coef, [1, 0, 0], costs="abc"), features, observed
    table = pd.DataFrame(observed, columns=list("abc"))[list("bca")]
    mixed = problem, bounds.linear_predictor(coef[::-1], [0, 0, 1], costs="cba"), pd.DataFrame(features), table
    assert bound(mixed, "margin", gamma=0.5).value == pytest.approx(bound(plain, "margin", gamma=0.5).value)


def test_holdout_takes_any_model_and_given_data():
    m, random = packing(fee=0.5), np.random.default_rng(2)
    m.most = pyo.Param(mutable=True, initialize=2)
    m.fewer = pyo.Constraint(expr=sum(m.x.values()) <= m.most)
    problem, given = spo.Problem(m, cost=m.price, given=[m.most]), {"most": [1, 2] * 5}
    features, observed = random.normal(size=(10, 2)), random.normal(size=(10, 3))
    model = LinearRegression().fit(features, observed)
    regrets = problem.regret(model.predict(features), observed, given=given)
    report = bound((problem, model, features, observed), "holdout", given=given)
    assert [report.empirical, report.constants["variance"]] == pytest.approx([regrets.mean(), regrets.var(ddof=1)])
    spans = [
        np.ptp((c + 0.5 * np.arange(3)) @ np.vstack([np.eye(3), 1 - np.eye(3)])[: 3 * k].T)
        for c, k in zip(observed, given["most"], strict=True)
    ]
    assert report.omega == pytest.approx(max(spans))
    with pytest.raises(spo.SPOError, match="With given data"):
        bound((problem, bounds.linear_predictor(model.coef_), features, observed), "natarajan", given=given)


def test_a_penalty_without_limit_needs_omega():
    m = packing(pyo.minimize, domain=pyo.UnitInterval)
    m.excess = pyo.Var(within=pyo.NonNegativeReals)
    m.soft = pyo.Constraint(expr=m.x[0] + m.x[1] <= 1 + m.excess)
    m.total.expr += m.excess
    arguments = fitted(m, route="oracle")
    with pytest.raises(spo.SPOError, match="Pass omega="):
        bound(arguments, "holdout")
    assert bound(arguments, "holdout", omega=50).certified


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("vc", {}, "Choose one of"),
        ("holdout", {"delta": 0}, "delta is 0"),
        ("holdout", {"omega": 1e-3}, "omega is 0.001"),
        ("holdout", {"gamma": 1}, "belongs to kind='margin'"),
        ("holdout", {"given": {"a": 1}}, "no given Params"),
        ("natarajan", {"intercept": False}, "rules out"),
        ("margin", {"weight_norm": 1e-3}, "weight_norm is 0.001"),
        ("margin", {"cost_radius": 9}, "for a ConvexSet"),
        ("rademacher", {"draws": 0}, "draws is 0"),
    ],
)
def test_bad_options(kind, options, message):
    with pytest.raises(spo.SPOError, match=message):
        bound(fitted(choice()), kind, **options)


def test_bad_subjects():
    problem, result, features, observed = fitted(choice())
    loose = bounds.ConvexSet(lambda c: -np.sign(c), 3, radius=2)
    for arguments, kind, message in [
        ((choice(), result, features, observed), "holdout", "Pass a spo.Problem"),
        ((problem, LinearRegression(), features, observed), "holdout", "Pass a fitted model"),
        ((problem, LinearRegression(), features, observed), "margin", "about linear predictors"),
        ((problem, result, features[:5], observed), "holdout", "do not match"),
        ((problem, result, features[:1], observed[:1]), "holdout", "at least two"),
        ((loose, result, features, observed), "margin", "strongly convex"),
        ((loose, result, features, observed), "natarajan", "For a ConvexSet"),
        ((loose, result, features, observed), "rademacher", "For a ConvexSet"),
    ]:
        with pytest.raises(spo.SPOError, match=message):
            bound(arguments, kind)


@pytest.mark.parametrize(
    ("kind", "samples"), [("holdout", 300), ("natarajan", 3000), ("margin", 3000), ("rademacher", 1500)]
)
def test_coverage_where_the_risk_is_known(kind, samples):
    """The sign of a feature gives the label, but for one in ten. Other thresholds err on the gap as well."""
    m, random, delta = choice("ab"), np.random.default_rng(5), 0.3
    problem, misses, naive_misses = spo.Problem(m, cost=m.price), 0, 0
    for _ in range(20):
        features = random.uniform(-1, 1, samples)
        labels = (features > 0) ^ (random.random(samples) < 0.1)
        errors = np.cumsum(np.where(labels[np.argsort(features)], 1, -1))
        threshold = 0.2 if kind == "holdout" else np.sort(features)[errors.argmin()] + 1e-6
        predictor = bounds.linear_predictor([[1], [0]], [-threshold, 0], costs="ab")
        arguments = problem, predictor, features[:, None], np.column_stack([labels, ~labels])
        report, risk = bound(arguments, kind, omega=1, delta=delta), 0.1 + 0.4 * abs(threshold)
        assert report.certified
        assert not report.vacuous
        misses += report.value < risk
        naive_misses += problem.regret(predictor.predict(arguments[2]), arguments[3]).mean() < risk
    assert misses <= 20 * delta < naive_misses
