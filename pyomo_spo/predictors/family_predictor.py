"""A predictor with a linear map for each family of costs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data import files
from pyomo_spo.data.arrays import Trust
from pyomo_spo.data.families import by_family, naming
from pyomo_spo.data.tables import Array, Columns, Table, align
from pyomo_spo.predictors.predictor import Predictor, read_extras, read_predictor


@dataclass(frozen=True, eq=False, repr=False)
class FamilyPredictor(Predictor):
    """``coef``, ``intercept`` and ``features`` are dicts by family, and ``predict`` takes a table for each.

    Attributes
    ----------
    families : dict
        The Predictor of each family alone.
    """

    _FORMAT_VERSION: ClassVar[int] = 2

    families: Mapping[str, Predictor] = field(default_factory=dict)
    _positions: Mapping[str, Array] = field(default_factory=dict)
    """Where each family's costs stand among all."""

    @classmethod
    def of(cls, families: Mapping[str, Predictor], positions: Mapping[str, Array], costs: Columns) -> FamilyPredictor:
        """Join ``families``, whose costs stand at ``positions`` among ``costs``."""
        coef = {name: family.coef for name, family in families.items()}
        intercept = {name: family.intercept for name, family in families.items()}
        return cls(coef, intercept, costs, None, families, positions)

    @property
    def features(self) -> Any:
        """By family, the labels of its features, if they had any in training."""
        return {name: part.features for name, part in self.families.items()}

    def _read_each(self, features: Any) -> tuple[Table, dict[str, Array], Trust | None]:
        tables = {}
        for name, data in by_family(features, self.families).items():
            with naming(name):
                tables[name] = self.families[name]._read(data)[0]
        form = align({f"features[{name!r}]": table for name, table in tables.items()})
        return form, {name: np.ascontiguousarray(table.values) for name, table in tables.items()}, Trust.SOFT

    def _parts(self) -> dict[str, tuple[Predictor, Array]]:
        return {name: (part, self._positions[name]) for name, part in self.families.items()}

    def _joined(self, inputs: Mapping[str, Array]) -> Array:
        costs = np.empty((len(next(iter(inputs.values()))), len(self._costs)))
        for name, part in self.families.items():
            costs[:, self._positions[name]] = part._apply(inputs[name])
        return costs

    def _arranged(self, costs: Columns, order: list[int]) -> Predictor:
        places = np.argsort(order)
        return replace(self, _costs=costs, _positions={name: places[old] for name, old in self._positions.items()})

    def _content(self) -> dict[str, Any]:
        families = [
            {"name": name, "positions": self._positions[name].tolist(), **part._content()}
            for name, part in self.families.items()
        ]
        return {"costs": files.encode_columns(self._costs), "families": families}

    def to_pandas(self) -> Any:
        import pandas

        frames = {name: part.to_pandas() for name, part in self.families.items()}
        whole = pandas.concat({name: frame.set_axis(frame.index.to_flat_index()) for name, frame in frames.items()})
        return whole[[*whole.columns.drop("intercept"), "intercept"]]

    def _summary(self) -> str:
        return ", ".join(f"{name}: {part._summary()}" for name, part in self.families.items())

    def _shown(self) -> list[str]:
        return [line for name, part in self.families.items() for line in ("", name, *part._shown())]


def read_any_predictor(content: Mapping[str, Any]) -> Predictor:
    """Rebuild what ``Predictor.save`` wrote."""
    return replace(_read_weights(content), **read_extras(content))


def _read_weights(content: Mapping[str, Any]) -> Predictor:
    if "families" not in content:
        return read_predictor(content)
    costs, families = files.decode_columns(content["costs"]), content["families"]
    parts = {part["name"]: read_predictor(part) for part in families}
    positions = {part["name"]: np.array(part["positions"], dtype=int) for part in families}
    fitting = all(positions[name].shape == (len(part.costs),) for name, part in parts.items())
    if not (fitting and sorted(place for places in positions.values() for place in places) == list(range(len(costs)))):
        raise InputError(f"its families do not fit its {len(costs)} costs")
    return FamilyPredictor.of(parts, positions, costs)
