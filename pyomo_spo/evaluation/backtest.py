"""``spo.backtest``: what each model's decisions would have earned, on samples that came after its training."""

from __future__ import annotations

import numbers
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

import joblib
import numpy as np
import sklearn
from sklearn.model_selection import TimeSeriesSplit

from pyomo_spo.core import options
from pyomo_spo.core.budget import now
from pyomo_spo.core.errors import InputError
from pyomo_spo.core.threads import as_they_come, one_thread
from pyomo_spo.data.containers import collected
from pyomo_spo.data.dates import ordered_dates
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Columns
from pyomo_spo.deciders.closed_loop.foresight import UNPROVED_FORESIGHT, foresight
from pyomo_spo.deciders.closed_loop.loop import ClosedLoop
from pyomo_spo.estimators.folds import Folds, check_in_order, read_folds, rolling_folds
from pyomo_spo.estimators.given import dates_in_order
from pyomo_spo.evaluation.history import Data
from pyomo_spo.evaluation.judging import Figures, Judged, judged_alone, judged_in_order
from pyomo_spo.evaluation.outcomes import Backtest, Outcome, in_form
from pyomo_spo.evaluation.rivals import Answer, Rival, rival
from pyomo_spo.model.given import by_param
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.training.progress import counting, silenced

# The seconds for the perfect foresight of a MILP.
_FORESIGHT_SECONDS = 10.0
_EMPTY_FOLD = "cv makes no folds, or one without training or test samples. Choose another cv."


