"""The table that ``spo.compare`` returns."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, fields
from typing import Any

from pyomo_spo.core.later import Later, is_pending, maybe_later, then
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.tables import aligned
from pyomo_spo.evaluation.rows import NamedRows, figure
from pyomo_spo.training.result import Result, closes

_FORMATS, _UNREAD = (".6g", ".6g", ".6g", ".1%", ".2f", ""), "?"


@maybe_later("train_regret", "test_regret", "above_bound", "gap")
@dataclass(frozen=True)
class Row(Versioned):
    """One method's figures, as attributes or by name: ``row.seconds`` is ``row["seconds"]``.

    Attributes
    ----------
    train_regret, test_regret : float
        Means, with pessimistic ties. The second is None without test data. One that did not fit in the time limit
        is computed when it is first read.
    above_bound : float
        ``train_regret`` less the proven bound: no linear predictor gains more than this on the training data.
        It is negative for a model that beats them all.
    gap : float
        ``above_bound`` as a share of ``train_regret``.
    seconds : float
        Of training. None for the user's own models.
    status : str
        That of the method's Result, or "supplied" for the user's own models.
    failures : ndarray
        The positions of the test samples, or else of the training samples, that had no plan or no recourse. They make
        that regret infinite. ``cause`` is about the first.
    """

    train_regret: float
    test_regret: float | None
    above_bound: float
    gap: float
    seconds: float | None
    status: str
    failures: Any = ()
    cause: str = ""

    def __getitem__(self, column: str) -> Any:
        return figure(self, column, [field.name for field in fields(self)])

    @classmethod
    def of(cls, regrets: list[float | Later], lower_bound: float, result: Result | None) -> Row:
        """From the training regret and perhaps the test regret. The user's own models have no ``result``."""

        def above(regret: float) -> float:
            return 0.0 if regret < math.inf and closes(regret, lower_bound, 0.0) else regret - lower_bound

        def gap(regret: float) -> float:
            return (
                1.0 if regret == math.inf else above(regret) / regret if regret else -math.inf if above(regret) else 0.0
            )

        train, test = [*regrets, None][:2]
        figures: list[Any] = [train, test, then(train, above), then(train, gap)]
        figures += [None, "supplied"] if result is None else [result.seconds, result.status]
        return cls(*figures)

    def _cells(self) -> list[str]:
        def cell(name: str, form: str) -> str:
            return _UNREAD if is_pending(self, name) else "-" if self[name] is None else format(self[name], form)

        return [cell(column.name, form) for column, form in zip(fields(self), _FORMATS, strict=False)]


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(NamedRows[Row]):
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

    _NOUN = "method"

    lower_bound: float
    results: dict[str, Result]
    skipped: dict[str, str]

    def to_pandas(self) -> Any:
        """A DataFrame with a row per method, and NaN for figures that do not exist."""
        import pandas

        rows = [{key: math.nan if cell is None else cell for key, cell in asdict(row).items()} for row in self.values()]
        frame = pandas.DataFrame(rows, index=pandas.Index(list(self), name="method")).drop(columns="cause")
        counts = frame.pop("failures").map(len)
        return frame.assign(failures=counts) if counts.any() else frame

    def _notes(self) -> list[str]:
        if "exact" not in self.results:
            return ["The bound is 0: only the method 'exact' proves more."]
        notes = [f"No linear predictor has a training regret below {self.lower_bound:.6g}."]
        notes.append(f"That bound covers {self.results['exact'].covers}.")
        if self.results["exact"].status != "optimal":
            notes.append("The optimum is not proved: it lies between that bound and the regret of exact.")
        beyond = [name for name, row in self.items() if not is_pending(row, "train_regret") and row.above_bound < 0]
        return notes + [
            f"{name} beats the bound, so it is not among the predictors that were searched." for name in beyond
        ]

    def __repr__(self) -> str:
        cells = [["method", "train regret", "test regret", "above bound", "gap", "seconds", "status"]]
        cells += [[name, *row._cells()] for name, row in self.items()]
        left = aligned([row[:-1] for row in cells])
        lines = [f"{line}  {status}" for line, (*_, status) in zip(left, cells, strict=True)]
        reasons = [f"{name} was skipped. {reason}" for name, reason in self.skipped.items()]
        reasons += [
            f"{name} has {len(row.failures):,} failures. {row.cause}" for name, row in self.items() if row.cause
        ]
        if any(_UNREAD in figures for _, *figures in cells):
            reasons.append(f"There was no time to compute {_UNREAD}. It is computed when read, as by to_pandas().")
        return "\n".join([*lines, "", *self._notes(), *reasons])
