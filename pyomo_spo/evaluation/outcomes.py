"""The table that ``spo.backtest`` returns."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.core.tolerances import SOLVER_NOISE
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.tables import Array, Columns, Table, aligned
from pyomo_spo.evaluation.interval import FEWEST_DIFFERING, LEVEL, reaches
from pyomo_spo.evaluation.judging import Figures
from pyomo_spo.evaluation.rows import NamedRows, figure
from pyomo_spo.model.lower_level import LowerLevel

_COLUMNS = ("value", "regret", "gain", "interval", "seconds", "worst_tenth", "tied", "failures")
_OTHER_TERMS = "other terms"


def in_form(form: Table, values: Array, columns: Columns) -> Any:
    """A DataFrame where the user's tables were, and else the plain array."""
    return form.answer(values, columns) if form.is_pandas else values


def _mean(values: Array) -> float:
    """NaN where infinities of both signs meet."""
    with np.errstate(invalid="ignore"):
        return float(values.mean())


@dataclass(frozen=True, eq=False)
class Outcome(Versioned):
    """One model's figures, as attributes or by name. They are means over the test samples, in the objective's units.

    Attributes
    ----------
    value : float
        The objective that its plans reached under the observed values. One failure makes it infinitely bad.
    regret : float
        As ``Problem.regret``: among tied plans, the worst counts. With ``carry``, as in ``Problem.simulate``.
    gain : float
        By how much ``value`` is better than the reference's, whether the objective is minimised or maximised.
    interval : (float, float)
        A 95% interval on ``gain``, which allows for correlation between samples that are near in time. Where
        too few samples differ from the reference, or one fails, there is none, and it is (-inf, inf).
    seconds : float
        Of fitting and predicting, over all folds.
    values, regrets, gains : ndarray
        The same for each of the backtest's ``samples``.
    note : str
        Why there is no interval. Empty if there is one.
    plans, settled, states : tables with a row for each of those samples
        The decisions that were made, the same after the recourse, and the state that each sample left.
    failures : ndarray
        The positions of the samples that had no plan, an infeasible one, or no recourse. ``cause`` is about the first.
    tied : int
        On how many samples its forecast left tied plans of different value.
    value_range : (float, float)
        The least and the greatest ``value`` that a choice among those plans would give.
    worst_tenth : float
        The mean of the worst tenth of ``values``.
    """

    value: float
    regret: float
    gain: float
    interval: tuple[float, float]
    seconds: float
    values: Array = field(repr=False)
    regrets: Array = field(repr=False)
    gains: Array = field(repr=False)
    note: str = ""
    plans: Any = field(default=None, repr=False)
    settled: Any = field(default=None, repr=False)
    states: Any = field(default=None, repr=False)
    failures: Any = ()
    cause: str = ""
    tied: int = 0
    value_range: tuple[float, float] = (math.nan, math.nan)
    worst_tenth: float = math.nan
    _costs: Any = field(default=None, repr=False)
    """What each variable added to the mean cost."""

    @classmethod
    def of(
        cls, figures: Figures, level: LowerLevel, samples: Array, form: Table, seconds: float, cause: str
    ) -> Outcome:
        """From the ``figures`` of ``samples``, in order, as if it were the reference."""
        sense, costs, variables = level.sense, figures.costs, Columns.of(v.name for v in level.program.variables)
        # A tenth may end within a sample.
        shares = np.diff(np.arange(len(costs) + 1).clip(0, len(costs) / 10))
        low, high = sorted(sense * _mean(costs + change) for change in figures.ties.T)
        return cls(
            *(sense * _mean(costs) + 0.0, _mean(figures.regrets), 0.0, (0.0, 0.0), seconds),
            *(sense * costs + 0.0, figures.regrets, np.zeros(len(samples))),
            plans=in_form(form, figures.plans, variables),
            settled=in_form(form, figures.settled, variables),
            states=None if level.carry is None else in_form(form, figures.states, Columns.of(level.carry.forms.costs)),
            failures=np.unique(samples[np.isinf(costs)]),
            cause=cause,
            tied=int(figures.ties.any(axis=1).sum()),
            value_range=(low, high),
            worst_tenth=sense * float(np.average(-np.sort(-costs)[shares > 0], weights=shares[shares > 0])),
            _costs=figures.terms.mean(axis=0),
        )

    def beside(self, reference: Outcome, sense: int, samples: Array) -> Outcome:
        """With its gain over the ``reference``."""
        with np.errstate(invalid="ignore"):
            gains = sense * (reference.values - self.values)
        # Rounding that errs one way would give an interval that is clear of 0.
        gains[np.isfinite(gains) & (abs(gains) <= SOLVER_NOISE * abs(self.values))] = 0.0
        # A sample that several folds test tells no more than once.
        gain, (distinct, copies) = _mean(gains), np.unique(samples, return_inverse=True)
        without = replace(self, gain=gain, gains=gains, interval=(-np.inf, np.inf))
        if not (both := np.isfinite(gains)).all():
            rest = (
                f". On the {both.sum():,} samples on which neither fails, it gains {gains[both].mean():+.4g}"
                if both.any()
                else ""
            )
            return replace(without, note=f"it or the reference fails on some samples{rest}")
        if (differing := len(np.unique(samples[gains != 0]))) < FEWEST_DIFFERING:
            note = f"its value differs from the reference's on {differing} of {len(distinct):,} samples"
            return replace(without, note=f"{note}, and an interval needs {FEWEST_DIFFERING}")
        below, above = reaches(np.bincount(copies, gains - gain) * (len(distinct) / len(gains)))
        return replace(without, interval=(gain - below, gain + above))

    def __getitem__(self, column: str) -> Any:
        return figure(self, column, _COLUMNS)


