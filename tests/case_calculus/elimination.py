"""The operators that compare values: casemin and casemax, and the min and max over a symbol."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from case_calculus.case_functions import Calculus, Leaf, Literal, NonlinearTest
from case_calculus.expression import Expression
from case_calculus.pruning import prune

_UNDECIDED = Leaf(Expression.symbol(-1))
"""Marks a comparison that no linear test settles. It is an error only if some point reaches it."""


def casemin(calculus: Calculus, f: int, g: int) -> int:
    """The pointwise minimum. Annotations follow their values, and f wins a tie."""

    def lesser(a: Leaf, b: Leaf) -> int:
        first, second = calculus.leaf(a.value, a.annotations), calculus.leaf(b.value, b.annotations)
        if isinstance(a.value, Expression) and isinstance(b.value, Expression):
            return _compare(calculus, a.value - b.value, first, second)
        return first if a.value == -inf or b.value == inf else second

    result = prune(calculus, calculus.apply("casemin", lesser, f, g))
    if _UNDECIDED in calculus.leaves(result):
        raise NonlinearTest
    return result


def casemax(calculus: Calculus, f: int, g: int) -> int:
    """The pointwise maximum. Annotations follow their values, and f wins a tie."""
    return calculus.negate(casemin(calculus, calculus.negate(f), calculus.negate(g)))


def minimise(calculus: Calculus, f: int, symbol: int) -> int:
    """The infimum of f over a symbol, annotated with the minimiser, or with the open end at which it is approached."""
    f = prune(calculus, calculus.annotate(f))
    if symbol in calculus.domains:
        values = map(Expression.number, calculus.domains[symbol])
        return _casemin_of(calculus, (calculus.annotate(calculus.substitute(f, {symbol: v}), v) for v in values))
    pieces = [_interval(calculus, path, leaf, symbol) for path, leaf in calculus.partitions(f) if leaf.value != inf]
    convexity = _convexity(calculus, f, symbol)
    if convexity is None or not all(piece.lowers and piece.uppers for piece in pieces):
        return _casemin_of(calculus, (_minimise_interval(calculus, piece, symbol) for piece in pieces))
    result = _minimise_convex(calculus, f, pieces, symbol)
    calculus.memo("convexity")[prune(calculus, calculus.annotate(result))] = convexity
    return result


def maximise(calculus: Calculus, f: int, symbol: int) -> int:
    """The supremum over a symbol, annotated. Here minus infinity marks what is infeasible."""
    return calculus.negate(minimise(calculus, calculus.negate(f), symbol))


def _compare(calculus: Calculus, difference: Expression, first: int, second: int) -> int:
    """``first`` where ``difference ≤ 0`` and ``second`` elsewhere, written with linear tests only."""
    if difference.degree <= 1:
        return calculus.where(difference, first, second)
    integers = [s for monomial, _ in difference.terms if len(monomial) > 1 for s in monomial if s in calculus.domains]
    if integers:
        result = None
        for value in map(Expression.number, reversed(calculus.domains[integers[0]])):
            case = _compare(calculus, difference.substitute({integers[0]: value}), first, second)
            result = case if result is None else calculus.where(Expression.symbol(integers[0]) - value, case, result)
        return first if result is None else result
    if (factors := difference.factors()) is None:
        return calculus.leaf(_UNDECIDED.value)
    a, b = factors
    otherwise = calculus.where(a, first, calculus.where(b, first, second))
    return calculus.where(a, calculus.where(-b, first, second), otherwise, strict=True)


def _casemin_of(calculus: Calculus, functions: Iterable[int]) -> int:
    result = calculus.infinity
    for f in functions:
        result = casemin(calculus, result, f)
    return result


@dataclass(frozen=True)
class _Interval:
    """One partition, as an interval of one symbol. Each bound comes with whether it is strict.

    ``others`` are the conditions that do not involve the symbol, and ``slope`` is the value's derivative in it.
    """

    others: list[Literal]
    lowers: list[tuple[Expression, bool]]
    uppers: list[tuple[Expression, bool]]
    leaf: Leaf
    slope: Expression


def _interval(calculus: Calculus, path: tuple[Literal, ...], leaf: Leaf, symbol: int) -> _Interval:
    slope = leaf.value.divide(symbol)[0] if isinstance(leaf.value, Expression) else Expression()
    if symbol in slope.symbols:
        raise NonlinearTest
    piece = _Interval([], [], [], leaf, slope)
    for literal in path:
        form, strict = calculus.constraint(literal)
        if symbol in form.symbols:
            side = piece.uppers if form.divide(symbol)[0].constant > 0 else piece.lowers
            side.append((form.root(symbol), strict))
        else:
            piece.others.append(literal)
    return piece


def _where_nonempty(calculus: Calculus, piece: _Interval, f: int, *, wide: bool = False) -> int:
    """f where the interval holds a point, or more than one if ``wide``, and infinity elsewhere."""
    for lower, open_below in piece.lowers:
        for upper, open_above in piece.uppers:
            f = calculus.where(lower - upper, f, calculus.infinity, strict=wide or open_below or open_above)
    for test, outcome in reversed(piece.others):
        f = calculus.branch(test, f, calculus.infinity) if outcome else calculus.branch(test, calculus.infinity, f)
    return f


def _ends(calculus: Calculus, piece: _Interval) -> tuple[int, int]:
    """The lower and the upper end of the interval."""
    lower = calculus.negate(_casemin_of(calculus, (calculus.leaf(-bound) for bound, _ in piece.lowers)))
    return lower, _casemin_of(calculus, (calculus.leaf(bound) for bound, _ in piece.uppers))


def _at(calculus: Calculus, f: int, symbol: int, position: int) -> int:
    """f at a position of the symbol, annotated with that position."""
    return calculus.compose(calculus.annotate(f, Expression.symbol(symbol)), symbol, position)


def _minimise_interval(calculus: Calculus, piece: _Interval, symbol: int) -> int:
    """The minimum over one partition: the sign of the slope picks an end (Jeong et al., 2022, Lemma 5.1)."""
    value = calculus.leaf(piece.leaf.value)
    lower, upper = (_at(calculus, value, symbol, end) for end in _ends(calculus, piece))
    flat = (
        upper if piece.uppers else lower if piece.lowers else _at(calculus, value, symbol, calculus.leaf(Expression()))
    )
    falling, rising = (
        end if bounds else calculus.leaf(-inf) for end, bounds in ((upper, piece.uppers), (lower, piece.lowers))
    )
    not_rising = calculus.where(piece.slope, falling, flat, strict=True)
    return _where_nonempty(calculus, piece, calculus.where(piece.slope, not_rising, rising))


def _convexity(calculus: Calculus, f: int, symbol: int) -> tuple[Expression, frozenset[int]] | None:
    """A proof that f is convex in the symbol, or None: the objective it came from, and the symbols minimised over.

    One closed partition is convex in any symbols that do not multiply each other, and stays so as they are
    minimised out. The symbols returned include this one.
    """
    convexity = calculus.memo("convexity").get(f)
    if convexity is None:
        feasible = [(path, leaf) for path, leaf in calculus.partitions(f) if leaf.value != inf]
        if len(feasible) != 1 or any(calculus.constraint(literal)[1] for literal in feasible[0][0]):
            return None
        convexity = feasible[0][1].value, frozenset()
    objective, symbols = convexity[0], convexity[1] | {symbol}
    if not isinstance(objective, Expression) or any(sum(s in symbols for s in m) > 1 for m, _ in objective.terms):
        return None
    return objective, symbols


def _minimise_convex(calculus: Calculus, f: int, pieces: list[_Interval], symbol: int) -> int:
    """The minimum of a convex function: where it starts to rise, or else at the upper end of its domain.

    This compares slopes and positions only. Comparing the values of two pieces can need a nonlinear test.
    """
    starts, ends = [], []
    for piece in pieces:
        lower, upper = _ends(calculus, piece)
        rising = calculus.where(piece.slope, calculus.infinity, lower)
        # The slope of a piece that is a single point says nothing about the function.
        starts.append(_where_nonempty(calculus, piece, rising, wide=True))
        ends.append(_where_nonempty(calculus, piece, calculus.negate(upper)))

    def position(start: Leaf, end: Leaf) -> int:
        return calculus.leaf(-end.value if start.value == inf and end.value != inf else start.value)

    best = prune(
        calculus, calculus.apply("position", position, _casemin_of(calculus, starts), _casemin_of(calculus, ends))
    )
    return prune(calculus, _at(calculus, f, symbol, best))
