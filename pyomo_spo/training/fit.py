"""``spo.fit``: train a predictor in one call."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import pyomo.environ as pyo
from threadpoolctl import threadpool_limits

from pyomo_spo import options
from pyomo_spo.baselines.least_squares import least_squares
from pyomo_spo.clock import Clock, OutOfTime
from pyomo_spo.errors import InputError, TooLargeError
from pyomo_spo.gdp.block import build_block
from pyomo_spo.gdp.relaxation import RELAXATIONS, check_relaxation
from pyomo_spo.gdp.setting import Setting
from pyomo_spo.gdp.weights import solved_weights
from pyomo_spo.problem import Problem
from pyomo_spo.problem.table import DecisionTable
from pyomo_spo.result import Result, closes
from pyomo_spo.samples import Samples, read_samples
from pyomo_spo.solvers import Solver, find_solver
from pyomo_spo.training.limits import read_limits, read_start
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.single_level import SingleLevel
from pyomo_spo.training.strengthening import add_cuts
from pyomo_spo.training.tuned import Settings, Trained, train

# The tuned path's share of the time before a MILP solver takes over: when a relaxation was asked for, and when
# only a solver was named.
_BEFORE_RELAXATION, _BEFORE_SOLVER = 0.25, 0.7


def _with_solver(
    problem: Problem,
    samples: Samples,
    trained: Trained,
    settings: Settings,
    solver: Solver,
    relaxation: str,
    clock: Clock,
) -> tuple[Trained, str]:
    """Continue on the dominance GDP, with conflict cuts and the incumbent. Also returns a failure's message."""
    model = pyo.ConcreteModel()
    setting = Setting.of(problem, samples)
    block = model.spo = build_block(setting, "dominance", clock.share(1 / RELAXATIONS[relaxation]))
    if settings.limits is not None:
        for weight, low, high in zip(block.theta.values(), *settings.limits, strict=True):
            weight.bounds = float(low), float(high)
    add_cuts(block, trained.weights, clock.share(0.1))
    work = SingleLevel(model, solver, relaxation, settings.gap, clock)
    work.offer([trained.weights])
    outcome = work.solve(0.9)
    if work.best is not None:
        work.load(work.best)
        weights = solved_weights(block)
        if setting.regret(weights) < trained.regret:
            finished = train(problem, samples, settings, Clock(max(clock.left, 0.3)), weights)
            trained = replace(finished, bound=min(max(trained.bound, finished.bound), finished.regret))
    restricted = min(max(outcome.bound * block._regret_unit, trained.restricted_bound, trained.bound), trained.regret)
    trained = replace(trained, restricted_bound=restricted, interrupted=outcome.stop == "interrupted")
    return trained, outcome.message if outcome.stop in ("error", "infeasible") else ""


def _status(trained: Trained, gap: float, failure: str) -> str:
    if closes(trained.regret, trained.bound, gap):
        return "optimal"
    if trained.interrupted:
        return "interrupted"
    if closes(trained.regret, trained.restricted_bound, gap):
        return "optimal_within_margin"
    return "solver_error" if failure else "time_limit"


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
    seed: int = 0,
    n_jobs: int = 1,
    start: Any = None,
    relaxation: str | None = None,
    given: Any = None,
    coef_bounds: Any = None,
    progress: bool | None = None,
) -> Result:
    """Train the linear predictor whose decisions have the least regret on the samples, and bound that regret.

    Ctrl-C returns the best predictor so far.

    Parameters
    ----------
    problem : Problem
    features : array or DataFrame
        (N, p), where each cost gets its own weights, or (N, d, p), where all share them.
    observed : array or DataFrame
        (N, d) costs.
    method : str
        "exact", or "two-stage" for least squares.
    solver : str
        The built-in search and proof run on HiGHS. Any other MILP solver named here takes over the single-level
        model, with the cuts and the incumbent, if the gap is still open after 70% of the time.
    time_limit : float
        Seconds, for everything.
    gap : float
        The relative gap at which to stop.
    intercept : bool or "per_cost"
        The last gives each cost its own intercept under shared weights.
    seed : int
        A run that finishes gives the same result for the same seed and ``n_jobs``.
    n_jobs : int
        Processes, as in joblib. The others search while the first proves.
    start : Predictor, optional
        Resume from it. The result is never worse.
    relaxation : str, optional
        "bigm", "hull", "mbigm" or "indicator": hand over to ``solver`` in this form, after 25% of the time.
    given : mapping, optional
        Each sample's values of the Params that the problem was ``given``, by name.
    coef_bounds : mapping, optional
        ``{feature: (lower, upper)}``, by label or position, with None for an open side. A key ``(cost, feature)``
        bounds one weight, and a bare pair bounds all.
    progress : bool, optional
        Whether to show a progress bar. By default it appears on a terminal and in a notebook.

    Examples
    --------
    >>> import pyomo_spo as spo
    >>> m = spo.library.grid_shortest_path()
    >>> data = spo.library.grid_data(50, degree=2)
    >>> spo.fit(spo.Problem(m, cost=m.cost), data.features, data.observed).status
    'optimal'
    """
    clock = Clock(options.number("time_limit", time_limit, closed=True))
    if not isinstance(problem, Problem):
        raise InputError(f"problem is a {type(problem).__name__}. Pass spo.Problem(model, cost=...).")
    options.one_of("method", method, ("exact", "two-stage"))
    engine = find_solver(solver)
    form = "bigm" if relaxation is None else check_relaxation(relaxation, engine)
    samples = read_samples(problem._level.costs, features, observed, intercept)
    settings = Settings(
        options.number("gap", gap, high=1.0, closed=True),
        options.whole("seed", seed, "of at least 0", lambda value: value >= 0),
        options.whole("n_jobs", n_jobs, "of processes, or -1 for one per core", bool),
        read_limits(samples, coef_bounds),
    )
    bound = problem._bind(given, samples)
    first = None if start is None else read_start(samples, start)
    recorder, failure = Recorder(clock, progress if method == "exact" else False), ""
    hands_over = (relaxation is not None or engine.pyomo_name != "highs") and isinstance(bound.route, DecisionTable)
    try:
        # The matrices here are small, and threads only get in each other's way.
        with threadpool_limits(1, "blas"):
            if method == "two-stage":
                weights = least_squares(samples, limits=settings.limits)
                regret = float(bound.regret(samples.predict(weights), samples.observed).mean())
                trained = Trained(weights, regret, 0.0, 0.0, interrupted=False)
            else:
                share = 1.0 if not hands_over else _BEFORE_SOLVER if relaxation is None else _BEFORE_RELAXATION
                trained = train(problem, samples, settings, clock.share(share), first, recorder, bound=bound)
            if method == "exact" and hands_over and _status(trained, settings.gap, "") == "time_limit":
                try:
                    trained, failure = _with_solver(problem, samples, trained, settings, engine, form, clock)
                except KeyboardInterrupt:
                    trained = replace(trained, interrupted=True)
                except (OutOfTime, TooLargeError):
                    resumed = train(problem, samples, settings, clock, trained.weights, recorder, bound=bound)
                    trained = replace(resumed, bound=min(max(resumed.bound, trained.bound), resumed.regret))
    finally:
        recorder.close()
    return Result(
        samples.predictor(trained.weights),
        trained.regret,
        trained.bound,
        max(trained.restricted_bound, trained.bound),
        _status(trained, settings.gap, failure) if method == "exact" else "approximate",
        clock.elapsed,
        recorder.ending_in(trained.regret, trained.bound),
        failure,
        bound.name,
    )
