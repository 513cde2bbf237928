"""``spo.fit``: train a predictor in one call."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pyomo_spo import options
from pyomo_spo.clock import Clock
from pyomo_spo.data.samples import read_importance, read_samples
from pyomo_spo.data.tables import Array
from pyomo_spo.errors import InputError
from pyomo_spo.gdp.handover import Job, train_exactly
from pyomo_spo.gdp.relaxation import check_relaxation
from pyomo_spo.problem import Problem
from pyomo_spo.regularised import train_near, train_sparse
from pyomo_spo.solvers import find_solver
from pyomo_spo.threads import one_thread
from pyomo_spo.training.baselines import BASELINES, train_baseline
from pyomo_spo.training.engine import Settings, Trained
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import Result, closes
from pyomo_spo.weights.least_squares import least_squares
from pyomo_spo.weights.reading import read_limits, read_start

# Listing the decisions may take this share of the time, or this many seconds if that is more.
_LISTING_SHARE, _LISTING_SECONDS = 0.5, 0.7


def _status(trained: Trained, gap: float) -> str:
    if closes(trained.regret, trained.bound, gap):
        return "optimal"
    if trained.interrupted:
        return "interrupted"
    if closes(trained.regret, trained.restricted_bound, gap):
        return "optimal_within_margin"
    return "solver_error" if trained.failure else "time_limit"


def _exact(job: Job, clock: Clock, start: Array | None, trust_region: Any, max_features: Any) -> Trained:
    if trust_region is not None:
        if max_features is not None:
            raise InputError("trust_region and max_features do not combine. Select the features first, in one fit.")
        radius = options.number("trust_region", trust_region, high=1e9, closed=True)
        middle = least_squares(job.samples, limits=job.settings.limits) if start is None else start
        return train_near(job, clock, middle, radius)
    if max_features is not None:
        least = 0 if job.samples.intercepts else 1
        most = options.whole("max_features", max_features, f"of at least {least}", lambda value: value >= least)
        if most < job.samples.coef_shape[-1]:
            return train_sparse(job, clock, start, most)
    return train_exactly(job, clock, start)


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
    min_separation: float | None = None,
    trust_region: float | None = None,
    max_features: int | None = None,
    ridge: float | None = None,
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
        "exact", or a baseline: "two-stage" (least squares), "spo+", "qptl" or "intopt".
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
    exact = options.one_of("method", method, ("exact", *BASELINES)) == "exact"
    only_exact = {"min_separation": min_separation, "trust_region": trust_region, "max_features": max_features}
    for name, value in ({"ridge": ridge} if exact else only_exact).items():
        if value is not None:
            raise InputError(f"{name} does not apply to method={method!r}. Leave it out, or choose another method.")
    engine = find_solver(solver)
    samples = read_samples(problem._level.costs, features, observed, intercept)
    samples = replace(samples, importance=read_importance(samples, sample_weight))
    settings = Settings(
        options.number("gap", gap, high=1.0, closed=True),
        options.whole("seed", seed, "of at least 0", lambda value: value >= 0),
        options.whole("n_jobs", n_jobs, "of processes, or -1 for one per core", bool),
        read_limits(samples, coef_bounds),
    )
    form = None if relaxation is None else check_relaxation(relaxation, engine)
    separation = None if min_separation in (None, 0) else options.number("min_separation", min_separation, high=1.0)
    penalty = 0.0 if ridge is None else options.number("ridge", ridge, high=1e300, closed=True)
    first = None if start is None else read_start(samples, start)
    bound = problem._bind(given, samples, clock.start + max(_LISTING_SHARE * clock.limit, _LISTING_SECONDS))
    recorder = Recorder(clock, progress if exact else False)
    job = Job(problem, bound, samples, settings, engine, form, separation, recorder)
    try:
        with one_thread():
            if exact:
                trained = _exact(job, clock, first, trust_region, max_features)
            else:
                # The time kept back is for recomputing the regret.
                weights = train_baseline(
                    method,
                    bound,
                    samples,
                    clock=clock.share(0.93),
                    seed=seed,
                    limits=settings.limits,
                    start=first,
                    ridge=penalty,
                )
                trained = Trained(weights, job.regret(weights), 0.0, 0.0, interrupted=False)
    finally:
        recorder.close()
    return Result(
        samples.predictor(trained.weights),
        trained.regret,
        trained.bound,
        max(trained.restricted_bound, trained.bound),
        _status(trained, settings.gap) if exact else "approximate",
        clock.elapsed,
        recorder.ending_in(trained.regret, trained.bound),
        trained.failure or trained.note,
        bound.name,
    )
