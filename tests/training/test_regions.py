"""Random bounds, fixed values and rows on the weights, against exhaustive search."""

import re
from dataclasses import replace

import numpy as np
import pyomo.environ as pyo
import pytest
from brute_force import designs, least_regret
from helpers import task_of, trained_until
from scipy import sparse
from training.small_cases import Case, random_rows

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.predictors.region import Region
from pyomo_spo.training.decisions.cells import centre_of
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.proof.boxes import BoxSearch
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut
from pyomo_spo.training.run import Run

pytestmark = pytest.mark.filterwarnings("error")


def samples_of(cases, shares, size):
    """For ``least_regret``, with the cases' weights side by side in a vector of ``size``."""
    found, first = [], 0
    for case, share in zip(cases, shares, strict=True):
        for design, costs in zip(
            designs(case.features, case.observed.shape[1], case.intercept), case.observed, strict=True
        ):
            wide = np.pad(design, [(0, 0), (first, size - first - design.shape[1])])
            found.append((case.judge, wide, costs, share / len(case.observed)))
        first += design.shape[1]
    return found


def embed(cases, shares, formulation="dominance"):
    """A host with a block for each case, and their weights."""
    host, weights = pyo.ConcreteModel(), []
    for number, case in enumerate(cases):
        host.add_component(f"shop{number}", shop := case.program.model())
        data = {"features": case.features, "observed": case.observed, "intercept": case.intercept}
        pyo.TransformationFactory("spo.exact").apply_to(
            shop, cost=shop.c, objective=False, formulation=formulation, **data
        )
        weights += [*shop.spo.theta.values(), *(w for w in shop.spo.intercept.values() if not w.fixed)]
    host.goal = pyo.Objective(expr=sum(s * host.component(f"shop{n}").spo.regret for n, s in enumerate(shares)))
    return host, weights


def constrain(host, variables, rows, units=1.0):
    host.rows = pyo.ConstraintList()
    for coefficients, *ends in rows:
        lower, upper = (None if np.isinf(end) else float(end) for end in ends)
        factors = coefficients / units
        used = np.flatnonzero(coefficients)
        first = variables[used[0]]
        if (
            len(used) == 1
            and factors[used[0]] == 1
            and not first.fixed
            and first not in pyo.ComponentMap(host._bounded)
        ):
            host._bounded.append((first, None))
            first.fix(lower) if lower == upper else setattr(first, "bounds", (lower, upper))
        else:
            host.rows.add((lower, sum(float(factors[j]) * variables[j] for j in used), upper))


def assert_agrees(cases, shares, rows, host, variables, units=1.0, cost_unit=1.0, judged=None):
    least = cost_unit * least_regret(samples_of(judged or cases, shares, len(variables)), rows)
    host._bounded = []
    constrain(host, variables, rows, units)
    result = spo.solve(host, time_limit=30)
    if least == np.inf:
        assert result.status == "infeasible" and re.search(r"rows\[\d|bounds of", result.message)
        return
    assert (result.status, result.solver) == ("optimal", None)
    assert result.objective == pytest.approx(least, rel=1e-4, abs=1e-12 * cost_unit)
    assert least * (1 - 2e-4) <= result.lower_bound <= least * (1 + 1e-9)
    blocks = zip(cases, result.blocks.values(), strict=True)
    regrets = [
        case.problem.regret(block.predictor.predict(case.features), case.observed).mean() for case, block in blocks
    ]
    assert np.dot(shares, regrets) == pytest.approx(least, rel=1e-4, abs=1e-12 * cost_unit)
    # A variable that nothing uses has no value.
    values = np.array([v.value or np.clip(0, -np.inf if v.lb is None else v.lb, v.ub) for v in variables]) / units
    for coefficients, lower, upper in rows:
        slack = 1e-9 * abs(coefficients) @ abs(values)
        assert lower - slack <= coefficients @ values <= upper + slack


@pytest.mark.parametrize("seed", [*range(60), 568, 1140])
def test_one_block(seed):
    rng, case = np.random.default_rng([seed, 7]), Case.random(seed)
    host, variables = embed([case], [1.0], "tree" if seed % 5 == 0 else "dominance")
    if seed % 4 == 0:
        host.extra = pyo.Var(range(2))
        variables += host.extra.values()
    assert_agrees([case], [1.0], random_rows(rng, len(variables)), host, variables)


