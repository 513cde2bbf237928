"""How much each candidate counts in the average, from its held-out regrets."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pyomo_spo.data.tables import Array

# A candidate's share falls by the factor e for each so many standard errors that it is behind the best.
_ERRORS = 0.75
# One disaster, however large, is a single standard error. So an error is at most this share of the best regret.
_LARGEST_ERROR = 0.25
# A share below this is left out, which keeps the average readable.
_LEAST_SHARE = 0.05


def lags_of(regrets: Mapping[str, Array], head_starts: Mapping[str, float]) -> dict[str, float]:
    """By how many standard errors each candidate is behind the best, once they have had their ``head_starts``."""
    names, table = list(regrets), np.array([*regrets.values()])
    behind = table - table[table.mean(axis=1).argmin()]
    errors = np.minimum(behind.std(axis=1) / np.sqrt(table.shape[1]), _LARGEST_ERROR * table.mean(axis=1).min())
    lags = np.maximum(behind.mean(axis=1), 0.0) / (errors + np.finfo(float).tiny ** 0.5)
    lags -= [head_starts.get(name, 0.0) for name in names]
    return dict(zip(names, (lags - lags.min()).tolist(), strict=True))


def shares_of(regrets: Mapping[str, Array], head_starts: Mapping[str, float] | None = None) -> dict[str, float]:
    """Shares that sum to 1, the largest first. Each candidate has the regrets of the same samples."""
    names, odds = list(regrets), np.exp(-np.array([*lags_of(regrets, head_starts or {}).values()]) / _ERRORS)
    odds[odds < _LEAST_SHARE * odds.sum()] = 0.0
    return {names[i]: float(odds[i] / odds.sum()) for i in np.argsort(-odds, kind="stable") if odds[i]}
