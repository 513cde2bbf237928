"""The regret along a line through the weights, where each sample takes the least-scoring of a few decisions.

Scores are linear along the line, so a sample changes its decision only at the corners of their lower envelope.
"""

from __future__ import annotations

import math

from pyomo_spo.kernels.layouts import Array
from pyomo_spo.kernels.running import inlined, kernel


@inlined
def _least(scores: Array, slopes: Array, begin: int, end: int, step: float) -> int:
    found, least = begin, math.inf
    for k in range(begin, end):
        if scores[k] + step * slopes[k] < least:
            found, least = k, scores[k] + step * slopes[k]
    return found


@kernel
def walk_lines(
    starts: Array, regrets: Array, scores: Array, slopes: Array, lines: Array, totals: Array, steps: Array
) -> None:
    """Move along one line after another, each time to a point on a grid that is drawn by its regret.

    Parameters
    ----------
    starts, regrets, scores
        Where each sample's decisions begin, their regrets, and their scores, which follow the moves. Of equal scores
        the first wins. The scores beyond the last sample's are inequalities, which stay at least 0.
    slopes : (lines, scores)
    lines : (lines, 4)
        The grid's spacing, the temperature, and two random numbers in [0, 1).
    totals
        Room for the regret at each point of a grid.
    steps : (lines, 3)
        Is given the step that was taken, the step of least regret, and that regret.
    """
    points = len(totals)
    for line in range(len(lines)):
        rates, spacing, here = slopes[line], lines[line, 0], int(lines[line, 2] * points)
        first, last = 0, points - 1
        for k in range(starts[-1], len(scores)):
            room = int(min(max(scores[k], 0.0) / (abs(rates[k]) * spacing + 1e-300), points))
            first, last = (max(first, here - room), last) if rates[k] > 0 else (first, min(last, here + room))
        for point in range(points):
            totals[point] = 0.0
        for n in range(len(starts) - 1):
            begin, end = starts[n], starts[n + 1]
            chosen = _least(scores, rates, begin, end, (first - here) * spacing)
            final = _least(scores, rates, begin, end, (last - here) * spacing)
            totals[first] += regrets[chosen]
            while rates[final] < rates[chosen]:
                corner, following = math.inf, final
                for k in range(begin, end):
                    if rates[k] < rates[chosen] and (scores[k] - scores[chosen]) / (rates[chosen] - rates[k]) < corner:
                        corner, following = (scores[k] - scores[chosen]) / (rates[chosen] - rates[k]), k
                point = here + math.ceil(min(corner / spacing, points))
                totals[min(max(point, first), last)] += regrets[following] - regrets[chosen]
                chosen = following
        best, mass = first, 0.0
        for point in range(first + 1, last + 1):
            totals[point] += totals[point - 1]
            best = point if totals[point] < totals[best] else best
        steps[line, 1], steps[line, 2] = (best - here) * spacing, totals[best]
        for point in range(first, last + 1):
            totals[point] = mass = mass + math.exp((steps[line, 2] - totals[point]) / lines[line, 1])
        while first < last and totals[first] <= lines[line, 3] * mass:
            first += 1
        steps[line, 0] = step = (first - here) * spacing
        for k in range(len(scores)):
            scores[k] += step * rates[k]
