"""The scikit-learn estimator that plans on scenarios."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from pyomo_spo.core import options
from pyomo_spo.core.budget import Budget
from pyomo_spo.core.threads import one_thread
from pyomo_spo.data.arrays import Marks, Trust, mark
from pyomo_spo.data.containers import as_pandas, collected
from pyomo_spo.data.features import is_plain_frame
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.samples import read_importance
from pyomo_spo.data.scenarios import read_risk
from pyomo_spo.data.tables import Array, Table, align, is_pandas
from pyomo_spo.deciders.closed_loop.foresight import foresight, mean_regret
from pyomo_spo.deciders.extensive_form import committed_plans
from pyomo_spo.deciders.recourse.infeasibility import Unsolvable
from pyomo_spo.estimators.forecaster import Forecaster, Inputs, as_it_is, check_regressor, take
from pyomo_spo.estimators.nonlinear import Prepared, check_fitted
from pyomo_spo.estimators.scenario_sources import BOTH, SHARES, Sources, default_bases, forest_inputs
from pyomo_spo.estimators.shares import lags_of
from pyomo_spo.estimators.stacking import seeded
from pyomo_spo.model.end_value import EndValue, read_end_value
from pyomo_spo.predictors.encoding import Encoding
from pyomo_spo.problem import Problem
from pyomo_spo.training.closed_loop import with_disasters

# By default, the scenarios have about so many rows and variables in all, and a MILP's this share of that.
_SIZE, _INTEGER_SHARE, _COUNTS = 30_000, 0.15, (10, 200)
# The sources are compared on so many of the latest held-out samples, within this share of the time.
_COMPARED, _COMPARING = 100, 0.6
# The standard errors by which the mix of both starts ahead.
_BOTH_AHEAD = 0.5


class ScenarioPlanner(Versioned, BaseEstimator):
    """Plans on scenarios of what is uncertain, where other estimators plan on one forecast.

    The scenarios are a regressor's forecast plus its held-out residuals, or samples of the history as a random forest
    weighs them, or half of each. Held-out regret chooses.

    Parameters
    ----------
    problem : Problem
    base : regressor, optional
        Any of scikit-learn's, unfitted. By default a ridge regression or a forest, whichever errs less.
    scenarios : int, optional
        How many, for each sample. By default up to 200, and fewer for a large model or a MILP.
    risk : float
        As in ``Problem.decide_on``.
    cv, time_limit, seed
        As in ``SPOBoostingRegressor``. The time limit does not cut the fits of the base short.

    Attributes
    ----------
    method_ : str
        What was chosen, as a sentence.
    cv_regret_ : dict
        The mean regret of each source on the samples on which they were compared, without ``risk``.
    """

    __metadata_request__fit: ClassVar = {"given": True, "groups": True}
    __metadata_request__score: ClassVar = {"given": True}

    _encoding: Encoding
    _sources: Sources
    _base: Forecaster
    _source: str
    _count: int
    _frame: Any

    def __init__(
        self,
        problem: Problem,
        *,
        base: Any = None,
        scenarios: int | None = None,
        risk: float = 0.0,
        cv: Any = None,
        time_limit: float = 50,
        seed: int = 0,
    ) -> None:
        self.problem, self.base, self.n_scenarios, self.risk = problem, base, scenarios, risk
        self.cv, self.time_limit, self.seed = cv, time_limit, seed

    # The option ``scenarios`` shares its name with a method, so it is kept under another.
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """As in scikit-learn."""
        return super().get_params(deep) | {"scenarios": self.n_scenarios}

    def set_params(self, **params: Any) -> ScenarioPlanner:
        """As in scikit-learn."""
        self.n_scenarios = params.pop("scenarios", self.n_scenarios)
        return super().set_params(**params)

    def _to_plain(self) -> dict[str, Any]:
        if not hasattr(self, "_base"):
            return dict(vars(self))
        return {
            **vars(self),
            "_encoding": vars(self._encoding),
            "_sources": vars(self._sources),
            "_base": self._base.models,
        }

    def _from_plain(self, plain: Mapping[str, Any]) -> None:
        self.__dict__.update(plain)
        if "_base" in plain:
            self._encoding, self._sources = Encoding(**plain["_encoding"]), Sources(**plain["_sources"])
            self._base = Forecaster(plain["_base"])

    def _for_base(self, encoding: Encoding, inputs: dict[str, Array], features: Any, frame: Any) -> dict[str, Inputs]:
        """A base of the user's gets their DataFrame as it is, with the columns and categories of ``frame``."""
        if frame is not None:
            table = encoding.reader._for_costs(features)
            is_one = is_pandas(table, "Series") or (isinstance(table, dict) and not any(map(np.ndim, table.values())))
            table = as_pandas([dict(table)] if is_one else table, "A base with categories")[frame.columns]
            return as_it_is(table.astype(frame.select_dtypes("category").dtypes), self.problem._level.costs)
        parts = encoding.reader._parts().items()
        padded = {
            name: values if values.shape[-1] else np.zeros((*values.shape[:-1], 1)) for name, values in inputs.items()
        }
        return {name: Inputs(padded[name], part._features or None, part._costs, at) for name, (part, at) in parts}

    def fit(
        self, X: Any, y: Any, *, given: Any = None, sample_weight: Any = None, groups: Any = None
    ) -> ScenarioPlanner:
        """As ``SPORegressor.fit``."""
        budget = Budget(options.number("time_limit", self.time_limit, closed=True))
        seed = options.count("seed", self.seed, least=0)
        read_risk(self.risk)
        data = Prepared.of(self.problem, X := collected(X), y, given, sample_weight, groups, self.cv)
        samples, outline = data.samples, data.decider.outline
        affordable = _SIZE * (_INTEGER_SHARE if outline.integer.any() else 1) / sum(outline.rows.shape)
        count = (
            int(np.clip(affordable, *_COUNTS))
            if self.n_scenarios is None
            else options.count("scenarios", self.n_scenarios)
        )
        if self.base is not None:
            check_regressor("base", self.base)
        of_costs = X if data.runs is None else data.runs.state_features.for_costs(X)
        has_frame = data.encoding.categories and is_plain_frame(of_costs, self.problem._level.costs)
        frame = of_costs.iloc[:0].copy() if has_frame and self.base is not None else None
        inputs, held = self._for_base(data.encoding, data.inputs, of_costs, frame), data.held

        def fit_base(base: Any, rows: Array) -> Forecaster:
            return Forecaster.fitted(base, take(inputs, rows), samples.observed[rows], samples.take(rows).importance)

        with one_thread():
            bases = (
                default_bases(min(len(train) for train, _ in data.folds), seed)
                if self.base is None
                else [seeded(self.base, seed)]
            )
            tried = [np.vstack([fit_base(base, a).predict(take(inputs, b)) for a, b in data.folds]) for base in bases]
            best = int(np.argmin([abs(each - samples.observed[held]).mean() for each in tried]))
            forecasts, fitted = tried[best], partial(fit_base, bases[best])
            regrets = self._compare(data, inputs, fitted, count, budget.share(_COMPARING))
            features, shares = forest_inputs(data.inputs), samples.shares
            sources = Sources.of(
                features, samples.observed, shares, samples.observed[held] - forecasts, shares[held], seed
            )
            in_loop, model = data.in_closed_loop(forecasts, budget, seed), fitted(np.flatnonzero(shares))
        in_loop.warn()
        lags = lags_of(regrets, {BOTH: _BOTH_AHEAD}) if regrets else {BOTH: 0.0}
        source = min(lags, key=lambda name: lags[name])
        origin = " and half from ".join(name for name in SHARES if name != BOTH) if source == BOTH else source
        self.__dict__.update(
            method_=f"It plans on {count} scenarios, {'half ' * (source == BOTH)}from {origin}.",
            cv_regret_={name: float(values.mean()) for name, values in regrets.items()},
            _encoding=data.encoding_after(None, in_loop.end_value),
            _sources=sources,
            _base=model,
            _source=source,
            _count=count,
            _frame=frame,
        )
        return self

    def _compare(
        self, data: Prepared, inputs: dict[str, Inputs], fitted: Any, count: int, budget: Budget
    ) -> dict[str, Array]:
        """Each source's regrets on some samples of the last fold, which nothing that makes their scenarios has seen."""
        (train, test), observed, shares = data.folds[-1], data.samples.observed, data.samples.shares
        inner = [(np.intersect1d(a, train), np.intersect1d(b, train)) for a, b in data.folds[:-1]]
        if not (inner := [fold for fold in inner if len(fold[0]) > 1 and len(fold[1])]):
            return {}
        held, features = np.concatenate([b for _, b in inner]), forest_inputs(data.inputs)
        residuals = observed[held] - np.vstack([fitted(a).predict(take(inputs, b)) for a, b in inner])
        sources = Sources.of(features[train], observed[train], shares[train], residuals, shares[held], self.seed)
        rows = np.random.default_rng(self.seed).permutation(test)[:_COMPARED]
        forecasts, found = fitted(train).predict(take(inputs, rows)), list[Array]()
        scenarios = np.stack([sources.scenarios(name, features[rows], forecasts, count) for name in SHARES], axis=1)
        # A MILP's relaxation ranks the sources as well, and far sooner.
        decider = data.decider.relaxed() or data.decider
        with budget.attempt():
            for row, each in zip(rows.tolist(), scenarios, strict=True):
                alone, truth, regrets = decider.take(np.array([row])), observed[[row]], np.full(len(each), np.inf)
                for k, values in enumerate(each):
                    budget.check()
                    with suppress(Unsolvable):
                        plan = committed_plans(alone, values[None], np.full((1, count), 1 / count), 0.0)
                        regrets[k] = alone.regret_of_plans(plan, truth)[0]
                found.append(regrets)
        table = np.reshape(found, (-1, len(SHARES))).T
        return {name: with_disasters(row, table) for name, row in zip(SHARES, table, strict=True)} if found else {}

    def _scenarios(self, X: Any) -> tuple[Table, Array]:
        check_fitted(self, "_base")
        form, inputs, _ = self._encoding.read(X)
        self._encoding.reader._check_ranges(inputs)
        forecasts = self._base.predict(self._for_base(self._encoding, inputs, X, self._frame))
        return form, self._sources.scenarios(self._source, forest_inputs(inputs), forecasts, self._count)

    def scenarios(self, X: Any) -> Array:
        """The (N, S, d) scenarios, all of equal weight, with the columns ``problem.costs``. One sample gives (S, d)."""
        form, values = self._scenarios(collected(X))
        values = self.problem._deciders.domains.nearest(values.reshape(-1, values.shape[2])).reshape(values.shape)
        return mark(values[0] if form.single else values, Marks(self.problem._level.costs.labels, Trust.SOFT))

    @property
    def _end_value(self) -> Any:
        return self._encoding.reader._end_value

    def end_value(self, X: Any) -> EndValue:
        """As ``SPORegressor.end_value``."""
        check_fitted(self, "_base")
        return self._encoding.end_value(X)

    def decide(self, X: Any, *, given: Any = None) -> Any:
        """The (N, variables) plans of ``Problem.decide_on``, with the end value if a state is carried."""
        form, values = self._scenarios(X := collected(X))
        weights = np.full(values.shape[:2], 1 / self._count)
        return self.problem._decide_on(form, values, weights, self.risk, given, self._end_value and self.end_value(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, given: Any = None) -> float:
        """Minus the mean regret of its plans, so that more is better. With ``carry``, they run in a closed loop."""
        problem = self.problem
        form, values = self._scenarios(X := collected(X))
        observed = self.problem._read_costs(y, "observed")
        form, level = align({"features": replace(form, columns=None), "observed": observed}), problem._level
        if level.carry is None:
            regrets = level.sense * (
                problem.value(self.decide(X, given=given), y, given=given) - problem.optimal_value(y, given=given)
            )
            return (
                -float(np.average(np.atleast_1d(regrets).clip(0.0), weights=read_importance(form, sample_weight))) + 0.0
            )
        if sample_weight is not None:
            level.refuse_runs("sample_weight", "Leave it out.")
        loop = problem._loop(given, form)
        ends = read_end_value(self.end_value(X), level.carry.forms.costs, level.sense, form)
        decider, weights = loop.decider(ends), np.full((1, self._count), 1 / self._count)

        def plan_of(n: int, state: Array) -> Array:
            scenarios = np.hstack([np.tile(state, (self._count, 1)), values[n]])
            return committed_plans(decider.take(np.array([n])), scenarios[None], weights, self.risk)[0]

        run = loop.follow(plan_of, observed.values, ends)
        for n in np.flatnonzero(np.isinf(run.costs)).tolist():
            raise loop.failure(run, n, None, observed.values[n])
        return -mean_regret(run.costs, foresight(loop, observed.values, 10.0)) + 0.0
