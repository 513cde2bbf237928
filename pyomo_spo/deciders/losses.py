"""Losses with gradients in the forecast, for samples whose optima and last bases are kept from call to call."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from pyomo_spo.core.options import number, one_of
from pyomo_spo.data.tables import Array, Columns
from pyomo_spo.deciders.decider import Decider, refuse_nonlinear
from pyomo_spo.deciders.linear import LinearDecider, as_linear
from pyomo_spo.deciders.perturbation import Perturbation

KINDS = "spo+", "smooth", "perturbed"
# An entry's noise is at least this share of its size, where its forecasts are exact.
_LEAST_NOISE = 1e-3


def read_kind(kind: object, smoothing: object, *, is_linear: bool) -> tuple[str, float]:
    """The user's ``kind``, by default the one that suits the decider; and the ``smoothing``."""
    name = one_of("kind", KINDS[0 if is_linear else 2] if kind is None else kind, KINDS)
    if name == "spo+" and not is_linear:
        refuse_nonlinear("kind='spo+'", "Leave kind= out, or pass kind='smooth'.")
    return name, number("smoothing", smoothing, high=1.0)


class Loss:
    """For the samples of ``decider``. Their ``observed`` values (N, d) may be filled in until their first use."""

    def __init__(self, decider: Decider, observed: Array, costs: Columns, kind: str | None, smoothing: float) -> None:
        self.decider, self.observed, self._costs = decider, observed, costs
        self._kind, self._width = read_kind(kind, smoothing, is_linear=isinstance(decider, LinearDecider))
        self._is_known, self._optimal = np.zeros(len(observed), dtype=bool), np.empty((len(observed), len(costs) + 1))
        self.random = np.random.default_rng(0)

    def _optima(self, rows: Array) -> Array:
        """For SPO+ the images of the best decisions, and else their values in the last column."""
        if len(new := rows[~self._is_known[rows]]):
            if self._kind == "spo+":
                decider = as_linear(self.decider)
                self._optimal[new] = decider.images(decider.optima(self.observed[new], new), new)
            else:
                self._optimal[new, -1] = self.decider.take(new).optimal_value(self.observed[new])
            self._is_known[new] = True
        return self._optimal[rows]

    def __call__(self, forecasts: Array, rows: Array) -> tuple[Array, Array]:
        """The (M,) losses and their (M, d) gradients, for the ``forecasts`` of the samples ``rows``."""
        if self._kind == "spo+":
            return as_linear(self.decider).spo_plus(forecasts, self.observed[rows], self._optima(rows), rows)
        if self._kind == "smooth":
            return self.decider.smoothed_regret(forecasts, self.observed[rows], self._width, rows)
        return self._perturbed(forecasts, rows) if len(rows) else (np.zeros(0), np.zeros(forecasts.shape))

    @cached_property
    def _relaxed(self) -> Decider:
        return self.decider.relaxed() or self.decider

    def _perturbed(self, forecasts: Array, rows: Array) -> tuple[Array, Array]:
        """The regret under noise of the size of the errors. A MILP's slopes are the mean of two estimates."""
        decider, observed, temperature = self.decider, self.observed[rows], 2 * self._width
        inside, sizes = forecasts.clip(*decider.domains.bounds), np.sqrt(np.mean(observed**2, axis=0))
        least = _LEAST_NOISE * np.where(sizes > 0, sizes, sizes.max() or 1.0)
        spreads = np.maximum(np.sqrt(np.mean((inside - observed) ** 2, axis=0)), least)
        noise = [
            Perturbation(each, self.observed, spreads, self._costs, self.random) for each in (self._relaxed, decider)
        ]
        costs, slopes = np.zeros(0), np.zeros(forecasts.shape)
        if self._relaxed.has_some_slopes:
            (costs, slopes), other = (noise[0].by_bases(inside, rows, temperature) for _ in range(2))
            costs, slopes = (costs + other[0]) / 2, (slopes + other[1]) / 2
        if not decider.has_slopes or decider.without_slopes.any():
            costs, differences = noise[1].by_differences(inside, rows, temperature)
            has_both = self._relaxed.has_some_slopes & ~decider.without_slopes & (not decider.has_slopes)
            slopes = (slopes + differences) / (1 + has_both)
        regrets = np.maximum(costs - self._optima(rows)[:, -1], 0.0)
        # A forecast beyond its domain is only drawn back in.
        return regrets, np.where((forecasts - inside) * slopes < 0, 0.0, slopes)
