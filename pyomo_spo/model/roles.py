"""The parts that the user gives the components of a model: predicted, committed, given, bounded or penalised."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, listing
from pyomo_spo.model.components import Entry, Immutable, find_component, named_entries, root_of
from pyomo_spo.model.right_sides import rows_that_hold

UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Roles:
    """The options of ``Problem`` that say how to read a model, as the user passed them."""

    cost: Any = None
    uncertain: Any = None
    commit: Any = None
    given: Any = None
    variable_bounds: Any = None
    penalty: Any = None
    carry: Any = None
    counted: Any = None

    @property
    def runs_in_order(self) -> bool:
        """Whether a sample is judged only as a part of a run."""
        return self.carry not in (None, [], ()) or self.counted is not None

    @property
    def has_recourse(self) -> bool:
        """Whether the model is read in two stages, of which the second may have nothing left to decide."""
        return self.runs_in_order or not (self.uncertain is None and self.commit is None and self.penalty is None)

    def predicted(self) -> tuple[list[Entry], list[Entry]]:
        """The entries that are costs, and those that are uncertain."""
        costs, forecasts = named_entries(self.cost, "cost"), self._uncertain()
        if self.uncertain is not None and not forecasts:
            raise InputError("uncertain= names nothing. Name the mutable Params to predict, or active Constraints.")
        if not (costs or forecasts):
            raise InputError(
                "cost= names nothing. Name the mutable Param that holds the costs, or their Vars; or, to predict "
                "other numbers, pass uncertain= and commit=."
            )
        priced = {entry.key for entry in costs}
        for entry in forecasts:
            if entry.key in priced:
                raise InputError(f"{entry.address.name} is in both cost= and uncertain=. Name it once.")
            if entry.address.ctype is pyo.Var and not (entry.data is not None and entry.data.fixed):
                raise InputError(
                    f"uncertain= names the Var {entry.address.name}, which is not fixed. Name only fixed entries, "
                    "whose values are then predicted. To predict its objective coefficient, name it in cost=."
                )
        return costs, forecasts

    def _uncertain(self) -> list[Entry]:
        try:
            return named_entries(self.uncertain, "uncertain")
        except Immutable as error:
            rows = listing(rows_that_hold(error.param))
            raise InputError(
                f"{error} Its values stand in {rows}: pass that as uncertain=." if rows else str(error)
            ) from None

    def committed(self, position: Mapping[int, int], totals: Collection[int]) -> Array:
        """Where the committed Vars stand in ``position``, by id. Entries that are never used are left out.

        By default they are all but the ``totals``, which only sum the costs.
        """
        if self.commit is None and self.uncertain is None:
            return np.array([j for variable, j in position.items() if variable not in totals], dtype=int)
        if not (entries := named_entries(self.commit, "commit")):
            raise InputError(
                "commit= names nothing, so every Var would be decided after the truth is known, and no forecast could "
                "cause a regret. Name the Vars that are decided on the forecast, as in commit=[m.order]."
            )
        used = [entry for entry in entries if id(entry.data) in position]
        in_use = {id(entry.component) for entry in used}
        if unused := dict.fromkeys(entry.component.name for entry in entries if id(entry.component) not in in_use):
            raise InputError(
                f"commit= names {listing(unused)}, which the model never uses. Name this model's own Vars."
            )
        return np.array(sorted(position[id(entry.data)] for entry in used))

    def given_by_param(self, costs: list[Entry], forecasts: list[Entry], carried: list[Entry]) -> list[list[Entry]]:
        """The given entries of each Param, and then the ``carried`` ones. None may be among the predicted ones."""
        keywords = {
            entry.key: keyword for keyword, entries in (("cost", costs), ("uncertain", forecasts)) for entry in entries
        }
        params = defaultdict(list)
        states = {entry.key for entry in carried}
        given = [entry for entry in named_entries(self.given, "given") if entry.key not in states]
        for name in {e.component.name for e in given} & {e.component.name for e in carried}:
            raise InputError(
                f"Some entries of {name} are given, and others carried. Give each kind a Param of its own."
            )
        for entry in given + carried:
            if keyword := keywords.get(entry.key):
                known = "carry" if entry.key in states else "given"
                raise InputError(
                    f"{entry.address.name} is in both {keyword}= and {known}=. It is predicted or known: name it once."
                )
            params[id(entry.component)].append(entry)
        return list(params.values())

    def extra_bounds(self, block: Any) -> ComponentMap:
        """The bounds of ``variable_bounds=``, by the variable of ``block``."""
        extra_bounds = ComponentMap()
        if self.variable_bounds is None:
            return extra_bounds
        form = "Pass variable_bounds={'x': (lower, upper)}, keyed by the name of a Var or of an entry."
        if not isinstance(self.variable_bounds, Mapping):
            raise InputError(f"variable_bounds is a {type(self.variable_bounds).__name__}. {form}")
        for key, pair in self.variable_bounds.items():
            found = find_component(block, key) if isinstance(key, str) else key
            if getattr(found, "ctype", None) is not pyo.Var or root_of(found) is not root_of(block):
                raise InputError(f"variable_bounds names {key}, which is no Var of the model. {form}")
            try:
                low, high = (end if s is None else float(s) for s, end in zip(pair, UNBOUNDED, strict=True))
                if not low <= high:
                    raise ValueError("the bounds are crossed, or NaN")
            except (TypeError, ValueError) as error:
                raise InputError(f"variable_bounds gives {pair!r} for {key}. {form}") from error
            for variable in found.values() if found.is_indexed() else [found]:
                earlier = extra_bounds.get(variable, UNBOUNDED)
                extra_bounds[variable] = max(low, earlier[0]), min(high, earlier[1])
        return extra_bounds
