"""The decisions of an LP in standard form, on *levels* between 0 and 1, whatever the user's units are.

An *item* is a variable, or the value of a row. Its level is 0 at the least value that it can take, and 1 at the
greatest. An end is a *facet* if the LP would change without it. Only facets have multipliers.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import SPOError
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.optimality.integrality import has_whole_vertices, relaxation
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.program import Program
from pyomo_spo.lp.propagation import System
from pyomo_spo.lp.units import Units

# Values within this share of each other, or of 1, are the same.
_SAME = 1e-9
# With more items, four LPs for each take too long. Their ends then come from propagation, and every bound is a facet.
_MOST_ITEMS, _PASSES = 2000, 50
# An end this many times further out than the probed decisions are large is not believed. It is guessed at the second.
_TOO_FAR, _GUESS = 100.0, 3.0
# A decision this many times larger than every true optimum comes from a loose bound. No good predictor takes it.
_RUINOUS = 1e3
_OUTWARD = np.array([[-1.0], [1.0]])


class BadlyScaled(SPOError):
    """HiGHS fails on an LP over the lower level that must have an optimum."""


def _linear_model(rows: sparse.csr_array, sides: Array | float, bounds: Array) -> LinearModel:
    tolerances: dict[str, Any] = {"primal_feasibility_tolerance": _SAME, "dual_feasibility_tolerance": _SAME / 10}
    return LinearModel(rows, (sides, sides), (bounds[0], bounds[1]), presolve="off", **tolerances)


def _optimum(model: LinearModel, cost: Array) -> tuple[Array, Array]:
    """The items' values, and the multipliers of the equations."""
    size = abs(cost).max(initial=0.0) or 1.0
    model.set_cost(cost / size)
    if model.solve() != "optimal":
        model.forget()
        if model.solve() != "optimal":
            raise BadlyScaled(
                f"HiGHS reports {model.status!r} on the lower level, so its optimality conditions cannot be written. "
                "Rescale the model, or use formulation='implicit'."
            )
    return model.values, size * model.duals


