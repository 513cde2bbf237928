"""The rows of dual feasibility for one sample, at the predicted prices plus a tie-breaking perturbation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.environ as pyo
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.base import Values
from pyomo_spo.gdp.formulations.disjunctions import linear_rows
from pyomo_spo.gdp.formulations.optimality.conditions import Conditions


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
    """By (end, item), for the facets."""
    price_units: Array
    dual_unit: float

    @classmethod
    def add(
        cls, block: Any, sample: int, conditions: Conditions, position: list[Any], amounts: tuple[Any, Any]
    ) -> Duals:
        """Add the rows for the prices at ``position``, plus ``amounts`` times the perturbation and the jitter."""
        polytope, dual_unit = conditions.polytope, float(np.median(conditions.bounds))
        units = np.maximum(
            abs(conditions.price_rows).sum(axis=1), 1e-3 * abs(conditions.perturbation) + 1e-3 * abs(conditions.jitter)
        )
        units = np.where(units > 0, units, 1.0)
        prices = [block.price[sample, k] for k in range(len(units))]
        predicted = linear_rows(conditions.price_rows * (1 / units[:, None]), position)
        shifts = zip((conditions.perturbation / units).tolist(), (conditions.jitter / units).tolist(), strict=True)
        for price, value, (perturbation, jitter) in zip(prices, predicted, shifts, strict=True):
            block.priced.add(price - value == perturbation * amounts[0] + jitter * amounts[1])
        duals = [block.dual[sample, i] for i in range(len(polytope.sides))]
        multipliers = {(end, j): block.multiplier[sample, j, end] for end, j in np.argwhere(polytope.facets).tolist()}
        ends, items = np.nonzero(polytope.facets)
        own_terms = sparse.csr_array(
            (2.0 * ends - 1, (items, np.arange(len(items)))), (len(conditions.bounds), len(items))
        )
        terms = sparse.hstack([(polytope.images * units[:, None]).T, -dual_unit * polytope.rows.T])
        matrix = sparse.hstack([sparse.csr_array(terms) * (1 / conditions.bounds[:, None]), own_terms])
        for body in linear_rows(matrix, [*prices, *duals, *multipliers.values()]):
            if not pyo.is_constant(body):
                block.stationary.add(body == 0)
        return cls(prices, duals, multipliers, units, dual_unit)

    def values(self, conditions: Conditions, prices: Array, duals: Array, multipliers: Array) -> Values:
        """The variables, for what ``Polytope.solver`` gives at ``prices``."""
        numbers = np.r_[
            prices / self.price_units,
            duals / self.dual_unit,
            (multipliers / conditions.bounds)[conditions.polytope.facets],
        ]
        return list(zip([*self.prices, *self.duals, *self.multipliers.values()], numbers.tolist(), strict=True))