@contextmanager
def _blaming(title: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # The user's model may raise anything.
        raise InputError(f"{title} failed with {type(error).__name__}: {error}") from error


def _answer(
    title: str, model: Rival, train: Data, test: Data, config: dict[str, Any], in_worker: bool
) -> tuple[Answer, float]:
    """One model on one fold, under the caller's ``config`` of scikit-learn; and its seconds."""
    started = now()
    # Dask would make cluster tasks of a pipeline's own joblib calls, which a ColumnTransformer does not survive.
    nested = joblib.parallel_config(backend="threading", n_jobs=None) if in_worker else nullcontext()
    # sklearn.utils.parallel would pass the configuration on too, but it rewrites the warning filters in threads.
    with _blaming(title), sklearn.config_context(**config), nested, silenced():
        return model.answer(train, test), now() - started


def _read_folds(cv: Any, data: Data, samples: Samples, given: Any) -> Folds:
    if cv is None or isinstance(cv, numbers.Integral):
        dates = dates_in_order(data.problem, samples, given)
        if data.groups is not None and data.groups.dtype.kind not in "iuf":
            ordered_dates([data.groups])
        return rolling_folds(cv, len(samples), dates, data.groups)
    if (in_order := data.problem._level.carry is not None) or isinstance(cv, TimeSeriesSplit):
        dates_in_order(data.problem, samples, given)
    folds = read_folds(cv, next(iter(data.inputs.values())).values, data.observed, data.groups)
    if not folds or not all(len(test) for _, test in folds):
        raise InputError(_EMPTY_FOLD)
    if any(np.isin(test, train).any() for train, test in folds):
        raise InputError("cv has a fold that trains on its own test samples, which would flatter. Choose another cv.")
    if in_order:
        check_in_order(folds)
    return sorted(folds, key=lambda fold: fold[1][0]) if in_order else folds


def _judge(answers: Mapping[str, Answer], tests: list[Data], loop: ClosedLoop | None) -> tuple[Figures, str, list[str]]:
    """One model's figures over all folds, from its ``answers`` by title; why it first failed, and its cautions."""
    each, cautions, state = list[Judged](), list[str](), None if loop is None else loop.first
    for (title, answer), test in zip(answers.items(), tests, strict=True):
        with _blaming(title), one_thread():
            each.append(
                judged_alone(answer, test)
                if loop is None
                else judged_in_order(answer, test, loop.take(test.positions, state))
            )
        state = each[-1].figures.states[-1]
        cautions += [f"{title}: {caution}" for caution in (*answer.cautions, *each[-1].cautions)]
    order = np.argsort(np.concatenate([test.positions for test in tests]), kind="stable")
    figures = Figures(
        *(np.concatenate(parts)[order] for parts in zip(*(judged.figures for judged in each), strict=True))
    )
    return figures, next((judged.cause for judged in each if judged.cause), ""), cautions


def backtest(
    problem: Problem,
    estimators: Mapping[Any, Any],
    features: Any,
    observed: Any,
    *,
    cv: Any = None,
    given: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
    progress: bool | str | None = None,
) -> Backtest:
    """Fit each model on the past, decide on its forecasts for what follows, and value those plans at the true costs.

    With ``carry``, each model runs in a closed loop, from the model's own state at the first test sample.

    Parameters
    ----------
    problem, features, observed, given
        As in ``spo.fit``, with the oldest sample first.
    estimators : mapping
        The models by name, of which the first is the reference. A model is an unfitted regressor, or anything with
        ``fit`` and ``decide``, which each fold copies; or a table of forecasts, ``spo.Plans`` or a fitted predictor.
        A scikit-learn regressor gets a row per sample for (N, p) features, and a row per cost for (N, d, p).
    cv : int, splitter or list of (train, test), optional
        By default five folds with a rolling origin: each trains on all that came before it. A number is that many.
    groups : array, optional
        The default folds keep each group whole. They also reach a splitter, and an SPORegressor.
    n_jobs : int, optional
        The fits that run at a time, through joblib.
    progress : bool or "log", optional
        As in ``spo.fit``.

    Examples
    --------
    >>> import pyomo_spo as spo
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import LinearRegression
    >>> m = spo.library.grid_shortest_path()
    >>> data = spo.library.grid_data(120, degree=2)
    >>> models = {"mean": DummyRegressor(), "linear": LinearRegression()}
    >>> table = spo.backtest(spo.Problem(m, cost=m.cost), models, data.features, data.observed)
    >>> table["linear"].interval[0] > 0
    True
    """
    check_problem(problem)
    if not (isinstance(estimators, Mapping) and estimators):
        raise InputError("estimators must map names to regressors. Pass {'mine': regressor, ...}, the reference first.")
    jobs = None if n_jobs is None else options.whole("n_jobs", n_jobs, "of processes, or -1 for one per core", bool)
    level, features, observed = problem._level, collected(features), collected(observed)
    data, samples = Data.read(
        problem, features, observed, given := by_param(level.not_carried or level.given, given), groups
    )
    folds, config = _read_folds(cv, data, samples, given), sklearn.get_config()
    tests, tested = [data.take(test) for _, test in folds], np.sort(np.concatenate([test for _, test in folds]))
    rivals = {
        name: rival(model, f"estimators[{name!r}]", features, samples, data.take(np.unique(tested)))
        for name, model in estimators.items()
    }
    if any(model.needs_training for model in rivals.values()) and not all(len(train) for train, _ in folds):
        raise InputError(_EMPTY_FOLD)
    titles = {name: [f"estimators[{name!r}], in fold {number + 1}" for number in range(len(folds))] for name in rivals}
    fits = [
        (title, rivals[name], train, test)
        for name in rivals
        for title, (train, _), test in zip(titles[name], folds, tests, strict=True)
    ]
    in_workers = joblib.effective_n_jobs(jobs) > 1
    calls = (
        joblib.delayed(_answer)(title, model, data.take(train), test, config, in_workers)
        for title, model, train, test in fits
    )
    answers, seconds = {}, {}
    with counting("backtest", len(fits), progress) as report:
        for (title, *_), answer in zip(fits, as_they_come(calls, jobs), strict=True):
            answers[title], seconds[title] = answer
            report(title)

    loop = None if level.carry is None else problem._loop(given, samples)
    best = None if loop is None else foresight(loop.take(tested), data.observed[tested], _FORESIGHT_SECONDS)
    rows, form = dict[Any, Outcome](), data.take(tested).form
    for name, own in titles.items():
        started, (figures, cause, cautions) = now(), _judge({title: answers[title] for title in own}, tests, loop)
        spent = sum(seconds[title] for title in own) + (now() - started) * (answers[own[0]].planner is not None)
        figures = figures if best is None else figures._replace(regrets=figures.costs - best.costs)
        row = Outcome.of(figures, level, tested, form, spent, cause)
        rows[name] = row.beside(next(iter(rows.values())), level.sense, tested) if rows else row
        for caution in cautions + [f"estimators[{name!r}] fails on {len(row.failures):,} samples. {cause}"] * bool(
            cause
        ):
            warnings.warn(caution, stacklevel=2)
    components: dict[str, list[int]] = {}
    for position, address in enumerate(level.variable_addresses):
        components.setdefault(address.component_name, []).append(position)
    table = Backtest(rows, tested, form.index, len(folds), components)
    if best is None or loop is None:
        return table
    states = in_form(form, best.states[1:], Columns.of(loop.programs.states))
    return replace(
        table,
        states=tuple(loop.programs.states),
        foresight=states,
        notes=() if best.is_proved else (UNPROVED_FORESIGHT,),
    )
