"""What the training blocks know of their own units, so that the user's rows can be scaled to match."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.common.collections import ComponentMap, ComponentSet
from pyomo.gdp import Disjunct

from pyomo_spo.gdp.weights import weight_vars
from pyomo_spo.lp.solvers import Units


def units_of(blocks: list[Any]) -> Units:
    """The sizes of the variables of ``blocks``, and the rows that their disjuncts hold or were relaxed into."""
    sizes, normalised, parents = ComponentMap(), ComponentSet(), (pyo.Block, Disjunct)
    for block in blocks:
        task, frame = block.record.formulation.task, block.record.box.frame
        natural = task.layout.natural_sizes(task.samples.observed)
        # The user's bounds may have set another scale, or may only be loose. In doubt, their own unit stands.
        ends = np.sort([natural, natural * (1.0 if frame is None else block.radius.value / frame.radius)], axis=0)
        sizes.update(zip(weight_vars(block), np.clip(1.0, *ends).tolist(), strict=True))
        normalised_vars = [block.scaled, block.unit, block.component("scaled_regret")]
        normalised_vars += [block.lower_level.component(name) for name in ("flow", "loss")]
        sizes.update((variable, 1.0) for each in normalised_vars if each is not None for variable in each.values())
        rows = block.lower_level.component_objects(pyo.Constraint, descend_into=parents)
        normalised.update(row for row in rows if row.parent_block() is not block.lower_level)
    return Units(sizes, normalised)
