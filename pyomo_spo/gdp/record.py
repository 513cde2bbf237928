"""All that a training block knows beside its Pyomo components. It is copied and pickled with the model."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.base import Formulation
from pyomo_spo.gdp.original import Original
from pyomo_spo.gdp.weights import Box


@dataclass
class Written:
    """What points into ``lower_level``. A copy of the model without its lower levels leaves this out too."""

    names: frozenset[str] = frozenset()
    """Those of the formulation's components, by which a user's additions are told apart."""
    charges: dict[tuple[int, int, Any], Any] = field(default_factory=dict)
    """For enumerated decisions: by (sample, part, decision), what is 1 where that regret is charged."""
    duals: dict[str, list[Any]] = field(default_factory=dict)
    """For optimality conditions: each sample's ``Duals``, by the name of their Block."""


@dataclass
class Record:
    """The state of one training block."""

    formulation: Formulation
    box: Box
    build_seconds: float
    """About how long it takes to write the rows."""
    written: Written = field(default_factory=Written)
    original: Original = field(default_factory=Original)
    strengthen: bool = True
    """Whether a plain solver gets cuts and a trained warm start."""
    is_prepared: bool = False
    """Whether a plain solver has been given those, or least squares for a start."""
    placed: Array | None = None
    """The last weights that ``spo.solve`` verified and put into the block."""
