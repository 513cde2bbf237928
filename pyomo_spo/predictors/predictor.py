"""A linear map from features to costs."""

from __future__ import annotations

import sys
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data import files
from pyomo_spo.data.arrays import Marks, Trust
from pyomo_spo.data.containers import collected
from pyomo_spo.data.features import plain_features, shared_features
from pyomo_spo.data.pickles import Versioned, plain_columns, read_columns
from pyomo_spo.data.tables import Array, Columns, Table, aligned, numbers_of
from pyomo_spo.model.end_value import EndValue
from pyomo_spo.predictors.end_values import EndValuePredictor
from pyomo_spo.predictors.record import Record

_SHOWN_COSTS, _SHOWN_FEATURES = 12, 8


@dataclass(frozen=True, eq=False, repr=False)
class Predictor(Versioned):
    """Predicts costs from features, with no need of a solver or of the model.

    A forecast that was trained on decisions is a number to plan on, and not an expected value.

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
    _record: Record | None = field(default=None, kw_only=True)
    _end_value: EndValuePredictor | None = field(default=None, kw_only=True)

    def _to_plain(self) -> dict[str, Any]:
        features = None if self._features is None else plain_columns(self._features)
        plain = {name: value for name, value in vars(self).items() if name not in ("_record", "_end_value")}
        return {**plain, "_costs": plain_columns(self._costs), "_features": features, "extras": extras_content(self)}

    def _from_plain(self, plain: Mapping[str, Any]) -> None:
        features = None if plain["_features"] is None else read_columns(plain["_features"])
        vars(self).update(plain, _costs=read_columns(plain["_costs"]), _features=features)
        vars(self).update(read_extras(vars(self).pop("extras", {})))

    @property
    def costs(self) -> list[Any]:
        """The labels of the predicted columns."""
        return list(self._costs.labels)

    @property
    def features(self) -> list[Any] | None:
        """The labels of the features, if they had any in training."""
        return None if self._features is None else list(self._features.labels)

    @property
    def training(self) -> dict[str, Any] | None:
        """What it was trained on, and how well it did there. None if it comes from an older file.

        The keys are ``samples``, the ``first`` and ``last`` row label, ``regret``, ``margin``, each feature's
        ``ranges``, the package's ``version``, and a fingerprint of the ``model``. A figure that is not known is None.
        """
        return None if self._record is None else self._record.as_dict(self._feature_labels())

    def _feature_labels(self) -> dict[str, Columns]:
        """Those of each of ``_parts``, or else the features' positions."""
        parts = self._parts().items()
        labels = {name: part._features or Columns.of(range(part.coef.shape[-1])) for name, (part, _) in parts}
        return labels | ({} if self._end_value is None else self._end_value.features.labels())

    def _check_ranges(self, inputs: Mapping[str, Array]) -> None:
        if self._record is not None:
            self._record.warn_if_outside(inputs, self._feature_labels())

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

    def _inputs(self, features: Any) -> dict[str, Array]:
        """The checked features of each of ``_parts``, from the user's."""
        return self._read_each(self._for_costs(features))[1]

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
        form, inputs, _ = self._read_each(self._for_costs(features))
        return replace(form, values=self._joined(inputs), columns=self._costs, places=None, is_unlabelled=False)

    def _apply(self, features: Array) -> Array:
        return features @ self.coef.T + self.intercept

    def predict(self, features: Any) -> Any:
        """The (N, d) costs for ``features``, shaped as in training. One sample gives one cost vector.

        The array remembers the labels of its columns, so a Problem that orders its costs otherwise reads it rightly.
        It warns of a feature that lies further outside its range in training than that range is wide.
        """
        form, inputs, trust = self._read_each(self._for_costs(features))
        self._check_ranges(inputs)
        return self._answer(form, inputs, trust)

    def _for_costs(self, features: Any) -> Any:
        return collected(features) if self._end_value is None else self._end_value.features.for_costs(features)

    def end_value(self, features: Any) -> EndValue:
        """What the carried state is worth after the samples with these ``features``, as ``decide`` takes it."""
        form, inputs, _ = self._read_each(self._for_costs(features))
        return self._end_value_for(features, form, inputs.values())

    def _end_value_for(self, features: Any, form: Table, of_costs: Collection[Array]) -> EndValue:
        if self._end_value is None:
            raise InputError("This predictor has no end value. Train it on a problem with carry=.")
        self._check_ranges(own := self._end_value.features.read(features, form))
        return self._end_value.predict(self._end_value.features.inputs(own, of_costs), form)

    def _answer(self, form: Table, inputs: Mapping[str, Array], trust: Trust | None) -> Any:
        return self._in_form(
            form, self._joined(inputs), trust, differs_by_cost=trust is None and bool(np.ptp(self.intercept))
        )

    def _in_form(self, form: Table, costs: Array, trust: Trust | None, *, differs_by_cost: bool) -> Any:
        if form.is_pandas:
            return form.answer(costs, self._costs)
        if trust is None and differs_by_cost:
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
        extras = extras_content(self)
        files.write(path, "predictor", self._content() | extras, files.VERSION if extras else self._FORMAT_VERSION)

    def _weights(self) -> tuple[list[Any], list[Any], Array]:
        """The labels of the rows and of the columns, and the weights with the intercept last."""
        is_one_row = self.coef.ndim == 1 and not np.ndim(self.intercept)
        rows, columns = ["all"] if is_one_row else self.costs, [*self._feature_labels()[""].labels, "intercept"]
        coef = np.broadcast_to(self.coef, (len(rows), len(columns) - 1))
        return rows, columns, np.c_[coef, np.broadcast_to(self.intercept, len(rows))]

    def to_pandas(self) -> Any:
        """The weights as a DataFrame, with a column for each feature and ``intercept``.

        It has a row for each cost, or one where they share all weights. With families, the rows have their name first.
        """
        import pandas

        rows, columns, weights = self._weights()
        return pandas.DataFrame(weights, pandas.Index(rows), pandas.Index(columns, tupleize_cols=False))

    def _summary(self) -> str:
        weights = "shared weights" if self.coef.ndim == 1 else "weights per cost"
        return f"{len(self._costs)} costs from {self.coef.shape[-1]} features, {weights}"

    def _shown(self) -> list[str]:
        """The lines of a table of the first weights."""
        rows, columns, weights = self._weights()
        kept = [*range(min(len(columns) - 1, _SHOWN_FEATURES)), len(columns) - 1]
        cells = [["", *(str(columns[k]) for k in kept)]]
        cells += [[str(row), *(f"{weights[n, k]:.4g}" for k in kept)] for n, row in enumerate(rows[:_SHOWN_COSTS])]
        is_whole = len(rows) <= _SHOWN_COSTS and len(kept) == len(columns)
        return aligned(cells) + ([] if is_whole else ["... to_pandas() has all the weights"])

    def __repr__(self) -> str:
        return "\n".join([f"Predictor({self._summary()})", *self._shown()])


def extras_content(predictor: Any) -> dict[str, Any]:
    """As plain data, the record of a ``predictor`` and its end value, as far as it has them."""
    record = {} if predictor._record is None else {"training": vars(predictor._record)}
    return record | ({} if predictor._end_value is None else {"end_value": predictor._end_value.content()})


def read_extras(content: Mapping[str, Any]) -> dict[str, Any]:
    """The inverse of ``extras_content``, by attribute."""
    record = Record(**content["training"]) if "training" in content else None
    return {"_record": record, "_end_value": EndValuePredictor.read(content.get("end_value"))}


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
