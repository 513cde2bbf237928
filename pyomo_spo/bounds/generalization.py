"""From a problem, a predictor and data to one of the bounds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from pyomo_spo.bounds.constants import limit
from pyomo_spo.bounds.covering import covering_report
from pyomo_spo.bounds.holdout import holdout_report
from pyomo_spo.bounds.inputs import Inputs, read_costs, read_linear
from pyomo_spo.bounds.losses import Lower, decision_regrets, reached_regrets, regret_ceilings
from pyomo_spo.bounds.margin import margin_report
from pyomo_spo.bounds.natarajan import natarajan_report
from pyomo_spo.bounds.rademacher import rademacher_report
from pyomo_spo.bounds.report import BoundReport
from pyomo_spo.bounds.sets import ConvexSet
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.options import number, one_of
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data.containers import collected
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.problem import Problem
from pyomo_spo.training.result import Result

_UNIFORM: dict[str, Callable[..., BoundReport]] = {
    "natarajan": natarajan_report,
    "covering": covering_report,
    "margin": margin_report,
    "rademacher": rademacher_report,
}
_OPTIONS_BY_KIND = {
    "natarajan": ("vertices",),
    "margin": ("gamma", "weight_norm", "cost_radius"),
    "rademacher": ("draws", "time_limit", "seed"),
}


def _check_options(kind: str, options: dict[str, Any]) -> None:
    for owner, names in _OPTIONS_BY_KIND.items():
        for name in names:
            if name in options and owner != kind:
                raise InputError(f"{name}= belongs to kind={owner!r}, and kind is {kind!r}. Leave it out.")


def _check_subject(kind: str, problem: Any, model: Any) -> None:
    if not isinstance(problem, Problem | ConvexSet):
        raise InputError(f"problem is a {type(problem).__name__}. Pass a spo.Problem or a spo.bounds.ConvexSet.")
    if not callable(getattr(model, "predict", None)):
        raise InputError(f"predictor is a {type(model).__name__} without predict. Pass a Predictor or a Result.")
    if kind != "holdout" and not isinstance(model, Predictor):
        raise InputError(
            f"kind={kind!r} is about linear predictors, and predictor is a {type(model).__name__}. Pass a Predictor, "
            "from spo.fit or spo.bounds.linear_predictor, or use kind='holdout', which takes any model."
        )
    if kind != "holdout" and isinstance(problem, Problem):
        problem._deciders.require_linear(f"kind={kind!r}", "Use kind='holdout', with omega=.")
    if isinstance(problem, Problem):
        problem._level.refuse_runs("the generalisation bounds", "Use spo.backtest, whose interval allows for that.")
    if kind != "holdout" and isinstance(problem, Problem) and problem._level.given:
        raise InputError(f"kind={kind!r} needs one feasible set for all samples. With given data use kind='holdout'.")


def _omega_from_radius(lower: Lower, observed: Array, cost_radius: object) -> float:
    if not isinstance(lower, ConvexSet):
        raise InputError("cost_radius= is for a ConvexSet. The margin bound of a Problem needs only omega=.")
    longest = limit("cost_radius", cost_radius, float(np.linalg.norm(observed, axis=1).max()), "the norm of a cost")
    return 2 * longest * (min(lower.radius, 1 / lower.mu) if lower.mu else lower.radius)


def generalization_bound(
    problem: Problem | ConvexSet,
    predictor: Any,
    features: Any,
    observed: Any,
    *,
    kind: str,
    delta: float = 0.05,
    omega: float | None = None,
    given: Any = None,
    intercept: bool | str | None = None,
    vertices: int | None = None,
    gamma: float | None = None,
    weight_norm: float | None = None,
    cost_radius: float | None = None,
    draws: int | None = None,
    time_limit: float | None = None,
    seed: int | None = None,
) -> BoundReport:
    """Bound the expected regret of ``problem.decide(predictor.predict(features))`` on unseen data.

    Parameters
    ----------
    problem : Problem or ConvexSet
    predictor : Predictor or Result
        For "holdout", any fitted model whose ``predict`` gives (N, d) costs.
    features, observed : arrays or tables
        For "holdout", samples that training never saw. The other kinds hold on the training samples too.
    kind : {"holdout", "natarajan", "covering", "margin", "rademacher"}
        "holdout" is the one that is useful at ordinary sizes, and the only one that takes ``given``.
    delta : float
        The chance that the bound fails.
    omega : float, optional
        The largest regret on any possible sample. By default the largest possible on these, which is an estimate.
        With ``uncertain`` it must be passed.
    intercept : bool or "per_cost", optional
        The class of predictors, as in ``fit``. By default it has intercepts of the form that ``predictor`` holds.
    vertices : int, optional
        For "natarajan": at least the number of vertices. By default it comes from the model.
    gamma : float, optional
        For "margin": a margin that was fixed in advance. By default the best one is searched for.
    weight_norm, cost_radius : float, optional
        For "margin": limits on the Euclidean norm of all weights, and for a ConvexSet on that of the costs.
    draws, time_limit, seed : optional
        For "rademacher": the sets of random signs (20), the seconds for all of them (10), and their seed (0).

    Examples
    --------
    >>> import pyomo_spo as spo
    >>> m = spo.library.classification(3)
    >>> problem, data = spo.Problem(m, cost=m.cost), spo.library.classification_data(50, classes=3)
    >>> result = spo.fit(problem, data.features, data.observed, method="two-stage")
    >>> report = spo.generalization_bound(
    ...     problem, result, data.test_features, data.test_observed, kind="holdout", omega=2
    ... )
    >>> report.certified, report.vacuous
    (True, False)
    """
    kind = one_of("kind", kind, ["holdout", *_UNIFORM])
    delta = number("delta", delta, high=1)
    passed = {
        "vertices": vertices,
        "gamma": gamma,
        "weight_norm": weight_norm,
        "cost_radius": cost_radius,
        "draws": draws,
        "time_limit": time_limit,
        "seed": seed,
    }
    options = {name: value for name, value in passed.items() if value is not None}
    _check_options(kind, options)
    if kind == "holdout" and intercept is not None:
        raise InputError("intercept= names a class of predictors, and kind='holdout' is about one. Leave it out.")
    model = predictor.predictor if isinstance(predictor, Result) else predictor
    _check_subject(kind, problem, model)
    if omega is None and isinstance(problem, Problem):
        problem._deciders.require_linear(
            "The estimate of omega", "Pass omega=, the largest regret that a forecast can lead to."
        )
    features, observed = collected(features), collected(observed)
    with one_thread():
        lower, predicted, truth = read_costs(problem, model, features, observed, given)
        regrets = decision_regrets(lower, predicted, truth)
        if cost_radius is not None:
            implied = _omega_from_radius(lower, truth, cost_radius)
            omega = implied if omega is None else omega
        if omega is None:
            largest = float(np.maximum(regrets, regret_ceilings(lower, truth)).max())
        else:
            seen = regrets if kind == "holdout" else np.maximum(regrets, reached_regrets(lower, truth))
            largest = limit("omega", omega, float(seen.max()), "a possible regret on these samples")
        inputs = Inputs(lower, predicted, truth, regrets, largest, delta)
        if kind == "holdout":
            report = holdout_report(inputs)
        else:
            report = _UNIFORM[kind](inputs, read_linear(problem, model, features, truth, intercept), **options)
    return report._noting(estimated=["omega"]) if omega is None else report
