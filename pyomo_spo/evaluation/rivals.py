"""Whatever a backtest compares: tables of forecasts or of plans, fitted predictors, and what can be fitted."""

from __future__ import annotations

import inspect
import sys
import warnings
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import sklearn
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.containers import collected
from pyomo_spo.data.matching import is_by_component, read_table
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns, Table, align, is_count, is_pandas, listing, plain_label
from pyomo_spo.estimators.forecaster import Forecaster, check_regressor, inner_regressor
from pyomo_spo.estimators.regressor import SPORegressor
from pyomo_spo.estimators.scorer import end_value_of
from pyomo_spo.evaluation.history import Data
from pyomo_spo.model.end_value import read_end_value
from pyomo_spo.model.given import sample_name
from pyomo_spo.predictors.predictor import Predictor
from pyomo_spo.predictors.trees import TreePredictor
from pyomo_spo.problem import Problem
from pyomo_spo.training.result import Result

_OTHER_RIVALS = (
    " Or pass a table of forecasts, spo.Plans(table), a fitted Predictor, or an estimator with fit and decide, which "
    "must not be wrapped in a pipeline or a search."
)


@dataclass(frozen=True)
class Plans:
    """Marks a ``table`` as decisions, for ``spo.backtest``.

    It has a row for each sample, and the columns ``problem.variables``. With labels, ``problem.committed`` are enough.
    """

    table: Any


class Answer(NamedTuple):
    """What a model says of a fold's test samples: ``forecasts``, or ``plans``, or else it is a fitted ``planner``."""

    forecasts: Array | None = None
    plans: Array | None = None
    planner: Any = None
    ends: Array | None = None
    cautions: tuple[str, ...] = ()


class Rival(ABC):
    """One of the backtest's models."""

    needs_training = True

    @abstractmethod
    def answer(self, train: Data, test: Data) -> Answer:
        """For the samples ``test``, after ``train``."""


def _ends(end_value: Any, test: Data) -> Array | None:
    level = test.problem._level
    return (
        None
        if level.carry is None
        else read_end_value(end_value, level.carry.forms.costs, level.sense, Table(test.observed))
    )


@dataclass(frozen=True)
class _Known(Rival):
    """The ``whole`` answer for the samples at the sorted ``positions``."""

    whole: Answer
    positions: Array
    needs_training = False

    def answer(self, train: Data, test: Data) -> Answer:
        rows = np.searchsorted(self.positions, test.positions)
        forecasts, plans, ends = (None if part is None else part[rows] for part in itemgetter(0, 1, 3)(self.whole))
        return Answer(forecasts, plans, ends=ends)


def _cautions(fitted: Any) -> tuple[str, ...]:
    """What an estimator warned of, also within a pipeline or a search. Another process may have hidden that."""
    if isinstance(fitted, SPORegressor):
        return tuple(fitted._choice.cautions)
    inner = fitted[-1] if isinstance(fitted, Pipeline) else getattr(fitted, "best_estimator_", None)
    return () if inner is None else _cautions(inner)


@dataclass(frozen=True)
class _Regressor(Rival):
    regressor: Any

    def answer(self, train: Data, test: Data) -> Answer:
        return Answer(Forecaster.fitted(self.regressor, train.inputs, train.observed).predict(test.inputs))


@dataclass(frozen=True)
class _OnDecisions(Rival):
    """An ``estimator`` that holds a ``problem``, and forecasts. It may lie within a pipeline or a search."""

    estimator: Any
    problem: Problem

    def answer(self, train: Data, test: Data) -> Answer:
        order, routed = self.problem._level.costs.order(train.problem.costs, "the backtest's problem"), dict[str, Any]()
        if self.problem._level.given and (given := train.given_by_name()):
            # A search can slice this form.
            routed["given"] = [{name: table[row] for name, table in given.items()} for row in range(len(train.given))]
        if train.groups is not None and get_routing_for_object(self.estimator).consumes("fit", ["groups"]):
            routed["groups"] = train.groups
        with sklearn.config_context(enable_metadata_routing=bool(routed) or None):
            fitted = clone(self.estimator).fit(train.features(self.problem), train.observed[:, order], **routed)
        forecasts = np.asarray(fitted.predict(later := test.features(self.problem)))[:, np.argsort(order)]
        return Answer(forecasts, ends=_ends(end_value_of(fitted, later), test), cautions=_cautions(fitted))


def _call(method: Any, *arguments: Any, given: Mapping[str, Array]) -> Any:
    """``given`` is passed if there is any, and the user's ``method`` takes it."""
    parameters = inspect.signature(method).parameters.values()
    takes_it = any(each.name == "given" or each.kind is each.VAR_KEYWORD for each in parameters)
    return method(*arguments, **({"given": given} if given and takes_it else {}))


def plans_of(planner: Any, data: Data, states: Array | None = None) -> Array:
    """(N, variables) what a fitted ``planner`` decides for ``data``, from these ``states`` if any are carried."""
    plans = read_table(
        _call(planner.decide, data.features(), given=data.given_by_name(states)),
        data.problem._plan_columns,
        "The result of decide",
    )
    if len(plans) != len(data.observed):
        raise InputError(f"decide made {len(plans)} plans for {len(data.observed)} samples. Return a row for each.")
    return plans.values


