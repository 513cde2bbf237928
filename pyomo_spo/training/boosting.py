"""Boosted trees that are trained on decisions.

The first trees follow a convex stand-in: the quantile that the prices of errors call for, or else the squared error.
Further ones follow the gradient of the decision's own loss. Each stage ends where the held-out regret is least.
Last, the forecast may get a safety margin.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from pyomo_spo.core.budget import Budget, enforced
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.linear import LinearDecider
from pyomo_spo.deciders.losses import Loss
from pyomo_spo.predictors.encoding import means_of
from pyomo_spo.predictors.trees import Trees, lightgbm, long_rows, no_margin, with_margin
from pyomo_spo.training.closed_loop import with_disasters
from pyomo_spo.training.margin_task import MarginTask
from pyomo_spo.training.search.quantile import error_levels
from pyomo_spo.training.value_iteration import ridge

# For each stage: the length of a step, the most rounds, and those between two checks of the held-out regret.
_RATES, _MOST_ROUNDS, _BETWEEN_CHECKS = (0.1, 0.05), (600, 150), (5, 5)
# A stage ends after so many checks without a gain, and half as many again as it has had.
_PATIENCE = 8, 3
# A gain counts for that if it adds this share to the gain so far.
_NOTICEABLE = 0.05
# The trees on decisions are kept if they gain so many standard errors.
_CLEAR_GAIN = 0.5
# The work units that the gradients of one round may take, and the fewest samples in it.
_ROUND_WORK, _FEWEST = 0.03, 100
# A tree has a leaf for so many roots of its rows, within these limits; and a leaf has at most so many rows at least.
_ROOTS_PER_LEAF, _LEAVES, _LEAF_ROWS = 3, (4, 31), 20
# Up to so many categories, a split takes off one of them.
_ONE_BY_ONE = 12
# That of the decision's own loss.
_SMOOTHING = 0.25
# The result is the mean of so many ensembles, which differ in their draws.
_MEMBERS = 4
# Spikes would set the slopes of a linear start, so this share of the values is clipped at each end.
_CLIPPED = 0.02
# A leaf's mean is drawn towards 0 as if by so many further rows.
_SHRINKING = 5.0
_TREES = {"objective": "none", "bagging_fraction": 0.8, "bagging_freq": 1}
_QUIET = {"verbose": -1, "deterministic": True, "force_col_wise": True, "feature_pre_filter": False}

Steps = Callable[[Array, Array], Array]
"""From (M, d) forecasts and their samples, how each should move, in units. NaN leaves one out."""


def is_clear(gains: Array, standard_errors: float = 1.0) -> bool:
    """Whether the mean of the samples' ``gains`` is above so many ``standard_errors``."""
    return bool(gains.sum() > standard_errors * gains.std() * np.sqrt(len(gains)))


def _leaf_means(leaves: Array, values: Array, weights: Array, count: int) -> Array:
    return np.bincount(leaves, values * weights, count) / (np.bincount(leaves, weights, count) + _SHRINKING)


def _leaf_quantiles(leaves: Array, errors: Array, levels: Array, weights: Array, count: int) -> Array:
    """For each of ``count`` leaves, the move of least pinball loss for its ``errors``, each at its own level."""
    order, totals = np.lexsort((errors, leaves)), np.bincount(leaves, weights, count)
    wanted = totals.cumsum() - totals + np.bincount(leaves, levels * weights, count)
    return np.where(
        totals > 0, errors[order][np.searchsorted(weights[order].cumsum(), wanted).clip(0, len(order) - 1)], 0.0
    )


class Family(NamedTuple):
    """Its (N, p) or (N, d, p) ``features``, the positions of its costs, and those of its ``categorical`` features."""

    features: Array
    positions: Array
    categorical: list[int]


class Recipe(NamedTuple):
    """Whether the trees start from a linear forecast or from a constant, and the rounds of each stage."""

    is_linear: bool
    rounds: tuple[int, int] = (0, 0)
    safety: float = 1.0
    """The share of the way from the median to the quantiles that the prices of errors call for."""


