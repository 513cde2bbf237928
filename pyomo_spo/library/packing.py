"""Choosing the most valuable items that fit in a knapsack."""

import zipfile
import zlib
from collections.abc import Iterable

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.files import PathLike, file_name
from pyomo_spo.data.tables import listing, numbers_of
from pyomo_spo.library.dataset import Dataset, as_list, check_sampling, split

_ARRAYS = ("weights", "X_1gtrain", "y_train", "X_1gtest", "y_test")


def knapsack(weights: Iterable[float], capacity: float) -> pyo.ConcreteModel:
    """Build the MILP that takes the items of most total value whose `weights` fit the `capacity`.

    Returns
    -------
    ConcreteModel
        With the mutable Params ``value[item]`` (all ones) and ``capacity``, and the binary ``x[item]``.

    Examples
    --------
    >>> len(knapsack([3, 5, 7], 8).x)
    3
    """
    weights = as_list("weights", weights)
    for item, weight in enumerate(weights):
        options.amount(f"weights[{item}]", weight)
    options.amount("capacity", capacity)
    m = pyo.ConcreteModel(name="knapsack")
    m.goods = pyo.RangeSet(0, len(weights) - 1)
    m.weight = pyo.Param(m.goods, initialize=dict(enumerate(map(float, weights))))
    m.capacity = pyo.Param(initialize=float(capacity), mutable=True, within=pyo.NonNegativeReals)
    m.value = pyo.Param(m.goods, initialize=1.0, mutable=True, within=pyo.Reals)
    m.x = pyo.Var(m.goods, within=pyo.Binary)
    m.fits = pyo.Constraint(expr=sum(m.weight[item] * m.x[item] for item in m.goods) <= m.capacity)
    m.total_value = pyo.Objective(expr=sum(m.value[item] * m.x[item] for item in m.goods), sense=pyo.maximize)
    return m


def knapsack_data(
    samples: int,
    *,
    items: int = 48,
    features: int = 5,
    degree: int = 4,
    noise: float = 0.25,
    seed: int = 0,
    test_samples: int = 2000,
) -> Dataset:
    """Draw item values that are a noisy polynomial of each item's own standard normal features.

    With a random unit vector b, an item with features φ has the value ``((b·φ + 3) ** degree + 1) / 3.5 ** degree``,
    times its own factor from ``[1 - noise, 1 + noise]``. The other options are those of `grid_data`.

    Returns
    -------
    Dataset
        Features of shape (N, items, p) and (T, items, p); values of shape (N, items) and (T, items).
    """
    counts = {"samples": samples, "items": items, "features": features, "degree": degree}
    check_sampling(noise=noise, seed=seed, test_samples=test_samples, **counts)
    rng = np.random.default_rng(seed)
    direction = rng.normal(size=features)
    inputs = rng.normal(size=(samples + test_samples, items, features))
    trend = ((inputs @ direction / np.linalg.norm(direction) + 3) ** degree + 1) / 3.5**degree
    return split(inputs, trend * rng.uniform(1 - noise, 1 + noise, trend.shape), samples)


def read_knapsack(path: PathLike) -> tuple[np.ndarray, Dataset]:
    """Read the knapsack on energy prices of Mandi et al., in which the half hours of a day are the items.

    Parameters
    ----------
    path : str or path
        A NumPy archive with ``weights``, the values ``y_train`` and ``y_test``, and ``X_1gtrain`` and ``X_1gtest``,
        which have a row per day and item: the day's number, then the features.

    Returns
    -------
    weights : ndarray of shape (items,)
    data : Dataset
        Features of shape (days, items, p), and values of shape (days, items).
    """
    path = file_name(path)
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            found = {name: archive[name] for name in _ARRAYS if name in archive}
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} cannot be read as a NumPy archive (.npz): {error}.") from error
    if missing := [name for name in _ARRAYS if name not in found]:
        raise InputError(f"{path} lacks {listing(missing)}. It must hold the arrays {listing(_ARRAYS)}.")
    arrays = {name: numbers_of(values, f"{name} in {path}") for name, values in found.items()}
    weights, parts = arrays["weights"], []
    if weights.ndim != 1 or not weights.size:
        raise InputError(f"weights in {path} has shape {weights.shape}. It must list one weight per item.")
    for inputs, values in (_ARRAYS[1:3], _ARRAYS[3:]):
        table, items = arrays[inputs], len(weights)
        if table.ndim != 2 or table.shape[1] < 2 or len(table) % items or arrays[values].shape != (len(table),):
            raise InputError(
                f"{inputs} and {values} in {path} have the shapes {table.shape} and {arrays[values].shape}. Both "
                f"need {items} rows a day, and the first a column for the day and one for each feature."
            )
        days = table.reshape(-1, items, table.shape[1])
        if (days[:, :, 0] != days[:, :1, 0]).any():
            raise InputError(f"{inputs} in {path} does not list {items} rows of one day after another. Sort it by day.")
        parts += [days[:, :, 1:].copy(), arrays[values].reshape(-1, items)]
    if parts[0].shape[2] != parts[2].shape[2]:
        raise InputError(f"X_1gtrain and X_1gtest in {path} differ in their columns. Give both the same features.")
    return weights, Dataset(*parts)
