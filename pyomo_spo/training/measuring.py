"""Measuring a regret piece by piece, so that it can be paused when time is short and finished later."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pyomo_spo.core.budget import Budget, enforced, now
from pyomo_spo.core.later import Later
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.training.incumbent import SAME_REGRET

# Pieces double in size up to this share of the samples, or up to this many if that is more.
_PIECE_SHARE, _PIECE = 1 / 32, 32
# A probe gets this many more seconds, since its first piece sets up the solvers.
_SETTING_UP = 1.0
# The rest of a pass may take this many times as long as its first samples suggest.
_CAUTION = 1.25


class Measurement:
    """The regret of ``forecasts`` (N, d). All measurements of N samples take them in the same order.

    Attributes
    ----------
    count : int
        How many samples are measured.
    regret : float or None
        The mean, once it is known. It is infinite if a sample has no plan or no recourse.
    """

    def __init__(self, decider: Decider, samples: Samples, forecasts: Array) -> None:
        self._decider, self._samples, self._forecasts = decider, samples, forecasts
        self._order, self._regrets = np.random.default_rng(0).permutation(len(samples)), np.zeros(len(samples))
        self.count, self.seconds, self._timed = 0, 0.0, 0
        self.regret: float | None = None

    @property
    def done(self) -> bool:
        """Whether the regret is known."""
        return self.regret is not None

    @property
    def seconds_for_all(self) -> float:
        """How long a whole pass takes at the pace so far. Infinite until there is a pace."""
        if self._timed:
            return self.seconds / self._timed * len(self._order)
        return 0.0 if self.done else math.inf

    @property
    def seconds_left(self) -> float:
        """How long the samples that are not measured yet will take."""
        return 0.0 if self.done else self.seconds_for_all * (1 - self.count / len(self._order))

    def total(self, count: int) -> float:
        """What the first ``count`` samples add to the mean."""
        rows = self._order[:count]
        return math.inf if self.regret == math.inf else float(self._samples.shares[rows] @ self._regrets[rows])

    def _record(self, count: int) -> None:
        if np.isinf(self._regrets).any():
            self.count, self.regret = len(self._order), math.inf
        elif count == len(self._order):
            self.count, self.regret = count, self._samples.mean(self._regrets)
        else:
            self.count = count

    def measure_at_once(self) -> None:
        """Measure all samples in one call, which is quickest. Raises OutOfTime."""
        started = now()
        self._regrets = self._decider.regret(self._forecasts, self._samples.observed)
        self.seconds, self._timed = now() - started, len(self._order)
        self._record(len(self._order))

    def advance(self) -> None:
        """Measure the next piece. Raises OutOfTime."""
        enforced().check()
        size = min(max(self.count, 1), max(_PIECE, int(_PIECE_SHARE * len(self._order))))
        rows, started = np.sort(self._order[self.count : self.count + size]), now()
        self._regrets[rows] = self._decider.regret(self._forecasts[rows], self._samples.observed[rows], rows)
        if self.count:
            self.seconds, self._timed = self.seconds + now() - started, self._timed + len(rows)
        self._record(self.count + len(rows))

    def measure(self, budget: Budget, *, hopeless: float = math.inf, until: float = math.inf) -> float | None:
        """Go on within ``budget``, and return the regret if it is then known.

        It stops early once it has passed ``until`` samples, or the whole pass will take over ``hopeless`` seconds.
        """
        with budget.attempt():
            while not self.done and self.count <= until:
                if self.seconds >= hopeless / 4 and self.seconds + self.seconds_left >= hopeless:
                    break
                self.advance()
        return self.regret

    def probe(self, seconds: float, until: float = math.inf) -> None:
        """Learn the pace, and finish if that takes no more than ``seconds``. It stops once past ``until`` samples."""
        self.measure(Budget(seconds + _SETTING_UP), hopeless=seconds, until=until)

    def finish(self) -> float:
        """The mean regret, however long that takes. A sample that has none is refused."""
        while self.regret is None:
            self.advance()
        if self.regret == math.inf:
            self._decider.checked_regret(self._forecasts, self._samples.observed, worst_tie=False)
        return self.regret

    def reported(self, forecasts: str, observed: str) -> Any:
        """The mean regret, or a Later if it is not known yet.

        It is refused if a plan breaks the sign bound of a total. That message names the ``forecasts`` or ``observed``.
        """

        def checked() -> float:
            regret = self.finish()
            self._decider.check_totals(self._samples.observed, observed)
            self._decider.check_totals(self._forecasts, forecasts)
            return regret

        if self.done:
            return checked()
        # These may be the user's own arrays, which could change before the regret is read.
        self._samples, self._forecasts = self._samples.take(np.arange(len(self._order))), self._forecasts.copy()
        return Later(checked)


class Candidate(Measurement):
    """Weights, and the measurement of their regret."""

    def __init__(self, weights: Array, decider: Decider, samples: Samples, forecasts: Array) -> None:
        super().__init__(decider, samples, forecasts)
        self.weights = weights

    def is_within(self, regret: float, share: float) -> bool:
        """Whether its regret is known, and passes ``regret`` by no more than this ``share``."""
        return self.regret is not None and self.regret <= regret * (1 + share)

    def is_no_better_than(self, other: Candidate) -> bool:
        """Whether that is known."""
        if self.regret is None or other.regret is None:
            return self is other
        return self.regret >= other.regret * (1 - 1e-9)


def best_of(candidates: Sequence[Candidate]) -> Candidate:
    """The best on the samples that all have had. Before there is any, and of those with one regret, it is the last."""
    compared = min(candidate.count for candidate in candidates)
    totals = np.array([candidate.total(compared) for candidate in candidates])
    return candidates[np.flatnonzero(totals <= totals.min() * (1 + SAME_REGRET))[-1]]


def measure_side_by_side(candidates: Sequence[Candidate], budget: Budget) -> None:
    """Measure all on the same samples, but turn to the best alone in time to finish it.

    Once ``budget`` is used up, it goes on only while the enforced budget can still yield a whole regret.
    """
    overtime = budget.overtime()
    while not (behind := min(candidates, key=lambda candidate: candidate.count)).done:
        left, count = min(enforced().left, overtime.left), behind.count
        one = max(candidate.seconds_left for candidate in candidates)
        if sum(candidate.seconds_left for candidate in candidates) > left and one < left < _CAUTION * one:
            best_of(candidates).measure(overtime)
            return
        if left < one < math.inf and not budget.left:
            return
        behind.measure(overtime, until=count)
        if behind.count == count:
            return