def _same(one: Array, other: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.isfinite(one - other) & (abs(one - other) <= _SAME * np.maximum(abs(one), 1.0))


def _ends_and_facets(rows: sparse.csr_array, bounds: Array, budget: Budget) -> tuple[Array, Array]:
    """(2, items) the least and the greatest value of each item, and flags on the facets."""
    model, count = _linear_model(rows, 0.0, bounds), bounds.shape[1]

    def end(side: int, item: int) -> float:
        budget.check()
        model.set_cost(-_OUTWARD[side, 0] * np.eye(1, count, item)[0])
        return model.values[item] if model.solve() == "optimal" else _OUTWARD[side, 0] * np.inf

    ends = np.array(
        [[bounds[s, j] if bounds[0, j] == bounds[1, j] else end(s, j) for j in range(count)] for s in (0, 1)]
    )
    ends = np.clip(ends, *bounds)
    reached, fixed = _same(ends, bounds), _same(*ends)
    ends = np.where(reached, bounds, ends)
    facets, held = reached & ~fixed, np.where(fixed, ends[0], np.where(reached, bounds, _OUTWARD * np.inf))
    model.set_bounds(*held)
    for side, item in np.argwhere(facets)[::-1].tolist():
        held[side, item] += _OUTWARD[side, 0] * max(abs(held[side, item]), 1.0)
        model.set_bounds(held[0, item], held[1, item], [item])
        facets[side, item] = not _same(np.array(end(side, item)), bounds[side, item])
        held[side, item] = bounds[side, item] if facets[side, item] else _OUTWARD[side, 0] * np.inf
        model.set_bounds(held[0, item], held[1, item], [item])
    return ends, facets


@dataclass(frozen=True)
class Polytope:
    """The levels v with ``rows @ v = sides``. They stand for the decision ``origin + to_decision @ v``."""

    rows: sparse.csr_array
    sides: Array
    facets: Array
    """(2, items) flags, at the levels 0 and 1."""
    limits: Array
    """(2, items) the levels at which the LP stops: the facets, and ends that lie far beyond a guess."""
    is_binary: Array
    """(items,) flags on those that have no vertex between their ends."""
    origin: Array
    to_decision: sparse.csr_array
    to_level: sparse.csr_array
    level_at_origin: Array
    images: sparse.csr_array
    """(r + 1, items): the cost of v is ``prices @ images @ v``, plus a constant."""
    is_guessed: bool
    """Whether some decision has a level outside [0, 1]."""
    is_tight: bool
    """Whether some decision reaches each end, and none passes it."""

    @classmethod
    def of(
        cls,
        program: Program,
        images_of: Callable[[Matrices], sparse.csr_array],
        truths: Array,
        probes: Array,
        budget: Budget,
    ) -> Polytope:
        """The relaxation of ``program``. Its optima at true prices and at ``probes`` show how far it is used."""
        program = relaxation(program)
        matrices = Matrices.of(program)
        units = Units.of(matrices)
        scaled, (count, width) = units.scale(matrices), matrices.rows.shape
        identity = sparse.csr_array(sparse.eye(count + width))
        rows = sparse.csr_array(scaled.rows @ identity[:width] - identity[width:])
        bounds, images = np.hstack([scaled.bounds, scaled.row_bounds]), images_of(scaled) @ identity[:width]
        if exact := count + width <= _MOST_ITEMS:
            ends, facets = _ends_and_facets(rows, bounds, budget)
        else:
            system = System(rows, np.zeros((2, count)), np.zeros(count + width, dtype=bool))
            ends = system.implied_bounds(bounds, _PASSES, _SAME)
            facets = _same(ends, bounds)
        model = _linear_model(rows, 0.0, bounds)
        seen = np.array([_optimum(model, prices @ images)[0] for prices in (*truths, *probes)])
        sizes = abs(seen[:, :width]).max(axis=1)
        seen = seen[sizes <= _RUINOUS * (sizes[: len(truths)].max() or np.inf)]
        size, seen = abs(seen[:, :width]).max() or 1.0, np.array([seen.min(axis=0), seen.max(axis=0)])
        size = size * np.r_[np.ones(width), scaled.row_sizes.sum(axis=1)]
        guessed = abs(ends - seen) > _TOO_FAR * size
        limits = np.where(facets | guessed, ends, _OUTWARD * np.inf)
        ends, facets = np.where(guessed, seen + _OUTWARD * _GUESS * size, ends), facets & ~guessed
        fixed, is_row = _same(*ends), np.arange(count + width) >= width
        # A row without a facet says nothing, unless the facet was only too far away.
        needed = fixed | ~is_row | (facets | guessed & np.isfinite(bounds)).any(axis=0)
        items, rows = np.flatnonzero(needed & ~fixed), rows[np.flatnonzero(needed[width:])]
        widths = ends[1, items] - ends[0, items]
        to_items = sparse.csr_array(identity[:, items] * widths)
        sides, rows = -rows @ ends[0], sparse.csr_array(rows @ to_items)
        lengths = abs(rows) @ np.ones(len(items)) / np.maximum(np.diff(rows.indptr), 1)
        used = np.flatnonzero(lengths)
        to_value = sparse.csr_array(sparse.vstack([identity[:width, :width], scaled.rows]))[items]
        whole = np.r_[units.variables, np.zeros(count)][items] * has_whole_vertices(program)
        return cls(
            sparse.csr_array(rows[used] * (1 / lengths[used, None])),
            sides[used] / lengths[used],
            facets[:, items],
            (limits - ends[0])[:, items] / widths,
            _same(widths * whole, np.ones(1)) & ~guessed[:, items].any(axis=0),
            ends[0, :width] * units.variables,
            sparse.csr_array(to_items[:width] * units.variables[:, None]),
            sparse.csr_array(to_value * (1 / widths[:, None]) * (1 / units.variables)),
            (to_value @ ends[0, :width] - ends[0, items]) / widths,
            sparse.csr_array(images @ to_items),
            bool(guessed[:, items].any()),
            exact and not guessed[:, items].any(),
        )

    def levels(self, decision: Array) -> Array:
        """(items,) those of a ``decision`` (variables,)."""
        return self.level_at_origin + self.to_level @ (decision - self.origin)

    def solver(self) -> Callable[[Array], tuple[Array, Array, Array]]:
        """A function from prices to optimal levels, the equations' multipliers, and the (2, items) facets'."""
        model = _linear_model(self.rows, self.sides, self.limits)

        def solve(prices: Array) -> tuple[Array, Array, Array]:
            cost = prices @ self.images
            levels, duals = _optimum(model, cost)
            return levels, duals, np.maximum(-_OUTWARD * (cost - duals @ self.rows), 0.0) * self.facets

        return solve
