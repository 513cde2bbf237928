"""``spo.fit``: train a predictor in one call."""

from __future__ import annotations

from typing import Any

import pyomo.environ as pyo

from pyomo_spo import options
from pyomo_spo.baselines.least_squares import least_squares
from pyomo_spo.clock import Clock
from pyomo_spo.errors import InputError
from pyomo_spo.gdp.block import build_block
from pyomo_spo.gdp.setting import Setting
from pyomo_spo.gdp.weights import solved_weights
from pyomo_spo.problem import Problem
from pyomo_spo.result import Progress, Result
from pyomo_spo.samples import read_samples
from pyomo_spo.solvers import find_solver
from pyomo_spo.training.solve import solve


def fit(
    problem: Problem,
    features: Any,
    observed: Any,
    *,
    method: str = "exact",
    solver: str = "highs",
    time_limit: float = 60,
    gap: float = 1e-4,
    intercept: bool | str = True,
    relaxation: str = "bigm",
) -> Result:
    """Train the linear predictor whose decisions have the least regret on the samples."""
    clock = Clock(options.number("time_limit", time_limit, closed=True))
    if not isinstance(problem, Problem):
        raise InputError(f"problem is a {type(problem).__name__}. Pass spo.Problem(model, cost=...).")
    options.one_of("method", method, ("exact", "two-stage"))
    find_solver(solver)
    samples = read_samples(problem._level.costs, features, observed, intercept)
    setting = Setting.of(problem, samples)
    weights = least_squares(samples)
    regret, restricted, status, message = setting.regret(weights), 0.0, "approximate", ""
    if method == "exact":
        model = pyo.ConcreteModel()
        model.spo = build_block(setting, "dominance", Clock())
        solved = solve(model, solver=solver, time_limit=clock.left, gap=gap, relaxation=relaxation)
        status, message = solved.status.replace("no_solution", "time_limit"), solved.message
        if solved.blocks and solved.blocks["spo"].regret < regret:
            weights, regret = solved_weights(model.spo), solved.blocks["spo"].regret
        restricted = min(max(solved.restricted_bound * model.spo._regret_unit, 0.0), regret)
    history = (Progress(clock.elapsed, regret, 0.0),)
    return Result(samples.predictor(weights), regret, 0.0, restricted, status, clock.elapsed, history, message)
