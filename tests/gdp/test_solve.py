"""``spo.solve`` and ``SolverFactory("spo")``: starts, reports, and what reaches which solver."""

import re

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import choice_of, designs
from helpers import choice, exact, history, leave_to_the_milp_solver, require, state
from pyomo.gdp import Disjunction

import pyomo_spo as spo
from pyomo_spo.training.search.annealing import Annealing

FEATURES, OBSERVED = history()
JUDGE = choice_of(3)
LEAST = JUDGE.least_regret(designs(FEATURES, 3, True), OBSERVED)
FLAT = JUDGE.least_regret(designs(0 * FEATURES, 3, True), OBSERVED)


def with_equal_slopes(**options):
    model = exact(choice(), FEATURES, OBSERVED, **options)
    model.same = pyo.ConstraintList(rule=[model.spo.theta[cost, 0] == model.spo.theta["a", 0] for cost in "bc"])
    return model


def two_shops():
    host = pyo.ConcreteModel()
    host.north, host.south = choice(), choice()
    for shop in (host.north, host.south):
        data = {"features": FEATURES, "observed": OBSERVED, "objective": False}
        pyo.TransformationFactory("spo.exact").apply_to(shop, cost=shop.price, **data)
    host.goal = pyo.Objective(expr=host.north.spo.regret + 3 * host.south.spo.regret + 5)
    return host


@pytest.fixture(scope="module")
def best():
    model = choice()
    return spo.fit(spo.Problem(model, cost=model.price), FEATURES, OBSERVED).predictor


def test_with_no_time_a_region_still_has_a_solution():
    model = exact(choice(), FEATURES, OBSERVED)
    model.far = pyo.Constraint(expr=model.spo.theta["a", 0] - model.spo.intercept["b"] >= 1e4)
    result = spo.solve(model, time_limit=0)
    assert result.status == "time_limit" and model.far.body() >= 1e4
    assert result.regret == pytest.approx(pyo.value(model.spo.regret)) and result.regret_bound <= LEAST


def test_an_empty_region_names_its_rows_and_no_others():
    model = exact(choice(), FEATURES, OBSERVED)
    a, b, c = model.spo.theta.values()
    model.harmless = pyo.Constraint(expr=model.spo.intercept["a"] >= a)
    model.first, model.second = pyo.Constraint(expr=a >= b + 1), pyo.Constraint(expr=b >= c)
    a.setub(2)
    c.fix(1.5)
    spo.solve(model)  # It fits the box to the new bounds.
    before, result = state(model), spo.solve(model)
    assert (result.status, result.lower_bound, result.solver) == ("infeasible", np.inf, None)
    named = set(re.search(r"hold: (.*)\. Remove", result.message)[1].split(", "))
    assert named == {"first", "second", "the bounds of spo.theta[a,0]", "the bounds of spo.theta[c,0]"}
    assert result.message in repr(result) and state(model) == before


@pytest.mark.parametrize("hidden", [False, True])
def test_a_start_is_never_lost(best, hidden):
    model = exact(choice(), FEATURES, OBSERVED)
    slope = model.spo.theta["a", 0] - best.coef[0, 0]
    if hidden:
        leave_to_the_milp_solver(model, [slope])
    else:
        model.row = pyo.Constraint(expr=slope == 0)
    assert spo.solve(model, time_limit=0).regret > LEAST
    assert spo.solve(model, time_limit=0, start=best).regret == pytest.approx(LEAST)


def test_a_start_that_breaks_a_row_is_not_returned(best):
    result = spo.solve(with_equal_slopes(), start=best)
    assert result.regret == pytest.approx(FLAT) and np.ptp(result.blocks["spo"].predictor.coef) == 0


def test_starts_by_block(best):
    regrets = [b.regret for b in spo.solve(two_shops(), time_limit=0, start={"south.spo": best}).blocks.values()]
    assert regrets[0] > regrets[1] == pytest.approx(LEAST)
    assert spo.solve(two_shops(), time_limit=0, start=best).objective == pytest.approx(4 * LEAST + 5)


@pytest.mark.parametrize(
    ("start", "words"), [({"east.spo": None}, "'east.spo'.*north.spo"), ([1.0], "start is a list")]
)
def test_a_bad_start_is_refused(start, words):
    with pytest.raises(spo.SPOError, match=words):
        spo.solve(two_shops(), start=start)


