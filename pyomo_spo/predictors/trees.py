"""A predictor of boosted trees. LightGBM is imported when the trees are first used."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError, SPOError
from pyomo_spo.data import files
from pyomo_spo.data.pickles import Versioned
from pyomo_spo.data.tables import Array
from pyomo_spo.model.end_value import EndValue
from pyomo_spo.predictors.encoding import Encoding
from pyomo_spo.predictors.family_predictor import read_any_predictor
from pyomo_spo.predictors.predictor import extras_content


class MissingLightGBM(SPOError, ImportError):
    """The extra is not installed."""


def lightgbm() -> ModuleType:
    """That library."""
    try:
        import lightgbm
    except ImportError as error:
        raise MissingLightGBM("Boosted trees need LightGBM. Install it with: pip install lightgbm") from error
    return lightgbm


def no_margin(costs: int) -> Array:
    """The (2, d) safety margin that changes nothing. A margin is a factor on each forecast, and what is then added."""
    return np.array([np.ones(costs), np.zeros(costs)])


def with_margin(forecasts: Array, margin: Array) -> Array:
    """The (N, d) ``forecasts`` after that safety ``margin``."""
    return np.asarray(forecasts * margin[0] + margin[1])


def long_rows(features: Array, costs: int) -> Array:
    """A row for each sample and cost, from (N, p) or (N, d, p) ``features``. The last column numbers the cost."""
    own = np.broadcast_to(
        features if features.ndim == 3 else features[:, None], (len(features), costs, features.shape[-1])
    )
    return np.dstack([own, np.broadcast_to(np.arange(costs), own.shape[:2])]).reshape(-1, own.shape[2] + 1)


@dataclass(frozen=True)
class Trees:
    """For one family: a forecast is linear in the features at first, and the mean of the ``models`` adds ``units``."""

    coef: Array
    """As a Predictor's, on the features less their ``means``. A gap is at its mean."""
    means: Array
    intercept: Array
    units: Array
    models: Sequence[str] = ()
    """As LightGBM writes them."""

    @cached_property
    def _boosters(self) -> list[Any]:
        return [lightgbm().Booster(model_str=model) for model in self.models]

    def start(self, features: Array) -> Array:
        """The (N, d) forecast before the trees."""
        return np.nan_to_num(features - self.means) @ self.coef.T + self.intercept

    def predict(self, features: Array) -> Array:
        """(N, d)"""
        if not (self.models and len(features)):
            return self.start(features)
        rows = long_rows(features, len(self.units))
        added = np.mean([booster.predict(rows, raw_score=True, num_threads=1) for booster in self._boosters], axis=0)
        return self.start(features) + self.units * added.reshape(len(features), -1)


@dataclass(frozen=True, eq=False, repr=False)
class TreePredictor(Versioned):
    """Predicts costs from features by boosted trees, with no need of a solver or of the model."""

    _encoding: Encoding
    _trees: Mapping[str, Trees]
    _margin: Array
    """(2, d) a last factor on each cost, and what is then added."""

    @property
    def costs(self) -> list[Any]:
        """The labels of the predicted columns."""
        return self._encoding.reader.costs

    @property
    def features(self) -> Any:
        """As ``Predictor.features``."""
        return self._encoding.reader.features

    @property
    def training(self) -> dict[str, Any] | None:
        """As ``Predictor.training``."""
        return self._encoding.reader.training

    @property
    def _record(self) -> Any:
        return self._encoding.reader._record

    @property
    def _end_value(self) -> Any:
        return self._encoding.reader._end_value

    def _inputs(self, features: Any) -> dict[str, Array]:
        return self._encoding.read(features)[1]

    def _joined(self, inputs: Mapping[str, Array]) -> Array:
        costs = np.empty((len(next(iter(inputs.values()))), len(self.costs)))
        for name, (_, positions) in self._encoding.reader._parts().items():
            costs[:, positions] = self._trees[name].predict(inputs[name])
        return with_margin(costs, self._margin)

    def predict(self, features: Any) -> Any:
        """As ``Predictor.predict``. The features may hold gaps, and the categories that they held in training."""
        (form, inputs, trust), reader = self._encoding.read(features), self._encoding.reader
        reader._check_ranges(inputs)
        return reader._in_form(form, self._joined(inputs), trust, differs_by_cost=True)

    def end_value(self, features: Any) -> EndValue:
        """As ``Predictor.end_value``."""
        return self._encoding.end_value(features)

    def _to_plain(self) -> dict[str, Any]:
        reader = self._encoding.reader
        trees = [
            [name, *(part.tolist() for part in (each.coef, each.means, each.intercept, each.units)), list(each.models)]
            for name, each in self._trees.items()
        ]
        return {
            "reader": reader._content() | extras_content(reader),
            "categories": self._encoding.categories,
            "means": self._encoding.means,
            "trees": trees,
            "margin": self._margin.tolist(),
        }

    def _from_plain(self, plain: Mapping[str, Any]) -> None:
        vars(self).update(vars(read_trees(plain)))

    def save(self, path: files.PathLike) -> None:
        """Write versioned JSON, atomically, for ``spo.load``."""
        files.write(path, "trees", self._to_plain(), files.VERSION)

    def __repr__(self) -> str:
        count = sum(model.count("\nTree=") for each in self._trees.values() for model in each.models)
        return f"TreePredictor({len(self.costs)} costs, {count} trees)"


def read_trees(content: Mapping[str, Any]) -> TreePredictor:
    """Rebuild what ``TreePredictor.save`` wrote."""
    encoding = Encoding(read_any_predictor(content["reader"]), content["categories"], content["means"])
    trees = {
        name: Trees(np.array(coef), np.array(means), np.array(intercept), np.array(units), models)
        for name, coef, means, intercept, units, models in content["trees"]
    }
    if set(trees) != set(encoding.reader._parts()):
        raise InputError("its trees do not fit its families")
    return TreePredictor(encoding, trees, np.array(content["margin"]))
