"""A linear map from features to costs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pyomo_spo.data import files
from pyomo_spo.data.tables import Array, Columns, Table, is_cube, is_pandas, numbers_of, read_cube, read_table
from pyomo_spo.errors import InputError


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """Predicts costs from features, with no need of a solver or of the model.

    Attributes
    ----------
    coef : ndarray
        (d, p) where each cost has its own weights, or (p,) where all costs share them.
    intercept : ndarray or float
        (d,), or one number that all costs share.
    """

    coef: Array
    intercept: Any
    _costs: Columns
    _features: Columns | None = None
    """None where the training features had no labels."""

    @property
    def costs(self) -> list[Any]:
        """The labels of the predicted columns."""
        return list(self._costs.labels)

    @property
    def features(self) -> list[Any] | None:
        """The labels of the features, if they had any in training."""
        return None if self._features is None else list(self._features.labels)

    def _read(self, features: Any) -> Table:
        count = self.coef.shape[-1]
        if self.coef.ndim == 1 and is_cube(features):
            table = read_cube(features, self._costs, self._features)[0]
            return replace(self._read(table.values), index=table.index)
        if self.coef.ndim == 1 and is_pandas(features, "DataFrame"):
            return self._read_one_sample(features)
        if self.coef.ndim == 1:
            values, shape = numbers_of(features, "features"), (len(self._costs), count)
            if values.ndim not in (2, 3) or values.shape[-2:] != shape:
                raise InputError(
                    f"features has shape {values.shape}, but this predictor takes {count} features for each of "
                    f"{shape[0]} costs. Pass an array of shape (samples, {shape[0]}, {count})."
                )
            return Table(values[None] if values.ndim == 2 else values, single=values.ndim == 2)
        if self._features is not None:
            return read_table(features, self._features, "features", allow_others=True)
        columns = Columns.of(range(count))
        if is_pandas(features, "DataFrame"):
            values = numbers_of(features, "features", (features.index, features.columns))
            return Table(read_table(values, columns, "features").values, index=features.index)
        return read_table(features.to_numpy() if is_pandas(features, "Series") else features, columns, "features")

    def _read_one_sample(self, frame: Any) -> Table:
        """Under shared weights, a DataFrame with a row per cost and a column per feature."""
        costs = replace(self._costs, optional=frozenset())
        rows = frame.iloc[costs.order(list(frame.index), "features.T (under shared weights, each row is a cost)")]
        if self._features is None:
            values = numbers_of(rows, "features", (rows.index, rows.columns))
        else:
            values = read_table(rows, self._features, "features", allow_others=True).values
        return replace(self._read(values), index=[None])

    def _apply(self, features: Array) -> Array:
        return features @ self.coef.T + self.intercept

    def predict(self, features: Any) -> Any:
        """The (N, d) costs for ``features``, shaped as in training. One sample gives one cost vector."""
        table = self._read(features)
        return table.answer(self._apply(table.values), self._costs)

    def save(self, path: files.PathLike) -> None:
        """Write versioned JSON, atomically, for ``spo.load``."""
        content = {
            "coef": self.coef.tolist(),
            "intercept": np.asarray(self.intercept).tolist(),
            "costs": files.encode_columns(self._costs),
            "features": None if self._features is None else files.encode_columns(self._features),
        }
        files.write(path, "predictor", content)

    def __repr__(self) -> str:
        weights = "shared weights" if self.coef.ndim == 1 else "weights per cost"
        return f"Predictor({len(self._costs)} costs from {self.coef.shape[-1]} features, {weights})"


def read_predictor(content: Mapping[str, Any]) -> Predictor:
    """Rebuild what ``Predictor.save`` wrote."""
    costs = files.decode_columns(content["costs"])
    features = None if content["features"] is None else files.decode_columns(content["features"])
    coef, intercept = numbers_of(content["coef"], "coef"), numbers_of(content["intercept"], "intercept")
    per_cost = ((), (len(costs),))
    if not coef.ndim or coef.shape[:-1] not in per_cost or intercept.shape not in per_cost:
        raise InputError(f"its weights do not fit its {len(costs)} costs")
    if features is not None and len(features) != coef.shape[-1]:
        raise InputError(f"its weights do not fit its {len(features)} features")
    return Predictor(coef, intercept if intercept.ndim else float(intercept), costs, features)
