"""How the decisions of a sample differ: the covariance of their reduced usage and, last, their known terms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.coordinates import Span

# A few decisions show only some of the directions in which they differ, so all others get this share of the spread.
_UNSEEN = 0.05


class Spread(Protocol):
    """A covariance over r + 1 dimensions."""

    def times(self, costs: Array) -> Array:
        """(N, r + 1) ``costs`` times the covariance."""

    def draw(self, random: np.random.Generator, count: int) -> Array:
        """(count, r + 1) normal directions with this covariance."""


@dataclass(frozen=True)
class FullSpread:
    """A covariance that is held whole."""

    covariance: Array

    def times(self, costs: Array) -> Array:
        return costs @ self.covariance

    def draw(self, random: np.random.Generator, count: int) -> Array:
        values, axes = np.linalg.eigh(self.covariance)
        return random.normal(size=(count, len(values))) * np.sqrt(np.maximum(values, 0.0)) @ axes.T


@dataclass(frozen=True)
class EvenSpread:
    """For many costs: the variance ``usage`` in every direction of a sparse span, and ``known`` in the known terms."""

    span: Span
    usage: float
    known: float

    def times(self, costs: Array) -> Array:
        return np.column_stack([self.usage * self.span.orthogonal(costs[:, :-1]), self.known * costs[:, -1]])

    def draw(self, random: np.random.Generator, count: int) -> Array:
        reduced = self.span.orthogonal(random.normal(size=(count, self.span.basis.shape[1])) @ self.span.basis.T)
        return np.column_stack([np.sqrt(self.usage) * reduced, np.sqrt(self.known) * random.normal(size=count)])


def spread_among(span: Span, centred: Array) -> Spread:
    """From some decisions (N, K, r + 1) of each sample, less their mean."""
    flat = centred.reshape(-1, centred.shape[2])
    variances = np.einsum("ij,ij->j", flat, flat).astype(float) / len(flat)
    usage, known = float(variances[:-1].mean()) or 1.0, float(variances[-1])
    if span.is_sparse:
        return EvenSpread(span, usage, known)
    unseen = _UNSEEN * np.diag(np.r_[np.full(len(variances) - 1, usage), known])
    return FullSpread((flat.T @ flat).astype(float) / len(flat) + unseen)
