"""The user's bounds on weights, intercepts and predictions, and the trust region, read into a ``Region``."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from scipy import sparse

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns, is_pandas, listing
from pyomo_spo.predictors.extremes import extreme_predictions
from pyomo_spo.predictors.layouts.families import Families
from pyomo_spo.predictors.layouts.layout import Layout
from pyomo_spo.predictors.region import Region

_SIDES = ("lower", "upper")
_KEYS = {"coef_bounds": "feature", "intercept_bounds": "cost", "prediction_bounds": "cost"}


def _named(data: Any) -> Mapping[Any, Any]:
    """The parts of a mapping, a Series or a named tuple, by label. Other things have none."""
    if hasattr(data, "_asdict"):
        return data._asdict()
    return dict(data.items()) if isinstance(data, Mapping) or is_pandas(data, "Series") else {}


def _pair(option: str, key: Hashable, pair: Any) -> tuple[float, float]:
    form = f"Pass (lower, upper), or {option}={{{_KEYS[option]}: (lower, upper)}}, with None for an open side."
    sides = pair.tolist() if isinstance(pair, np.ndarray) else pair
    if (named := _named(pair)).keys() == set(_SIDES):
        sides = [named[side] for side in _SIDES]
    two = isinstance(sides, tuple | list) and len(sides) == 2
    if not (two and all(side is None or isinstance(side, numbers.Real) for side in sides)):
        raise InputError(f"{option} gives {pair!r} for {key!r}. {form}")
    low, high = (end if side is None else float(side) for side, end in zip(sides, (-np.inf, np.inf), strict=True))
    if not (low <= high and low < np.inf and high > -np.inf):
        raise InputError(f"{option} gives {pair!r} for {key!r}, which no number satisfies. {form}")
    return low, high


def _feature(layout: Layout, key: Hashable) -> int | None:
    """A feature by its label or, unless the labels are numbers themselves, by its position."""
    features = layout.feature_columns
    if isinstance(key, numbers.Integral) and not any(isinstance(label, numbers.Number) for label in features.labels):
        features = features if features.find(key) is not None else Columns.of(range(len(features)))
    return features.find(key)


def _in_families(layout: Families, key: Hashable) -> Iterator[Array]:
    """The weights of a family, of what ``(family, ...)`` names in it, or of a feature in every family that has it."""
    whole = key if isinstance(key, tuple) else (key,)
    for name, family in layout.families.items():
        if whole == (name,):
            yield family.coef.ravel()
        elif whole[0] == name or whole[0] not in layout.families:
            inner = whole[1:] if whole[0] == name else whole
            with suppress(InputError):
                yield np.ravel(family.coef[find_weights(family.layout, inner if inner[1:] else inner[0], "")])


def find_weights(layout: Layout, key: Hashable, what: str) -> tuple[Any, ...]:
    """The index into ``coef`` of a feature's weights, or of the one weight that ``(cost, feature)`` names."""
    if isinstance(layout, Families):
        if found := list(_in_families(layout, key)):
            return (np.concatenate(found),)
    elif (feature := _feature(layout, key)) is not None:
        return ..., feature
    elif isinstance(key, tuple) and len(key) > 1 and not layout.shared:
        cost, feature = layout.costs.find(key[0] if len(key) == 2 else key[:-1]), _feature(layout, key[-1])
        if cost is not None and feature is not None:
            return cost, feature
    single = "" if layout.shared else "; or (cost, feature) for a single weight"
    known = listing(layout.feature_columns.labels)
    raise InputError(f"{what} names {key!r}, which is no feature. Name one of {known}{single}.")


def _find_costs(layout: Layout, key: Hashable, option: str) -> Any:
    """The position of a cost, or the positions of a component's costs."""
    if (cost := layout.costs.find(key)) is not None:
        return [cost]
    if isinstance(key, tuple) and key[1:] and key[0] in (parts := layout.parts()):
        family, positions = parts[key[0]]
        if (cost := family.costs.find(key[1:] if key[2:] else key[1])) is not None:
            return positions[[cost]]
    if found := [i for i, name in enumerate(layout.costs.names) if name.startswith(f"{key}[")]:
        return found
    known = listing(layout.costs.labels)
    raise InputError(f"{option} names {key!r}, which is no cost. Name one of {known}, or a whole Param.")


