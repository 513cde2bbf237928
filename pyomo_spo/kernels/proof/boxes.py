"""The least regret within each of a few boxes of the point."""

from __future__ import annotations

import math

from pyomo_spo.kernels.dense import add, clear
from pyomo_spo.kernels.layouts import Array
from pyomo_spo.kernels.running import inlined, kernel

# A decision is tested against the winners at the boxes' middles, up to this many for a group.
_RIVALS = 12


@inlined
def _drop_beaten(score: Array, rival: Array, reach: float, live: Array) -> None:
    for b in range(len(live)):
        live[b] &= not score[b] - rival[b] > reach


@kernel
def bound_boxes(
    table: tuple[Array, ...], entries: Array, middles: Array, half: Array, scores: Array, live: Array, totals: Array
) -> None:
    """For the boxes ``middles ± half``, find the decisions that a rival beats everywhere, and sum the regrets.

    Parameters
    ----------
    table
        For every decision of every group: the vector that gives its score, the rounding in that, its regret, and its
        group.
    entries
        The decisions in question, group by group.
    middles : (size, boxes)
    scores : (the largest group + 2, boxes)
        Workspace.
    live : (entries, boxes)
        Output: flags on the decisions that may win.
    totals : (2, boxes)
        Output: the least regret of those, and that of the winners at the middle, summed over the groups.
    """
    vectors, noise, regrets, groups = table
    size, boxes = middles.shape
    least, winners, begin = scores[-1], scores[-2], 0
    clear(totals[0], boxes)
    clear(totals[1], boxes)
    while begin < len(entries):
        count = 0
        while begin + count < len(entries) and groups[entries[begin + count]] == groups[entries[begin]]:
            score = scores[count]
            clear(score, boxes)
            for i in range(size):
                add(score, vectors[entries[begin + count], i], middles[i], boxes)
            for b in range(boxes):
                lower = count == 0 or score[b] < least[b]
                least[b], winners[b] = score[b] if lower else least[b], count if lower else winners[b]
                live[begin + count, b] = True
            count += 1
        rivals = 0
        for r in range(count):
            wins, rival = 0, entries[begin + r]
            for b in range(boxes):
                wins += winners[b] == r
                totals[1, b] += regrets[rival] * (winners[b] == r)
            if count > _RIVALS // 2 + 1 and (rivals == _RIVALS or not wins):
                continue
            rivals += 1
            for k in range(count):
                entry = entries[begin + k]
                reach = noise[entry] + noise[rival]
                for i in range(size):
                    reach += abs(vectors[entry, i] - vectors[rival, i]) * half[i]
                _drop_beaten(scores[k], scores[r], reach, live[begin + k])
        for k in range(count):
            for b in range(boxes):
                regret = regrets[entries[begin + k]] if live[begin + k, b] else math.inf
                least[b] = regret if k == 0 else min(least[b], regret)
        add(totals[0], 1.0, least, boxes)
        begin += count