def _start(family: Family, targets: Array, levels: Array | None, *, is_linear: bool) -> Trees:
    """The forecast before any tree, at the quantile ``levels`` of its errors if there are any."""
    features, is_shared = family.features, family.features.ndim == 3
    flat = features.reshape(len(targets) * (targets.shape[1] if is_shared else 1), -1)
    means = means_of(flat)
    centred = np.nan_to_num(flat - means) * (is_linear & ~np.isin(np.arange(len(means)), family.categorical))
    coef = np.zeros((1 if is_shared else targets.shape[1], len(means)))
    if centred.any():
        usual = targets.clip(*np.quantile(targets, [_CLIPPED, 1 - _CLIPPED], axis=None if is_shared else 0))
        coef = ridge(centred, (usual - usual.mean(axis=None if is_shared else 0)).reshape(len(flat), -1))[0]
    start = Trees(coef[0] if is_shared else coef, means, np.zeros(targets.shape[1]), np.ones(targets.shape[1]))
    errors = targets - start.start(features)
    pooled = errors.reshape(-1, 1) if is_shared else errors
    units = np.where(pooled.std(axis=0) > 0, pooled.std(axis=0), pooled.std() or 1.0)
    columns = np.broadcast_to(pooled, (len(pooled), targets.shape[1])).T
    middle = (
        pooled.mean(axis=0)
        if levels is None or np.isnan(levels).any()
        else np.array([*map(np.quantile, columns, levels)])
    )
    return replace(start, intercept=start.intercept + middle, units=start.units * units)