def _read_sides(layout: Layout, option: str, bounds: Any) -> Array:
    """(2, ...) what ``option`` allows each entry of ``coef``, or each cost."""
    find = find_weights if option == "coef_bounds" else _find_costs
    shape = layout.coef_shape if option == "coef_bounds" else (len(layout.costs),)
    lower, upper = sides = np.array([np.full(shape, -np.inf), np.full(shape, np.inf)])
    named = _named(bounds)
    if bounds is not None and not isinstance(bounds, Mapping) and all(np.ndim(pair) == 0 for pair in named.values()):
        lower[...], upper[...] = _pair(option, f"every {_KEYS[option]}", bounds)
        return sides
    for key, pair in named.items():
        (low, high), place = _pair(option, key, pair), find(layout, key, option)
        lower[place], upper[place] = np.maximum(lower[place], low), np.minimum(upper[place], high)
        if (lower > upper).any():
            raise InputError(f"{option} for {key!r} contradict those given before it. Widen one of them.")
    return sides


@dataclass(frozen=True)
class Restrictions:
    """The options of these names, as the user gave them."""

    coef_bounds: Any = None
    intercept_bounds: Any = None
    prediction_bounds: Any = None

    def binding(self, layout: Layout) -> list[str]:
        """The names of the options that give some finite bound."""
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        return [name for name, bounds in given.items() if np.isfinite(_read_sides(layout, name, bounds)).any()]

    def _on_intercepts(self, layout: Layout) -> Array:
        lower, upper = _read_sides(layout, "intercept_bounds", self.intercept_bounds)
        if not layout.intercepts:
            if (lower > 0).any() or (upper < 0).any():
                raise InputError("intercept_bounds rule out 0, and intercept is False. Leave one of the two out.")
            return np.zeros((2, 0))
        sides = Region.free(layout.intercepts).bounds
        np.maximum.at(sides[0], layout.intercept_of, lower)
        np.minimum.at(sides[1], layout.intercept_of, upper)
        if (sides[0] > sides[1]).any():
            raise InputError(
                "intercept_bounds contradict each other for costs that share an intercept. Widen them, or pass "
                "intercept='per_cost'."
            )
        return sides

    def region(self, layout: Layout, samples: Samples, others: Sequence[Layout] = ()) -> Region:
        """The allowed weights. The predictions are bounded for the samples of ``layout`` and of ``others``."""
        on_coef = _read_sides(layout, "coef_bounds", self.coef_bounds).reshape(2, -1)
        bounds = np.hstack([on_coef, self._on_intercepts(layout)])
        sides = _read_sides(layout, "prediction_bounds", self.prediction_bounds)
        if not (np.isfinite(bounds).any() or np.isfinite(sides).any()):
            return Region.free(layout.size)
        region = Region.box(bounds, layout.natural_sizes(samples.observed))
        if not np.isfinite(sides).any():
            return region
        every = replace(layout, features=np.concatenate([part.features for part in (layout, *others)]))
        rows, costs = extreme_predictions(every, sides)
        names = ["coef_bounds"] * layout.coef_size + ["intercept_bounds"] * layout.intercepts
        names += ["prediction_bounds"] * len(rows)
        region = replace(region, rows=every.entries(rows, costs), sides=sides[:, costs], names=names)
        region.rows.eliminate_zeros()
        region.check()
        return region


def within_trust_region(layout: Layout, samples: Samples, region: Region, start: Array, radius: float) -> Region:
    """The part of ``region`` where each standardised weight is within ``radius`` times their typical size of ``start``.

    The intercepts are standardised too, as the predictions at the features' mean, and so get rows and not bounds.
    """
    coef = layout.split(start)[0]
    means = layout.absorbed_mean(layout.features, np.full(len(samples), 1 / len(samples)))
    spread = np.sqrt(((layout.features - means) ** 2).mean(axis=tuple(range(layout.features.ndim - 1))))
    # Slopes of zero have no size of their own, and then the costs' spread stands in.
    reach = radius * (np.sqrt(np.mean((coef * spread) ** 2)) if coef.any() else samples.observed.std())
    widths = np.broadcast_to(np.divide(reach, spread, out=np.zeros(len(spread)), where=spread > 0), coef.shape)
    widths = np.r_[widths.ravel(), np.full(layout.intercepts, np.inf)]
    bounds = np.array([np.maximum(start - widths, region.bounds[0]), np.minimum(start + widths, region.bounds[1])])
    if (bounds[0] > bounds[1]).any():
        raise InputError("No predictor within trust_region of start meets coef_bounds. Widen either.")
    rows = layout.intercept_rows(means)
    sides = np.hstack([region.sides, rows @ start + [[-reach], [reach]]])
    names = ["trust_region"] * layout.size + [*region.names[layout.size :]] + ["trust_region"] * len(rows)
    stacked = sparse.csr_array(sparse.vstack([region.rows, sparse.csr_array(rows)]))
    return Region(bounds, stacked, sides, layout.natural_sizes(samples.observed), names)
