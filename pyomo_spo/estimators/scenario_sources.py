"""Where scenarios come from. Each is a whole sample of the history, so its entries vary together as they did there."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.end_values import summary

RESIDUALS, FOREST, BOTH = "a regressor's held-out residuals", "the history as a forest weighs it", "half of each"
SHARES = {BOTH: 0.5, RESIDUALS: 0.0, FOREST: 1.0}
"""The forest's share in the scenarios of each source."""

_TREES, _LEAF, _RIDGES = 100, 10, np.geomspace(1e-2, 1e4, 13)


def a_forest(samples: int, trees: int, seed: int) -> Any:
    """Unfitted, for so many ``samples``."""
    return RandomForestRegressor(trees, min_samples_leaf=int(np.clip(samples // 10, 1, _LEAF)), random_state=seed)


def default_bases(samples: int, seed: int) -> list[Any]:
    """A ridge regression, which follows a trend, and a small forest, which follows a calendar."""
    ridge = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler(), RidgeCV(_RIDGES))
    return [ridge] * (samples > 1) + [a_forest(samples, _TREES // 4, seed)]


def forest_inputs(inputs: Mapping[str, Array]) -> Array:
    """(N, q) from the features of each family. It has a column even without any."""
    return np.hstack([*map(summary, inputs.values()), np.zeros((len(next(iter(inputs.values()))), 1))])


def _spread_evenly(weights: Array, order: Array, count: int) -> Array:
    """(M, count) samples that stand for ``weights`` (M, N): at even steps of their sum, taken in this ``order``."""
    steps = (np.arange(count) + 0.5) / max(count, 1)
    sums = weights[:, order].cumsum(axis=1)
    return order[np.array([np.searchsorted(row, steps * row[-1]) for row in sums]).reshape(len(weights), count)]


def _by_size(values: Array) -> Array:
    """The order of the rows along the direction in which they vary most."""
    centred = (values - values.mean(axis=0)) / np.where(values.std(axis=0) > 0, values.std(axis=0), 1.0)
    way = centred.T @ centred.sum(axis=1)
    return np.argsort(centred @ (way if way.any() else np.arange(1, len(way) + 1)), kind="stable")


@dataclass(frozen=True)
class Sources:
    """From the ``observed`` values (N, d) with their ``shares``, and the held-out ``residuals`` of some samples."""

    observed: Array
    shares: Array
    residuals: Array
    residual_shares: Array
    forest: Any
    leaves: Array
    """(N, trees) of the history."""

    @classmethod
    def of(
        cls, features: Array, observed: Array, shares: Array, residuals: Array, residual_shares: Array, seed: int
    ) -> Sources:
        """Grow the forest on the (N, q) ``features``."""
        sizes, forest = observed.std(axis=0), a_forest(len(observed), _TREES, seed)
        targets = observed / np.where(sizes > 0, sizes, 1.0)
        forest.fit(features, targets if targets.shape[1] > 1 else targets[:, 0], shares * len(shares))
        return cls(observed, shares, residuals, residual_shares, forest, forest.apply(features))

    def _forest_weights(self, features: Array) -> Array:
        """(M, N) how often each sample of the history shares a leaf with each row, by the size of that leaf."""
        size, trees = int(self.leaves.max()) + 1, self.leaves.shape[1]

        def members(leaves: Array) -> sparse.csr_array:
            places = (leaves + size * np.arange(trees)).ravel()
            return sparse.csr_array(
                (np.ones(len(places)), places, trees * np.arange(len(leaves) + 1)), (len(leaves), size * trees)
            )

        history = sparse.diags(self.shares) @ members(self.leaves)
        return (
            members(self.forest.apply(features))
            @ sparse.diags(1 / np.ravel(history.sum(axis=0)).clip(1e-300))
            @ history.T
        ).toarray()

    def scenarios(self, source: str, features: Array, forecasts: Array, count: int) -> Array:
        """(M, count, d) of equal weight, for the forest's ``features`` and the regressor's ``forecasts``."""
        from_forest = int(count * SHARES[source]) if len(features) else 0
        picks = _spread_evenly(self.residual_shares[None], _by_size(self.residuals), count - from_forest)[0]
        found, order = [forecasts[:, None] + self.residuals[picks]], _by_size(self.observed)
        if from_forest:
            parts = np.array_split(features, 1 + len(features) * len(order) // 10**7)
            found.append(
                self.observed[
                    np.vstack([_spread_evenly(self._forest_weights(part), order, from_forest) for part in parts])
                ]
            )
        return np.concatenate(found, axis=1)
