"""Families of costs, and bounds on intercepts and predictions, against brute force and regressions by hand."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from brute_force import Judge, designs
from helpers import exact
from scipy import linalg
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo

# Buy at one of three prices. The first two each need a worker of their own, and the last needs both.
JUDGE = Judge(np.array([[1, 0, 0, 1, 0], [0, 1, 0, 0, 1], [0, 0, 1, 1, 1]], dtype=object), np.zeros(3, dtype=object))


def workshop():
    m = pyo.ConcreteModel()
    m.price = pyo.Param(range(3), mutable=True)
    m.wage = pyo.Param(["day", "night"], mutable=True)
    m.x = pyo.Var(range(3), within=pyo.Binary)
    m.one = pyo.Constraint(expr=sum(m.x.values()) == 1)
    wages = m.wage["day"] * (m.x[0] + m.x[2]) + m.wage["night"] * (m.x[1] + m.x[2])
    m.total = pyo.Objective(expr=pyo.sum_product(m.price, m.x) + wages)
    return m


@pytest.fixture(scope="module")
def problem():
    model = workshop()
    return spo.Problem(model, cost=[model.price, model.wage])


def data(seed, shapes=((3, 1), (1,)), count=7):
    rng = np.random.default_rng(seed)
    tables = (rng.integers(-4, 5, (count, *shape)).astype(float) for shape in shapes)
    return dict(zip(("price", "wage"), tables, strict=True)), rng.integers(-3, 10, (count, 5)).astype(float)


def joint_designs(features, intercept):
    parts = designs(features["price"], 3, intercept), designs(features["wage"], 2, intercept)
    return [linalg.block_diag(*pair) for pair in zip(*parts, strict=True)]


def mean_regret(judge, predicted, observed):
    return np.mean(list(map(judge.regret, predicted, observed)))


SHAPES = [((3, 1), (1,)), ((3, 1), (2, 1)), ((1,), (1,)), ((1,), (2, 2))]


@pytest.mark.parametrize("intercept", [True, False, "per_cost"])
@pytest.mark.parametrize("shapes", SHAPES)
def test_fit_proves_what_brute_force_finds(problem, shapes, intercept):
    features, observed = data(len(str(shapes)), shapes, count=9)
    result = spo.fit(problem, features, observed, intercept=intercept)
    assert result.status == "optimal"
    assert result.regret == pytest.approx(JUDGE.least_regret(joint_designs(features, intercept), observed))
    assert result.regret == pytest.approx(mean_regret(JUDGE, result.predictor.predict(features), observed))


@pytest.mark.parametrize("shapes", SHAPES)
def test_least_squares_is_a_regression_for_each_family(problem, shapes):
    features, observed = data(1, shapes, count=20)
    predictor = spo.fit(problem, features, observed, method="two-stage").predictor
    for name, costs in (("price", observed[:, :3]), ("wage", observed[:, 3:])):
        table = features[name]
        rows = (table, costs) if table.ndim == 2 else (table.reshape(costs.size, -1), costs.ravel())
        regression = LinearRegression().fit(*rows)
        assert predictor.coef[name] == pytest.approx(regression.coef_)
        assert predictor.intercept[name] == pytest.approx(regression.intercept_)
        assert predictor.families[name].predict(table).ravel() == pytest.approx(regression.predict(rows[0]).ravel())


def test_one_column_for_each_family_is_that_familys_feature(problem):
    features, observed = data(1, ((), ()))
    predictor = spo.fit(problem, features, observed, method="two-stage").predictor
    assert predictor.coef["wage"] == pytest.approx(
        LinearRegression().fit(features["wage"][:, None], observed[:, 3:]).coef_
    )
    assert predictor.predict(features).shape == (7, 5)


def test_the_costs_of_the_families_may_stand_in_any_order(problem):
    model, (features, observed), order = workshop(), data(2, count=12), [3, 0, 1, 4, 2]
    model.price.store_values(0)
    model.wage.store_values(0)
    entries = [*model.price.values(), *model.wage.values()]
    mixed = spo.Problem(model, cost=[entries[i] for i in order])
    ours, theirs = spo.fit(problem, features, observed), spo.fit(mixed, features, observed[:, order])
    assert ours.regret == pytest.approx(theirs.regret) and ours.regret > 0
    assert problem.regret(theirs.predictor.predict(features), observed).mean() == pytest.approx(ours.regret)
    assert spo.fit(problem, features, observed, start=theirs, time_limit=0).regret == pytest.approx(ours.regret)
    table = spo.compare(
        problem, features, observed, others={"mixed": theirs}, methods=["two-stage", "spo+", "qptl"], time_limit=2
    )
    assert table["mixed"].train_regret == pytest.approx(ours.regret)


@pytest.mark.parametrize("formulation", ["dominance", "tree", "implicit"])
def test_the_transformation_indexes_the_weights_by_family(formulation):
    model, (features, observed) = workshop(), data(3, count=9)
    features["wage"] = pd.DataFrame(features["wage"], columns=["season"])
    t = exact(model, features, observed, cost=[model.price, model.wage], formulation=formulation)
    assert list(t.spo.theta) == [("price", 0), ("wage", "day", "season"), ("wage", "night", "season")]
    assert list(t.spo.intercept) == ["price", ("wage", "day"), ("wage", "night")]
    t.sign = pyo.Constraint(expr=t.spo.theta["price", 0] >= 1)
    if formulation == "dominance":
        pyo.TransformationFactory("gdp.bigm").apply_to(t)
        pyo.SolverFactory("highs").solve(t)
    else:
        spo.solve(t, time_limit=2)
    predictor = t.spo.predictor()
    best = JUDGE.least_regret(joint_designs(features, True), observed, [(1, np.inf)])
    assert mean_regret(JUDGE, np.asarray(predictor.predict(features)), observed) == pytest.approx(best)
    assert predictor.coef["price"][0] >= 1 - 1e-9


def test_bounds_name_a_family_or_a_feature_within_it(problem):
    features, observed = data(4, ((3, 2), (2,)), count=30)
    features["wage"] = pd.DataFrame(features["wage"], columns=["season", "strike"])
    options = {"coef_bounds": {("price", 1): (2, 2), "strike": (3, 3), ("wage", "day", "season"): (4, 4)}}
    options |= {"intercept_bounds": {"price": (9, 9), ("wage", "night"): (-5, -5)}, "method": "two-stage"}
    predictor = spo.fit(problem, features, observed, **options).predictor
    price, wage = predictor.coef["price"], predictor.coef["wage"]
    assert (price[1], wage[:, 1].tolist(), wage[0, 0]) == (2, [3, 3], 4)
    assert (predictor.intercept["price"], predictor.intercept["wage"][1]) == (9, -5)
    inputs, rest = features["price"][..., 0].ravel(), (observed[:, :3] - 9 - 2 * features["price"][..., 1]).ravel()
    assert price[0] == pytest.approx(inputs @ rest / (inputs @ inputs), abs=1e-6)


def test_it_is_saved_and_pickled_like_any_other_predictor(problem, tmp_path):
    features, observed = data(5)
    for table in (features, features["wage"]):
        predictor = spo.fit(problem, table, observed, method="two-stage").predictor
        predictor.save(tmp_path / "saved.json")
        assert json.loads((tmp_path / "saved.json").read_text())["version"] == 3
        for copy in (spo.load(tmp_path / "saved.json"), pickle.loads(pickle.dumps(predictor))):
            assert np.array_equal(copy.predict(table), predictor.predict(table))


def test_a_predictor_in_format_version_2():
    predictor = spo.load(Path(__file__).parents[1] / "fixtures" / "predictor_v2.json")
    today = {"wage": {"season": 10.0}, "price": [[1.0], [2.0], [3.0]]}
    assert predictor.predict(today).tolist() == [3, 5, 7, 34, 56]


def test_misuse_is_named(problem):
    features, observed = data(6)
    predictor = spo.fit(problem, features, observed, method="two-stage").predictor
    for call, words in [
        (lambda: spo.fit(problem, {"price": features["price"]}, observed), "lacks 'wage'"),
        (lambda: spo.fit(problem, {"prices": features["price"], "wage": features["price"]}, observed), "Pyomo names"),
        (lambda: spo.fit(problem, {"prices": features["price"], "wage": features["wage"]}, observed), "'prices'"),
        (lambda: spo.fit(problem, features | {"wage": features["price"]}, observed), "family 'wage'.*2 costs"),
        (lambda: spo.fit(problem, features | {"wage": features["wage"][1:]}, observed), r"\['wage'\] has 6"),
        (lambda: spo.fit(problem, features, observed, max_features=1), "families"),
        (lambda: spo.fit(problem, features["wage"], observed, start=predictor), "by family"),
        (lambda: spo.fit(problem, features, observed, coef_bounds={("wage", 3): (0, 1)}), "no feature"),
        (lambda: predictor.predict(features["wage"]), "a table for each family"),
        (lambda: spo.generalization_bound(problem, predictor, features, observed, kind="natarajan"), "holdout"),
    ]:
        with pytest.raises(spo.SPOError, match=words):
            call()
