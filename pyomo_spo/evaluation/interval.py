"""A confidence interval for the mean of a series whose neighbours may be correlated.

The variance of the mean is that of the series at the lowest frequencies. Each of its first ν cosine waves estimates
it independently, so the mean over their root mean square has Student's distribution with ν degrees of freedom
(Lazarus, Lewis, Stock and Watson, "HAR inference: recommendations for practice", 2018).
"""

from __future__ import annotations

import math

import numpy as np
from scipy.fft import dct
from scipy.special import stdtrit

from pyomo_spo.data.tables import Array

LEVEL = 0.95
# Their rule for ν, as a factor on N^(2/3).
_WAVES = 0.4
# A persistent series is flat only at lower frequencies: each wave needs this many effectively independent samples.
_SAMPLES_PER_WAVE = 3.0


def half_width(series: Array) -> float:
    """Of the interval around the mean of ``series`` (N,), which is in the order of time. Infinite for one sample."""
    count, centred = len(series), series - series.mean()
    if count < 2 or not centred.any():
        return math.inf if count < 2 else 0.0
    correlation = max(float(centred[1:] @ centred[:-1] / (centred @ centred)), 0.0)
    independent = count * (1 - correlation) / (1 + correlation)
    waves = int(np.clip(min(_WAVES * count ** (2 / 3), independent / _SAMPLES_PER_WAVE), 1, count - 1))
    variance = np.mean(dct(centred, norm="ortho")[1 : waves + 1] ** 2)
    return float(stdtrit(waves, (1 + LEVEL) / 2) * np.sqrt(variance / count))
