"""Annealed softmin over enumerated decisions, which finds the broad optimum."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from pyomo_spo.training.run import Rounds, Run

# Temperatures, as shares of the spread of a sample's scores.
_HOT, _COOL, _COLD = 0.25, 0.01, 5e-4
_STEPS = 30


class Annealing(Rounds):
    """Descends on the smoothed regret at halving temperatures. Every round but the first begins with noisy descent."""

    first_round = 0

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.smoothed = run.instance.smoothed()

    @property
    def due(self) -> float:
        """The first round goes before any other search."""
        return -1.0 if self.run.restart is None else self.spent

    def rounds(self) -> Iterator[float]:
        run, smoothed = self.run, self.smoothed
        for number in itertools.count(self.first_round):
            point, temperature = run.incumbent.point, _HOT
            if number:
                steps = int(min(500 * 1.5 ** min(number, 50), 8 * run.space.size**1.5 + 500))
                temperatures = np.geomspace(_HOT * run.search_random.uniform(0.3, 1), _COOL, steps)
                drift, batch = smoothed.drift(point, temperatures, run.search_random), max(1, int(0.02 / smoothed.work))
                while points := list(itertools.islice(drift, batch)):
                    point, temperature = points[-1], 2 * _COOL
                    yield len(points) * smoothed.work
            while temperature >= _COLD:
                point, work = smoothed.descend(point, temperature, _STEPS, run.budget)
                run.incumbent.offer(point)
                temperature /= 2
                yield work
            run.restart = point


class LateAnnealing(Annealing):
    """For another process, which joins after the first rounds have been run."""

    first_round = 4
