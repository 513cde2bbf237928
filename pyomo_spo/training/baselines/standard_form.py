"""A relaxation as equations on non-negative variables, which an interior-point method needs."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.training.baselines.relaxation import Relaxation

# A limit that the other constraints enforce to within this, on rows of unit length, is redundant.
_IMPLIED = 1e-9


@dataclass(frozen=True)
class StandardForm:
    """Minimise ``(c @ usage + known) · x`` subject to ``rows @ x = sides`` and ``x ≥ 0``."""

    rows: Array
    sides: Array
    usage: Array
    known: Array


def _ceilings(rows: Array, sides: Array) -> Array:
    """The upper bounds that ``rows @ x ≤ sides`` implies for x ≥ 0, through its rows without a negative entry."""
    packing = (rows >= 0).all(axis=1)
    rows, sides = rows[packing], sides[packing, None]
    return np.divide(sides, rows, out=np.full(rows.shape, np.inf), where=rows > 0).min(axis=0, initial=np.inf)


def standard_form(relaxation: Relaxation) -> StandardForm:
    """Shift, mirror or split each variable, and give a slack to each inequality that is not plainly redundant."""
    count = len(relaxation.known)
    (low, lower), (high, upper) = (np.split(side, [count]) for side in (relaxation.lower, relaxation.upper))
    mirrored, split = np.isinf(low) & np.isfinite(high), np.flatnonzero(np.isinf(low) & np.isinf(high))
    origin = np.where(mirrored, high, np.where(np.isinf(low), 0.0, low))
    sources, signs = np.r_[np.arange(count), split], np.r_[np.where(mirrored, -1.0, 1.0), -np.ones(len(split))]
    rows, taken, equal = relaxation.rows[:, sources] * signs, relaxation.rows @ origin, lower >= upper
    equations, targets, widths = rows[equal], (upper - taken)[equal], (high - low)[sources]

    limits, sides = np.vstack([rows[~equal], -rows[~equal]]), np.r_[(upper - taken)[~equal], (taken - lower)[~equal]]
    implied = _ceilings(np.vstack([equations, -equations]), np.r_[targets, -targets])
    reach = np.multiply(limits, np.minimum(widths, implied), out=np.zeros(limits.shape), where=limits > 0).sum(axis=1)
    needed = reach > sides + _IMPLIED
    capped = np.minimum(implied, _ceilings(limits[needed], sides[needed])) > widths + _IMPLIED
    limits, sides = np.vstack([limits[needed], np.eye(len(sources))[capped]]), np.r_[sides[needed], widths[capped]]

    # Each slack is measured against its side, so that a loose limit leaves it near 1, where the method starts.
    scale = np.maximum(abs(sides), 1.0)
    slacks = len(sides)
    matrix = np.block([[equations, np.zeros((len(equations), slacks))], [limits / scale[:, None], np.eye(slacks)]])
    objective = np.pad(np.vstack([relaxation.usage, relaxation.known])[:, sources] * signs, ((0, 0), (0, slacks)))
    # Part of the objective is constant on the feasible set. Left in, it would reward the early stop's infeasibility.
    basis = np.linalg.qr(matrix.T)[0]
    objective -= objective @ basis @ basis.T
    return StandardForm(matrix, np.r_[targets, sides / scale], objective[:-1], objective[-1])