class Ensemble:
    """Trees that grow on the samples ``rows``, and their forecasts for those and for the ``held`` ones."""

    def __init__(self, boosting: Boosting, rows: Array, held: Array, recipe: Recipe, number: int = 0) -> None:
        self._boosting, self.rows, self.held, observed = boosting, rows, held, boosting.samples.observed
        self.starts, self._boosters, self._long = dict[str, Trees](), dict[str, Any](), dict[str, Array]()
        both = np.r_[rows, held]
        levels = self.levels = None if boosting.levels is None else 0.5 + recipe.safety * (boosting.levels - 0.5)
        self._forecasts, self.units = np.empty((len(both), observed.shape[1])), np.empty(observed.shape[1])
        for name, family in boosting.families.items():
            at = family.positions
            own = family._replace(features=family.features[rows])
            start = self.starts[name] = _start(
                own, observed[rows][:, at], None if levels is None else levels[at], is_linear=recipe.is_linear
            )
            self._forecasts[:, at], self.units[at] = start.start(family.features[both]), start.units
            self._long[name] = long_rows(family.features[both], len(at))
            options = _TREES | _QUIET | {"seed": _MEMBERS * boosting.seed + number, "num_threads": boosting.threads}
            # By default LightGBM never splits off a category of fewer than 100 rows.
            fewest = int(np.clip(len(rows) * len(at) // 10, 2, _LEAF_ROWS))
            options |= {"min_data_in_leaf": fewest, "max_cat_to_onehot": _ONE_BY_ONE}
            options |= {"min_data_per_group": fewest, "cat_smooth": fewest / 2}
            options["num_leaves"] = int(np.clip(np.sqrt(len(rows) * len(at)) / _ROOTS_PER_LEAF, *_LEAVES))
            table = self._long[name][: len(rows) * len(at)]
            data = lightgbm().Dataset(
                table, np.zeros(len(table)), categorical_feature=family.categorical, params=options
            )
            if (np.nan_to_num(table) != np.nan_to_num(table[:1])).any():
                self._boosters[name] = lightgbm().Booster(options, data)

    @property
    def held_out(self) -> Array:
        """The forecasts of the ``held`` samples."""
        return self._forecasts[len(self.rows) :]

    def grow(self, steps: Steps, rate: float, levels: Array | None = None) -> None:
        """Add a tree for each family, which is split by the ``steps``. A leaf moves by ``rate`` times their mean.

        For the entries with quantile ``levels``, it moves by that share of the way to its least pinball loss.
        """
        enforced().check()
        forecasts, samples = self._forecasts[: len(self.rows)], self._boosting.samples
        wanted, errors = steps(forecasts, self.rows), (samples.observed[self.rows] - forecasts) / self.units
        shares = (samples.shares[self.rows] / samples.shares[self.rows].mean())[:, None] * ~np.isnan(wanted)
        for name, booster in self._boosters.items():
            at, tree = self._boosting.families[name].positions, booster.current_iteration()
            moves, weights = np.nan_to_num(wanted[:, at]).ravel(), shares[:, at].ravel()
            booster.update(fobj=lambda *_, moments=(-weights * moves, weights + 1e-9): moments)
            if booster.current_iteration() == tree:
                continue
            every = booster.predict(self._long[name], start_iteration=tree, pred_leaf=True, num_threads=1).ravel()
            leaves, count = every[: len(moves)], int(every.max()) + 1
            if levels is None or np.isnan(levels[at]).any():
                values = rate * _leaf_means(leaves, moves, weights, count)
            else:
                values = rate * _leaf_quantiles(
                    leaves, errors[:, at].ravel(), np.tile(levels[at], len(errors)), weights, count
                )
            for leaf, value in enumerate(values.tolist()):
                booster.set_leaf_output(tree, leaf, value)
            self._forecasts[:, at] += self.units[at] * values[every].reshape(-1, len(at))

    def models(self, family: str) -> list[str]:
        """That of the ``family``, if it has trees."""
        booster = self._boosters.get(family)
        return [booster.model_to_string()] if booster is not None and booster.current_iteration() else []


@dataclass
class Boosting:
    """For the ``samples`` of ``decider``, with the features of their ``families``."""

    decider: Decider
    samples: Samples
    costs: Columns
    families: Mapping[str, Family]
    seed: int
    threads: int
    stand_alone: bool = True
    """Otherwise a sample's regret does not show what its decision does to the state, and errors stop the trees."""

    def __post_init__(self) -> None:
        self._random = np.random.default_rng(self.seed)
        self.levels: Array | None = None
        self.margin = no_margin(len(self.costs))
        """It is applied to the trees' forecasts before anything is planned on them."""
        self.has_failures = False
        """Whether without that, some forecast left no plan or no recourse."""
        self._usual, spreads = np.zeros(0), self.samples.observed.std(axis=0)
        self._spreads = np.where(spreads > 0, spreads, 1.0)

    def price_errors(self, rows: Array) -> None:
        """Find the quantile of each entry, from the samples ``rows``. Costs keep their mean."""
        decider, samples = self.decider.relaxed() or self.decider, self.samples.take(rows)
        if decider.has_some_slopes:
            spreads = Ensemble(self, rows, rows[:0], Recipe(is_linear=True)).units
            self.levels = error_levels(decider.take(rows), samples, spreads, np.random.default_rng(self.seed))[0]
            self.levels[decider.without_slopes] = np.nan

    def keep_plans(self, forecasts: Array, rows: Array) -> None:
        """Move the margin so that the ``forecasts`` of the samples ``rows`` all leave a plan with a recourse."""
        if self.decider.may_fail:
            margins = MarginTask.of(self.decider.take(rows), self.samples.take(rows), self.costs, forecasts)
            self.margin = margins.with_plans(self.margin)
            self.has_failures |= margins.task.has_feasibility_cuts

    def tune_margin(self, forecasts: Array, rows: Array, budget: Budget) -> None:
        """Change it where that clearly gains on the held-out ``forecasts`` of the samples ``rows``. Costs get none."""
        if not isinstance(self.decider, LinearDecider):
            margins = MarginTask.of(self.decider.take(rows), self.samples.take(rows), self.costs, forecasts)
            before, tuned = self.costs_of(forecasts, rows), margins.tuned(self.margin, budget, self.seed)
            if is_clear(before - self.costs_of(forecasts, rows, tuned)):
                self.margin = tuned

    def _stand_in(self, ensemble: Ensemble) -> Steps:
        levels = ensemble.levels

        def steps(forecasts: Array, rows: Array) -> Array:
            errors = (self.samples.observed[rows] - forecasts) / ensemble.units
            return errors if levels is None else np.where(np.isnan(levels), errors, levels - (errors < 0))

        return steps

    @cached_property
    def _loss(self) -> Loss:
        is_linear = isinstance(self.decider, LinearDecider)
        decider = (self.decider.relaxed() or self.decider) if is_linear else self.decider
        return Loss(decider, self.samples.observed, self.costs, None, _SMOOTHING)

    def _on_decisions(self, ensemble: Ensemble) -> Steps:
        def steps(forecasts: Array, rows: Array) -> Array:
            count = max(int(_ROUND_WORK / (3 * self.decider.solve_work)), _FEWEST)
            some, wanted = np.sort(self._random.permutation(len(rows))[:count]), np.full(forecasts.shape, np.nan)
            slopes = self._loss(with_margin(forecasts[some], self.margin), rows[some])[1] * ensemble.units
            errors = (self.samples.observed[rows] - forecasts) / ensemble.units
            wanted[some] = -slopes * np.sqrt(np.mean(errors**2) / (np.mean(slopes**2) or 1.0))
            return wanted

        return steps

    def grown(self, recipe: Recipe, rows: Array, held: Array) -> Ensemble:
        """The trees of that ``recipe`` on the samples ``rows``."""
        ensemble = Ensemble(self, rows, held, recipe)
        for stage, rounds in enumerate(recipe.rounds):
            self.grow(ensemble, stage, rounds)
        return ensemble

    def final(self, recipe: Recipe, budget: Budget) -> tuple[dict[str, Trees], bool]:
        """The mean of several ensembles on all samples, by family; and whether there was time to complete one."""
        everyone, members = np.flatnonzero(self.samples.shares), list[Ensemble]()
        first = Ensemble(self, everyone, everyone[:0], recipe)
        with budget.with_grace().attempt():
            while len(members) < _MEMBERS and (budget.left or not members):
                member = Ensemble(self, everyone, everyone[:0], recipe, len(members)) if members else first
                for stage, rounds in enumerate(recipe.rounds):
                    self.grow(member, stage, rounds)
                members.append(member)
        models = {name: [model for each in members or [first] for model in each.models(name)] for name in first.starts}
        return {name: replace(start, models=models[name]) for name, start in first.starts.items()}, bool(members)

    def grow(self, ensemble: Ensemble, stage: int, rounds: int) -> None:
        """Add so many ``rounds`` of that ``stage``."""
        steps = (self._stand_in, self._on_decisions)[stage](ensemble)
        for _ in range(rounds):
            ensemble.grow(steps, _RATES[stage], None if stage else ensemble.levels)

    def errors_of(self, forecasts: Array, rows: Array, levels: Array | None = None) -> Array:
        """(M,) the loss that the first trees follow, by default at the full quantiles."""
        levels = self.levels if levels is None else levels
        errors = (self.samples.observed[rows] - forecasts) / self._spreads
        losses = (
            errors**2 if levels is None else np.where(np.isnan(levels), errors**2, errors * (levels - (errors < 0)))
        )
        return losses.sum(axis=1) * self.samples.shares[rows]

    def costs_of(self, forecasts: Array, rows: Array, margin: Array | None = None) -> Array:
        """(M,) what the plans of the samples ``rows`` come to, up to a constant and times their shares."""
        decider, observed = self.decider, self.samples.observed[rows]
        if not self.stand_alone:
            return self.errors_of(forecasts, rows)
        forecasts = with_margin(forecasts, self.margin if margin is None else margin)
        # Among tied plans, the quick cost can be that of a lucky one.
        costs = (
            decider.regret(forecasts, observed, rows)
            if decider.has_ties
            else decider.settled_cost(forecasts, observed, rows)[0]
        )
        self._usual = self._usual if len(self._usual) else costs
        return with_disasters(costs, self._usual) * self.samples.shares[rows]

    def stopped(self, ensembles: Sequence[Ensemble], stage: int, budget: Budget) -> tuple[int, Array, Array]:
        """The best number of rounds of that ``stage``; and then the held-out costs and forecasts of ``ensembles``."""
        rows = np.concatenate([each.held for each in ensembles])
        # Where plans tie or may fail, regret says little until the forecast has its margin. It is slow there, too.
        by_errors = not stage and (self.decider.has_ties or self.decider.may_fail)

        def checked() -> tuple[Array, Array]:
            forecasts = np.vstack([each.held_out for each in ensembles])
            costs = (
                self.errors_of(forecasts, rows, ensembles[0].levels) if by_errors else self.costs_of(forecasts, rows)
            )
            return costs, forecasts

        first = best = checked()
        chosen, checks, gained_at, gained = 0, 0, 0, 0.0
        with budget.attempt():
            while checks < min(1.5 * gained_at + _PATIENCE[stage], _MOST_ROUNDS[stage] / _BETWEEN_CHECKS[stage]):
                for ensemble in ensembles:
                    self.grow(ensemble, stage, _BETWEEN_CHECKS[stage])
                checks, found = checks + 1, checked()
                if found[0].sum() < best[0].sum():
                    chosen, best = checks, found
                if (gain := first[0].sum() - best[0].sum()) > (1 + _NOTICEABLE) * gained:
                    gained_at, gained = checks, gain
        if stage and not is_clear(first[0] - best[0], _CLEAR_GAIN):
            return 0, *first
        return chosen * _BETWEEN_CHECKS[stage], self.costs_of(best[1], rows) if by_errors else best[0], best[1]