def test_the_report_is_in_the_units_of_regret_too():
    result = spo.solve(two_shops())
    assert (result.regret, result.regret_bound) == pytest.approx((LEAST, LEAST), rel=1e-4)
    assert (result.objective, result.lower_bound) == pytest.approx((4 * LEAST + 5,) * 2, rel=1e-4)
    assert re.search(rf"mean regret +{LEAST:.8g}.*regret bound.*objective +{4 * LEAST + 5:.8g}", repr(result), re.S)


def test_an_objective_near_zero_is_proved_to_its_own_gap():
    model = exact(choice(), FEATURES, OBSERVED, objective=False)
    model.goal = pyo.Objective(expr=model.spo.regret - 0.99 * LEAST)
    result = spo.solve(model, gap=0.5)
    assert result.status == "optimal" and result.objective == pytest.approx(0.01 * LEAST)


def test_the_report_says_which_solver_ran():
    require("scip")
    finished = spo.solve(with_equal_slopes(), solver="scip")
    assert finished.solver is None and "scip was not needed" in repr(finished)
    model = exact(choice(), FEATURES, OBSERVED)
    ran = spo.solve(leave_to_the_milp_solver(model, model.spo.theta.values()), solver="scip")
    assert ran.solver == "scip" and re.search(r"MILP solver +scip\n", repr(ran))
    lower = choice()
    fitted = spo.fit(spo.Problem(lower, cost=lower.price), FEATURES, OBSERVED, solver="scip")
    assert fitted.solver is None and "scip was not needed" in repr(fitted)


@pytest.mark.parametrize(
    ("options", "covers"),
    [
        ({}, "all linear predictors"),
        ({"coef_bounds": (0, None)}, "the linear predictors that meet coef_bounds"),
        ({"trust_region": 0.5}, "the linear predictors that meet trust_region=0.5"),
        ({"max_features": 0}, "the linear predictors that meet max_features=0"),
        ({"intercept": False}, "the linear predictors without an intercept"),
    ],
)
def test_a_report_says_what_its_bound_covers(options, covers):
    model = choice()
    assert f"(over {covers})" in repr(spo.fit(spo.Problem(model, cost=model.price), FEATURES, OBSERVED, **options))


def test_solve_says_what_its_bound_covers():
    model = with_equal_slopes()
    model.spo.intercept["a"].setlb(0)
    assert spo.solve(model).covers == "the linear predictors that meet same, the bounds of spo.intercept"


def test_a_budget_through_auxiliary_variables_needs_no_milp_solver():
    model = exact(choice(), FEATURES, OBSERVED)
    model.size = pyo.Var(model.spo.theta.index_set())
    model.sizes = pyo.ConstraintList(rule=[s * w <= model.size[k] for k, w in model.spo.theta.items() for s in (-1, 1)])
    model.budget = pyo.Constraint(expr=sum(model.size.values()) <= 0)
    result = spo.solve(model)
    assert (result.status, result.solver, result.regret) == ("optimal", None, pytest.approx(FLAT))


def test_a_host_with_a_milp_of_its_own_is_solved_beside_the_search():
    model = with_equal_slopes(objective=False)
    model.trucks = pyo.Var(within=pyo.NonNegativeIntegers)
    model.enough = pyo.Constraint(expr=2 * model.trucks >= 5)
    model.goal = pyo.Objective(expr=model.spo.regret + model.trucks)
    result = spo.solve(model)
    assert (result.status, result.solver, model.trucks.value) == ("optimal", None, 3)
    assert result.objective == pytest.approx(FLAT + 3)


@pytest.fixture
def slow_to_relax():
    model = exact(choice(), FEATURES, OBSERVED)
    model.spo.record.build_seconds = 10.0
    return model


def test_a_model_too_large_to_relax_gets_a_start_a_bound_and_a_reason(slow_to_relax):
    model, theta = slow_to_relax, slow_to_relax.spo.theta
    model.either = Disjunction(expr=[[weight == value for weight in theta.values()] for value in (1, 2)])
    result = spo.solve(model, time_limit=30)
    assert (result.status, result.solver) == ("time_limit", None)
    assert "cannot take either" in result.message and "Raise time_limit" in result.message
    assert (result.regret, result.regret_bound) == pytest.approx((FLAT, LEAST), rel=1e-4)
    assert model.either.disjuncts[round(theta["a", 0].value) - 1].indicator_var.value


