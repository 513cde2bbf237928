"""Search on a smoothed regret: the argmin becomes a softmin, whose temperature is lowered step by step."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize

from pyomo_spo.core.budget import Budget, enforced
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.space import Space, push
from pyomo_spo.training.search.spread import Spread

Kernel = Callable[[Array, Array], tuple[float, Array]]
"""From reduced costs (N, r + 1), the multiplier last, and temperatures (N,): the expected regret, and its slopes."""

# A sample's temperature follows the spread of its own scores, so that none is drowned by the others, and by this
# share the point's length, so that a choice between only two decisions has a slope too.
_COMMON_SHARE = 0.25
# Passing an inequality by one temperature costs this many times the smoothed regret.
_INEQUALITY_STIFFNESS = 0.5
# Noisy descent: the momentum, and the noise of a step beside its length.
_MOMENTUM, _NOISE = 0.5, 1.5
# Lower logits weigh nothing, and their exponentials would be slow subnormal numbers.
_LOWEST_LOGIT = -40.0
# Estimating a metric takes cubic time and cannot be interrupted: half a second at this size. Beyond, there is none.
_LARGEST_METRIC = 1000
# A search by solver calls alone has noisy gradients, and on more coordinates a metric only amplifies the noise.
_LARGEST_SOLVER_METRIC = 200
# Its rows are made from about this many values at a time.
_METRIC_VALUES = 1 << 23


def softmin_slopes(logits: Array, regrets: Array) -> float:
    """The total expected regret under ``logits`` (K, N), which are overwritten by its slopes."""
    logits -= logits.max(axis=0)
    weights = np.exp(np.maximum(logits, _LOWEST_LOGIT, out=logits), out=logits)
    weights /= weights.sum(axis=0)
    expected = np.einsum("kn,kn->n", weights, regrets)
    weights *= regrets - expected
    return float(expected.sum(dtype=float))


@dataclass(frozen=True)
class Smoothed:
    """The smoothed regret on a ``space``. It works on a *position* y, for the point ``metric @ y``."""

    space: Space
    kernel: Kernel | None
    """None where only the metric is wanted."""
    spread: Spread
    metric: Array | sparse.csr_array
    """Makes a step of the position move the scores alike in every direction."""
    lengths: Array
    """(N,) the squared spread of each sample's scores at a typical position of unit length."""
    inequalities: Array
    """The space's, as unit rows on a position."""
    work: float
    """Work units for one evaluation."""

    @classmethod
    def of(cls, space: Space, kernel: Kernel | None, spread: Spread, work: float, by_solver: bool = False) -> Smoothed:
        """Choose the metric from a sample of the directions in which decisions differ."""
        random, size, count = np.random.default_rng(0), space.size, len(space.coordinates.layout.features)
        metric, inequalities = sparse.csr_array(sparse.eye(size)), space.inequalities
        if size <= (_LARGEST_SOLVER_METRIC if by_solver else _LARGEST_METRIC):
            directions = spread.draw(random, 8 * size + 200)[:, :-1]
            samples = random.integers(count, size=len(directions))
            parts = np.array_split(np.arange(len(samples)), 1 + directions.size * size // _METRIC_VALUES)
            rows = np.vstack([space.rows(samples[k], directions[k], np.zeros(len(k))) for k in parts])
            rows = rows[:, : space.whitened]
            rows /= np.linalg.norm(rows, axis=1, keepdims=True) + np.finfo(float).tiny
            metric, work = np.eye(size), work + 1e-9 * size**2
            if rows.any():
                values, axes = np.linalg.eigh(rows.T @ rows)
                metric[: len(axes), : len(axes)] = axes / np.sqrt(values / values.mean() + 0.03) @ axes.T
                inequalities = inequalities @ metric
        lengths = np.zeros(count)
        for position in random.normal(size=(16, size)):
            enforced().check()
            costs = space.costs(metric @ position / np.linalg.norm(position))
            lengths += (spread.times(costs) * costs).sum(axis=1) / 16
        inequalities = inequalities / np.linalg.norm(inequalities, axis=1, keepdims=True)
        return cls(
            space,
            kernel,
            spread,
            metric,
            np.where(lengths > 0, lengths, 1.0),
            inequalities,
            work + 1e-9 * inequalities.size,
        )

    def take(self, samples: Array) -> Smoothed:
        """The same metric for ``samples`` alone, which need a kernel of their own."""
        return replace(self, space=self.space.take(samples), kernel=None, lengths=self.lengths[samples])

    def evaluate(self, position: Array, temperature: float) -> tuple[float, Array]:
        """The smoothed regret and its gradient. Neither depends on the position's length, but for scale."""
        assert self.kernel is not None
        costs = self.space.costs(self.metric @ position)
        pull = self.spread.times(costs)
        common = _COMMON_SHARE * self.lengths
        squares = (pull * costs).sum(axis=1) + common * max(float(position @ position), np.finfo(float).eps)
        value, slopes = self.kernel(costs, temperature * np.sqrt(squares))
        # Heating a sample is the same as shrinking its costs.
        shrink = (slopes * costs).sum(axis=1) / squares
        gradient = self.space.pullback(slopes - shrink[:, None] * pull) @ self.metric
        return value, gradient - (shrink @ common) * position

    def position(self, point: Array) -> Array:
        """The position of unit length that stands for ``point``."""
        position = np.linalg.solve(self.metric, point) if isinstance(self.metric, np.ndarray) else point
        return position / (np.linalg.norm(position) or 1.0)

    def towards(self, point: Array, target: Array, radius: float) -> Array:
        """The point at most ``radius`` from ``point`` on the way to ``target``, as positions of unit length."""
        here, step = self.position(point), self.position(target) - self.position(point)
        return self.metric @ (here + step * min(1.0, radius / (float(np.linalg.norm(step)) or 1.0)))

    def descend(
        self, point: Array, temperature: float, steps: int, budget: Budget, pull: float = 0.0
    ) -> tuple[Array, float]:
        """Up to ``steps`` of L-BFGS at one temperature: the point reached, and the work.

        Moving a unit of length away from ``point`` costs ``pull`` times the smoothed regret there. Breaking an
        inequality is penalised in the same way, and the point is moved back into the cone at the end.
        """
        position, inequalities = self.position(point), self.inequalities
        typical = self.evaluate(position, temperature)[0] if pull or len(inequalities) else 0.0

        # L-BFGS takes a first step of unit length, so lengths are counted in temperatures.
        def objective(scaled: Array) -> tuple[float, Array]:
            value, gradient = self.evaluate(scaled * temperature, temperature)
            away, beyond = scaled * temperature - position, np.minimum(inequalities @ scaled, 0.0)
            penalty = pull * away @ away + _INEQUALITY_STIFFNESS * beyond @ beyond
            slope = pull * temperature * away + _INEQUALITY_STIFFNESS * beyond @ inequalities
            return value + typical * float(penalty), gradient * temperature + 2 * typical * slope

        def watch(_: Array) -> None:
            if not budget.left:
                raise StopIteration

        found = minimize(
            objective,
            position / temperature,
            jac=True,
            method="L-BFGS-B",
            callback=watch,
            options={"maxiter": steps, "maxls": 6, "maxcor": 20, "ftol": 1e-6, "gtol": 1e-12},
        )
        reached = self.space.admit(self.metric @ found.x)
        return point if reached is None else reached, 5e-4 + found.nfev * (self.work + 1e-4)

    def drift(self, point: Array, temperatures: Array, random: np.random.Generator) -> Iterator[Array]:
        """Noisy descent, which crosses low ridges: one step for each of ``temperatures``, yielding the point."""
        position, momentum, power = self.position(point), np.zeros(len(point)), 0.0
        for step, temperature in enumerate(temperatures.tolist(), 1):
            gradient = self.evaluate(position, temperature)[1]
            momentum = _MOMENTUM * momentum + (1 - _MOMENTUM) * gradient
            power += max(0.01, 1 / step) * (gradient @ gradient - power)
            noise = random.normal(size=len(point)) * (_NOISE / np.sqrt(len(point)))
            position = position + 0.5 * temperature * (noise - momentum / (np.sqrt(power) or 1.0))
            position = push(self.inequalities, push(self.inequalities, position))
            position /= np.linalg.norm(position) or 1.0
            yield self.metric @ position
