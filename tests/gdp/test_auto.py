"""Which formulation is built, and what a plain solver gets with it."""

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import SmallProgram, choice_of, designs
from helpers import choice, exact, history, solve_by_hand, switch, task_of

import pyomo_spo as spo
from pyomo_spo import library
from pyomo_spo.core import budget
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.gdp.formulations.choice import automatic_block
from pyomo_spo.gdp.formulations.enumerated import counting, dominance
from pyomo_spo.training.scheduler import Training

FEATURES, OBSERVED = history()
LEAST = choice_of(3).least_regret(designs(FEATURES, 3, True), OBSERVED)
WITH_ROWS = ["dominance", "tree", "complementarity"]


def on_random_data(model, cost, samples, **options):
    rng = np.random.default_rng(0)
    return exact(model, rng.normal(size=(samples, 2)), rng.uniform(1, 2, (samples, len(cost))), cost=cost, **options)


def check_start(model):
    """Every row holds, where the one variable that only a solver sets is read as 0."""
    marker = model.spo.lower_level.loaded
    assert marker.value is None
    marker.value = 0
    for row in model.component_data_objects(pyo.Constraint, active=True):
        assert min(row.lslack(), row.uslack()) >= -1e-8, row.name
    marker.value = None


@pytest.mark.parametrize(
    ("build", "cost", "samples", "expected", "words"),
    [
        (lambda: library.grid_shortest_path(5), "cost", 5, "dominance", "proves the least regret"),
        (lambda: library.grid_shortest_path(5), "cost", 200, "complementarity", "too many to list"),
        (library.energy_scheduling, "price", 100, "dominance", "by the margin"),
        (library.battery, "price", 3, "complementarity", "multipliers"),
        (library.battery, "price", 1000, "implicit", "too large to write"),
        (lambda: library.knapsack(range(1, 41), 300), "value", 50, "implicit", "not known to be integral"),
    ],
)
def test_auto(build, cost, samples, expected, words):
    lower = build()
    model = on_random_data(lower, lower.component(cost), samples)
    assert model.spo.formulation == expected
    assert f"The {expected} formulation" in str(model.spo) and words in str(model.spo)
    assert (model.spo.component("decision") is not None) == (expected == "complementarity")


def test_auto_takes_the_implicit_block_where_writing_takes_too_long():
    lower = choice()
    block = automatic_block(task_of(spo.Problem(lower, cost=lower.price), FEATURES, OBSERVED), 1e-4, seconds=0)
    assert block.formulation == "implicit" and "complementarity formulation take over 0 s" in block.doc


@pytest.mark.parametrize("formulation", [*WITH_ROWS, "implicit"])
def test_printing_shows_the_rows_and_never_trains(formulation, monkeypatch, capsys):
    model = exact(choice(), FEATURES, OBSERVED, formulation=formulation)
    model.far = pyo.Constraint(expr=model.spo.theta["a", 0] >= 1e4)
    monkeypatch.setattr(Training, "run", None)
    monkeypatch.setattr(type(model.spo), "prepare_for_solvers", None)
    for printed in (model, model.spo, model.spo.lower_level, *model.spo.component_objects(descend_into=False)):
        printed.pprint()
        print(repr(printed), printed)
    model.display()
    assert ("holds" in capsys.readouterr().out) == (formulation != "implicit")


@pytest.mark.parametrize("formulation", ["dominance", "implicit"])
def test_reading_another_block_of_the_host_leaves_a_training_block_alone(formulation, monkeypatch):
    host = pyo.ConcreteModel()
    host.north, host.south = exact(choice(), FEATURES, OBSERVED, formulation=formulation), choice()
    monkeypatch.setattr(type(host.north.spo), "prepare_for_solvers", None)
    problem = spo.Problem(host.south, cost=host.south.price)
    problem.set_costs(host, [3, 1, 2])
    assert host.south.price["b"].value == 1


def test_a_hopeless_listing_is_not_begun(monkeypatch):
    monkeypatch.setattr("pyomo_spo.deciders.factory.derive", None)
    lower = library.battery()
    assert on_random_data(lower, lower.price, 50).spo.formulation == "complementarity"
    for formulation in ("dominance", "tree"):
        with pytest.raises(spo.SPOError, match=r"spo\.fit"):
            on_random_data(lower, lower.price, 50, formulation=formulation)


