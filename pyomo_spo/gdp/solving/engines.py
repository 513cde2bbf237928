"""The engines that train the blocks of a model: one for each group of blocks that rows tie together."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.listed.listing import Listed
from pyomo_spo.gdp.solving.regions import Group
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Settings
from pyomo_spo.training.polishing import polished
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import Trained, closes
from pyomo_spo.training.scheduler import Training
from pyomo_spo.training.task import Task


class Engines:
    """One engine for each of ``groups``, on the regrets of its blocks weighted by ``shares``. Raises EmptyRegion.

    Attributes
    ----------
    totals : (groups,)
        Each group's share in the mean regret.
    within : (blocks,)
        Each block's share in its group's regret.
    trained : list of Trained
        Each group's best weights and bounds so far.
    """

    def __init__(self, blocks: list[Any], groups: list[Group], shares: Array, settings: Settings) -> None:
        self.groups, self._formulations = groups, [block._formulation for block in blocks]
        self.tasks = [formulation.task for formulation in self._formulations]
        # A group that the objective ignores is still trained, with its blocks counting alike.
        self.totals, self.within = np.array([shares[group.blocks].sum() for group in groups]), np.ones(len(shares))
        self.engines = []
        for group, total in zip(groups, self.totals, strict=True):
            self.within[group.blocks] = shares[group.blocks] / total if total else 1 / len(group.blocks)
            group.region.check()
            task = Task.stack([self.tasks[n] for n in group.blocks], self.within[group.blocks], group.region)
            self.engines.append(Training(task, settings))
        self._methods = [exact_methods() for _ in groups]
        # A pass over listed decisions is quick. Any other waits until an engine has been given its time.
        self._listed = [all(isinstance(self._formulations[n], Listed) for n in group.blocks) for group in groups]
        self._starts: list[list[Array]] = [[] for _ in groups]
        self.trained = [
            engine.run(methods, Budget(0.0)) if listed else Trained(engine.task.candidate(engine.task.least_squares()))
            for engine, methods, listed in zip(self.engines, self._methods, self._listed, strict=True)
        ]

    @property
    def measured(self) -> bool:
        """Whether the regret of every group's weights is known."""
        return all(own.upper_bound < math.inf for own in self.trained)

    def no_gain(self, regret: float) -> bool:
        """Whether least squares within the regions has this mean ``regret`` or less."""
        reached = float(self.totals @ [own.upper_bound for own in self.trained]) if self.measured else math.inf
        return all(own.no_gain for own in self.trained) and (regret >= reached or closes(regret, reached, 0.0))

    def close_fully(self) -> None:
        """Go on until no gap is left."""
        for engine in self.engines:
            engine.settings = replace(engine.settings, gap=0.0)

    def open(self) -> list[int]:
        """The groups whose gap is not closed."""
        gap = self.engines[0].settings.gap
        return [n for n, own in enumerate(self.trained) if not closes(own.upper_bound, own.restricted_bound, gap)]

    def offer(self, weights: Sequence[Array]) -> None:
        """Start from each block's ``weights`` too."""
        for number, group in enumerate(self.groups):
            self._starts[number].append(np.concatenate([weights[n] for n in group.blocks]))
            if self._listed[number]:
                self._train(number, Budget(0.0))

    def _train(self, number: int, budget: Budget) -> None:
        self.trained[number] = self.resume(number, budget, self._starts[number])
        self._starts[number], trained, (first, *others) = [], self.trained[number], self.groups[number].blocks
        if not (others or self._listed[number]) and trained.best.done:
            self._formulations[first].remember(trained.weights[: self.tasks[first].layout.size], trained.upper_bound)

    def resume(self, number: int, budget: Budget, starts: Sequence[Array]) -> Trained:
        """Go on with the training of one group."""
        return self.engines[number].run(self._methods[number], budget, starts)

    def polished(self, weights: Sequence[Array], budget: Budget) -> list[Array]:
        """Each block's ``weights``, made to look like costs within the regions."""
        joined = (np.concatenate([weights[n] for n in group.blocks]) for group in self.groups)
        tasks = (engine.task for engine in self.engines)
        pairs = zip(tasks, joined, strict=True)
        return self.split([polished(task, task.allowed(own), budget) for task, own in pairs])[0]

    def train(self, budget: Budget, recorder: Recorder | None = None) -> None:
        """Share the time among the groups. Those that end early leave theirs to the others."""
        for again in range(min(len(self.groups), 2)):
            waiting = self.open()
            for turn, number in enumerate(waiting):
                if recorder is not None:
                    self.engines[number].report = partial(self._report, recorder, number)
                if not self.interrupted and (budget.left or not again):
                    self._train(number, budget.share(1 / (len(waiting) - turn)))

    def _report(self, recorder: Recorder, number: int, regret: float, bound: float) -> None:
        figures = np.array([(own.upper_bound, own.bound) for own in self.trained])
        figures[number] = regret, bound
        if np.isfinite(figures).all():
            recorder.note(*(self.totals @ figures).tolist())

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C was pressed."""
        return any(own.stop == "interrupted" for own in self.trained)

    def split(self, vectors: Sequence[Array] | None = None) -> tuple[list[Array], list[Array]]:
        """Each block's weights and each group's auxiliary values, in ``vectors`` or else in the best so far."""
        weights, auxiliary = dict[int, Array](), []
        for group, vector in zip(self.groups, vectors or [own.weights for own in self.trained], strict=True):
            *own, rest = np.split(vector, np.cumsum([self.tasks[n].layout.size for n in group.blocks]))
            weights.update(zip(group.blocks, own, strict=True))
            auxiliary.append(rest)
        return [weights[n] for n in range(len(weights))], auxiliary
