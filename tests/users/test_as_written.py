"""Models train as their authors wrote them. GLPK, on the author's own model, is the judge."""

import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from helpers import exact, require, state
from users import everyday_models as models

import pyomo_spo as spo

TOTALS = ("bill", "total", "profit")
LANES = list(itertools.product(["Cork", "Sligo"], ["Bray", "Ennis", "Naas"]))
ARCS = [("s", "a"), ("s", "b"), ("a", "b"), ("b", "a"), ("a", "t"), ("b", "t")]


@dataclass
class Case:
    build: Callable
    labels: list
    cost: Callable
    caps: dict | None = None

    def model(self, costs=None):
        return self.build(dict.fromkeys(self.labels, 5.0) if costs is None else dict(costs.items()))

    def problem(self, model):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*total", UserWarning)
            return spo.Problem(model, cost=self.cost(model), variable_bounds=self.caps)

    def history(self):
        """The columns are in reverse order, so only their labels can match them."""
        rng = np.random.default_rng(1)
        features = pd.DataFrame({"season": rng.uniform(-1, 1, 5)})
        costs = (
            6 + features.to_numpy() * rng.uniform(-2, 2, len(self.labels)) + rng.uniform(-3, 3, (5, len(self.labels)))
        )
        return features, pd.DataFrame(costs, columns=pd.Index(self.labels[::-1]))

    def solved(self, model):
        for name, bounds in (self.caps or {}).items():
            for variable in model.component(name).values():
                variable.bounds = bounds
        pyo.assert_optimal_termination(pyo.SolverFactory("glpk").solve(model))
        return pyo.value(next(model.component_data_objects(pyo.Objective)))

    def price_of(self, plan, costs):
        """The objective of a model built afresh from ``costs``, with the decisions of the model ``plan``."""
        model = self.model(costs)
        model.pinned = pyo.ConstraintList()
        for variable in plan.component_data_objects(pyo.Var):
            if variable.parent_component().name not in TOTALS:
                model.pinned.add(model.find_component(variable.name) == variable.value)
        return self.solved(model)


CASES = {
    case.build.__name__: case
    for case in [
        Case(models.diet, ["oat meal", "milk", "beans", "water"], lambda m: m.x),
        Case(models.transport, LANES, lambda m: m.rate),
        Case(models.p_median, list(itertools.product([1, 2, 3], [1, 2])), lambda m: m.serve),
        Case(models.network_flow, ARCS, lambda m: m.flow, {"flow": (0, 3)}),
        Case(models.knapsack, ["hammer", "wrench", "towel"], lambda m: [m.hammer, m.wrench, m.towel]),
        Case(
            models.warehouse_location, list(itertools.product(["Harlingen", "Memphis"], ["NYC", "LA"])), lambda m: m.d
        ),
        Case(models.lot_sizing, [f"period[{t}].price" for t in (1, 2, 3)], lambda m: list(m.period[:].price)),
        Case(models.blending, ["A", "B", "W"], lambda m: m.x),
        Case(models.procurement, ["spot[bolt]", "spot[nut]", "contract"], lambda m: [m.spot, m.contract]),
        Case(models.energy_system, [0, 1, 2], lambda m: m.price),
    ]
}


@pytest.fixture(params=CASES)
def case(request):
    return CASES[request.param]


def test_the_reported_regret_is_what_the_deployed_model_loses(case):
    require("glpk")
    model, (features, observed) = case.model(), case.history()
    before = state(model)
    problem = case.problem(model)
    result = spo.fit(problem, features, observed, time_limit=5)
    assert state(model) == before
    assert result.regret <= spo.fit(problem, features, observed, method="two-stage").regret

    losses = []
    for (_, forecast), (_, truth) in zip(
        result.predictor.predict(features).iterrows(), observed.iterrows(), strict=True
    ):
        problem.set_costs(model, forecast)
        assert case.solved(model) == pytest.approx(case.solved(case.model(forecast)))
        best = case.solved(case.model(truth))
        assert problem.optimal_value(truth) == pytest.approx(best)
        losses.append(abs(case.price_of(model, truth) - best))
    assert np.mean(losses) == pytest.approx(result.regret, abs=1e-7)


def test_the_transformation_agrees_with_fit(case):
    model, (features, observed) = case.model(), case.history()
    if isinstance(model.component("total"), pyo.Var):
        # A plain solver gives the predictions any sign.
        model.total.domain = pyo.Reals
    problem = case.problem(model)
    training = exact(model, features[:3], observed[:3], problem=problem)
    pyo.TransformationFactory("gdp.bigm").apply_to(training)
    pyo.SolverFactory("highs").solve(training)
    regret = problem.regret(training.spo.predictor().predict(features[:3]), observed[:3]).mean()
    assert regret == pytest.approx(spo.fit(problem, features[:3], observed[:3]).regret, abs=1e-7)


@pytest.mark.parametrize(("name", "entry"), [("diet", "x[water]"), ("transport", "rate[Cork,Naas]")])
def test_unused_costs_are_reported(name, entry):
    case = CASES[name]
    assert f"unused costs: {entry}\n" in repr(case.problem(case.model()))


def test_a_cycle_without_capacities_is_named_with_its_remedy():
    model = CASES["network_flow"].model()
    with pytest.raises(spo.SPOError, match=r"flow\[a,b\], flow\[b,a\] can grow.*variable_bounds="):
        spo.Problem(model, cost=model.flow)


def test_a_decision_that_breaks_the_sign_bound_of_a_total_is_refused():
    model = CASES["warehouse_location"].model()
    with pytest.raises(spo.SPOError, match="Declare total within=Reals"):
        spo.Problem(model, cost=model.d).optimal_value([-10, -10, 0, 0])
    model.total.domain = pyo.Reals
    assert spo.Problem(model, cost=model.d).optimal_value([-10, -10, 0, 0]) == -18


def test_a_budget_on_the_costs_is_refused():
    model = CASES["procurement"].model()
    model.budget = pyo.Constraint(expr=pyo.summation(model.spot, model.bought) <= 50)
    with pytest.raises(spo.SPOError, match="budget"):
        spo.Problem(model, cost=[model.spot, model.contract])
