"""The predictors among which the estimator chooses, in the order in which they are tried."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.threads import in_threads, thread_count
from pyomo_spo.data.tables import Array
from pyomo_spo.estimators.power_law import invented_count, invented_task
from pyomo_spo.training.baselines.methods import QuantileRegression, SurrogateTraining
from pyomo_spo.training.baselines.spo_plus import train_spo_plus
from pyomo_spo.training.method import Method, Settings
from pyomo_spo.training.policies import AS_GIVEN, features_as_forecast
from pyomo_spo.training.regularised import BATCH, LEAST_BATCH, RegularisedDescent, RegularisedSoftmin
from pyomo_spo.training.safety_margin import SafetyMargin
from pyomo_spo.training.scheduler import train
from pyomo_spo.training.task import Task

BASE, LEAST_SQUARES, SPO_PLUS, QUANTILE = "base alone", "least squares", "SPO+", "quantile regression"
MEAN, MARGIN, POWER_LAW = "the mean", "safety margin", "smoothed on samples from a power-law fit"

# The temperature and the pull of the smoothed fits. On invented samples a softmin is quick, and cools in two stages.
_SMOOTHED = (0.1, 2), (0.04, 0.3), (0.02, 0.03)
_INVENTED, _INVENTED_BY_SOFTMIN = [(0.07, 0.05)], [(0.15, 0.01), (0.05, 0.1)]
# Perturbed costs smooth about as much as a softmin that is this many times colder.
_PERTURBATION = 3.0
# The pulls of the descents on the forecasts themselves. The levels of the forecasts are always free.
_PULLS = 0.1, 1.0
# The steps of a descent on perturbed costs, and on the forecasts. The fit on all samples takes this many times more.
_STEPS, _FORECAST_STEPS, _FINAL_STEPS = 100, 160, 1.6
# On a fold, a search where plans jump gets so many work units, and through a MILP so many; in at least so many steps.
_JUMPING_WORK, _INTEGER_WORK, _FEWEST_STEPS = 0.8, 0.3, 40
# The safety margin is tuned on so many batches at most, with about so many solves of each sample.
_MARGIN_BATCHES, _MARGIN_SOLVES = 8, 30
# Up to so many samples times weights, SPO+ is solved exactly.
_SPO_PLUS_LP = 8000
# Where time is short, a candidate gets this share of what is left, so that the last ones get none.
_LEAST_TURN = 0.3
# Predictions this small beside those of another candidate are rounding noise.
_FLAT = 1e-9


class Recipe(NamedTuple):
    """A candidate: the ``methods`` that train it, and the ``task`` that they train on."""

    task: Callable[[], Task]
    methods: Sequence[Method]
    work: float = 0.0
    """About how many work units its solves take."""


class Candidates:
    """Fits each candidate on one ``task``. ``base`` are the weights that pass on the user's own forecast, if any."""

    def __init__(self, task: Task, settings: Settings, base: Array | None, starts: Sequence[Array] = ()) -> None:
        self.task, self._settings, self._base, self._starts = task, settings, base, starts
        self.fitted: dict[str, Array] = {}
        self.anchor = {LEAST_SQUARES: 1.0}
        """The shares of the average from which the later candidates start."""
        self.batch, self._effort = BATCH, _FINAL_STEPS

    def on_a_fold(self, task: Task) -> Candidates:
        """The same candidates for ``task``, where they are only compared."""
        candidates = Candidates(task, self._settings, self._base)
        candidates.batch, candidates._effort = self.batch, 1.0
        return candidates

    @cached_property
    def _as_given(self) -> Array | None:
        """The weights that pass on features which are a forecast already, as these samples alone show."""
        return features_as_forecast(self.task) if self._base is None else None

    @cached_property
    def relaxed(self) -> Task:
        """The task for the methods that solve each sample many times."""
        return self.task.relaxed()

    @property
    def least_squares(self) -> Array:
        """The weights of that candidate, which is fitted first."""
        return self.fitted[LEAST_SQUARES]

    @property
    def work(self) -> float:
        """The work units of those that have been fitted."""
        return sum(recipe.work for name, recipe in self._recipes().items() if name in self.fitted)

    def _smoothed(self, task: Callable[[], Task], stages: Sequence[tuple[float, float]]) -> Recipe:
        """Each stage has a temperature and a pull. Of its two methods, the one that accepts the task runs."""
        methods, steps = list[Method](), int(_STEPS * self._effort)
        for temperature, pull in stages:
            perturbation = _PERTURBATION * temperature
            descent = RegularisedDescent(perturbation, pull, min(0.5 * perturbation, 0.15), steps, self.batch)
            methods += [RegularisedSoftmin(temperature, pull), descent]
        solves = 2 * steps * self.batch if self.task.table is None else 0
        return Recipe(task, methods, solves * self.relaxed.decider.solve_work)

    def _linear_recipes(self) -> dict[str, Recipe]:
        """For a decider that is linear in the costs."""
        surrogate = SurrogateTraining(partial(train_spo_plus, largest_lp=_SPO_PLUS_LP))
        recipes = {SPO_PLUS: Recipe(self.relaxed.copy, [surrogate])}
        for number, (temperature, pull) in enumerate(_SMOOTHED):
            name = f"smoothed, temperature {temperature}, pull {pull}"
            recipes[name] = self._smoothed(self.relaxed.copy, [(temperature, pull)])
            if number == 1 and (count := invented_count(self.task)) > len(self.task.samples):
                invented = partial(invented_task, self.relaxed, count, self._settings.seed)
                recipes[POWER_LAW] = self._smoothed(
                    invented, _INVENTED if self.task.table is None else _INVENTED_BY_SOFTMIN
                )
        return recipes

    @property
    def _allowed_work(self) -> float:
        return _JUMPING_WORK if self.task.decider.has_slopes else _INTEGER_WORK

    def _descent(self, task: Task, pull: float, *, by_slopes_alone: bool = False) -> Recipe:
        """Where plans jump, the slopes come from differences, which need more noise, shorter steps and slow solves."""
        decider, methods = task.decider, list[Method]()
        steps, batch, work = _FORECAST_STEPS, self.batch, 2 * decider.solve_work
        if decider.has_some_slopes:
            methods.append(RegularisedDescent(0.1, pull, 0.3, int(steps * self._effort), batch))
        spent = len(methods) * steps * batch * work
        if not decider.has_some_slopes or (decider.without_slopes.any() and not by_slopes_alone):
            if (share := self._allowed_work / (steps * batch * work)) < 1:
                steps = max(int(steps * math.sqrt(share)), _FEWEST_STEPS)
                batch = int(np.clip(self._allowed_work / (steps * work), LEAST_BATCH, batch))
            hot, first_step = (0.2, 0.07) if methods else (0.4, 0.15)
            methods.append(RegularisedDescent(hot, pull, first_step, int(steps * self._effort), batch, True))
            spent += steps * batch * work
        return Recipe(task.copy, methods, spent * self._effort)

    def _general_recipes(self) -> dict[str, Recipe]:
        """For any decider."""
        affordable = self._allowed_work / (_MARGIN_SOLVES * self.task.decider.solve_work)
        margin = SafetyMargin(int(np.clip(affordable, LEAST_BATCH, _MARGIN_BATCHES * self.batch)))
        recipes = {
            QUANTILE: Recipe(self.task.copy, [QuantileRegression()]),
            MARGIN: Recipe(self.task.copy, [margin], self._allowed_work),
        }
        if self.relaxed is self.task:
            each = (self._descent(self.task, pull, by_slopes_alone=pull == _PULLS[1]) for pull in _PULLS)
            return recipes | {f"descent, pull {pull}": recipe for pull, recipe in zip(_PULLS, each, strict=True)}
        recipes |= {f"descent on the relaxation, pull {pull}": self._descent(self.relaxed, pull) for pull in _PULLS}
        return recipes | {f"descent, pull {_PULLS[0]}": self._descent(self.task, _PULLS[0])}

    def _recipes(self) -> dict[str, Recipe]:
        return self._linear_recipes() if self.task.is_linear_in_costs else self._general_recipes()

    @property
    def untrained(self) -> list[str]:
        """The candidates that are not trained on decisions, and so take no time to speak of."""
        if self._base is not None:
            return [BASE, LEAST_SQUARES]
        return [LEAST_SQUARES, MEAN] if self._as_given is None else [LEAST_SQUARES, MEAN, AS_GIVEN]

    @property
    def baselines(self) -> list[str]:
        """The candidates from whose average the others start."""
        return [name for name in self.offered() if name in (BASE, AS_GIVEN, LEAST_SQUARES, SPO_PLUS, QUANTILE, MARGIN)]

    def offered(self) -> list[str]:
        """The candidates that suit the task."""
        return [*self.untrained, *self._recipes()]

    def fit_all(self, names: Sequence[str], budget: Budget, anchor: Mapping[str, float] | None = None) -> None:
        """Fit those of ``names`` that there is time for. Without an ``anchor``, all baselines count alike."""
        waiting = [name for name in self.offered() if name in (*self.untrained, *names) and name not in self.fitted]
        first, threads = {*self.untrained, *self.baselines}, thread_count(self._settings.n_jobs)

        def fit_in_turn(name: str, side_by_side: int) -> None:
            share = max(side_by_side / (len(waiting) - waiting.index(name)), _LEAST_TURN)
            self.fit(name, budget.share(min(share, 1.0)))

        for name in (name for name in waiting if name in first):
            fit_in_turn(name, 1)
        shares = {
            name: share for name, share in (anchor or dict.fromkeys(self.baselines, 1.0)).items() if name in self.fitted
        }
        self.anchor = {name: share / sum(shares.values()) for name, share in shares.items()} or self.anchor
        in_threads([partial(fit_in_turn, name, threads) for name in waiting if name not in first], threads)
        if AS_GIVEN in names:
            # All samples may show the features to be a forecast where those of a fold do not.
            self.fitted.setdefault(AS_GIVEN, self.least_squares)

    def fit(self, name: str, budget: Budget) -> bool:
        """Add the candidate to ``fitted``, unless ``budget`` leaves it no time to get anywhere. Says whether it did."""
        task, base = self.task, self._as_given if self._base is None else self._base
        if name == LEAST_SQUARES:
            self.fitted[name] = task.least_squares()
        elif name == MEAN:
            self.fitted[name] = task.constant_forecast()
        elif name in (BASE, AS_GIVEN) and base is not None:
            self.fitted[name] = base if task.region.contains(base) else task.allowed(base)
        else:
            recipe, settings = self._recipes()[name], replace(self._settings, n_jobs=1)
            plain = self.fitted.get(BASE, self.fitted.get(AS_GIVEN, self.least_squares))
            own = {SPO_PLUS: [self.least_squares, *self._starts], MARGIN: [plain]}
            starts = own.get(name) or [self.average(self.anchor)]
            trained = train(recipe.task(), recipe.methods, budget, settings=settings, starts=starts, measure=False)
            # A method that returns its start may have found nothing better. If it used up its time, it has not run.
            if budget.elapsed >= budget.limit / 2 and any(np.allclose(trained.weights, s, 1e-12, 0) for s in starts):
                return False
            self.fitted[name] = trained.weights
        return True

    def prepare_averages(self) -> None:
        """Do the part of ``average`` that can raise OutOfTime."""
        _ = self._deciding_basis

    @cached_property
    def _deciding_basis(self) -> Any:
        """Where only a prediction's direction decides: the directions in which decisions differ. Else None."""
        task = self.task
        return task.span.basis if task.is_linear_in_costs and not task.linear_decider.has_known_terms else None

    def average(self, shares: Mapping[str, float]) -> Array:
        """The weighted mean of fitted candidates. The factors sum to 1, which keeps it within the region."""
        task, members, factors = self.task, [self.fitted[name] for name in shares], np.array([*shares.values()])
        if len(members) == 1:
            return members[0]
        if (basis := self._deciding_basis) is not None:
            # Each member is weighed by the inverse of its size too.
            sizes = np.array([np.linalg.norm(task.layout.predict(weights) @ basis.T) for weights in members])
            # One that ties all decisions has no direction, and would swamp the others.
            is_flat = sizes <= _FLAT * sizes.max()
            factors = factors if is_flat.all() else np.divide(factors, sizes, out=0 * factors, where=~is_flat)
        return task.region.repair(np.average(members, axis=0, weights=factors))
