"""Public objects pickle as plain, versioned data."""

import copy
import datetime
import io
import pickle

import numpy as np
import pyomo.environ as pyo
import pytest
from fixtures.make_pickles import cases
from sklearn.linear_model import LinearRegression, Ridge

import pyomo_spo as spo
from pyomo_spo.data import pickles

pytestmark = pytest.mark.filterwarnings("ignore:time_limit=0")
PUBLIC = {"Argmin", "Backtest", "BlockResult", "Comparison", "FamilyPredictor", "Outcome", "Predictor", "Problem"}
PUBLIC |= {"Progress", "RegretScorer", "Result", "Row", "SPORegressor", "SolveResult"}


class OnlyPublic(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith(("pyomo.", "pyomo_spo")) or name in PUBLIC, f"{module}.{name}"
        return super().find_class(module, name)


def again(value):
    return OnlyPublic(io.BytesIO(pickle.dumps(value))).load()


@pytest.mark.parametrize("case", cases(), ids=lambda case: case[0])
def test_an_estimator_and_a_result_name_no_private_class_and_answer_as_before(case):
    name, problem, features, observed, given = case
    estimator = spo.SPORegressor(problem, base=Ridge() if name.endswith("base") else None, time_limit=0)
    loaded = again(estimator.fit(features, observed, given=given))
    assert np.array_equal(loaded.decide(features, given=given), estimator.decide(features, given=given))
    assert (repr(loaded.problem), loaded.shares_, loaded.notes_) == (repr(problem), estimator.shares_, estimator.notes_)
    result = spo.fit(problem, features, observed, given=given, time_limit=0)
    assert repr(again(result)) == repr(result)
    assert again(spo.regret_scorer(problem))(loaded, features, observed, given=given) == estimator.score(
        features, observed, given=given
    )


def test_tables_and_the_result_of_solve():
    m, data = spo.library.classification(3), spo.library.classification_data(30, classes=3)
    problem, history = spo.Problem(m, cost=m.cost), data[:2]
    model = pyo.TransformationFactory("spo.exact").create_using(
        m, cost=m.cost, features=data.features[:4], observed=data.observed[:4]
    )
    tables = (
        spo.compare(problem, *history, methods="two-stage"),
        spo.backtest(problem, {"a": LinearRegression()}, *history),
    )
    for value in (*tables, spo.solve(model), problem.argmin()):
        assert repr(again(value)) == repr(value)


class Node:
    """As in oemof: a label that holds its whole network, and cannot be pickled."""

    def __init__(self, label):
        self.label, self.network = label, lambda: None

    def __repr__(self):
        return f"<node {self.label}>"

    def __deepcopy__(self, memo):
        return self


@pytest.mark.parametrize("in_pairs", [False, True])
def test_labels_that_cannot_be_pickled_go_as_their_text(in_pairs, tmp_path):
    nodes, m = [Node("gas"), Node("coal")], pyo.ConcreteModel()
    labels = [(node, 0) for node in nodes] if in_pairs else nodes
    m.site = pyo.Block(nodes[:1])
    site = m.site[nodes[0]]
    site.price, site.x = pyo.Param(labels, mutable=True), pyo.Var(labels, within=pyo.Binary)
    m.one = pyo.Constraint(expr=sum(site.x.values()) == 1)
    m.goal = pyo.Objective(expr=pyo.sum_product(site.price, site.x))
    estimator = spo.SPORegressor(spo.Problem(m, cost=site.price), time_limit=0).fit([[0], [1]], [[1, 2], [2, 1]])
    loaded = again(estimator)
    estimator.predictor_.save(tmp_path / "predictor.json")
    assert loaded.problem.costs == loaded.predictor_.costs == spo.load(tmp_path / "predictor.json").costs
    costs = dict(zip(labels[::-1], [1.0, 5.0], strict=True))
    loaded.problem.set_costs(m, costs)
    loaded.problem.set_decision(m, loaded.problem.decide(costs))
    assert [(site.price[i].value, site.x[i].value) for i in labels] == [(5, 0), (1, 1)]
    assert list(loaded.problem._level.families) == list(estimator.problem._level.families)


def test_dates_stay_dates():
    days, m = [datetime.date(2024, 1, day) for day in (1, 2)], pyo.ConcreteModel()
    m.price, m.x = pyo.Param(days, mutable=True), pyo.Var(days, within=pyo.Binary)
    m.goal = pyo.Objective(expr=pyo.sum_product(m.price, m.x))
    problem = spo.Problem(m, cost=m.price)
    assert again(problem).costs == copy.copy(problem).costs == days


def test_a_later_version_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(pickles, "VERSION", pickles.VERSION + 1)
        stored = pickle.dumps(spo.bounds.linear_predictor([[1.0]]))
    with pytest.raises(spo.SPOError, match="Upgrade pyomo_spo"):
        pickle.loads(stored)
