"""What the data generators return, and the checks on arguments that the library's functions share."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError


class Dataset(NamedTuple):
    """Training and test samples from one distribution.

    Attributes
    ----------
    features : ndarray of shape (N, p) or (N, d, p)
    observed : ndarray of shape (N, d)
        The costs, in the index order of the model's cost Param.
    test_features : ndarray of shape (T, p) or (T, d, p)
    test_observed : ndarray of shape (T, d)
    """

    features: np.ndarray
    observed: np.ndarray
    test_features: np.ndarray
    test_observed: np.ndarray


def as_list(name: str, values: Iterable) -> list:
    """`values` as a list, which must not be empty."""
    items = list(values) if isinstance(values, Iterable) else []
    if not items:
        raise InputError(f"{name} must be a list with at least one entry, not {values!r}.")
    return items


def check_sampling(*, noise: float, seed: int, test_samples: int, **counts: int) -> None:
    """Check the options that every generator takes, and its own `counts`, which must be at least 1."""
    for name, count in counts.items():
        options.count(name, count)
    options.amount("noise", noise, most=1)
    options.count("seed", seed, least=0)
    options.count("test_samples", test_samples, least=0)


def polynomial_costs(
    rng: np.random.Generator, shape: tuple[int, int], features: int, degree: int, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """Standard normal features, and costs of `shape` (samples, costs) as `grid_data` describes them."""
    # Published figures depend on the order of these draws and of the arithmetic.
    weights = rng.binomial(1, 0.5, (shape[1], features))
    inputs = rng.normal(size=(shape[0], features))
    factors = rng.uniform(1 - noise, 1 + noise, shape)
    return inputs, ((inputs @ weights.T / np.sqrt(features) + 3) ** degree + 1) * factors / 3.5**degree


def split(features: np.ndarray, costs: np.ndarray, samples: int) -> Dataset:
    """Return the first `samples` rows as training samples, and the rest as test samples."""
    return Dataset(features[:samples], costs[:samples], features[samples:], costs[samples:])
