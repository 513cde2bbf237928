"""The predictors among which the estimator chooses, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.estimators.power_law import invented_count, invented_task
from pyomo_spo.training.baselines.methods import BASELINES, QuantileRegression
from pyomo_spo.training.method import Method, Settings
from pyomo_spo.training.regularised import BATCH, RegularisedDescent, RegularisedSoftmin
from pyomo_spo.training.scheduler import train
from pyomo_spo.training.task import Task

BASE, LEAST_SQUARES, SPO_PLUS, QUANTILE = "base alone", "least squares", "SPO+", "quantile regression"
POWER_LAW = "smoothed on samples from a power-law fit"

# The temperature and the pull of the smoothed fits. On invented samples a softmin is quick, and cools in two stages.
_SMOOTHED = (0.1, 2), (0.04, 0.3), (0.02, 0.03)
_INVENTED, _INVENTED_BY_SOFTMIN = [(0.07, 0.05)], [(0.15, 0.01), (0.05, 0.1)]
# Perturbed costs smooth about as much as a softmin that is this many times colder.
_PERTURBATION = 3.0
# The pulls of the descents on the forecasts themselves. The levels of the forecasts are always free.
_PULLS = 0.1, 1.0


class Recipe(NamedTuple):
    """A candidate: the ``methods`` that train it, and the ``task`` that they train on."""

    task: Callable[[], Task]
    methods: Sequence[Method]


class Candidates:
    """Fits each candidate on one ``task``. ``base`` are the weights that pass on the user's own forecast, if any."""

    def __init__(self, task: Task, settings: Settings, base: Array | None, starts: Sequence[Array] = ()) -> None:
        self.task, self._settings, self._base, self._starts = task, settings, base, starts
        self.fitted: dict[str, Array] = {}
        self.anchor = {LEAST_SQUARES: 1.0}
        """The shares of the average from which the later candidates start."""
        self.batch = BATCH

    @cached_property
    def relaxed(self) -> Task:
        """The task for the methods that solve each sample many times."""
        return self.task.relaxed()

    def _smoothed(self, temperature: float, pull: float) -> list[Method]:
        """Of these two, the one that accepts the task runs."""
        perturbation = _PERTURBATION * temperature
        descent = RegularisedDescent(perturbation, pull, min(0.5 * perturbation, 0.15), 120, self.batch)
        return [RegularisedSoftmin(temperature, pull), descent]

    def _linear_recipes(self) -> dict[str, Recipe]:
        """For a decider that is linear in the costs."""
        first, second, *later = (
            (
                f"smoothed, temperature {temperature}, pull {pull}",
                Recipe(lambda: self.relaxed, self._smoothed(temperature, pull)),
            )
            for temperature, pull in _SMOOTHED
        )
        recipes = dict([(SPO_PLUS, Recipe(lambda: self.relaxed, [BASELINES["spo+"](0.0)])), first, second])
        if (count := invented_count(self.task)) > len(self.task.samples):
            stages = _INVENTED if self.task.table is None else _INVENTED_BY_SOFTMIN
            methods = [method for stage in stages for method in self._smoothed(*stage)]
            recipes[POWER_LAW] = Recipe(partial(invented_task, self.relaxed, count, self._settings.seed), methods)
        return recipes | dict(later)

    def _descent(self, task: Task, pull: float) -> Recipe:
        """Where plans jump, the slopes come from differences, which need more noise and shorter steps."""
        temperature, first_step = (0.1, 0.3) if task.decider.has_slopes else (0.4, 0.15)
        return Recipe(lambda: task, [RegularisedDescent(temperature, pull, first_step, 200, self.batch)])

    def _general_recipes(self) -> dict[str, Recipe]:
        """For any decider."""
        recipes = {QUANTILE: Recipe(lambda: self.task, [QuantileRegression()])}
        if self.relaxed is not self.task:
            recipes[f"descent on the relaxation, pull {_PULLS[0]}"] = self._descent(self.relaxed, _PULLS[0])
        return recipes | {f"descent, pull {pull}": self._descent(self.task, pull) for pull in _PULLS}

    def _recipes(self) -> dict[str, Recipe]:
        return self._linear_recipes() if self.task.is_linear_in_costs else self._general_recipes()

    @property
    def untrained(self) -> list[str]:
        """The candidates that are not trained on decisions, and so take no time to speak of."""
        return [LEAST_SQUARES] if self._base is None else [BASE, LEAST_SQUARES]

    def offered(self) -> list[str]:
        """The candidates that suit the task."""
        return [*self.untrained, *self._recipes()]

    def fit(self, name: str, budget: Budget) -> bool:
        """Add the candidate to ``fitted``, unless ``budget`` leaves it no time to get anywhere. Says whether it did."""
        task, base = self.task, self._base
        if name == LEAST_SQUARES:
            self.fitted[name] = task.least_squares()
        elif name == BASE and base is not None:
            self.fitted[name] = base if task.region.contains(base) else task.allowed(base)
        else:
            recipe = self._recipes()[name]
            starts = [self.fitted[LEAST_SQUARES], *self._starts] if name == SPO_PLUS else [self.average(self.anchor)]
            trained = train(
                recipe.task(), recipe.methods, budget, settings=self._settings, starts=starts, measure=False
            )
            # A method that returns its start may have found nothing better. If it used up its time, it has not run.
            if budget.elapsed >= budget.limit / 2 and any(np.allclose(trained.weights, s, 1e-12, 0) for s in starts):
                return False
            self.fitted[name] = trained.weights
        return True

    def average(self, shares: Mapping[str, float]) -> Array:
        """The weighted mean of fitted candidates. The factors sum to 1, which keeps it within the region."""
        task, members, factors = self.task, [self.fitted[name] for name in shares], np.array([*shares.values()])
        if len(members) == 1:
            return members[0]
        if task.is_linear_in_costs and not task.linear_decider.has_known_terms:
            # Only a prediction's direction decides, so each member is weighed by the inverse of its size too.
            sizes = np.array([np.linalg.norm(task.layout.predict(weights) @ task.span.basis.T) for weights in members])
            factors = factors / sizes if sizes.all() else factors
        return task.region.repair(np.average(members, axis=0, weights=factors))