@dataclass(frozen=True, repr=False, eq=False)
class Backtest(NamedRows[Outcome]):
    """The outcome of ``spo.backtest``: a mapping from each model's name to its Outcome. The first is the reference.

    Attributes
    ----------
    samples : ndarray
        The positions of the test samples, in order.
    index : pandas Index, ndarray or None
        Their labels, if the data had any.
    folds : int
    components : dict
        For each Var, the positions of its entries among the columns of the plans.
    states, foresight
        With ``carry``: the names of the states, and a table of what each sample leaves under perfect foresight.
    notes : tuple of str
    """

    _NOUN = "model"

    samples: Array
    index: Any
    folds: int
    components: Any = None
    states: tuple[str, ...] = ()
    foresight: Any = None
    notes: tuple[str, ...] = ()

    def to_pandas(self, *, full: bool = False) -> Any:
        """A DataFrame with a row per model. The interval is in the columns ``gain_low`` and ``gain_high``.

        It counts the ``failures`` if there are any. The ``full`` one always does, and has ``tied`` and ``worst_tenth``.
        """
        import pandas

        rows = [
            (r.value, r.regret, r.gain, *r.interval, r.seconds, len(r.failures), r.tied, r.worst_tenth)
            for r in self.values()
        ]
        columns = ["value", "regret", "gain", "gain_low", "gain_high", "seconds", "failures", "tied", "worst_tenth"]
        frame = pandas.DataFrame(rows, pandas.Index(list(self), name="model", tupleize_cols=False), columns)
        return frame if full else frame.iloc[:, : 6 + self._has_failures]

    @property
    def _has_failures(self) -> bool:
        return any(len(row.failures) for row in self.values())

    def changes(self, name: Any) -> Any:
        """A DataFrame with a row for each Var: how the settled decisions of ``name`` differ from the reference's.

        ``reference`` and ``model`` are the sum of its entries, and ``moved`` that of their absolute differences, each
        as a mean over the samples. ``gain`` is what its terms in the objective add to the gain. Terms without a Var,
        such as the prices of ``penalty``, make one more row.
        """
        import pandas

        row, reference = self[name], next(iter(self.values()))
        if row.settled is None:
            raise InputError("This table is from an earlier release, and has no plans. Run the backtest again.")
        if len(row.failures) or len(reference.failures):
            raise InputError(
                f"{name} or the reference fails on some samples, so there is no gain to split. Pass penalty=."
            )
        before, after, gains = np.asarray(reference.settled), np.asarray(row.settled), reference._costs - row._costs
        columns = {
            "reference": before.mean(axis=0),
            "model": after.mean(axis=0),
            "moved": abs(after - before).mean(axis=0),
            "gain": gains,
        }
        sums = {title: [values[at].sum() for at in self.components.values()] for title, values in columns.items()}
        frame = pandas.DataFrame(sums, pandas.Index(list(self.components), name="Var"))
        frame.insert(2, "difference", frame["model"] - frame["reference"])
        if abs(rest := row.gain - gains.sum()) > 1e3 * SOLVER_NOISE * abs(row._costs).sum():
            frame.loc[_OTHER_TERMS, "gain"] = rest
        return frame

    def _on_ties(self) -> list[str]:
        (first, reference), lines = next(iter(self.items())), []
        for name, row in self.items():
            if row.tied:
                low, high = row.value_range
                lines.append(
                    f"{name} has tied plans on {row.tied:,} samples, "
                    f"which could put its value anywhere from {low:.6g} to {high:.6g}."
                )
            # The ranges must stay apart by as much as the interval's near end is from the gain.
            apart = max(row.value_range[0] - reference.value_range[1], reference.value_range[0] - row.value_range[1])
            is_clear = row.interval[0] > 0 or row.interval[1] < 0
            needed = abs(row.gain) - min(map(abs, row.interval)) if is_clear else 0.0
            if row is not reference and (row.tied or reference.tied) and apart <= needed:
                lines.append(
                    f"Ties decide how {name} compares with {first}. Break them in the model, or pass spo.Plans."
                )
        return lines

    def __repr__(self) -> str:
        cells = [["model", "value", "regret", "gain", f"{LEVEL:.0%} interval", "seconds", "failures"]]
        for number, (name, row) in enumerate(self.items()):
            interval = "none" if row.note else "{:+.4g} to {:+.4g}".format(*row.interval)
            gain = [f"{row.gain:+.4g}", interval] if number and not np.isnan(row.gain) else ["-", "-"]
            cells.append(
                [
                    str(name),
                    f"{row.value:.6g}",
                    f"{row.regret:.6g}",
                    *gain,
                    f"{row.seconds:.1f}",
                    str(len(row.failures)),
                ]
            )
        folds = f"{self.folds} fold{'s' * (self.folds > 1)}"
        note = f"Means over {len(self.samples):,} test samples in {folds}. A positive gain beats {next(iter(self))}."
        failed = [
            f"{name} fails on {len(row.failures):,} of them. {row.cause}" for name, row in self.items() if row.cause
        ]
        reasons = [f"{name} has no interval: {row.note}." for name, row in self.items() if row.note]
        table = aligned([line[: 6 + self._has_failures] for line in cells])
        return "\n".join([*table, "", note, *failed, *reasons, *self._on_ties(), *self.notes])
