"""The layout in which each family of costs, such as the prices or the wages, has features and weights of its own."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyomo_spo.data.tables import Array, Columns
from pyomo_spo.predictors.family_predictor import FamilyPredictor
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.layouts.shared import Shared


def _label(family: str, *parts: Hashable) -> Hashable:
    """One flat tuple, as Pyomo indexes. The only entry of a scalar Param has no index."""
    flat = [item for part in parts for item in (part if isinstance(part, tuple) else [part]) if item is not None]
    return (family, *flat) if flat else family


@dataclass(frozen=True)
class Family:
    """The ``layout`` of one family alone, without samples, and where its ``costs`` and its ``coef`` stand among all."""

    layout: Layout
    costs: Array
    coef: Array
    """Positions, in the shape of the family's own ``coef``."""

    @property
    def cells(self) -> tuple[Array, Array]:
        """Indices of the cost and of the weight at which each of its costs has each of its features."""
        return self.costs[:, None], self.coef

    def coef_labels(self, name: str) -> Iterator[Hashable]:
        """(name, feature), or (name, cost, feature) where each cost has weights of its own."""
        costs = [None] if self.layout.shared else self.layout.costs.labels
        return (_label(name, cost, feature) for cost in costs for feature in self.layout.feature_columns.labels)


@dataclass(frozen=True)
class Families(Shared):
    """Shared weights on features (N, d, all of ``coef``) that are 0 wherever a weight is not the cost's."""

    families: Mapping[str, Family]
    intercept_numbers: Array
    """(d,) the number of each cost's intercept."""

    @classmethod
    def of(cls, costs: Columns, parts: Mapping[str, tuple[Layout, Array]]) -> Families:
        """Join the layout of each family, whose costs stand at the positions beside it."""
        families, size = {}, 0
        intercept_keys = np.empty(len(costs), dtype=int)
        for name, (layout, positions) in parts.items():
            coef = size + np.arange(layout.coef_size).reshape(layout.coef_shape)
            families[name] = Family(layout.take([]), positions, coef)
            intercept_keys[positions] = positions[layout.intercept_of]
            size += coef.size
        layouts = [layout for layout, _ in parts.values()]
        features = np.zeros((len(layouts[0].features), len(costs), size))
        for family, layout in zip(families.values(), layouts, strict=True):
            cost, weight = family.cells
            features[:, cost, weight] = layout.features if layout.shared else layout.features[:, None]
        labels = Columns.of(label for name, family in families.items() for label in family.coef_labels(name))
        intercept_numbers = np.unique(intercept_keys, return_inverse=True)[1]
        return cls(features, costs, labels, sum(layout.intercepts for layout in layouts), families, intercept_numbers)

    @property
    def intercept_of(self) -> Array:
        return self.intercept_numbers

    @property
    def intercept_labels(self) -> list[Hashable]:
        labels = {}
        for name, family in self.families.items():
            alone = family.layout.shared and family.layout.intercepts <= 1
            numbers = self.intercept_numbers[family.costs].tolist()
            for number, cost in zip(numbers, family.layout.costs.labels, strict=True):
                labels[number] = name if alone else _label(name, cost)
        return [labels[number] for number in sorted(labels)]

    def places(self, family: Family) -> Array:
        """Where the weights of a family's own layout stand among all."""
        intercepts = self.intercept_numbers[family.costs][: family.layout.intercepts]
        return np.r_[family.coef.ravel(), self.coef_size + intercepts]

    def with_intercepts(self) -> Layout:
        families = {name: replace(part, layout=part.layout.with_intercepts()) for name, part in self.families.items()}
        return replace(self, intercepts=int(self.intercept_numbers.max()) + 1, families=families)

    def parts(self) -> dict[str, tuple[Layout, Array]]:
        families = self.families.items()
        return {name: (replace(part.layout, features=self._inputs[name]), part.costs) for name, part in families}

    @cached_property
    def _inputs(self) -> dict[str, Array]:
        """Each family's features, in the shape that the user gave them."""
        inputs = {}
        for name, family in self.families.items():
            costs, weights = family.cells if family.layout.shared else (family.costs[0], family.coef[0])
            inputs[name] = np.ascontiguousarray(self.features[:, costs, weights])
        return inputs

    def predictor(self, weights: Array) -> FamilyPredictor:
        families = self.families.items()
        parts = {name: part.layout.predictor(np.asarray(weights)[self.places(part)]) for name, part in families}
        return FamilyPredictor.of(parts, {name: part.costs for name, part in families}, self.costs)

    def predict(self, weights: Array) -> Array:
        return self.predictor(weights)._joined(self._inputs)
