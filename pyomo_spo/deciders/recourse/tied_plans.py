"""The worst of the plans that tie at a forecast.

The cost after a linear recourse is convex in what is committed, so it is greatest at a vertex of the tied plans' hull.
That hull is known only through a solver, which finds its farthest point in any direction. So its span is found first,
and then it is grown until no facet has a point beyond it. Parts of the model that no tied variable joins are searched
apart. An integer recourse is not convex, so all integer points of the hull are tried. Where the hull is too large for
either, or is continuous before an integer recourse, the worst plan is out of reach.

A search is a generator that yields its questions. Those of all samples are then answered in one batch.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, QhullError

from pyomo_spo.core.budget import enforced
from pyomo_spo.core.tolerances import SOLVER_NOISE
from pyomo_spo.data.tables import Array
from pyomo_spo.lp.matrices import Matrices

FARTHEST, COST, EXCESS = range(3)
"""What can be asked of a sample, for each of some (committed,) vectors: the tied plan that is farthest in that
direction; that plan's cost after recourse; and its excess over the optimum at the forecast."""

# Values that differ by less than this share of their size, or by the noise in the plan's largest, are the same.
_SAME = 1e-9
# In a hull of unit width, a point that is this near to a facet or a span lies on it.
_FLAT = 1e-7
# A hull is grown while the upper bound theorem keeps its facets below this, and so many integer points are tried.
_MOST_FACETS, _MOST_POINTS = 2e6, 20_000
# Past this dimension, each facet takes far longer.
_LOW_DIMENSION = 6
# The least and the most solves that a search may take. That limit falls with the square of the integers past a few.
_SOLVES, _FEW_INTEGERS = (8, 20_000), 3

T = TypeVar("T")


class Question(NamedTuple):
    """About the sample in ``row``."""

    kind: int
    row: int
    vectors: Array


Search = Generator[list[Question], list[Array], T]


def differ(plans: Array, others: Array) -> Array:
    """Flags on the values that differ by more than rounding."""
    sizes = np.maximum(abs(plans), abs(others))
    return np.asarray(
        abs(plans - others) > _SAME * sizes + SOLVER_NOISE * sizes.max(axis=-1, keepdims=True, initial=0.0)
    )


def _together(searches: Sequence[Search[T]]) -> Search[list[T]]:
    """Run ``searches`` side by side."""
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        asked = {}
        for number, reply in replies.items():
            enforced().check()
            try:
                asked[number] = searches[number].send(reply)
            except StopIteration as end:
                results[number] = end.value
        if not asked:
            return [results[number] for number in range(len(searches))]
        answers = iter((yield list(itertools.chain(*asked.values()))))
        replies = {number: list(itertools.islice(answers, len(questions))) for number, questions in asked.items()}


def answered(searches: Sequence[Search[T]], answer: Callable[[int, Array, Array], Array]) -> list[T]:
    """The results of ``searches``. ``answer`` takes a kind of question, and the row and the vector of each."""
    every = _together(searches)
    try:
        questions = next(every)
        while True:
            answers: dict[int, Array] = {}
            for kind in {question.kind for question in questions}:
                of_kind = {place: question for place, question in enumerate(questions) if question.kind == kind}
                counts = [len(question.vectors) for question in of_kind.values()]
                rows = np.repeat([question.row for question in of_kind.values()], counts)
                found = answer(kind, rows, np.vstack([question.vectors for question in of_kind.values()]))
                answers.update(zip(of_kind, np.split(found, np.cumsum(counts)[:-1]), strict=True))
            questions = every.send([answers[place] for place in range(len(questions))])
    except StopIteration as end:
        return list(end.value)


class Parts:
    """Splits the tied variables of a two-stage ``outline`` into those that no row joins, directly or through others.

    Attributes
    ----------
    effects : (effects, committed)
        All that the recourse sees of a plan.
    max_solves : int
        About how many solves may go into the span of a sample's tied plans, and into each part.
    """

    def __init__(self, outline: Matrices, committed: Array, uncertain: Array, effects: sparse.csr_array) -> None:
        self._outline, self._committed, self._uncertain = outline, committed, uncertain
        self.integer, self.effects = outline.integer[committed], effects
        integers = int(outline.integer.sum())
        self.max_solves = int(np.clip(_SOLVES[1] * (_FEW_INTEGERS / max(integers, 1)) ** 2, *_SOLVES))
        self._known: dict[bytes, list[tuple[Array, bool]]] = {}

    def of(self, varying: Array) -> list[tuple[Array, bool]]:
        """For flags on the committed variables that differ: each part's among them, and if its recourse is linear."""
        if (key := varying.tobytes()) not in self._known:
            outline, moving = self._outline, np.ones(len(self._outline.known), dtype=bool)
            moving[self._uncertain], moving[self._committed] = False, varying
            links = sparse.csr_matrix(outline.row_sizes @ sparse.diags(1.0 * moving))
            labels = connected_components(links.T @ links)[1]
            searched = moving & outline.integer
            searched[self._committed] = False
            part_of = labels[self._committed]
            self._known[key] = [
                (np.flatnonzero(varying & (part_of == label)), label not in labels[searched])
                for label in np.unique(part_of[varying])
            ]
        return self._known[key]


def _axes(points: Array) -> tuple[Array, Array]:
    """Orthonormal rows that span the differences among ``points``, and the rows that complete them."""
    _, singular, axes = np.linalg.svd(np.linalg.qr(points - points[0], mode="r"))
    rank = int((singular > _FLAT).sum())
    return axes[:rank], axes[rank:]


def _distinct(points: Array) -> Array:
    return points[np.sort(np.unique((points / _FLAT).round() + 0.0, axis=0, return_index=True)[1])]


