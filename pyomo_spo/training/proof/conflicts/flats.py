"""The subspaces in which conflicts are short.

A conflict has one literal more than its rank. Where each cost has weights of its own, the literals along one line span
only as many dimensions as there are features. A *flat* is the literals along a line, or along the lines of a plane.
Its conflicts make far stronger cuts than those of the whole space, and its LP is tiny.
"""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from pyomo_spo.data.tables import Array
from pyomo_spo.kernels.layouts import indices
from pyomo_spo.kernels.proof.arrays import Flats
from pyomo_spo.training.proof.conflicts.store import LiteralStore

# Planes are sought among up to this many lines.
_FEW_LINES = 30
# A unit vector this near a subspace lies in it. A mistake only loses cuts.
_WITHIN = 1e-9


class Levels(NamedTuple):
    """The flats of the lines, then those of the planes, and last the whole space."""

    flats: Flats
    numbers: list[Array]
    """Those of the flats of each kind."""
    ranks: Array
    """The largest rank that each flat's exact vectors can have."""


class FlatFinder:
    """Sorts the literals of a ``store`` into flats."""

    def __init__(self, store: LiteralStore) -> None:
        self.store, self.instance = store, store.instance
        self._shapes: dict[tuple[int, ...], tuple[int, Array]] = {}
        self._planes: dict[tuple[int, ...], set[tuple[int, ...]]] = {}
        self.work = 0.0

    def levels(self) -> Levels:
        """The flats as the store now stands. A flat needs more literals than its rank, and less rank than the space."""
        store, size = self.store, self.instance.space.size
        rank = self.instance.space.coordinates.rank_bound(self.instance.count, 1)
        along: dict[int, Array] = {}
        if rank < size:
            order = np.argsort(store.lines, kind="stable")
            lines, firsts, counts = np.unique(store.lines[order], return_index=True, return_counts=True)
            some = np.flatnonzero((lines >= 0) & (counts > 2))
            along = {int(lines[i]): order[firsts[i] : firsts[i] + counts[i]] for i in some}
        in_lines: list[tuple[Array, int, Array]] = []
        in_planes: list[tuple[Array, int, Array]] = []
        for key in [*((line,) for line in along), *sorted(self._planes_among(along))]:
            literals = np.concatenate([along[line] for line in key])
            if len(literals) <= rank:
                continue
            flat_rank, axes = self._shape(key, along)
            if len(axes) and flat_rank < min(size, len(literals)):
                (in_lines if len(key) == 1 else in_planes).append((literals, flat_rank, axes))
        kinds = in_lines, in_planes, [(np.arange(len(store)), size, np.arange(size))]
        members, ranks, coordinates = zip(*itertools.chain(*kinds), strict=True)
        numbers = np.split(indices(np.arange(len(ranks))), np.cumsum([len(kind) for kind in kinds[:-1]]))
        self.work += 2e-4 + 1e-7 * len(store) + 1e-5 * len(along)
        return Levels(Flats(*_joined(members), *_joined(coordinates)), numbers, np.array(ranks))

    def _planes_among(self, along: dict[int, Array]) -> set[tuple[int, ...]]:
        """The planes that hold three lines or more. With only two, they would hold no further conflict."""
        lines = tuple(along)
        if not 2 < len(lines) <= _FEW_LINES:
            return set()
        if lines not in self._planes:
            samples, chosen, rivals = self.store.rows[:, [literals[0] for literals in along.values()]]
            vectors = self.instance.images(samples, rivals)[0] - self.instance.images(samples, chosen)[0]
            vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), _WITHIN)
            axes = np.linalg.qr(vectors[list(itertools.combinations(range(len(lines)), 2)),].swapaxes(1, 2))[0]
            inside = np.linalg.norm(vectors - vectors @ axes @ axes.swapaxes(1, 2), axis=2) < _WITHIN
            self._planes[lines] = {tuple(itertools.compress(lines, flags)) for flags in inside if flags.sum() > 2}
            self.work += 1e-5 * len(inside)
        return self._planes[lines]

    def _shape(self, lines: tuple[int, ...], along: dict[int, Array]) -> tuple[int, Array]:
        """A bound on the rank of these ``lines`` over all samples, and coordinates that tell their vectors apart."""
        if lines not in self._shapes:
            instance, rows = self.instance, self.store.rows[:, [along[line][0] for line in lines]]
            rank, axes = self.store.certifier.rank_bound(rows, instance.count), np.zeros(0, dtype=int)
            if rank < instance.space.size:
                # A few random mixes of the rows span what all of them do.
                samples, random = np.arange(instance.count), np.random.default_rng(0)
                sketch = sum(
                    random.normal(size=(rank, len(samples)))
                    @ instance.rows(samples, np.full_like(samples, chosen), np.full_like(samples, rival))
                    for chosen, rival in rows[1:].T
                )
                triangle, order = qr(sketch, pivoting=True, mode="r")
                axes = order[: np.count_nonzero(abs(np.diag(triangle)) > _WITHIN * abs(triangle).max(initial=0.0))]
                self.work += 2e-4 + 1e-8 * len(lines) * len(samples) * instance.space.size
            self._shapes[lines] = rank, axes
        return self._shapes[lines]


def _joined(lists: tuple[Array, ...]) -> tuple[Array, Array]:
    return indices(np.cumsum([0, *map(len, lists)])), indices(np.concatenate(lists))
