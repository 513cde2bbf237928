"""One sample's two-stage LP in a scaled standard form, with the bounds on its slacks and its multipliers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.units import Units

# Where no bound can be derived, it is this many times the largest value that was seen.
_GUESS = 3.0
# A cost that is this many times all smaller ones together is a penalty, and is scaled down to that.
_PENALTY = 100.0
# Among multipliers of size 1, a smaller one is 0.
_ZERO = 1e-9


def _without_noise(values: Array) -> Array:
    return np.where(abs(values) > _ZERO, values, 0.0)


def _usual_side(matrices: Matrices) -> float:
    sides = abs(np.hstack([matrices.row_bounds, matrices.bounds]))
    sides = sides[np.isfinite(sides) & (sides > 0)]
    return float(np.median(sides)) if len(sides) else 1.0


@dataclass(frozen=True)
class StandardForm:
    """``rows @ v ≥ sides``, where v holds the model's variables and then the d uncertain entries, each over its unit.

    The rows flagged ``equal`` hold with equality. Bounds are among the rows.
    """

    rows: sparse.csr_array
    sides: Array
    equal: Array
    units: Array
    costs: Array
    """Of a unit of each entry of v, in the user's objective."""
    width: int
    """How many of v are the model's variables."""

    @classmethod
    def of(cls, matrices: Matrices, linear: Array, usual: Array) -> StandardForm:
        """For a joint program at the ``usual`` values (d,), whose last variables are the entries ``linear``."""
        size = len(linear)
        units, width = Units.of(matrices), len(matrices.known) - size
        scaled = units.scale(matrices)
        typical = float(abs(scaled.bounds[0][width:]).max(initial=0.0)) or _usual_side(scaled)
        every = sparse.csr_array(sparse.vstack([scaled.rows, sparse.eye(width, width + size)]))
        lower, upper = np.hstack([scaled.row_bounds, np.array(scaled.bounds)[:, :width]]) / typical
        low, high = np.flatnonzero(np.isfinite(lower)), np.flatnonzero(np.isfinite(upper) & (lower != upper))
        rows = sparse.csr_array(sparse.vstack([every[low], -every[high]]))
        equal = np.r_[lower[low] == upper[low], np.zeros(len(high), dtype=bool)]
        # An entry that only enters the costs gets an empty column.
        places, sizes = np.r_[np.arange(width), width + linear], np.r_[np.ones(width), usual]
        sizes[places], spread = units.variables * typical, sparse.eye(len(sizes), format="csr")[places]
        costs = matrices.known @ spread * sizes
        return cls(sparse.csr_array(rows @ spread), np.r_[lower[low], -upper[high]], equal, sizes, costs, width)

    def primal(self, costs: Array | float = 0.0) -> LinearModel:
        """The LP over v, with ``costs`` (width,). The caller bounds the uncertain entries."""
        model = LinearModel(self.rows, (self.sides, np.where(self.equal, self.sides, np.inf)), (-np.inf, np.inf))
        model.set_options(presolve="off")
        model.set_cost(costs, np.arange(self.width))
        return model

    def optimum(self, model: LinearModel, values: Array) -> bool:
        """Whether a ``primal`` model has an optimum at the uncertain ``values``, in the user's units."""
        values = values / self.units[self.width :]
        model.set_bounds(values, values, np.arange(self.width, len(self.units)))
        return model.solve() == "optimal"

    def milder(self, probes: Array) -> Array:
        """The (width,) costs with their penalties scaled down, if that leaves the optima at the ``probes`` as good.

        A penalty's multiplier would be so large that a solver's tolerance on it is worth more than the other costs.
        """
        costs = self.costs[: self.width]
        sizes = np.sort(abs(costs[costs != 0]))
        if not len(tiers := np.flatnonzero(sizes[1:] > _PENALTY * np.cumsum(sizes)[:-1])):
            return costs
        least, rest = sizes[tiers[0] + 1], sizes[: tiers[0] + 1].sum()
        mild = np.where(abs(costs) >= least, costs * (_PENALTY * rest / least), costs)
        models = [self.primal(objective / rest) for objective in (mild, costs)]
        for probe in probes:
            if any(solved := [self.optimum(model, probe) for model in models]):
                change = (models[0].values - models[1].values)[: self.width]
                if not all(solved) or costs @ _without_noise(change) > _ZERO * rest:
                    return costs
        return mild

    def limits(
        self, costs: Array, slopes: Array, box: Array, probes: Array, budget: Budget
    ) -> tuple[Array, Array, Array]:
        """The most slack of each row, and its least and most multiplier, for forecasts f in ``box`` (2, d).

        The costs, of size 1, are ``costs + slopes @ f``. An LP gives each limit where it can, and else it is guessed
        from the optima at the ``probes`` (K, d).
        """
        middle, reach = costs + slopes @ box.mean(axis=0), abs(slopes) @ (box[1] - box[0]) / 2
        box, model = box / self.units[self.width :], self.primal()
        largest, multiplier = abs(box).max(), (abs(middle) + reach).sum() or 1.0
        for probe in probes:
            model.set_cost(costs + slopes @ probe, np.arange(self.width))
            if self.optimum(model, probe):
                largest, multiplier = max(largest, abs(model.values).max()), max(multiplier, abs(model.duals).max())
        slacks = _GUESS * largest * (abs(self.rows) @ np.ones(len(self.units))) + abs(self.sides)
        least, most = np.where(self.equal, -np.inf, 0.0), np.where(self.equal, np.inf, _GUESS * multiplier)
        model.set_bounds(box[0], box[1], np.arange(self.width, len(self.units)))
        dual = LinearModel(
            self.rows[:, : self.width].T, (middle - reach, middle + reach), (least, most), presolve="off"
        )

        def greatest(lp: LinearModel, form: Array, otherwise: float) -> float:
            lp.set_cost(-form)
            return -lp.objective if lp.solve() == "optimal" else otherwise

        for j in np.flatnonzero(~self.equal).tolist():
            budget.check()
            unit_vector = np.eye(1, len(least), j)[0]
            slacks[j] = min(slacks[j], greatest(model, self.rows[[j]].toarray()[0], np.inf) - self.sides[j])
            least[j], most[j] = -greatest(dual, -unit_vector, 0.0), greatest(dual, unit_vector, most[j])
        return np.where(slacks > _ZERO, slacks, 1.0), _without_noise(least), _without_noise(most)
