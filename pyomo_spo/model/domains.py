"""The declared domains of uncertain Params, into which a forecast is moved before anything is planned on it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.model.components import Entry

_Domain = tuple[float, float, float, Array | None]
_ANY: _Domain = -math.inf, math.inf, 0.0, None


@dataclass(frozen=True, eq=False)
class Domains:
    """For each of d uncertain entries: an interval, perhaps of evenly spaced values, or a list of values."""

    bounds: Array
    """(2, d)"""
    steps: Array
    """(d,) the spacing of the values, or 0 where they are not evenly spaced."""
    members: dict[int, Array]
    """The sorted values of each entry that has a list."""

    @classmethod
    def of(cls, costs: Sequence[Entry], uncertain: Sequence[Entry]) -> Domains:
        """Those of the Params and the fixed Vars among the entries. A coefficient or a right-hand side has none."""
        params = {id(e.component): e.component for e in (*costs, *uncertain) if e.address.ctype is pyo.Param}
        found = {key: _read(param) for key, param in params.items()}
        each = [found.get(id(entry.component), _ANY) for entry in costs]
        each += [_of_var(e.data) if e.address.ctype is pyo.Var else found.get(id(e.component), _ANY) for e in uncertain]
        lower, upper, steps, lists = zip(*each, strict=True)
        members = {i: values for i, values in enumerate(lists) if values is not None}
        return cls(np.array([lower, upper]), np.array(steps), members)

    @classmethod
    def unrestricted(cls, count: int) -> Domains:
        """The domains of ``count`` entries that take any value."""
        return cls(np.array([[-np.inf], [np.inf]]).repeat(count, axis=1), np.zeros(count), {})

    @property
    def are_intervals(self) -> bool:
        """Whether moving a forecast only clips it."""
        return not (self.steps.any() or self.members)

    def nearest(self, forecasts: Array) -> Array:
        """The values in the domains that are nearest to ``forecasts`` (M, d). An open end counts as closed."""
        moved = np.clip(forecasts, *self.bounds) + 0.0
        if (spaced := self.steps > 0).any():
            (lower, upper), steps = self.bounds[:, spaced], self.steps[spaced]
            origin = np.where(np.isfinite(lower), lower, np.where(np.isfinite(upper), upper, 0.0))
            moved[:, spaced] = origin + steps * np.floor((moved[:, spaced] - origin) / steps + 0.5)
        for i, members in self.members.items():
            moved[:, i] = members[np.searchsorted((members[1:] + members[:-1]) / 2, moved[:, i], side="right")]
        return moved


def _of_var(variable: Any) -> _Domain:
    (lower, upper, step, members), (least, most) = _read(variable), variable.bounds
    if step or members is not None:
        return lower, upper, step, members
    return lower if least is None else float(least), upper if most is None else float(most), 0.0, None


def _read(param: Any) -> _Domain:
    domain = param.domain
    lower, upper, step = domain.get_interval()
    if step is None and domain.isfinite():
        members = np.array(sorted(float(value) for value in domain if isinstance(value, Real)))
        if not len(members):
            raise InputError(f"The domain of {param.name}, {domain}, holds no number. Declare it within=Reals.")
        return members[0], members[-1], 0.0, members
    lower, upper = -math.inf if lower is None else lower, math.inf if upper is None else upper
    return float(lower), float(upper), float(step or 0.0), None
