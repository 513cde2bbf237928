"""The trainings of a model's blocks: one for each group of blocks that rows tie together."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.base import Formulation
from pyomo_spo.gdp.formulations.enumerated.formulation import Enumerated
from pyomo_spo.gdp.solving.regions import Group
from pyomo_spo.training.exact import exact_methods
from pyomo_spo.training.method import Settings
from pyomo_spo.training.polishing import polished
from pyomo_spo.training.progress import Recorder
from pyomo_spo.training.result import Trained, closes
from pyomo_spo.training.scheduler import Methods, Training
from pyomo_spo.training.task import Task


@dataclass
class GroupTraining:
    """The training of one group. Its *vector* has the weights of its blocks, and then its auxiliary variables."""

    blocks: list[int]
    formulations: list[Formulation]
    training: Training
    share: float
    """Its share in the mean regret."""
    methods: Methods = field(default_factory=exact_methods)
    starts: list[Array] = field(default_factory=list)
    trained: Trained = field(init=False)
    """The best vector and the bounds so far."""

    def __post_init__(self) -> None:
        # A pass over enumerated decisions is quick. Any other waits until the training has been given its time.
        if self.is_enumerated:
            self.run(Budget(0.0))
        else:
            self.trained = Trained(self.task.candidate(self.task.least_squares()))

    @property
    def task(self) -> Task:
        """The blocks' samples together, within the group's region."""
        return self.training.task

    @property
    def is_enumerated(self) -> bool:
        """Whether every block's decisions are."""
        return all(isinstance(formulation, Enumerated) for formulation in self.formulations)

    @property
    def is_open(self) -> bool:
        """Whether its gap is not closed."""
        return not closes(self.trained.upper_bound, self.trained.restricted_bound, self.training.settings.gap)

    def run(self, budget: Budget) -> Trained:
        """Go on training, also from the ``starts``."""
        self.trained, self.starts = self.training.run(self.methods, budget, self.starts), []
        self.remember(self.trained.weights, self.trained.best.regret)
        return self.trained

    def remember(self, vector: Array, regret: float | None) -> None:
        """Spare a block that is trained alone a second, slow pass to find the ``regret`` of ``vector``."""
        if len(self.blocks) == 1 and not self.is_enumerated and regret is not None:
            self.formulations[0].remember(vector[: self.task.layout.size], regret)

    def join(self, weights: Sequence[Array]) -> Array:
        """Those of the blocks' ``weights`` that belong to this group, end to end."""
        return np.concatenate([weights[n] for n in self.blocks])


class Trainings:
    """A training for each of ``groups``, on the regrets of its blocks weighted by ``shares``. Raises EmptyRegion.

    Attributes
    ----------
    within : (blocks,)
        Each block's share in its group's regret.
    """

    def __init__(self, blocks: list[Any], groups: list[Group], shares: Array, settings: Settings) -> None:
        self.tasks: list[Task] = [block.record.formulation.task for block in blocks]
        self.within, self.groups = np.ones(len(shares)), list[GroupTraining]()
        for group in groups:
            # A group that the objective ignores is still trained, with its blocks counting alike.
            total = float(shares[group.blocks].sum())
            self.within[group.blocks] = shares[group.blocks] / total if total else 1 / len(group.blocks)
            group.region.check()
            task = Task.stack([self.tasks[n] for n in group.blocks], self.within[group.blocks], group.region)
            formulations = [blocks[n].record.formulation for n in group.blocks]
            self.groups.append(GroupTraining(group.blocks, formulations, Training(task, settings), total))

    @property
    def is_measured(self) -> bool:
        """Whether the regret of every group's vector is known."""
        return all(group.trained.best.regret is not None for group in self.groups)

    def figures(self) -> Array:
        """(groups, 3) each group's regret, which counts as infinite until it is measured, and its two bounds."""
        results = (group.trained for group in self.groups)
        return np.array([(each.upper_bound, each.bound, each.restricted_bound) for each in results])

    def mean(self, figures: Array) -> Any:
        """The mean over the groups of ``figures``, which have a row for each."""
        return np.array([group.share for group in self.groups]) @ figures

    def no_gain(self, regret: float) -> bool:
        """Whether least squares within the regions is known to have this mean ``regret`` or less."""
        if not (self.is_measured and all(group.trained.no_gain for group in self.groups)):
            return False
        reached = float(self.mean(self.figures()[:, 0]))
        return regret >= reached or closes(regret, reached, 0.0)

    def close_fully(self) -> None:
        """From now on, train until no gap is left."""
        for group in self.groups:
            group.training.settings = replace(group.training.settings, gap=0.0)

    def offer(self, weights: Sequence[Array]) -> None:
        """Start from each block's ``weights`` too."""
        for group in self.groups:
            group.starts.append(group.join(weights))
            if group.is_enumerated:
                group.run(Budget(0.0))

    def polished(self, weights: Sequence[Array], budget: Budget) -> list[Array]:
        """Each block's ``weights``, calibrated within the regions."""
        return self.weights([polished(g.task, g.task.allowed(g.join(weights)), budget) for g in self.groups])

    def train(self, budget: Budget, recorder: Recorder | None = None) -> None:
        """Share the time among the groups. In a second round, the open ones get what the others have left."""
        for is_first_round in (True, False)[: len(self.groups)]:
            waiting = [number for number, group in enumerate(self.groups) if group.is_open]
            for turn, number in enumerate(waiting):
                if recorder is not None:
                    self.groups[number].training.report = partial(self._report, recorder, number)
                if budget.is_open or (is_first_round and not budget.is_cancelled):
                    self.groups[number].run(budget.share(1 / (len(waiting) - turn)))

    def _report(self, recorder: Recorder, number: int, regret: float, bound: float) -> None:
        figures = self.figures()[:, :2]
        figures[number] = regret, bound
        if np.isfinite(figures).all():
            recorder.note(*self.mean(figures).tolist())

    def vectors(self) -> list[Array]:
        """Each group's best so far."""
        return [group.trained.weights for group in self.groups]

    def weights(self, vectors: Sequence[Array] | None = None) -> list[Array]:
        """Each block's weights: in the groups' ``vectors``, or else in their best so far."""
        weights: dict[int, Array] = {}
        for group, vector in zip(self.groups, vectors or self.vectors(), strict=True):
            ends = np.cumsum([self.tasks[n].layout.size for n in group.blocks])
            weights.update(zip(group.blocks, np.split(vector, ends)[:-1], strict=True))
        return [weights[n] for n in range(len(weights))]
