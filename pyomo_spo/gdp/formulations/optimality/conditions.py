"""The numbers in one sample's optimality conditions: its prices, their perturbation, and its multipliers' bounds.

The *prices* are the reduced costs, and last what multiplies the known terms, in the units of a position.

**The derived bound.** Let x be optimal, with multipliers λ. For any decision z, ``cost(z) − cost(x) = Σ λ_j d_j(z)``,
where d_j is the distance of z from facet j. Some z has d_j = 1, so no multiplier passes the range of the cost. That can
be far too much, as on a long horizon, and a solver's tolerance times a loose M would swallow the perturbation. Then,
and where the decisions are unbounded, the bound is guessed from the multipliers at corners of the box.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from pyomo_spo.core.budget import Budget
from pyomo_spo.data.tables import Array
from pyomo_spo.gdp.formulations.optimality.polytope import Polytope
from pyomo_spo.gdp.frame import Frame
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.training.task import Task

# The perturbation is this many margins, as a share of the predictions at the edge of the box.
_PERTURBATION = 3.0
# It takes at most this share of the known terms, which must go on keeping the decisions bounded.
_MOST_PERTURBATION = 0.1
# The corners that are probed, for all samples together and at least for each program.
_PROBES, _LEAST_PROBES = 96, 12
# A derived bound is used up to this many times the largest probed multiplier. A guess is the second many times it.
_LOOSE, _GUESS = 8.0, 3.0
_CHUNK = 256


@dataclass(frozen=True)
class Conditions:
    """One sample. At a position its prices are ``price_rows @ position``."""

    polytope: Polytope
    price_rows: sparse.csr_array
    observed: Array
    """(r + 1,) the true prices, with which costs come in the user's units."""
    optimum: float
    spread: float
    """About how far the true costs of the decisions lie apart, known terms aside."""
    perturbation: Array
    """(r + 1,) a multiple of ``observed``: the perturbation for a margin of 1."""
    jitter: Array
    """(r + 1,) random prices of that size."""
    bounds: Array
    """(items,) on the multipliers."""
    is_derived: bool
    """Whether no bound was guessed."""


def _price_rows(frame: Frame, sample: int) -> sparse.csr_array:
    count = len(frame.coordinates.span.pivots)
    chunks = (np.eye(min(_CHUNK, count - first), count, first) for first in range(0, count, _CHUNK))
    rows = [sparse.csr_array(frame.rows(sample, chunk, np.zeros(len(chunk)))) for chunk in chunks]
    size = frame.coordinates.size
    known = sparse.csr_array(np.eye(1, size + 1, size) * frame.has_known_terms / frame.radius)
    return sparse.csr_array(sparse.vstack([*rows, known]))


def _probed(polytope: Polytope, probes: Array, sizes: Array) -> Array:
    """(items,) the largest multipliers at ``probes``, as shares of their ``sizes``. None is below the usual one."""
    solve = polytope.solver()
    seen = np.max([solve(prices)[2].sum(axis=0) / size for prices, size in zip(probes, sizes, strict=True)], axis=0)
    real = seen[seen > 1e-9 * seen.max(initial=0.0)]
    return np.maximum(seen, np.median(real) if len(real) else 1.0)


def conditions_of(task: Task, frame: Frame, samples: Sequence[int], budget: Budget) -> list[Conditions]:
    """For ``samples``, which have one program."""
    span, known, random = frame.coordinates.span, frame.has_known_terms, np.random.default_rng(samples[0])
    rows = [_price_rows(frame, sample) for sample in samples]
    observed = np.column_stack([task.samples.observed[samples] @ span.basis.T, np.full(len(samples), 1.0 * known)])
    owners = np.resize(np.arange(len(samples)), max(_LEAST_PROBES, _PROBES * len(samples) // len(task.samples)))
    corners = np.column_stack([random.choice([-1.0, 1.0], (len(owners), frame.coordinates.size)), np.ones(len(owners))])
    probes = np.array([rows[n] @ corner for n, corner in zip(owners, corners, strict=True)])

    def images_of(matrices: Matrices) -> sparse.csr_array:
        usage = matrices.usage[span.pivots] * (1 / span.scale[:, None])
        return sparse.csr_array(sparse.vstack([usage, sparse.csr_array(matrices.known[None] * known)]))

    truths = observed[:_PROBES]
    extremes = np.vstack([probes, truths * np.r_[-np.ones(len(span.pivots)), 1.0]])
    polytope = Polytope.of(task.linear_decider.program(samples[0]), images_of, truths, extremes, budget)
    widths, solve = abs(polytope.images).sum(axis=1), polytope.solver()
    reach = np.array([abs(price_rows).sum(axis=1) for price_rows in rows])
    sizes, spreads = reach[:, :-1] @ widths[:-1], abs(observed[:, :-1]) @ widths[:-1]
    usual = np.median(sizes) or sizes.max() or widths[-1] / frame.radius or 1.0
    sizes = np.maximum(sizes, usual) if known else np.where(sizes > 0, sizes, usual)
    seen, found = _probed(polytope, probes, sizes[owners]), []
    for n, truth in enumerate(observed):
        budget.check()
        factor = _PERTURBATION * sizes[n] / spreads[n] if spreads[n] else np.inf if known else 0.0
        perturbation = truth * min(factor, _MOST_PERTURBATION / frame.margin / frame.radius if known else np.inf)
        jitter = np.r_[
            random.normal(size=len(span.pivots)) * _PERTURBATION * sizes[n] / (widths[:-1].sum() or 1.0), 0.0
        ]
        derived = (reach[n] + frame.margin * (abs(perturbation) + abs(jitter))) @ widths or 1.0
        usable = polytope.is_tight & (derived <= _LOOSE * sizes[n] * seen)
        bounds = np.where(usable, derived, _GUESS * sizes[n] * seen)
        optimum, spread = truth @ polytope.images @ solve(truth)[0], spreads[n] or widths[-1] or 1.0
        found.append(
            Conditions(polytope, rows[n], truth, optimum, spread, perturbation, jitter, bounds, bool(usable.all()))
        )
    return found
