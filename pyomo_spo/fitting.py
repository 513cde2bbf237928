"""``spo.fit``: train a predictor in one call."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pyomo_spo.core import options
from pyomo_spo.core.budget import Budget, enforcing
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.later import then
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data.containers import collected
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import refuse_nonlinear
from pyomo_spo.gdp.milp.handover import Handover
from pyomo_spo.gdp.milp.relaxation import check_relaxation
from pyomo_spo.lp.solvers import find_solver
from pyomo_spo.predictors.layouts.families import Families
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.reading import read_history, read_start
from pyomo_spo.predictors.restrictions import Restrictions, within_trust_region
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.training.baselines.methods import BASELINES, LeastSquares
from pyomo_spo.training.feature_subsets import FeatureSubsets
from pyomo_spo.training.in_order import InOrder
from pyomo_spo.training.margins import widened
from pyomo_spo.training.messages import message
from pyomo_spo.training.method import Settings, read_time_limit
from pyomo_spo.training.policies import Runs
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import Result, predictors_covered
from pyomo_spo.training.scheduler import Methods, train
from pyomo_spo.training.task import Task

METHOD_NAMES = ("exact", "two-stage", *BASELINES)
# The seconds that finding the margin may take, even when the time is up.
_WIDENING = 0.4


def methods_for(task: Task) -> list[str]:
    """The names of the methods that accept ``task``, with exact training last."""
    return ["two-stage", *(name for name, make in BASELINES.items() if make(0.0).accepts(task)), "exact"]


def check_method(task: Task, option: str, method: str) -> None:
    """Refuse a known ``method`` that does not accept ``task``."""
    if method not in BASELINES or BASELINES[method](0.0).accepts(task):
        return
    *baselines, exact = methods_for(task)
    if not task.is_linear_in_costs:
        refuse_nonlinear(f"The method {method!r}", f"Choose one of {', '.join(map(repr, (exact, *baselines)))}.")
    options.one_of(option, method, (exact, *baselines))


def _check_combination(method: str, ridge: Any, only_exact: dict[str, Any]) -> None:
    unsuited = {"ridge": ridge} if method == "exact" else only_exact
    if method == "quantile":
        unsuited = {**unsuited, "ridge": ridge}
    for name, value in unsuited.items():
        if value is not None:
            raise InputError(f"{name} does not apply to method={method!r}. Leave it out, or choose another method.")
    if only_exact["trust_region"] is not None and only_exact["max_features"] is not None:
        raise InputError("trust_region and max_features do not combine. Select the features first, in one fit.")


def _read_handover(problem: Problem, solver: Any, relaxation: Any, min_separation: Any) -> Handover:
    milp, separation = find_solver(solver), None
    if min_separation not in (None, 0):
        problem._deciders.require_linear("min_separation", "Leave it out.")
        separation = options.number("min_separation", min_separation, high=1.0)
    return Handover(milp, None if relaxation is None else check_relaxation(relaxation, milp), separation)


def _read_max_features(layout: Layout, max_features: Any) -> int | None:
    """The limit, if it binds."""
    if max_features is None:
        return None
    if isinstance(layout, Families):
        raise InputError("max_features does not apply to families. Choose each family's features yourself.")
    most = options.count("max_features", max_features, least=0 if layout.intercepts else 1)
    return most if most < layout.coef_shape[-1] else None


def _methods(task: Task, method: str, handover: Handover, ridge: float, most_features: int | None) -> Methods:
    if method == "two-stage":
        return [LeastSquares(ridge)]
    if method != "exact":
        return [LeastSquares(ridge), BASELINES[method](ridge)]
    return handover.methods(task) if most_features is None else [FeatureSubsets(most_features, handover.methods)]


def fit(
    problem: Problem,
    features: Any,
    observed: Any,
    *,
    method: str = "exact",
    solver: str = "highs",
    time_limit: float | None = None,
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

    Ctrl-C returns the best predictor so far, with the status "interrupted". With ``carry``, the samples run in order,
    an end value is trained too, and the bound is 0.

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
    time_limit : float, optional
        Seconds, for everything but loading and compiling the kernels. By default it stops once neither the predictor
        nor the bound is gaining, and after 60 s at the latest. Where a pass over the samples does not fit, the
        result's regret is computed when it is first read.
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
        share of the most that weights of the same size could give. It needs decisions that can be enumerated.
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
    budget = read_time_limit(time_limit)
    level, method = check_problem(problem)._level, options.one_of("method", method, METHOD_NAMES)
    only_exact = {"min_separation": min_separation, "trust_region": trust_region, "max_features": max_features}
    _check_combination(method, ridge, only_exact)
    handover = _read_handover(problem, solver, relaxation, min_separation)
    settings = Settings.read(gap, seed, n_jobs, stops_when_stalled=time_limit is None)
    penalty = 0.0 if ridge is None else options.number("ridge", ridge, high=1e300, closed=True)
    radius = None if trust_region is None else options.number("trust_region", trust_region, high=1e9, closed=True)

    if (
        runs := Runs.read(problem, features := collected(features), observed := collected(observed), sample_weight)
    ) is not None:
        for name, value in (
            only_exact | {"relaxation": relaxation, "solver": None if solver == "highs" else solver}
        ).items():
            if value is not None:
                level.refuse_runs(f"{name}=", "Leave it out.")
    of_costs = features if runs is None else runs.state_features.for_costs(features)
    layout, samples = read_history(level.costs, of_costs, observed, intercept, sample_weight, level.families)
    allowed = Restrictions(coef_bounds, intercept_bounds, prediction_bounds)
    region, most_features = allowed.region(layout, samples), _read_max_features(layout, max_features)
    starts: list[Array] = [] if start is None else [read_start(layout, start)]
    restrictions = allowed.binding(layout)
    if most_features is not None:
        restrictions.append(f"max_features={most_features}")

    shown = progress if method == "exact" else False
    with enforcing(budget.with_grace()), Recorder(budget, shown) as recorder, one_thread():
        task = Task(problem._bind_for_training(given, samples), samples, layout, region)
        check_method(task, "method", method)
        if runs is not None:
            plain = _methods(task, "two-stage" if method == "exact" else method, handover, penalty, None)
            weights = train(task, plain, budget.share(0.5), settings=settings, measure=False).weights
            fitting = InOrder(runs, task, runs.history(given, samples, layout.inputs()), weights, budget, recorder)
            if method == "exact":
                fitting.search(starts, getattr(getattr(start, "predictor", start), "_end_value", None), settings)
            return fitting.result()
        if radius is not None:
            starts = starts or [task.least_squares()]
            task = replace(task, region=within_trust_region(layout, samples, region, starts[0], radius))
            restrictions.append(f"trust_region={radius:g}")
        methods = _methods(task, method, handover, penalty, most_features)
        starts, report = [] if method == "two-stage" else starts, recorder.note if method == "exact" else None
        trained = train(task, methods, budget, settings=settings, starts=starts, report=report)
        may_move = method == "exact" and max_features is None and handover.separation is None
        best, margin = widened(
            task, trained.best, Budget(_WIDENING + min(budget.left, 0.1 * budget.elapsed)), may_move=may_move
        )
        trained, route = replace(trained, best=best).at_least(0.0, 0.0), task.decider.name

    regret = trained.best.reported("trained predictor's costs", "observed costs")
    status, seconds = trained.status(settings.gap), budget.elapsed
    return Result(
        predictor=task.predictor(trained.weights, trained.best.regret, margin),
        margin=margin,
        regret=regret,
        lower_bound=trained.bound,
        restricted_bound=trained.restricted_bound,
        status=status,
        seconds=seconds,
        history=then(regret, lambda known: recorder.ending_in(known, trained.bound, seconds)),
        message=message(replace(trained, no_gain=False) if method == "two-stage" else trained, status),
        route=route,
        solver=trained.solver,
        named_solver=handover.solver.name,
        covers=predictors_covered([layout], restrictions),
    )