def test_a_tree_that_charges_a_near_tie_is_not_called_optimal_at_that_charge():
    rng, case = np.random.default_rng([3035, 7]), Case.random(3035)
    host, variables = embed([case], [1.0], "tree")
    rows, host._bounded = random_rows(rng, len(variables)), []
    constrain(host, variables, rows)
    result, least = spo.solve(host), least_regret(samples_of([case], [1.0], len(variables)), rows)
    assert result.status == "optimal" and result.objective == pytest.approx(least)


@pytest.mark.parametrize("seed", range(16))
def test_rows_that_tie_two_blocks(seed):
    rng, cases = np.random.default_rng([seed, 8]), [Case.random(seed), Case.random(seed + 1000)]
    if seed % 2:
        cases[1] = replace(cases[0], observed=rng.permuted(cases[0].observed, axis=0))
    cases = [replace(case, features=case.features[:3], observed=case.observed[:3]) for case in cases]
    shares = rng.choice([0.5, 1.0, 3.0], 2).tolist()
    host, variables = embed(cases, shares)
    assert_agrees(cases, shares, random_rows(rng, len(variables)), host, variables)


@pytest.mark.parametrize("seed", [*range(12), 162, 1119])
def test_in_other_units(seed):
    rng, case = np.random.default_rng([seed, 9]), Case.random(seed)
    case = replace(case, program=replace(case.program, known=0 * case.program.known))
    feature_unit, cost_unit = 2.0 ** rng.choice([-20, 0, 20], 2)
    scaled = replace(case, features=case.features * feature_unit, observed=case.observed * cost_unit)
    host, variables = embed([scaled], [1.0])
    units = cost_unit / np.where(np.arange(len(variables)) < len(host.shop0.spo.theta), feature_unit, 1.0)
    assert_agrees([scaled], [1.0], random_rows(rng, len(variables)), host, variables, units, cost_unit, [case])


def constrained(seed, route=None):
    """A task with random rows, and its least regret; None if they contradict each other."""
    case = Case.random(seed)
    model = case.program.model()
    task = task_of(spo.Problem(model, cost=model.c, route=route), case.features, case.observed, case.intercept)
    rows = random_rows(np.random.default_rng([seed, 10]), task.layout.size)
    least = least_regret(samples_of([case], [1.0], task.layout.size), rows)
    coefficients, *sides = map(np.array, zip(*rows, strict=True))
    region = Region(task.region.bounds, sparse.csr_array(coefficients), np.array(sides, dtype=float), task.region.scale)
    return None if least == np.inf else (replace(task, region=region), least)


@pytest.mark.parametrize("prover", [BranchAndCut, BoxSearch])
def test_each_prover_alone_proves_the_optimum(prover):
    proved = 0
    for task, least in filter(None, map(constrained, range(30))):
        if all(len(part) == 1 for part in task.table.parts):
            continue
        instance = Instance.of(task.table, task)
        run = Run(instance, [instance.space.inner], [prover], 0.0, 0, Budget())
        if prover is BoxSearch and instance.space.deciding > 3:
            continue
        while not run.done:
            run.step()
            assert run.bound <= least + 1e-9
        weights = run.space.weights(centre_of(instance, run.incumbent.point, run.regret, Budget()))
        assert (run.bound, task.regret(weights)) == pytest.approx((least, least))
        proved += least > 0
    assert proved >= 5


@pytest.mark.parametrize("route", ["diagram", "oracle"])
def test_the_routes_that_list_nothing_find_the_optimum_within_the_rows(route):
    whole = [seed for seed in range(40) if (p := Case.random(seed).program).integers == len(p.upper)]
    for task, least in filter(None, (constrained(seed, route) for seed in whole)):
        trained = trained_until(task, least)
        assert task.region.contains(trained.weights) and task.decider.name == route
        assert trained.best.regret == pytest.approx(least) and trained.bound <= least + 1e-9