@pytest.mark.parametrize("seed", range(6))
def test_drawing_never_finds_more_decisions_than_there_are(seed):
    kind = {"size": 5, "costs": 5, "integers": [0, 2, 5][seed % 3], "known": seed % 2}
    lower = SmallProgram.random(np.random.default_rng(seed), **kind).model()
    problem = spo.Problem(lower, cost=lower.c)
    count = len(list(problem.argmin().cases))
    assert not counting._has_more_than(count, problem._level.program)
    assert counting._has_more_than(count // 5, problem._level.program)


@pytest.mark.parametrize("formulation", WITH_ROWS)
def test_a_solution_survives_copying_and_relaxing(formulation):
    model = exact(choice(), FEATURES, OBSERVED, formulation=formulation)
    model.ordered = pyo.Constraint(expr=model.spo.intercept["a"] >= model.spo.theta["a", 0])
    pyo.SolverFactory("spo").solve(model)
    copy = model.clone()
    assert pyo.value(copy.spo.regret) == pytest.approx(LEAST)
    weights = copy.spo.predictor().coef
    pyo.TransformationFactory("gdp.bigm").apply_to(copy)
    assert pyo.value(copy.spo.regret) == pytest.approx(LEAST) and (copy.spo.predictor().coef == weights).all()


def test_ctrl_c_while_the_cuts_are_found_leaves_the_model_whole(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = exact(choice(), FEATURES, OBSERVED)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(dominance.Dominance, "strengthen", interrupt)
        solve_by_hand(model)
    assert pyo.value(solve_by_hand(model).spo.regret) == pytest.approx(LEAST)


@pytest.mark.parametrize("formulation", WITH_ROWS)
@pytest.mark.parametrize("bounded", [False, True])
def test_the_warm_start_is_feasible_and_good_but_no_solution(formulation, bounded):
    grid, data = library.grid_shortest_path(3), library.grid_data(30, degree=6, noise=0.25, test_samples=0)
    model = exact(grid, data.features, data.observed, cost=grid.cost, formulation=formulation)
    if bounded:
        model.spo.theta[0, 1, 0].fix(0.25)
        model.spo.theta[0, 1, 1].setlb(0)
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    check_start(model)
    for x in model.spo.theta.values():
        assert x.lb <= x.value <= x.ub
    plain = spo.fit(spo.Problem(grid, cost=grid.cost), data.features, data.observed, method="two-stage")
    assert pyo.value(model.spo.regret) < plain.regret / 2
    for unsolved in (model, model.clone()):
        with pytest.raises(spo.SPOError, match="unsolved"):
            unsolved.spo.predictor()
    pyo.SolverFactory("appsi_highs").solve(model, warmstart=True, timelimit=20)
    assert model.spo.predictor().coef.shape == (12, 5)


@pytest.mark.parametrize("formulation", WITH_ROWS)
def test_a_warm_start_from_a_cell_thinner_than_the_margin(formulation):
    # The best threshold lies between 2 and 2.000001. The next best errs on the first of those, by 1.
    lower, features, observed = switch(), [0, 1, 2, 2.000001, 3, 4], [40.0, 2.0, 1.0, -5.0, -3.0, -2.0]
    model = exact(lower, features, observed, cost=lower.c, formulation=formulation)
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    check_start(model)
    assert pyo.value(model.spo.regret) == pytest.approx(1 / 6)


def test_the_users_own_values_are_the_warm_start():
    model = exact(choice(), FEATURES, OBSERVED)
    model.spo.theta.set_values(dict.fromkeys(model.spo.theta, 0.0))
    model.spo.intercept.set_values({"a": 1.0, "b": 0.0, "c": 1.0})
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    assert [x.value for x in model.spo.intercept.values()] == [1, 0, 1]
    assert pyo.value(model.spo.regret) == pytest.approx((OBSERVED[:, 1] - OBSERVED.min(axis=1)).mean())


@pytest.mark.parametrize("formulation", ["dominance", "tree"])
@pytest.mark.parametrize("seed", range(4))
def test_cuts_keep_every_predictor(formulation, seed):
    features, observed = history(8, seed)
    model, rng = exact(choice(), features, observed, formulation=formulation), np.random.default_rng(seed)
    pyo.TransformationFactory("gdp.bigm").apply_to(model)
    assert len(model.spo.lower_level.cuts)
    # Weights of −1, 0 and 1 tie often.
    for weights in rng.integers(-1, 2, (8, 6)).tolist():
        for weight, value in zip([*model.spo.theta.values(), *model.spo.intercept.values()], weights, strict=True):
            weight.fix(value)
        pyo.assert_optimal_termination(pyo.SolverFactory("highs").solve(model))
        predicted = features * weights[:3] + weights[3:]
        assert pyo.value(model.spo.regret) == pytest.approx(
            np.mean(list(map(choice_of(3).regret, predicted, observed)))
        )


@pytest.mark.parametrize("formulation", ["dominance", "tree"])
def test_cuts_lift_the_relaxation_to_the_optimum(formulation):
    def bound(strengthen):
        model = exact(choice(), *history(12), formulation=formulation, strengthen=strengthen)
        for name in ("gdp.bigm", "core.relax_integer_vars"):
            pyo.TransformationFactory(name).apply_to(model)
        pyo.SolverFactory("highs").solve(model)
        return pyo.value(model.spo.regret)

    least = spo.solve(exact(choice(), *history(12))).regret
    assert bound(False) < 0.95 * least and 0.98 * least <= bound(True) <= least * (1 + 1e-9)


def test_decisions_are_not_counted_by_a_solver_that_is_slow(monkeypatch):
    """Each solve of this knapsack with 600 entries is made to take a second, and one is enough to give up."""
    rng, m, solves = np.random.default_rng(0), pyo.ConcreteModel(), []
    m.cost, m.x = pyo.Param(range(60), mutable=True), pyo.Var(range(60), within=pyo.Binary)
    m.fits = pyo.ConstraintList(
        rule=[sum(int(a) * m.x[j] for j, a in enumerate(r)) <= 300 for r in rng.integers(1, 30, (10, 60))]
    )
    m.total = pyo.Objective(expr=pyo.sum_product(m.cost, m.x))

    def slow(self, costs):
        solves.append(costs)
        budget.enforced().check(1.0)
        return np.zeros(60)

    monkeypatch.setattr(
        "pyomo_spo.gdp.formulations.enumerated.counting.VertexSolver", type("Slow", (VertexSolver,), {"best": slow})
    )
    t = pyo.TransformationFactory("spo.exact").create_using(
        m, cost=m.cost, features=np.ones((2, 1)), observed=-np.ones((2, 60))
    )
    assert t.spo.record.formulation.name == "implicit" and len(solves) == 1
