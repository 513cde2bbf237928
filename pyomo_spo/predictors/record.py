"""What a predictor remembers of its training, and the checks of later data against that."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pyomo_spo.core import VERSION
from pyomo_spo.data.dates import is_not_after, latest
from pyomo_spo.data.samples import Samples
from pyomo_spo.data.tables import Array, Columns, listing, plain_label

# So many runs of samples get a digest, and their length is chosen on so many. That of a single sample
# covers so many of its features.
_DIGESTS, _PROBED, _FEATURES = 1000, 3000, 20
# A run is this many times as long as it must be to occur only once in training, and at most so long.
_SAFETY, _LONGEST = 3, 48
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class OutsideTraining(UserWarning):
    """A feature lies far outside the values that the predictor was trained on."""


def _digests(observed: Array, starts: Array, length: int) -> Array:
    """A number for the run of ``length`` samples at each of ``starts``. The order of the columns does not matter."""
    found = np.zeros(len(starts), dtype=np.uint64)
    for step in range(length):
        with np.errstate(over="ignore"):
            bits = (observed[starts + step] + 0.0).astype(np.float32).view(np.uint32).astype(np.uint64) + _MIXER
        found = (found + ((bits ^ (bits * _MIXER >> np.uint64(29))) * _MIXER).sum(axis=1)) * _MIXER
        found ^= found >> np.uint64(31)
    return found >> np.uint64(16)


def _run_length(observed: Array) -> int:
    """How many samples in a row are enough not to recur by chance. 0 if the values repeat too much."""
    for length in (2**k for k in range(int(math.log2(_LONGEST // _SAFETY)) + 1) if 2**k <= len(observed)):
        if len(set(_digests(observed, np.arange(len(observed) - length + 1), length))) > len(observed) - length:
            return 1 if length == 1 and _has_many_digits(observed).all() else _SAFETY * length
    return 0


def _has_many_digits(rows: Array) -> Array:
    """Flags on the ``rows`` that alone will not recur by chance."""
    return np.asarray((abs(rows - rows.round(6)) > 0).sum(axis=1) > 1)


def _with_features(observed: Array, features: Mapping[str, Array]) -> Array:
    """Each sample's ``observed`` values beside some features of its first family. A layer may lack the first rows."""
    first = next(iter(features.values()))
    return np.hstack([observed[len(observed) - len(first) :], first.reshape(len(first), -1)[:, :_FEATURES]])


def _some_digests(rows: Array, starts: Array, length: int) -> str:
    """Those of evenly spaced ``starts``, in 12 hexadecimal digits each."""
    picks = np.unique(np.linspace(0, len(starts) - 1, min(len(starts), _DIGESTS)).astype(int))
    return "".join(f"{digest:012x}" for digest in _digests(rows, starts[picks], length).tolist())


def _in_known_runs(rows: Array, digests: str, length: int) -> Array:
    """Flags on the ``rows`` within a run of that ``length`` which has one of the ``digests``."""
    flags, starts = np.zeros(len(rows), dtype=bool), np.arange(len(rows) - length + 1)
    known = np.array([int(digests[k : k + 12], 16) for k in range(0, len(digests), 12)], dtype=np.uint64)
    flags[(starts[np.isin(_digests(rows, starts, length), known)][:, None] + np.arange(length)).ravel()] = True
    return flags


def _plain(label: Any) -> Any:
    label = plain_label(label)
    return label if label is None or isinstance(label, str | int) else str(label)


@dataclass(frozen=True)
class Record:
    """All of it is plain data, as JSON holds them."""

    figures: dict[str, Any]
    ranges: dict[str, list[list[Any]]]
    """By family, for each feature: its least and its greatest value, and whether it took more than two."""
    run_length: int
    digests: str
    """Of runs of observed values."""
    single_digests: str = ""
    """Of single samples with their features, which are known again in any order."""
    latest: list[Any] = field(default_factory=list)
    """If the rows' labels are dates, the latest in each way to read them."""

    @classmethod
    def of(cls, features: Mapping[str, Array], samples: Samples, model: str, **figures: float | None) -> Record:
        """For the (..., p) ``features`` of each family, and the fingerprint of the ``model``. Gaps are passed over."""
        ranges = {}
        for name, values in features.items():
            flat = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
            low, high = np.fmin.reduce(flat), np.fmax.reduce(flat)
            between = ((flat > low) & (flat < high)).any(axis=0)
            ranges[name] = [
                [a, b, bool(c)] for a, b, c in zip(*np.nan_to_num([low, high]).tolist(), between, strict=True)
            ]
        first, last = (None, None) if samples.index is None else (_plain(samples.index[n]) for n in (0, -1))
        length = _run_length(samples.observed[:_PROBED])
        digests = _some_digests(samples.observed, np.arange(len(samples) - length + 1 if length else 0), length)
        rows = _with_features(samples.observed, features)
        singles = "" if length == 1 else _some_digests(rows, np.flatnonzero(_has_many_digits(rows)), 1)
        finite = {name: float(x) if x is not None and math.isfinite(x) else None for name, x in figures.items()}
        known = {"samples": len(samples), "first": first, "last": last, **finite, "version": VERSION, "model": model}
        return cls(known, ranges, length, digests, singles, [*map(_plain, latest(samples.index))])

    def as_dict(self, labels: Mapping[str, Columns]) -> dict[str, Any]:
        """As the user sees it, with the features' ``labels`` in each family."""
        ranges: dict[Hashable, Any] = {
            name: {label: (low, high) for label, (low, high, _) in zip(labels[name].labels, rows, strict=True)}
            for name, rows in self.ranges.items()
        }
        return {**self.figures, "ranges": {**ranges.pop("", {}), **ranges}}

    def warn_if_outside(self, features: Mapping[str, Array], labels: Mapping[str, Columns]) -> None:
        """Name the features with a value that is further outside their range than that is wide."""
        faults = []
        for name, values in features.items():
            flat = values.reshape(math.prod(values.shape[:-1]), values.shape[-1])
            if not flat.size:
                continue
            low, high, varies = np.array(self.ranges[name], dtype=float).T
            beyond = np.fmax(np.fmax(low - flat, flat - high), -np.inf)
            for k in np.flatnonzero((beyond.max(axis=0) > high - low) & (varies > 0)).tolist():
                feature = f"{labels[name].labels[k]!r}" + (f" of {name}" if name else "")
                faults.append(
                    f"feature {feature} is {flat[beyond[:, k].argmax(), k]:g} (was {low[k]:g} to {high[k]:g})"
                )
        if faults:
            warnings.warn(
                f"Far outside the range of training: {listing(faults, 3)}. Check the units, or train again.",
                OutsideTraining,
                stacklevel=4,
            )

    def seen(self, samples: Samples, features: Mapping[str, Array]) -> Array | None:
        """(N,) flags on the ``samples`` that training had, by their values or dates. None if neither can tell."""
        by_date = is_not_after(samples.index, self.latest)
        if by_date is None and not (self.digests or self.single_digests):
            return None
        flags = _in_known_runs(samples.observed, self.digests, self.run_length)
        flags |= _in_known_runs(_with_features(samples.observed, features), self.single_digests, 1)
        return flags if by_date is None else flags | by_date
