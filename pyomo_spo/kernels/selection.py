"""Choosing the cheapest few items of each group, by partitioning and without sorting.

*Groups* are a (groups, 4) array: where each begins and ends among the items, and the least and the most to choose.
An item costs ``priced + known``, and the two are compared apart, so that a large one hides nothing of the other.
"""

from __future__ import annotations

from pyomo_spo.kernels.layouts import Array
from pyomo_spo.kernels.running import inlined, kernel, routine


@inlined
def _partition(
    order: Array, begin: int, end: int, priced: Array, known: Array, level: float, base: float, rule: tuple[float, ...]
) -> tuple[int, int]:
    """Arrange a run of ``order`` into the items that cost less than ``level + base``, tie with it, and cost more."""
    tolerance, least, most, rounding = rule
    place = begin
    while place < end:
        j = order[place]
        gap, size = (priced[j] - level) + (known[j] - base), abs(priced[j]) + abs(level)
        allowance = min(max(tolerance, least * size), most * size) + rounding * (size + abs(known[j] - base))
        if gap < -allowance:
            order[place], order[begin] = order[begin], j
            begin, place = begin + 1, place + 1
        elif gap > allowance:
            end -= 1
            order[place], order[end] = order[end], j
        else:
            place += 1
    return begin, end


@routine
def _narrow(
    order: Array, begin: int, end: int, fewest: int, most: int, priced: Array, known: Array, rule: tuple[float, ...]
) -> tuple[int, int, int, int]:
    """Of a run of ``order``, the items up to some place from ``fewest`` to ``most`` are to be chosen.

    Returns the same four places for the items that tie, with the cheaper ones moved before them.
    """
    gains, ties = _partition(order, begin, end, priced, known, 0.0, 0.0, rule)
    if gains < most and ties > fewest:
        return gains, ties, max(fewest, gains), min(most, ties)
    cut, turn = most if gains >= most else fewest, 1
    begin, end = (begin, gains) if gains >= most else (ties, end)
    while begin < cut < end:
        # The pivot is pseudo-random, so that sorted costs are no worst case.
        turn = turn * 48271 % 2147483647
        pivot = order[begin + turn % (end - begin)]
        cheaper, dearer = _partition(order, begin, end, priced, known, priced[pivot], known[pivot], rule)
        if cheaper < cut < dearer:
            return cheaper, dearer, cut, cut
        begin, end = (begin, cheaper) if cut <= cheaper else (dearer, end)
    return cut, cut, cut, cut


@kernel
def choose(
    groups: Array,
    priced: Array,
    known: Array,
    rule: tuple[float, ...],
    second: Array,
    second_known: Array,
    order: Array,
    chosen: Array,
) -> None:
    """Set to 1 the cheapest choice in ``chosen`` (N, items); among ties by ``rule``, the cheapest under ``second``.

    ``priced`` is (N, items), and ``second`` has a row for each sample or one for all. ``order`` is workspace.
    """
    exact = 0.0, 0.0, 0.0, 0.0
    for n in range(len(priced)):
        for j in range(len(order)):
            order[j] = j
        tie_costs = second[min(n, len(second) - 1)]
        for g in range(len(groups)):
            start, stop = groups[g, 0], groups[g, 1]
            run = _narrow(order, start, stop, start + groups[g, 2], start + groups[g, 3], priced[n], known, rule)
            end = _narrow(order, run[0], run[1], run[2], run[3], tie_costs, second_known, exact)[2]
            for place in range(start, end):
                chosen[n, order[place]] = 1.0
