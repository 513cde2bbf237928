"""Measuring a regret piece by piece, so that it can be paused when time is short and finished later."""

from __future__ import annotations

import math
from contextlib import suppress

import numpy as np

from pyomo_spo.clock import Clock, OutOfTime, enforced, enforcing
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.problem.deciders.decider import Decider
from pyomo_spo.training.later import Later

# Pieces double in size up to this share of the samples, or up to this many if that is more.
_PIECE_SHARE, _PIECE = 1 / 32, 32
# The first piece gets this many more seconds, since it loads the kernels.
_LOADING = 1.0


class Measurement:
    """The regret of the ``predicted`` costs (N, d). All measurements of N samples take them in the same order."""

    def __init__(self, decider: Decider, samples: Samples, predicted: Array) -> None:
        self._decider, self._samples, self._predicted = decider, samples, predicted
        self._order, self._regrets = np.random.default_rng(0).permutation(len(samples)), np.zeros(len(samples))
        self.seconds, self._timed = 0.0, 0
        self.count = 0
        """How many samples are measured."""

    @property
    def done(self) -> bool:
        """Whether all are."""
        return self.count == len(self._order)

    @property
    def regret(self) -> float:
        """The mean regret, or infinity until it is known."""
        return self._samples.mean(self._regrets) if self.done else math.inf

    @property
    def seconds_left(self) -> float:
        """How long the other samples will take at the pace so far. Infinite until there is a pace."""
        waiting = len(self._order) - self.count
        return 0.0 if not waiting else self.seconds / self._timed * waiting if self._timed else math.inf

    def total(self, count: int) -> float:
        """What the first ``count`` samples add to the mean."""
        rows = self._order[:count]
        return float(self._samples.shares[rows] @ self._regrets[rows])

    def advance(self) -> None:
        """Measure the next piece. Raises OutOfTime when the enforced clock runs out."""
        enforced().check()
        size = min(max(self.count, 1), max(_PIECE, int(_PIECE_SHARE * len(self._order))))
        rows, watch = np.sort(self._order[self.count : self.count + size]), Clock()
        self._regrets[rows] = self._decider.regret(self._predicted[rows], self._samples.observed[rows], rows)
        self.seconds, self._timed = (self.seconds + watch.elapsed, self._timed + len(rows)) if self.count else (0, 0)
        self.count += len(rows)

    def within(self, seconds: float, at_most: float) -> bool:
        """Whether it is done within ``seconds``. It stops once that is hopeless, and after ``at_most`` seconds."""
        with suppress(OutOfTime):
            with enforcing(Clock(at_most + _LOADING)):
                self.advance()
            with enforcing(Clock(at_most)):
                while not self.done and (self.seconds < seconds / 4 or self.seconds + self.seconds_left < seconds):
                    self.advance()
        return self.done

    def finish(self) -> float:
        """The mean regret, however long that takes."""
        while not self.done:
            self.advance()
        return self.regret

    def later(self) -> float | Later:
        """The mean regret, now or when it is read. The samples are copied, since they may be the user's own arrays."""
        if self.done:
            return self.regret
        self._samples, self._predicted = self._samples.take(np.arange(len(self._order))), self._predicted.copy()
        return Later(self.finish)
