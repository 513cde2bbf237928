"""A confidence interval for the mean of a series whose neighbours may be correlated.

The variance of the mean is that of the series at the lowest frequencies. Each of its first ν cosine waves estimates
it independently, so the mean over their root mean square has Student's distribution with ν degrees of freedom
(Lazarus, Lewis, Stock and Watson, "HAR inference: recommendations for practice", 2018).

A slow level under noise hardly shows in the correlation of neighbours, and a few waves are the only guard against it.
"""

from __future__ import annotations

import numpy as np
from scipy.fft import dct
from scipy.special import stdtrit

from pyomo_spo.data.tables import Array

LEVEL = 0.95
# Their rule for ν, as a factor on N^(2/3).
_WAVES = 0.4
# Faster waves miss a level that lasts for a twentieth of the series.
_MOST_WAVES = 4
# A persistent series is flat only at lower frequencies: each wave needs this many effectively independent samples.
_SAMPLES_PER_WAVE = 3.0
# Where a few large values make the mean, a sample that lacks its share of them is off towards the short tail.
_SKEW_WIDENING = 2.0

FEWEST_DIFFERING = 10
"""With fewer samples that are not 0, their spread says too little about those that were not seen."""


def reaches(series: Array) -> tuple[float, float]:
    """How far the interval reaches below and above the mean of ``series`` (N,), N > 1, in the order of time."""
    count, centred = len(series), series - series.mean()
    if not (size := float(np.linalg.norm(centred))):
        return 0.0, 0.0
    unit = centred / size
    correlation = max(float(unit[1:] @ unit[:-1]), 0.0)
    independent = count * (1 - correlation) / (1 + correlation)
    waves = max(int(min(_WAVES * count ** (2 / 3), independent / _SAMPLES_PER_WAVE, _MOST_WAVES)), 1)
    variance = np.mean(dct(centred, norm="ortho")[1 : waves + 1] ** 2)
    reach = float(stdtrit(waves, (1 + LEVEL) / 2) * np.sqrt(variance / count))
    widening = _SKEW_WIDENING * float(np.sum(unit**3))
    return reach * (1 + max(-widening, 0.0)), reach * (1 + max(widening, 0.0))