def test_ctrl_c_loads_the_best_so_far(monkeypatch):
    def interrupt(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(Annealing, "step", interrupt)
    model = with_equal_slopes()
    result = spo.solve(model)
    assert (result.status, result.solver) == ("interrupted", None)
    assert result.regret == pytest.approx(pyo.value(model.spo.regret)) and result.regret_bound <= FLAT


class TestAsAPyomoSolver:
    def test_it_is_silent_and_optimal(self, capfd):
        model = with_equal_slopes()
        with pyo.SolverFactory("spo") as solver:
            assert solver.available()
            results = solver.solve(model)
        pyo.assert_optimal_termination(results)
        assert results.problem.lower_bound <= results.problem.upper_bound == pyo.value(model.spo.objective)
        assert pyo.value(model.spo.regret) == pytest.approx(FLAT) and capfd.readouterr() == ("", "")

    def test_tee_shows_progress_and_the_report(self, capsys):
        pyo.SolverFactory("spo").solve(with_equal_slopes(), tee=True)
        assert re.search(r"s  regret \S+, bound .*status +optimal", capsys.readouterr().out, re.S)

    def test_a_maximised_objective_has_its_bound_above(self):
        model = with_equal_slopes(objective=False)
        model.goal = pyo.Objective(expr=-model.spo.regret, sense=pyo.maximize)
        results = pyo.SolverFactory("spo").solve(model, timelimit=0)
        assert results.solver.termination_condition == pyo.TerminationCondition.maxTimeLimit
        assert results.problem.lower_bound == pyo.value(model.goal) < results.problem.upper_bound

    def test_options_name_the_solver_and_a_margin_is_not_called_optimal(self):
        require("scip")
        model, solver = exact(choice(), FEATURES, OBSERVED), pyo.SolverFactory("spo")
        solver.options["solver"] = "scip"
        results = solver.solve(leave_to_the_milp_solver(model, model.spo.theta.values()), options={"gap": 1e-6})
        assert (solver.result.solver, solver.result.status) == ("scip", "optimal_within_margin")
        assert results.solver.termination_condition == pyo.TerminationCondition.feasible

    def test_infeasible(self):
        model = with_equal_slopes()
        model.apart = pyo.Constraint(expr=model.spo.theta["a", 0] >= model.spo.theta["b", 0] + 1)
        results = pyo.SolverFactory("spo").solve(model)
        assert results.solver.termination_condition == pyo.TerminationCondition.infeasible
        assert "apart" in results.solver.message and not pyo.check_optimal_termination(results)

    def test_loading_later(self):
        model = with_equal_slopes()
        before = state(model)
        results = pyo.SolverFactory("spo").solve(model, load_solutions=False)
        assert state(model) == before
        model.solutions.load_from(results)
        assert np.ptp(model.spo.predictor().coef) == 0 and pyo.value(model.spo.regret) == pytest.approx(FLAT)

    @pytest.mark.parametrize("formulation", ["dominance", "complementarity"])
    def test_loading_later_a_solution_far_outside_the_box(self, formulation):
        model = exact(choice(), FEATURES, OBSERVED, formulation=formulation)
        model.far = pyo.Constraint(expr=model.spo.theta["a", 0] - model.spo.theta["b", 0] == 1000)
        solver = pyo.SolverFactory("spo")
        model.solutions.load_from(solver.solve(model, load_solutions=False))
        assert model.spo.predictor().coef == pytest.approx(solver.result.blocks["spo"].predictor.coef)

    def test_keywords_that_ask_for_nothing(self):
        nothing = dict.fromkeys(["logfile", "solnfile", "solver_io", "suffixes", "options", "options_string"])
        solver = pyo.SolverFactory("spo", solver_io="python", executable=None, validate=False, options=None)
        results = solver.solve(with_equal_slopes(), keepfiles=True, symbolic_solver_labels=True, **nothing)
        assert pyo.check_optimal_termination(results) and solver.result.regret == pytest.approx(FLAT)

    def test_an_options_string_holds_for_one_call(self):
        with pyo.SolverFactory("spo:highs", options={"time_limit": 60}) as solver:
            solver.solve(with_equal_slopes(), options_string="time_limit=0 seed=1")
            assert solver.result.status == "time_limit"
            results = pyo.SolverManagerFactory("serial").solve(with_equal_slopes(), opt=solver)
        assert pyo.check_optimal_termination(results)

    def test_the_logfile_gets_the_report_and_the_timing_is_printed(self, tmp_path, capsys):
        solver = pyo.SolverFactory("spo")
        solver.solve(with_equal_slopes(), logfile=tmp_path / "spo.log", report_timing=True)
        assert (tmp_path / "spo.log").read_text() == f"{solver.result}\n"
        assert re.fullmatch(r" +\S+ seconds required for solver\n", capsys.readouterr().out)

    def test_a_warm_start_from_the_models_values(self):
        model, solver = exact(choice(), FEATURES, OBSERVED), pyo.SolverFactory("spo")
        solver.solve(model)
        solver.solve(model, timelimit=0, warmstart=True)
        assert solver.result.regret == pytest.approx(LEAST)

    @pytest.mark.parametrize(
        ("keywords", "words"),
        [
            ({"options": {"mipgap": 1}}, "mipgap.*gap"),
            ({"options": {"solver": "spo"}}, "MILP"),
            ({"options_string": "mipgap=1"}, "mipgap.*gap"),
            ({"options_string": "gap 1"}, "options_string.*Write it as"),
            ({"executable": "cbc"}, "executable.*Name a MILP solver"),
            ({"solnfile": "out.sol"}, "solnfile.*Save the predictor"),
            ({"suffixes": ["dual"]}, "suffixes.*no duals"),
            ({"logfile": "."}, "Name another logfile"),
            ({"timelimit": 0, "raise_exception_on_nonoptimal_result": True}, "ended as 'time_limit'"),
        ],
    )
    def test_a_bad_option_is_refused(self, keywords, words):
        with pytest.raises(spo.SPOError, match=words):
            pyo.SolverFactory("spo").solve(with_equal_slopes(), **keywords)


@pytest.mark.parametrize("seed", [2, 5])
def test_rounding_noise_does_not_break_a_tie_that_rows_force(seed):
    rng = np.random.default_rng(seed)
    features, observed = rng.normal(size=(8, 2)).round(2), rng.uniform(size=(8, 3)).round(2)

    def least(level):
        model = exact(choice(), features, observed)
        theta, intercept = model.spo.theta, model.spo.intercept
        first = [intercept[c] + sum(theta[c, j] * features[0, j] for j in range(2)) for c in "abc"]
        model.flat = pyo.ConstraintList(rule=[cost == level for cost in first])
        result = spo.solve(model)
        assert result.status == "optimal" and result.regret >= np.ptp(observed[0]) / 8 - 1e-12
        return result.regret

    assert least(0) == pytest.approx(least(1))


@pytest.mark.parametrize("how", ["row", "fix", "inside"])
def test_what_reaches_into_the_disjunctions_goes_to_the_solver(how):
    model = exact(choice(), FEATURES, OBSERVED)
    worst = next(iter(model.spo.lower_level.choice.values())).disjuncts[-1].binary_indicator_var
    if how == "fix":
        worst.fix(1)
    else:
        (model if how == "row" else model.spo.lower_level).taken = pyo.Constraint(expr=worst >= 1)
    result = spo.solve(model)
    assert result.solver == "highs" and worst.value == 1
    # The worst charge holds for every predictor, so it rules none out.
    assert result.regret_bound <= LEAST * (1 + 1e-9)
    assert result.regret == pytest.approx(LEAST) if result.status == "optimal" else "'tree'" in result.message


def test_a_block_whose_row_uses_a_variable_of_its_host():
    host = pyo.ConcreteModel()
    host.level, host.shop = pyo.Var(bounds=(1, 2)), exact(choice(), FEATURES, OBSERVED)
    host.shop.same = pyo.ConstraintList(rule=[weight == host.level for weight in host.shop.spo.theta.values()])
    assert spo.solve(host.shop).regret == pytest.approx(FLAT) and 1 <= host.level.value <= 2


def test_a_model_relaxed_by_hull_gets_all_its_values():
    model = with_equal_slopes()
    pyo.TransformationFactory("gdp.hull").apply_to(model)
    assert spo.solve(model).solver is None
    for row in model.component_data_objects(pyo.Constraint, active=True):
        assert min(row.lslack(), row.uslack()) >= -2e-4, row.name  # The search needs no margin.


def test_a_row_that_has_no_free_variable_is_named():
    model = exact(choice(), FEATURES, OBSERVED, intercept=False)
    model.level = pyo.Constraint(expr=model.spo.intercept["a"] >= 1)
    result = spo.solve(model)
    assert result.status == "infeasible" and "hold: level." in result.message
