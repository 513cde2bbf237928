"""The rows of dual feasibility for one sample, at prices that lean away from the predicted ones."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyomo.environ as pyo
from pyomo.core.expr.numeric_expr import LinearExpression
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.base import Values
from pyomo_spo.gdp.formulations.optimality.conditions import Conditions


def linear_rows(matrix: sparse.sparray, variables: list[Any]) -> list[Any]:
    """``matrix @ variables``."""
    matrix = sparse.csr_array(matrix)
    matrix.eliminate_zeros()
    values, places, starts = matrix.data.tolist(), matrix.indices.tolist(), matrix.indptr.tolist()
    return [
        LinearExpression(linear_coefs=values[first:last], linear_vars=[variables[j] for j in places[first:last]])
        if last > first
        else 0.0
        for first, last in pairwise(starts)
    ]


def declare_duals(block: Any) -> None:
    """The empty components that ``Duals.add`` fills."""
    block.price, block.dual = pyo.Var(pyo.Any, dense=False), pyo.Var(pyo.Any, dense=False)
    block.multiplier = pyo.Var(pyo.Any, dense=False, bounds=(0, 1))
    block.priced, block.stationary = pyo.ConstraintList(), pyo.ConstraintList()


@dataclass
class Duals:
    """One sample's variables. Each counts in a unit that keeps it near 1."""

    prices: list[Any]
    duals: list[Any]
    multipliers: dict[tuple[int, int], Any]
    """By (end, item), for the walls."""
    price_units: Array
    dual_unit: float

    @classmethod
    def add(cls, block: Any, sample: int, own: Conditions, position: list[Any], leans: tuple[Any, Any]) -> Duals:
        """Add the rows for the prices at ``position``, plus ``leans`` times the lean and the jitter."""
        polytope, dual_unit = own.polytope, float(np.median(own.bounds))
        units = np.maximum(abs(own.price_rows).sum(axis=1), 1e-3 * abs(own.lean) + 1e-3 * abs(own.jitter))
        units = np.where(units > 0, units, 1.0)
        prices = [block.price[sample, k] for k in range(len(units))]
        predicted = linear_rows(own.price_rows * (1 / units[:, None]), position)
        shifts = zip((own.lean / units).tolist(), (own.jitter / units).tolist(), strict=True)
        for price, value, (lean, jitter) in zip(prices, predicted, shifts, strict=True):
            block.priced.add(price - value == lean * leans[0] + jitter * leans[1])
        duals = [block.dual[sample, i] for i in range(len(polytope.sides))]
        multipliers = {(end, j): block.multiplier[sample, j, end] for end, j in np.argwhere(polytope.walls).tolist()}
        ends, items = np.nonzero(polytope.walls)
        own_terms = sparse.csr_array((2.0 * ends - 1, (items, np.arange(len(items)))), (len(own.bounds), len(items)))
        terms = sparse.hstack([(polytope.images * units[:, None]).T, -dual_unit * polytope.rows.T])
        matrix = sparse.hstack([sparse.csr_array(terms) * (1 / own.bounds[:, None]), own_terms])
        for body in linear_rows(matrix, [*prices, *duals, *multipliers.values()]):
            if not pyo.is_constant(body):
                block.stationary.add(body == 0)
        return cls(prices, duals, multipliers, units, dual_unit)

    def values(self, own: Conditions, prices: Array, duals: Array, multipliers: Array) -> Values:
        """The variables, for what ``Polytope.solver`` gives at ``prices``."""
        numbers = np.r_[
            prices / self.price_units, duals / self.dual_unit, (multipliers / own.bounds)[own.polytope.walls]
        ]
        return list(zip([*self.prices, *self.duals, *self.multipliers.values()], numbers.tolist(), strict=True))
