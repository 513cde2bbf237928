"""The samples' LP relaxations as dense, well-scaled arrays, and the gradient of a loss through them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg

from pyomo_spo.core.budget import Budget
from pyomo_spo.core.errors import TooLargeError
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.training.baselines.dense_steps import dense_step
from pyomo_spo.training.baselines.surrogate import Surrogate

# A row of unit length that is this close to the span of the other equations only repeats them.
_DEPENDENT = 1e-9
# A variable that stays this close to zero in every optimum, beside the largest, shows only a solver's noise.
_UNUSED = 1e-9
# The most numbers in the dense matrices of one batch, and in all that are kept: 32 MB and 256 MB.
_BATCH_VALUES, _KEPT_VALUES = 1 << 22, 1 << 25
# One factorisation takes seconds with this many variables and rows.
_LARGEST = 4000


@dataclass(frozen=True)
class Relaxation:
    """Minimise ``(c @ usage + known) · x`` with ``x``, and then ``rows @ x``, between ``lower`` and ``upper``.

    The rows have unit length, and those that are equations are independent. In a batch every field has one
    more axis in front, of length 1 if all samples share it.
    """

    rows: Array
    lower: Array
    upper: Array
    usage: Array
    known: Array

    @classmethod
    def of(cls, matrices: Matrices, sizes: Array, unit: float) -> Relaxation:
        """Relax ``matrices``, with the variables in multiples of ``sizes`` and the objective in those of ``unit``."""
        low, high = (side / sizes for side in matrices.bounds)
        rows, free = matrices.rows.toarray() * sizes, low < high
        taken = rows[:, ~free] @ low[~free]
        rows, low, high = rows[:, free], low[free], high[free]
        lengths = np.linalg.norm(rows, axis=1)
        kept = lengths > 0
        rows = rows[kept] / lengths[kept, None]
        lower, upper = ((side - taken)[kept] / lengths[kept] for side in matrices.row_bounds)
        needed, equations = lower < upper, np.flatnonzero(lower >= upper)
        if len(equations):
            triangle, order = linalg.qr(rows[equations].T, mode="r", pivoting=True)
            needed[equations[order[: (abs(triangle.diagonal()) > _DEPENDENT).sum()]]] = True
        usage, known = matrices.usage.toarray() * sizes / unit, matrices.known * sizes / unit
        return cls(rows[needed], np.r_[low, lower[needed]], np.r_[high, upper[needed]], usage[:, free], known[free])


Layer = Callable[[Any, Array, Array], Array]
"""From a batch of forms and their predicted and true objectives (B, n), to the gradient (B, n) in the predicted
objective of the true value of the smoothed solution."""


def _sizes(surrogate: Surrogate) -> Array:
    """The typical size of each variable: its largest in any optimum, or else the others' within its own bounds."""
    sizes = abs(surrogate.optima).max(axis=0)
    used = sizes > _UNUSED * sizes.max()
    reach = abs(np.array(surrogate.decider.matrices(0).bounds)).max(axis=0)
    typical = float(np.median(sizes[used])) if used.any() else 1.0
    return np.where(used, sizes, np.where(reach > 0, np.minimum(reach, typical), typical))


def stack(forms: list[Any]) -> Any:
    """One batch from ``forms``, dataclasses whose arrays agree in shape."""
    forms = forms[:1] if all(form is forms[0] for form in forms) else forms
    return type(forms[0])(*(np.stack([getattr(form, f.name) for form in forms]) for f in fields(forms[0])))


class Relaxations:
    """Each sample's relaxation, brought by ``reform`` into the form that a layer works on."""

    def __init__(self, surrogate: Surrogate, reform: Callable[[Relaxation], Any], budget: Budget) -> None:
        size = sum(surrogate.decider.matrices(0).rows.shape)
        if size > _LARGEST:
            raise TooLargeError(
                f"The model has {size} variables and constraints, and 'qptl' and 'intopt' differentiate dense "
                f"systems of at most {_LARGEST}. Use method='spo+'."
            )
        self._surrogate, self._reform, self._budget, self._sizes = surrogate, reform, budget, _sizes(surrogate)
        self._batch = max(1, _BATCH_VALUES // size**2)
        self._room = max(1, _KEPT_VALUES // (size * (size + len(surrogate.scaling.unit))))
        self._forms: dict[bytes, Any] = {}

    def _form(self, sample: int) -> Any:
        decider = self._surrogate.decider
        key = b"" if decider.given is None else decider.given.values[sample].tobytes()
        if key in self._forms:
            return self._forms[key]
        matrices = decider.matrices(sample)
        relax = partial(Relaxation.of, matrices, self._sizes, self._surrogate.unit)
        form = dense_step(lambda: self._reform(relax()), sum(matrices.rows.shape), self._budget)
        if len(self._forms) < self._room:
            self._forms[key] = form
        return form

    def slopes(self, layer: Layer, predicted: Array, rows: Array) -> Array:
        """(M, d) gradients in ``predicted`` of the true values of the solutions that ``layer`` smooths."""
        slopes, observed = np.zeros(predicted.shape), self._surrogate.scaling.samples.observed[rows]
        for first in range(0, len(rows), self._batch):
            alike: dict[tuple[int, ...], dict[int, Any]] = {}
            for place, sample in enumerate(rows[first : first + self._batch].tolist(), first):
                form = self._form(sample)
                alike.setdefault(form.rows.shape, {})[place] = form
            for group in alike.values():
                places, batch = list(group), stack(list(group.values()))
                if batch.known.size:
                    objectives = ((c[places, None, :] @ batch.usage)[:, 0] + batch.known for c in (predicted, observed))
                    slopes[places] = (batch.usage @ layer(batch, *objectives)[..., None])[..., 0]
        return slopes * self._surrogate.unit
