"""The mean length of a diagram's paths, each weighted by exp(-energy), and its gradient.

Weights pass the range of a float, so each is held as ``mantissa × 2 ** exponent``. A node then needs no exponential
and no logarithm, and the processor takes several samples at once.
"""

from __future__ import annotations

import math

import numpy as np

from pyomo_spo.kernels.compiling import inlined, kernel
from pyomo_spo.kernels.layouts import LANES, Array, Table

# A chance below 2 to this power counts as that, and a smaller mass as none. Subnormal numbers would be slow.
_LEAST_EXPONENT, _LEAST_MASS = -90.0, 1e-100
# Added to a whole number, this leaves the exponent field of that power of two in a float's lowest bits.
_BIAS = 2.0**52 + 1023
_SERIES = tuple(math.log(2) ** k / math.factorial(k) for k in reversed(range(15)))


@inlined
def _whole_power(exponent: float) -> float:
    bits = np.float64(max(exponent, _LEAST_EXPONENT) + _BIAS).view(np.int64)
    return np.int64(bits << 52).view(np.float64)


@inlined
def _fractional_power(exponent: float) -> float:
    total = 0.0
    for coefficient in _SERIES:
        total = total * exponent + coefficient
    return total


@kernel
def mean_lengths(
    targets: Array,
    labels: Array,
    terms: Table,
    energies: Array,
    lengths: Array,
    nodes: Array,
    arcs: Array,
    means: Array,
) -> None:
    """Write the mean lengths into ``means`` (N,), and their gradients in ``energies`` over those.

    A label's energy and length are its ``terms`` (labels, d + 1) times ``energies`` and ``lengths``, both (d + 1, N).
    N is a multiple of LANES. ``nodes`` and ``arcs`` are room for a WEIGHT for each node and each label.
    """
    starts, places, values = terms
    for begin in range(0, len(means), LANES):
        for label in range(len(arcs)):
            arc = arcs[label]
            for lane in range(LANES):
                arc.exponent[lane] = arc.length[lane] = arc.slope[lane] = 0.0
            for k in range(starts[label], starts[label + 1]):
                energy, length, value = energies[places[k], begin:], lengths[places[k], begin:], values[k]
                for lane in range(LANES):
                    arc.exponent[lane] -= value / math.log(2) * energy[lane]
                    arc.length[lane] += value * length[lane]
            for lane in range(LANES):
                whole = np.floor(arc.exponent[lane])
                arc.mantissa[lane], arc.exponent[lane] = _fractional_power(arc.exponent[lane] - whole), whole
        for lane in range(LANES):
            nodes[0].mantissa[lane], nodes[0].exponent[lane], nodes[0].length[lane] = 1.0, 0.0, 0.0
        # Upwards: the weight and the mean length below each node, the chance of its first arc, and the rate at which
        # that mean falls with the energy of the first arc.
        for node in range(1, len(nodes)):
            own, first, second = nodes[node], nodes[targets[0, node]], nodes[targets[1, node]]
            to_first, to_second = arcs[labels[0, node]], arcs[labels[1, node]]
            for lane in range(LANES):
                one = first.exponent[lane] + to_first.exponent[lane]
                other = second.exponent[lane] + to_second.exponent[lane]
                exponent = max(one, other)
                one = first.mantissa[lane] * to_first.mantissa[lane] * _whole_power(one - exponent)
                total = one + second.mantissa[lane] * to_second.mantissa[lane] * _whole_power(other - exponent)
                mean, chance, large = second.length[lane] + to_second.length[lane], one / total, total > 256.0
                excess = chance * (first.length[lane] + to_first.length[lane] - mean)
                own.mantissa[lane] = total * (1 / 256 if large else 1.0)
                own.exponent[lane] = exponent + (8.0 if large else 0.0)
                own.length[lane], own.chance[lane], own.slope[lane] = mean + excess, chance, excess * (1 - chance)
                own.mass[lane] = own.rate[lane] = 0.0
        for lane in range(LANES):
            means[begin + lane], nodes[-1].mass[lane] = nodes[-1].length[lane], 1.0
        # Downwards: the chance that the path passes each node, and its derivative.
        for node in range(len(nodes) - 1, 0, -1):
            own = nodes[node]
            for side in range(2):
                target, arc, sign = nodes[targets[side, node]], arcs[labels[side, node]], 1.0 - 2 * side
                for lane in range(LANES):
                    chance, live = side + sign * own.chance[lane], own.mass[lane] > _LEAST_MASS
                    rate = own.rate[lane] * chance - sign * own.mass[lane] * own.slope[lane] if live else 0.0
                    target.mass[lane] += own.mass[lane] * chance if live else 0.0
                    target.rate[lane] += rate
                    arc.slope[lane] += rate
        for i in range(len(energies)):
            for lane in range(LANES):
                energies[i, begin + lane] = 0.0
        for label in range(len(arcs)):
            for k in range(starts[label], starts[label + 1]):
                gradient, value = energies[places[k], begin:], values[k]
                for lane in range(LANES):
                    gradient[lane] += value * arcs[label].slope[lane]
