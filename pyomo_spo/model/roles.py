"""The parts that the user gives the components of a model: predicted, committed, given, or further bounded."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap

from pyomo_spo.core.errors import InputError
from pyomo_spo.model.components import Entry, find_component, named_entries, root_of

UNBOUNDED = (-math.inf, math.inf)


@dataclass(frozen=True)
class Roles:
    """The options of ``Problem`` that say how to read a model, as the user passed them."""

    cost: Any = None
    uncertain: Any = None
    commit: Any = None
    given: Any = None
    variable_bounds: Any = None

    def predicted(self) -> tuple[list[Entry], list[Entry]]:
        """The entries that are costs, and those that are uncertain. One of the two is empty."""
        if self.cost is not None and self.uncertain is not None:
            raise InputError(
                "cost= and uncertain= cannot be predicted together. Name one of them, in a model whose other numbers "
                "are all known when you decide."
            )
        if self.commit is not None and self.uncertain is None:
            raise InputError("commit= goes with uncertain=, the Params in right-hand sides. With cost=, leave it out.")
        costs, forecasts = named_entries(self.cost, "cost"), named_entries(self.uncertain, "uncertain")
        if self.uncertain is not None and not forecasts:
            raise InputError("uncertain= names nothing. Name the mutable Param that holds the right-hand sides.")
        if not (costs or forecasts):
            raise InputError(
                "cost= names nothing. Name the mutable Param that holds the costs, or their Vars; or, to predict "
                "right-hand sides, pass uncertain= and commit=."
            )
        return costs, forecasts

    def given_by_param(self, costs: list[Entry], forecasts: list[Entry]) -> list[list[Entry]]:
        """The given entries of each Param. None may be among the predicted ``costs`` and ``forecasts``."""
        keywords = {
            (id(entry.component), entry.address.index): keyword
            for keyword, entries in (("cost", costs), ("uncertain", forecasts))
            for entry in entries
        }
        params = defaultdict(list)
        for entry in named_entries(self.given, "given"):
            if keyword := keywords.get((id(entry.component), entry.address.index)):
                raise InputError(
                    f"{entry.address.name} is in both {keyword}= and given=. It is predicted or known: name it once."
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
