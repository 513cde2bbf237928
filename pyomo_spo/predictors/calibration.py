"""Make predictions look like costs, by changing only the scale and the directions that change no decision."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.least_squares import least_squares
from pyomo_spo.predictors.presolve import RegionSpace
from pyomo_spo.predictors.space import Space

# The scale never falls below this share of the one that would match the costs' spread, so it stays positive.
_LEAST_SCALE = 0.1
# With more weights, the projection on a region takes gigabytes. Only their scale is then fitted.
_MOST_WEIGHTS = 4000


def calibrate(space: Space, samples: Samples, layout: Layout, weights: Array) -> Array:
    """The least-squares predictor among the allowed ones that rank all decisions as ``weights`` do."""
    span, trained = space.coordinates.span, weights[: layout.size]
    deciding = trained - layout.fit_idle(replace(samples, observed=layout.predict(trained)), span)
    offset = layout.fit_idle(samples, span)
    roots = np.sqrt(samples.shares)[:, None]
    predicted = (roots * layout.predict(deciding)).ravel()
    wanted = (roots * (samples.observed - layout.predict(offset))).ravel()
    size = np.linalg.norm(predicted)
    scale = least = 1.0
    if not space.has_known_terms and size and wanted.any():
        least = float(_LEAST_SCALE * np.linalg.norm(wanted) / size)
        scale = max(predicted @ wanted / size**2, least)
    best = np.r_[scale * deciding + offset, scale * weights[layout.size :]]
    if not isinstance(space, RegionSpace):
        return best
    region = space.region
    if region.contains(best):
        return region.repair(best)
    nearest = None
    if region.size <= _MOST_WEIGHTS:
        target = np.r_[least_squares(layout, samples.observed, samples.shares), best[layout.size :]]
        directions = np.column_stack([np.r_[weights, 1.0], space.idle_directions()])
        nearest = region.nearest(target, layout.gram(samples.shares), directions, min(least, 1.0))
    if nearest is not None:
        return nearest
    return region.repair(scale * weights) if region.contains(scale * weights) else weights
