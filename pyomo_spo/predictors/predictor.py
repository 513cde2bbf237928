"""A linear map from features to costs."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data import files
from pyomo_spo.data.arrays import Marks, Trust
from pyomo_spo.data.features import plain_features, shared_features
from pyomo_spo.data.pickles import Versioned, plain_columns, read_columns
from pyomo_spo.data.tables import Array, Columns, Table, numbers_of


@dataclass(frozen=True, eq=False, repr=False)
class Predictor(Versioned):
    """Predicts costs from features, with no need of a solver or of the model.

    Attributes
    ----------
    coef : ndarray
        (d, p) where each cost has its own weights, or (p,) where all costs share them.
    intercept : ndarray or float
        (d,), or one number that all costs share.
    """

    _FORMAT_VERSION: ClassVar[int] = 1

    coef: Any
    intercept: Any
    _costs: Columns
    _features: Columns | None = None
    """None where the training features had no labels."""

    def _to_plain(self) -> dict[str, Any]:
        features = None if self._features is None else plain_columns(self._features)
        return {**vars(self), "_costs": plain_columns(self._costs), "_features": features}

    def _from_plain(self, plain: Mapping[str, Any]) -> None:
        features = None if plain["_features"] is None else read_columns(plain["_features"])
        vars(self).update(plain, _costs=read_columns(plain["_costs"]), _features=features)

    @property
    def costs(self) -> list[Any]:
        """The labels of the predicted columns."""
        return list(self._costs.labels)

    @property
    def features(self) -> list[Any] | None:
        """The labels of the features, if they had any in training."""
        return None if self._features is None else list(self._features.labels)

    def _read(self, features: Any) -> tuple[Table, Trust | None]:
        """The features, and the Trust of the column labels of a prediction from them. None means that it has none."""
        if self.coef.ndim == 2:
            return plain_features(features, self._features, self.coef.shape[-1]), Trust.SOFT
        table, trust = shared_features(features, self._costs, self._features, len(self.coef))
        # Without labels, each cost is predicted in the place where its features stood, whichever cost that is.
        return table, Trust.SOFT if trust is Trust.FIRM else trust

    def _read_each(self, features: Any) -> tuple[Table, dict[str, Array], Trust | None]:
        """The table whose form the prediction takes, the features of each of ``_parts``, and the Trust of ``_read``."""
        table, trust = self._read(features)
        return table, {"": table.values}, trust

    def _parts(self) -> dict[str, tuple[Predictor, Array]]:
        """The predictor of each family alone, and the positions of its costs. Without families, the name is empty."""
        return {"": (self, np.arange(len(self._costs)))}

    def _joined(self, inputs: Mapping[str, Array]) -> Array:
        """The (N, d) costs for the features of each of ``_parts``."""
        return self._apply(inputs[""])

    def _arranged(self, costs: Columns, order: list[int]) -> Predictor:
        """The same predictor for ``costs``, each of which stands at its entry of ``order`` here."""
        coef = self.coef if self.coef.ndim == 1 else self.coef[order]
        intercept = self.intercept[order] if np.ndim(self.intercept) else self.intercept
        return replace(self, coef=coef, intercept=intercept, _costs=costs)

    def _table(self, features: Any) -> Table:
        """The predicted costs in this predictor's order, with the rows of ``features``."""
        form, inputs, _ = self._read_each(features)
        return replace(form, values=self._joined(inputs), columns=self._costs, places=None, is_unlabelled=False)

    def _apply(self, features: Array) -> Array:
        return features @ self.coef.T + self.intercept

    def predict(self, features: Any) -> Any:
        """The (N, d) costs for ``features``, shaped as in training. One sample gives one cost vector.

        The array remembers the labels of its columns, so a Problem that orders its costs otherwise reads it rightly.
        """
        return self._answer(*self._read_each(features))

    def _answer(self, form: Table, inputs: Mapping[str, Array], trust: Trust | None) -> Any:
        costs = self._joined(inputs)
        if form.is_pandas:
            return form.answer(costs, self._costs)
        if trust is None and np.ptp(self.intercept):
            trust = Trust.ASSUMED
        return form.as_array(costs, None if trust is None else Marks(self._costs.labels, trust))

    def _content(self) -> dict[str, Any]:
        return {
            "coef": self.coef.tolist(),
            "intercept": np.asarray(self.intercept).tolist(),
            "costs": files.encode_columns(self._costs),
            "features": None if self._features is None else files.encode_columns(self._features),
        }

    def save(self, path: files.PathLike) -> None:
        """Write versioned JSON, atomically, for ``spo.load``."""
        files.write(path, "predictor", self._content(), self._FORMAT_VERSION)

    def _summary(self) -> str:
        weights = "shared weights" if self.coef.ndim == 1 else "weights per cost"
        return f"{len(self._costs)} costs from {self.coef.shape[-1]} features, {weights}"

    def __repr__(self) -> str:
        return f"Predictor({self._summary()})"


def read_predictor(content: Mapping[str, Any]) -> Predictor:
    """Rebuild what ``Predictor.save`` wrote."""
    costs = files.decode_columns(content["costs"])
    features = None if content["features"] is None else files.decode_columns(content["features"])
    # The weight on a tiny feature may be larger than any datum.
    coef, intercept = (numbers_of(content[name], name, largest=sys.float_info.max) for name in ("coef", "intercept"))
    per_cost = ((), (len(costs),))
    if not coef.ndim or coef.shape[:-1] not in per_cost or intercept.shape not in per_cost:
        raise InputError(f"its weights do not fit its {len(costs)} costs")
    if features is not None and len(features) != coef.shape[-1]:
        raise InputError(f"its weights do not fit its {len(features)} features")
    return Predictor(coef, intercept if intercept.ndim else float(intercept), costs, features)
