"""``spo.compare``: every method, and the user's own models, in one table."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, astuple, dataclass
from typing import Any

import numpy as np

from pyomo_spo import options
from pyomo_spo.clock import Clock
from pyomo_spo.data.arrays import mark
from pyomo_spo.data.containers import collected
from pyomo_spo.data.forecasts import read_forecast
from pyomo_spo.data.tables import Array, align, listing
from pyomo_spo.errors import InputError, TooLargeError
from pyomo_spo.fitting import fit
from pyomo_spo.problem import Problem, check_problem
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.training.result import Result, closes
from pyomo_spo.weights.predictor import Predictor
from pyomo_spo.weights.reading import read_history

METHODS = ("two-stage", "spo+", "qptl", "intopt", "exact")
# Exact training gets as much time as this many baselines, and whatever they leave.
_EXACT_SHARES = 3


@dataclass(frozen=True)
class Row:
    """One method's figures, as attributes or by name: ``row.seconds`` is ``row["seconds"]``.

    Attributes
    ----------
    train_regret, test_regret : float
        Means, with pessimistic ties. The second is None without test data.
    above_bound : float
        ``train_regret`` less the proven bound: no linear predictor gains more than this on the training data.
        It is negative for a model that beats them all.
    gap : float
        ``above_bound`` as a share of ``train_regret``.
    seconds : float
        Of training. None for the user's own models.
    status : str
        That of the method's Result, or "supplied" for the user's own models.
    """

    train_regret: float
    test_regret: float | None
    above_bound: float
    gap: float
    seconds: float | None
    status: str

    def __getitem__(self, column: str) -> Any:
        columns = asdict(self)
        if column not in columns:
            raise KeyError(f"There is no column {column!r}. Choose one of {listing(columns)}.")
        return columns[column]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Mapping[str, Row]):
    """The outcome of ``spo.compare``: a mapping from each method's name to its Row.

    Attributes
    ----------
    lower_bound : float
        No linear predictor of the kind that was trained has a lower mean training regret. 0 without "exact".
    results : dict
        The Result of each method that was trained, with its predictor and history.
    skipped : dict
        For each baseline that the model is too large for, the reason.
    """

    _rows: dict[str, Row]
    lower_bound: float
    results: dict[str, Result]
    skipped: dict[str, str]

    def __getitem__(self, name: str) -> Row:
        if name not in self._rows:
            raise KeyError(f"There is no method {name!r}. Choose one of {', '.join(map(repr, self))}.")
        return self._rows[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def to_pandas(self) -> Any:
        """A DataFrame with a row per method, and NaN for figures that do not exist."""
        import pandas

        rows = [{key: math.nan if cell is None else cell for key, cell in asdict(row).items()} for row in self.values()]
        return pandas.DataFrame(rows, index=pandas.Index(list(self), name="method"))

    def _notes(self) -> list[str]:
        if "exact" not in self.results:
            return ["The bound is 0: only the method 'exact' proves more."]
        notes = [f"No linear predictor has a training regret below {self.lower_bound:.6g}."]
        notes.append(f"That bound covers {self.results['exact'].covers}.")
        if self.results["exact"].status != "optimal":
            notes.append("The optimum is not proved: it lies between that bound and the regret of exact.")
        beyond = [name for name, row in self.items() if row.above_bound < 0]
        return notes + [
            f"{name} beats the bound, so it is not among the predictors that were searched." for name in beyond
        ]

    def __repr__(self) -> str:
        formats = (".6g", ".6g", ".6g", ".1%", ".2f", "")
        cells = [["method", "train regret", "test regret", "above bound", "gap", "seconds", "status"]]
        for name, row in self.items():
            figures = zip(astuple(row), formats, strict=True)
            cells.append([name, *("-" if value is None else format(value, form) for value, form in figures)])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([name.ljust(widths[0]), *map(str.rjust, figures, widths[1:]), status])
            for name, *figures, status in cells
        ]
        reasons = [f"{name} was skipped. {reason}" for name, reason in self.skipped.items()]
        return "\n".join([*lines, "", *self._notes(), *reasons])


@dataclass(frozen=True)
class _Split:
    """Checked samples on which models are scored. ``features`` are as the user passed them."""

    name: str
    problem: Problem
    features: Any
    observed: Any
    inputs: Array
    """The numbers of ``features``, in the order of training."""
    decider: Decider

    def regret(self, model: Any) -> float:
        costs = self.problem._level.costs
        if isinstance(model, Predictor) and (order := costs.permutation(model.costs)) is not None:
            predicted = model._arranged(costs, order)._table(self.features)
        else:
            predicted = read_forecast(self._predict(model), self.observed, costs)
        observed = self.problem._read_costs(self.observed, "observed")
        align({"predicted": predicted, "observed": observed})
        return float(self.decider.regret(predicted.values, observed.values).mean())

    def _predict(self, model: Any) -> Any:
        """scikit-learn takes only tables, so (N, d, p) features go to it in the rows that it was fitted on."""
        try:
            return model.predict(self.features)
        except ValueError:
            width = getattr(model, "n_features_in_", None)
            if width is None or self.inputs.ndim != 3:
                raise
        if width != self.inputs.shape[2]:
            return model.predict(np.reshape(np.asarray(self.features), (len(self.inputs), -1)))
        # These follow the problem's order of costs, whatever that of the observed table.
        return mark(np.reshape(model.predict(self.inputs.reshape(-1, width)), self.inputs.shape[:2]), None)


def _read_test(problem: Problem, blank: Predictor, test: Any, given: Any) -> _Split:
    if not isinstance(test, tuple | list) or len(test) != 2:
        raise InputError("test must be a pair. Pass test=(features, observed).")
    features, observed = map(collected, test)
    try:
        inputs = blank._read(features)[0]
        form = align({"features": inputs, "observed": problem._read_costs(observed, "observed")})
        if not len(form):
            raise InputError("it has no rows. Leave test= out, or pass at least one sample.")
        return _Split("test", problem, features, observed, inputs.values, problem._bind(given, form))
    except InputError as error:
        raise InputError(f"In the test data (test= and test_given=): {error}") from error


def _read_methods(methods: Any) -> list[str]:
    listed = [methods] if isinstance(methods, str) or not isinstance(methods, Iterable) else list(methods)
    names = [options.one_of("A method", name, METHODS) for name in listed]
    if not names:
        raise InputError(f"methods is empty. Name some of {listing(METHODS)}.")
    return sorted(dict.fromkeys(names), key=lambda name: name == "exact")


def _read_others(others: Any, methods: list[str]) -> dict[str, Any]:
    if isinstance(others, list | tuple):
        kinds = [type(model).__name__ for model in others]
        names = [
            f"{kind} {kinds[: i + 1].count(kind)}" if kinds.count(kind) > 1 else kind for i, kind in enumerate(kinds)
        ]
        others = dict(zip(names, others, strict=True))
    if not isinstance(others, Mapping):
        raise InputError(f"others is a {type(others).__name__}. Pass {{name: fitted model}}, or a list of models.")
    models = {name: model.predictor if isinstance(model, Result) else model for name, model in others.items()}
    for name, model in models.items():
        if not isinstance(name, str) or name in methods:
            raise InputError(f"others has the name {name!r}. Use text that is not the name of a method in the table.")
        if not callable(getattr(model, "predict", None)):
            raise InputError(f"others[{name!r}] is a {type(model).__name__} without predict. Pass a fitted model.")
    return models


def _score_other(name: str, model: Any, split: _Split) -> float:
    try:
        return split.regret(model)
    except Exception as error:  # The user's predict may raise anything.
        raise InputError(
            f"others[{name!r}] must be fitted, and predict a row of costs for each {split.name} sample. "
            f"It failed with {type(error).__name__}: {error}"
        ) from error


def _row(regrets: list[float], lower_bound: float, result: Result | None) -> Row:
    train, *test = regrets
    above = 0.0 if closes(train, lower_bound, 0.0) else train - lower_bound
    gap = above / train if train else -math.inf if above else 0.0
    seconds, status = (None, "supplied") if result is None else (result.seconds, result.status)
    return Row(train, test[0] if test else None, above, gap, seconds, status)


def compare(
    problem: Problem,
    features: Any,
    observed: Any,
    *,
    test: Any = None,
    others: Any = None,
    given: Any = None,
    test_given: Any = None,
    methods: Iterable[str] = METHODS,
    time_limit: float = 60,
    intercept: bool | str = True,
    seed: int = 0,
    n_jobs: int = 1,
) -> Comparison:
    """Train every method, and measure how far each, and each of your own models, is from the best linear predictor.

    Exact training comes last and starts from the best baseline, so its training regret is never above one.
    Ctrl-C ends the method under way, which keeps its best predictor so far.

    Parameters
    ----------
    problem, features, observed, given, intercept, seed, n_jobs
        As in ``spo.fit``.
    test : (features, observed), optional
        Samples that no method trains on.
    others : mapping or list, optional
        Fitted models by name, whose ``predict(features)`` gives (N, d) costs. In a list, their classes name them.
    test_given : mapping, optional
        As ``given``, for the test samples.
    methods : list of str
        Which of "two-stage", "spo+", "qptl", "intopt" and "exact" to train.
    time_limit : float
        Seconds, for all methods together.

    Examples
    --------
    >>> import pyomo_spo as spo
    >>> m = spo.library.grid_shortest_path()
    >>> data = spo.library.grid_data(20, degree=2)
    >>> table = spo.compare(spo.Problem(m, cost=m.cost), *data[:2], test=data[2:], methods=["two-stage", "exact"])
    >>> table["exact"].train_regret, table["exact"]["status"]
    (0.0, 'optimal')
    """
    clock = Clock(options.number("time_limit", time_limit, closed=True))
    check_problem(problem)
    names = _read_methods(methods)
    models = _read_others({} if others is None else others, names)
    features, observed = collected(features), collected(observed)
    given = {name: collected(values) for name, values in given.items()} if isinstance(given, Mapping) else given
    layout, samples = read_history(problem._level.costs, features, observed, intercept)
    splits = [_Split("training", problem, features, observed, layout.features, problem._bind(given, samples))]
    if test is not None:
        blank = layout.predictor(np.zeros(layout.size))
        splits.append(_read_test(problem, blank, test, test_given))
    elif test_given is not None:
        raise InputError("test_given= has no samples to go with. Pass test=(features, observed) too.")
    supplied = {name: [_score_other(name, model, split) for split in splits] for name, model in models.items()}

    results: dict[str, Result] = {}
    regrets: dict[str, list[float]] = {}
    skipped: dict[str, str] = {}
    common = {"given": given, "intercept": intercept, "seed": seed, "n_jobs": n_jobs}
    shares, scoring = [_EXACT_SHARES if name == "exact" else 1 for name in names], 0.0
    for position, name in enumerate(names):
        spare = max(0.0, clock.left - scoring * (len(names) - position))
        best = min(results.values(), key=lambda result: result.regret, default=None)
        start = best.predictor if name == "exact" and best is not None else None
        limit = spare * shares[position] / sum(shares[position:])
        try:
            result = results[name] = fit(
                problem, features, observed, method=name, time_limit=limit, start=start, **common
            )
        except TooLargeError as error:
            if name == "exact" or len(skipped) + 1 == len(names):
                raise
            skipped[name] = str(error)
            continue
        watch = Clock()
        regrets[name] = [result.regret, *(split.regret(result.predictor) for split in splits[1:])]
        scoring = watch.elapsed
    lower_bound = max(result.lower_bound for result in results.values())
    rows = {name: _row(found, lower_bound, results.get(name)) for name, found in (regrets | supplied).items()}
    return Comparison(rows, lower_bound, results, skipped)