def worst_plan(row: int, plans: Array, parts: Parts) -> Search[Array | None]:
    """The worst tied plan of a sample, from some tied ``plans`` (K, committed) that differ. None if out of reach."""
    random, rank = np.random.default_rng(0), 0
    while True:
        varying = np.asarray(differ(plans, plans[:1]).any(axis=0))
        widths = np.ptp(plans[:, varying], axis=0)
        span, across = _axes(plans[:, varying] / widths)
        if len(span) <= rank:
            break
        if len(plans) > parts.max_solves:
            return None
        rank, directions = len(span), random.normal(size=(len(span), len(varying)))
        directions[:, varying] = random.normal(size=(rank, len(across))) @ across / widths
        plans = np.vstack([plans, *(yield [Question(FARTHEST, row, np.vstack([directions, -directions]))])])
    worst, pieces = plans[0].copy(), parts.of(varying)
    found = yield from _together([_Part(row, plans, places, convex, parts).worst() for places, convex in pieces])
    for (places, _), values in zip(pieces, found, strict=True):
        if values is None:
            return None
        worst[places] = values
    return worst


class _Part:
    """The tied values of the committed variables at ``places``. A *point* holds them, and the rest stay as they are."""

    def __init__(self, row: int, plans: Array, places: Array, convex: bool, parts: Parts) -> None:
        self._row, self._base, self._places, self._convex = row, plans[0], places, convex
        self._integer = parts.integer[places]
        self._max_solves = parts.max_solves
        widths = np.ptp(plans[:, places], axis=0)
        self._widths = np.where(widths > 0, widths, widths.max())
        # A convex cost needs only the hull of the effects, which may have far fewer dimensions.
        self._effects = parts.effects[:, places].toarray() if convex else np.eye(len(places))
        self._points = plans[:0, places]
        self._add(plans[:, places])

    def _add(self, points: Array) -> None:
        every = np.vstack([self._points, points])
        keys = ((every - every[0]) / self._widths / _FLAT).round() + 0.0
        self._points = every[np.sort(np.unique(keys, axis=0, return_index=True)[1])]

    def _ask(self, kind: int, vectors: Array) -> Search[Array]:
        others = np.zeros_like(self._base) if kind == FARTHEST else self._base
        whole = np.tile(others, (len(vectors), 1))
        whole[:, self._places] = vectors
        (found,) = yield [Question(kind, self._row, whole)]
        return found if found.ndim == 1 else found[:, self._places]

    def worst(self) -> Search[Array | None]:
        """The worst point, or None if it is out of reach."""
        if not (self._convex or self._integer.all()) or not (yield from self._grow_hull()):
            return None
        if not self._convex and (np.ptp(self._points, axis=0) > 1).any():
            if (inside := self._integer_points()) is None:
                return None
            self._add(inside[(yield from self._ask(EXCESS, inside)) == 0])
        costs = yield from self._ask(COST, self._points)
        return self._points[costs.argmax()]

    def _grow_hull(self) -> Search[bool]:
        """Whether every vertex was found."""
        origin, seen = self._points[0], self._points @ self._effects.T
        confirmed, solves = set[bytes](), 0
        widths = np.ptp(seen, axis=0)
        if not (moving := widths > _SAME * (abs(self._effects) @ abs(self._points).max(axis=0))).any():
            return True
        span = _axes(seen[:, moving] / widths[moving])[0] / widths[moving] @ self._effects[moving]
        while (facets := _facets((self._points - origin) @ span.T)) is not None:
            fresh = np.array([key.tobytes() not in confirmed for key in (facets / _FLAT).round() + 0.0])
            if not fresh.any():
                return True
            solves += fresh.sum()
            if solves > self._max_solves:
                break
            normals, offsets = facets[fresh, :-1] @ span, facets[fresh, -1]
            found = yield from self._ask(FARTHEST, normals)
            beyond = ((found - origin) * normals).sum(axis=1) + offsets > _FLAT
            if not beyond.any():
                return True
            confirmed.update(key.tobytes() for key in (facets[fresh][~beyond] / _FLAT).round() + 0.0)
            self._add(found[beyond])
        return False

    def _integer_points(self) -> Array | None:
        """All integer points that may tie too, or None if they are too many."""
        lower, upper = self._points.min(axis=0), self._points.max(axis=0)
        span = _axes(self._points / self._widths)[0] * self._widths
        # The values of these variables settle the others.
        free = linalg.qr(span / self._widths**2, mode="r", pivoting=True)[1][: len(span)]
        if np.log(upper - lower + 1)[free].sum() > math.log(min(_MOST_POINTS, 20 * self._max_solves)):
            return None
        grid = np.array(list(itertools.product(*map(np.arange, lower[free], upper[free] + 1))))
        found = self._points[0] + (grid - self._points[0, free]) @ np.linalg.solve(span[:, free], span)
        whole = found.round().clip(lower, upper)
        return whole[(abs(found - whole) <= _FLAT * self._widths).all(axis=1)]


def _facets(points: Array) -> Array | None:
    """(facets, k + 1) with ``normal · point + offset ≤ 0`` on the hull of ``points`` (K, k). None if too many."""
    count, rank = points.shape
    if rank == 1:
        return np.array([[1.0, -points.max()], [-1.0, points.min()]])
    most = _MOST_FACETS * min(1.0, _LOW_DIMENSION / rank) ** 6
    if 2 * math.comb(count - (rank + 1) // 2, rank // 2) <= most or count == rank + 1:
        with suppress(QhullError):
            return _distinct(ConvexHull(points, qhull_options="Qt Qx Q12").equations)
    return None
