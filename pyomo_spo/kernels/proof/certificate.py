"""The check that rounding cannot have changed the signs of a linear dependence.

Let the exact rows be dependent, and within ``error`` of the computed ones. Take unit multipliers under which the
computed rows sum to a ``residual``. They are within (residual + error) / σ of an exact dependence, where σ is the
exact rows' last singular value but one. If each is larger than that, the exact multipliers are positive too.
"""

from __future__ import annotations

import math

from pyomo_spo.kernels.dense import add, clear, dot, scale, square
from pyomo_spo.kernels.layouts import Array
from pyomo_spo.kernels.running import kernel


@kernel
def check_signs(
    vectors: Array, errors: Array, starts: Array, sets: Array, rounding: float, room: Array, sure: Array
) -> None:
    """Flag as ``sure`` each set of rows ``sets[starts[i]:starts[i + 1]]`` whose multipliers are surely positive.

    ``errors`` bounds the error of each of the unit ``vectors``, and ``room`` is (2, size + 2, size + 1).
    """
    size, axes, inverse = vectors.shape[1], room[0], room[1]
    for i in range(len(starts) - 1):
        rows = sets[starts[i] : starts[i + 1]]
        count, error, norm = len(rows), 0.0, 0.0
        sure[i] = False
        if count < 2 or count > size + 1:
            continue
        # Gram and Schmidt: ``inverse[r]`` mixes the rows into the axis r, and the last mixes them into nearly nothing.
        for r in range(count):
            error += square(errors[rows[r]])
            scale(axes[r], 1.0, vectors[rows[r]], size)
            clear(inverse[r], count)
            inverse[r, r] = 1.0
            for earlier in range(r):
                part = dot(axes[r], axes[earlier], size)
                add(axes[r], -part, axes[earlier], size)
                add(inverse[r], -part, inverse[earlier], earlier + 1)
            if r < count - 1:
                factor = 1 / math.sqrt(dot(axes[r], axes[r], size))
                scale(axes[r], factor, axes[r], size)
                scale(inverse[r], factor, inverse[r], count)
                norm += dot(inverse[r], inverse[r], count)
        multipliers, residual, least = inverse[count - 1], axes[count], math.inf
        length = math.sqrt(dot(multipliers, multipliers, count))
        clear(residual, size)
        for r in range(count):
            add(residual, multipliers[r] / length, vectors[rows[r]], size)
            least = min(least, multipliers[r] / length)
        error = 2 * math.sqrt(error) + rounding * count * size
        # All rows but the last have no singular value below the reciprocal of their inverse's Frobenius norm.
        singular = 1 / math.sqrt(norm) - error
        sure[i] = singular > 0 and least * singular > 2 * (math.sqrt(dot(residual, residual, size)) + error)
