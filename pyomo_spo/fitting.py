"""``spo.fit``: train a predictor in one call."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pyomo_spo import options
from pyomo_spo.clock import Clock, enforcing
from pyomo_spo.errors import InputError
from pyomo_spo.gdp.milp.handover import Handover
from pyomo_spo.gdp.milp.relaxation import check_relaxation
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.problem.deciders.recourse.decider import UNPROVED_TIES
from pyomo_spo.solvers import find_solver
from pyomo_spo.threads import one_thread
from pyomo_spo.training.baselines import FOR_COSTS, FOR_FORECASTS, measured_baseline
from pyomo_spo.training.engine import Engine, Settings
from pyomo_spo.training.later import then
from pyomo_spo.training.messages import KEPT_FEASIBLE, message
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import Result, predictors_covered
from pyomo_spo.training.sparse import train_sparse
from pyomo_spo.training.task import Task
from pyomo_spo.weights.layouts.families import Families
from pyomo_spo.weights.reading import read_history, read_start
from pyomo_spo.weights.restrictions import Restrictions, within_trust_region


def methods_for(problem: Problem) -> tuple[str, ...]:
    """The methods that can train ``problem``, with exact training last."""
    return (*(FOR_COSTS if problem._level.two_stage is None else FOR_FORECASTS), "exact")


def check_method(problem: Problem, option: str, method: Any) -> str:
    """``method``, which must be one that can train ``problem``."""
    *baselines, exact = methods_for(problem)
    if isinstance(method, str) and method in FOR_COSTS and method not in baselines:
        problem._need_costs(f"The method {method!r}", f"Choose one of {', '.join(map(repr, (exact, *baselines)))}.")
    return options.one_of(option, method, (exact, *baselines))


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
    sample_weight: Any = None,
    coef_bounds: Any = None,
    intercept_bounds: Any = None,
    prediction_bounds: Any = None,
    min_separation: float | None = None,
    trust_region: float | None = None,
    max_features: int | None = None,
    ridge: float | None = None,
    progress: bool | str | None = None,
) -> Result:
    """Train the linear predictor whose decisions have the least regret on the samples, and bound that regret.

    Ctrl-C returns the best predictor so far, with the status "interrupted".

    Parameters
    ----------
    problem : Problem
    features : array, DataFrame or mapping
        (N, p), where each cost gets its own weights, or (N, d, p), where all share them. For families of costs, such
        a table for each cost component, by its Pyomo name.
    observed : array or DataFrame
        (N, d) costs, or values of the problem's ``uncertain`` Params.
    method : str
        "exact", or a baseline: "two-stage" (least squares), "spo+", "qptl" or "intopt". With ``uncertain`` the
        baselines are "two-stage" and "quantile".
    solver : str
        The built-in search and proof run on HiGHS. Any other MILP solver named here takes over the single-level
        model, with the cuts and the incumbent, if the gap is still open after 70% of the time.
    time_limit : float
        Seconds, for everything but compiling the kernels. Where a pass over the samples does not fit, the result's
        regret is computed when it is first read.
    gap : float
        The relative gap at which to stop.
    intercept : bool or "per_cost"
        The last gives each cost its own intercept under shared weights.
    seed : int
        A run that finishes gives the same result for the same seed and ``n_jobs``.
    n_jobs : int
        Cores, counted as in joblib. They share the samples that a solver takes, or the search and the proof.
    start : Predictor, optional
        Resume from it. The result is never worse, if the start meets the other options.
    relaxation : str, optional
        "bigm", "hull", "mbigm" or "indicator": hand over to ``solver`` in this form, after 25% of the time.
    given : mapping, optional
        Each sample's values of the Params that the problem was ``given``, by name.
    sample_weight : array, optional
        (N,) how much each sample counts. The result's regret and bounds are then weighted means.
    coef_bounds : mapping, optional
        ``{feature: (lower, upper)}``, by label or position, with None for an open side. A key ``(cost, feature)``
        bounds one weight, and a bare pair bounds all.
    intercept_bounds, prediction_bounds : (lower, upper), optional
        On the intercepts, and on the predicted costs of the training samples. A mapping gives such a pair for a cost,
        or for a whole component by its name.
    min_separation : float, optional
        Between 0 and 1. A sample counts as right only where the worse decisions are predicted to be worse by this
        share of the most that weights of the same size could give. It needs decisions that can be listed.
    trust_region : float, optional
        Each standardised weight stays within this multiple of their typical size of its value in ``start``, or
        else in least squares. The bounds then hold for that region.
    max_features : int, optional
        The most features that may have a nonzero weight. The bounds then hold for such predictors.
    ridge : float, optional
        For the baselines: a penalty on the standardised weights.
    progress : bool or "log", optional
        Whether to show a progress bar, which by default appears on a terminal and in a notebook. "log" prints lines.

    Examples
    --------
    >>> import pyomo_spo as spo
    >>> m = spo.library.grid_shortest_path()
    >>> data = spo.library.grid_data(50, degree=2)
    >>> spo.fit(spo.Problem(m, cost=m.cost), data.features, data.observed).status
    'optimal'
    """
    clock = Clock(options.number("time_limit", time_limit, closed=True))
    check_problem(problem)
    exact = check_method(problem, "method", method) == "exact"
    if min_separation not in (None, 0):
        problem._need_costs("min_separation", "Leave it out.")
    only_exact = {"min_separation": min_separation, "trust_region": trust_region, "max_features": max_features}
    for name, value in ({"ridge": ridge} if exact else only_exact).items():
        if value is not None:
            raise InputError(f"{name} does not apply to method={method!r}. Leave it out, or choose another method.")
    if method == "quantile" and ridge is not None:
        raise InputError("ridge does not apply to method='quantile'. Leave it out, or choose another method.")
    if trust_region is not None and max_features is not None:
        raise InputError("trust_region and max_features do not combine. Select the features first, in one fit.")
    milp, settings = find_solver(solver), Settings.read(gap, seed, n_jobs)
    level, allowed = problem._level, Restrictions(coef_bounds, intercept_bounds, prediction_bounds)
    layout, samples = read_history(level.costs, features, observed, intercept, sample_weight, level.families)
    region = allowed.region(layout, samples)
    separation = None if min_separation in (None, 0) else options.number("min_separation", min_separation, high=1.0)
    handover = Handover(milp, None if relaxation is None else check_relaxation(relaxation, milp), separation)
    penalty = 0.0 if ridge is None else options.number("ridge", ridge, high=1e300, closed=True)
    starts, most = [] if start is None else [read_start(layout, start)], layout.coef_shape[-1]
    if max_features is not None:
        if isinstance(layout, Families):
            raise InputError("max_features does not apply to families. Choose each family's features yourself.")
        least = 0 if layout.intercepts else 1
        most = min(most, options.whole("max_features", max_features, f"of at least {least}", lambda n: n >= least))
    restrictions = allowed.binding(layout) + [f"max_features={most}"] * (most < layout.coef_shape[-1])
    with enforcing(clock.with_grace()), Recorder(clock, progress if exact else False) as recorder, one_thread():
        task = Task(problem._bind(given, samples, clock.route_deadline()), samples, layout, region)
        task.decider.n_jobs = settings.n_jobs
        if trust_region is not None:
            radius = options.number("trust_region", trust_region, high=1e9, closed=True)
            starts, restrictions = starts or [task.least_squares()], [*restrictions, f"trust_region={radius:g}"]
            task = replace(task, region=within_trust_region(layout, samples, region, starts[0], radius))
        if not exact:
            trained = measured_baseline(method, task, clock=clock, seed=seed, starts=starts, ridge=penalty)
        elif most < layout.coef_shape[-1]:
            trained = train_sparse(task, settings, most, handover.train, clock, starts, recorder.note)
        else:
            trained = handover.train(Engine(task, settings, recorder.note), clock, starts)
        route = task.decider.name
    regret = task.reported_regret(trained.weights, trained.regret)
    status = trained.status(settings.gap) if exact else "interrupted" if trained.interrupted else "approximate"
    if task.decider.has_unproved_ties:
        trained, status = trained.noting(UNPROVED_TIES), "time_limit" if status.startswith("optimal") else status
    if task.forecasts is not None and task.forecasts.has_met_walls:
        trained = trained.noting(KEPT_FEASIBLE)
    seconds = clock.elapsed
    return Result(
        layout.predictor(trained.weights),
        regret,
        trained.bound,
        max(trained.restricted_bound, trained.bound),
        status,
        seconds,
        then(regret, lambda known: recorder.ending_in(known, trained.bound, seconds)),
        message(trained, status),
        route,
        trained.solver,
        milp.name,
        predictors_covered([layout], restrictions),
    )
