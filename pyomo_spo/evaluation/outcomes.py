"""The table that ``spo.backtest`` returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.tables import Array, aligned
from pyomo_spo.evaluation.interval import FEWEST_DIFFERING, LEVEL, reaches
from pyomo_spo.evaluation.rows import NamedRows, figure

_COLUMNS = ("value", "regret", "gain", "interval", "seconds")


@dataclass(frozen=True, eq=False)
class Outcome(Versioned):
    """One model's figures, as attributes or by name. They are means over the test samples, in the objective's units.

    Attributes
    ----------
    value : float
        The objective that the plans of ``Problem.decide`` reached under the observed costs.
    regret : float
        As ``Problem.regret``: among tied plans, the worst counts.
    gain : float
        By how much ``value`` is better than the reference's, whether the objective is minimised or maximised.
    interval : (float, float)
        A 95% interval on ``gain``, which allows for correlation between samples that are near in time. Where
        too few samples differ from the reference there is none, and it is (-inf, inf).
    seconds : float
        Of fitting and predicting, over all folds.
    values, regrets, gains : ndarray
        The same for each of the backtest's ``samples``.
    note : str
        Why there is no interval. Empty if there is one.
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

    @classmethod
    def of(cls, samples: Array, values: Array, regrets: Array, gains: Array | None, seconds: float) -> Outcome:
        """From the figures of ``samples``, in order. The reference has no ``gains``."""
        means = float(values.mean()), float(regrets.mean())
        if gains is None:
            return cls(*means, 0.0, (0.0, 0.0), seconds, values, regrets, np.zeros(len(samples)))
        # A sample that several folds test tells no more than once.
        gain, (distinct, copies) = float(gains.mean()), np.unique(samples, return_inverse=True)
        if (differing := len(np.unique(samples[gains != 0]))) < FEWEST_DIFFERING:
            note = (
                f"its value differs from the reference's on {differing} of {len(distinct):,} samples, and an interval "
                f"needs {FEWEST_DIFFERING}"
            )
            return cls(*means, gain, (-np.inf, np.inf), seconds, values, regrets, gains, note)
        below, above = reaches(np.bincount(copies, gains - gain) * (len(distinct) / len(gains)))
        return cls(*means, gain, (gain - below, gain + above), seconds, values, regrets, gains)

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
    """

    _NOUN = "model"

    samples: Array
    index: Any
    folds: int

    def to_pandas(self) -> Any:
        """A DataFrame with a row per model. The interval is in the columns ``gain_low`` and ``gain_high``."""
        import pandas

        rows = [(row.value, row.regret, row.gain, *row.interval, row.seconds) for row in self.values()]
        columns = ["value", "regret", "gain", "gain_low", "gain_high", "seconds"]
        return pandas.DataFrame(rows, pandas.Index(list(self), name="model", tupleize_cols=False), columns)

    def __repr__(self) -> str:
        cells = [["model", "value", "regret", "gain", f"{LEVEL:.0%} interval", "seconds"]]
        for number, (name, row) in enumerate(self.items()):
            interval = "none" if row.note else "{:+.4g} to {:+.4g}".format(*row.interval)
            gain = [f"{row.gain:+.4g}", interval] if number else ["-", "-"]
            cells.append([str(name), f"{row.value:.6g}", f"{row.regret:.6g}", *gain, f"{row.seconds:.1f}"])
        folds = f"{self.folds} fold{'s' * (self.folds > 1)}"
        note = f"Means over {len(self.samples):,} test samples in {folds}. A positive gain beats {next(iter(self))}."
        reasons = [f"{name} has no interval: {row.note}." for name, row in self.items() if row.note]
        return "\n".join([*aligned(cells), "", note, *reasons])
