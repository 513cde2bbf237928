"""MatrixConstraints in a model that is transformed. Pyomo cannot copy them, so they become ordinary Constraints."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import pyomo.environ as pyo
from pyomo.gdp import Disjunct

from pyomo_spo.model.rows import readable


def _matrices(model: Any) -> list[Any]:
    found = model.component_objects(pyo.Constraint, descend_into=(pyo.Block, Disjunct))
    # Pyomo has no public way to tell, or to copy a model without these rows.
    return [component for component in found if isinstance(component._data, tuple)]


def write_out_matrices(model: Any, copies: dict[Any, Any] | None = None) -> None:
    """Replace each MatrixConstraint of ``model``: there, or in the clone that was made with the memo ``copies``."""
    for matrix in _matrices(model):
        rows, old = [readable(row).expr for row in matrix.values()], matrix
        if copies is not None:
            rows, old = deepcopy(rows, copies), copies[id(matrix)]
        parent, name, plain = old.parent_block(), old.local_name, pyo.Constraint(range(len(rows)), rule=rows)
        parent.del_component(name)
        parent.add_component(name, plain)
        for number, row in matrix.items():
            if not row.active:
                plain[number].deactivate()


def clone(model: Any, copies: dict[Any, Any]) -> Any:
    """``model.clone(copies)``, with ordinary Constraints in place of its MatrixConstraints."""
    copies.update({id(matrix._data): () for matrix in _matrices(model)})
    copy = model.clone(copies)
    write_out_matrices(model, copies)
    return copy