@dataclass(frozen=True)
class _Planner(Rival):
    planner: Any

    def answer(self, train: Data, test: Data) -> Answer:
        fitted, costs = clone(self.planner, safe=False), test.problem._level.costs
        _call(fitted.fit, train.features(), train.form.answer(train.observed, costs), given=train.given_by_name())
        return Answer(
            planner=fitted, ends=_ends(end_value_of(fitted, test.features()), test), cautions=_cautions(fitted)
        )


def _rows(table: Any, what: str, samples: Samples, rows: Array) -> Any:
    """The ``rows`` of a pandas ``table``, by label if both have labels; or of an array. Only those need values."""
    if not (is_pandas(table, "DataFrame") or is_pandas(table, "Series")):
        return table[rows] if isinstance(table, np.ndarray) and table.ndim and len(table) == len(samples) else table
    pandas, own = sys.modules["pandas"], table.index
    index = own if samples.index is None else pandas.Index(samples.index)
    if own.equals(index) or (is_count(own) and not pandas.api.types.is_numeric_dtype(index)):
        return table.iloc[rows] if len(table) == len(samples) else table
    if is_pandas(index, "DatetimeIndex"):
        own = pandas.to_datetime(own, format="ISO8601", errors="coerce")
    if not own.dropna().is_unique or not index.is_unique:
        raise InputError(f"{what} is matched to the samples by its row labels, and some repeat. Make them unique.")
    places = pandas.Series(range(len(own)), own)[own.notna() if own.nlevels == 1 else slice(None)].reindex(index[rows])
    if places.isna().any():
        absent = listing(map(repr, map(plain_label, places.index[places.isna()])), 3)
        raise InputError(f"{what} has no row for the test samples {absent}. Add them, or choose other folds with cv=.")
    return table.iloc[places.to_numpy(int)].set_axis(index[rows])


def _read_tested(data: Any, columns: Columns, what: str, samples: Samples, rows: Array) -> Array:
    """(len(rows), columns) from a table with a row for each of the ``samples``, or only for those at ``rows``."""
    if isinstance(data := collected(data), Mapping) and is_by_component(data, columns):
        data = {name: _rows(part, what, samples, rows) for name, part in data.items()}
    table = read_table(_rows(data, what, samples, rows), columns, what)
    if len(table) == len(samples) != len(rows):
        align({"observed": Table(samples.observed, index=samples.index), what: replace(table, columns=None)})
        table = replace(table, values=table.values[rows], index=None)
    if len(table) != len(rows):
        raise InputError(f"{what} has {len(table)} rows, for {len(samples)} samples. Give it a row for each.")
    align(
        {
            what: replace(table, index=None),
            "observed": Table(
                samples.observed[rows],
                columns=columns,
                places=samples.places if len(columns) == samples.observed.shape[1] else None,
            ),
        }
    )
    return table.values


def _predicted(predictor: Any, what: str, features: Any, samples: Samples, tested: Data) -> Answer:
    rows, record = tested.positions, predictor._record
    if (flags := record and record.seen(samples, predictor._inputs(features))) is None:
        warnings.warn(
            f"{what} does not say what it was trained on. Make sure that it was not these samples.", stacklevel=4
        )
    elif len(seen := rows[flags[rows]]):
        raise InputError(
            f"{what} was trained on {len(seen):,} of the test samples or on later ones, up to "
            f"{sample_name(int(seen[-1]), samples.index)}, which would flatter it. Pass only later samples, or test "
            "only those with cv=[(train, test)]."
        )
    forecasts = tested.problem._read_costs(predictor.predict(features), f"The forecast of {what}")
    end_value = end_value_of(predictor, features)
    return Answer(forecasts.values[rows], ends=_ends(end_value and end_value[rows], tested))


def rival(model: Any, what: str, features: Any, samples: Samples, tested: Data) -> Rival:
    """The user's ``model``, which messages call ``what``. ``tested`` are the test samples of all folds, in order."""
    problem, rows, model = tested.problem, tested.positions, model.predictor if isinstance(model, Result) else model
    if isinstance(model, Plans):
        table = model.table
        if len(problem.committed) == 1 and is_pandas(table, "Series"):
            table = table.to_frame(problem.committed[0])
        plans = _read_tested(table, problem._plan_columns, what, replace(samples, places=None), rows)
        return _Known(Answer(plans=plans), rows)
    if isinstance(model, Predictor | TreePredictor):
        return _Known(_predicted(model, what, features, samples, tested), rows)
    for holder in (inner_regressor(model), getattr(model, "scoring", model)):
        if getattr(type(holder), "_judges_forecasts", False):
            return _OnDecisions(model, holder.problem)
    if not isinstance(model, type) and all(callable(getattr(model, name, None)) for name in ("fit", "decide")):
        return _Planner(model)
    if hasattr(model, "fit") or isinstance(model, str) or not (hasattr(model, "__len__") or hasattr(model, "__next__")):
        check_regressor(what, model, _OTHER_RIVALS)
        return _Regressor(model)
    return _Known(Answer(_read_tested(model, problem._level.costs, what, samples, rows)), rows)
