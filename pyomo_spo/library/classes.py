"""Cost-sensitive classification: choose one of several ordered classes."""

import numpy as np
import pyomo.environ as pyo
from scipy.special import expit

from pyomo_spo.core import options
from pyomo_spo.library.dataset import Dataset, check_sampling, split


def classification(classes: int = 5) -> pyo.ConcreteModel:
    """Build the LP that picks the cheapest class, over the unit simplex.

    Parameters
    ----------
    classes : int
        How many there are. They are numbered from 0.

    Returns
    -------
    ConcreteModel
        With the mutable Param ``cost`` (all ones) and the choice ``x``, both indexed by class.

    Examples
    --------
    >>> list(classification(3).cost)
    [0, 1, 2]
    """
    options.count("classes", classes, least=2)
    m = pyo.ConcreteModel(name="classification")
    m.classes = pyo.RangeSet(0, classes - 1)
    m.cost = pyo.Param(m.classes, initialize=1.0, mutable=True, within=pyo.Reals)
    m.x = pyo.Var(m.classes, bounds=(0, 1))
    m.choose_one = pyo.Constraint(expr=sum(m.x.values()) == 1)
    m.total_cost = pyo.Objective(expr=sum(m.cost[label] * m.x[label] for label in m.classes))
    return m


def classification_data(
    samples: int,
    *,
    classes: int = 5,
    features: int = 5,
    degree: int = 1,
    noise: float = 0.0,
    seed: int = 0,
    test_samples: int = 2000,
) -> Dataset:
    """Draw samples in which each class costs its distance from the true one.

    With a random 0/1 vector b, features φ get the score ``sign(b·φ) |b·φ| ** degree``, times a factor from
    ``[1 - noise, 1 + noise]``. The logistic function maps it into (0, 1), of which each class owns an equal
    part. `classes` is as in `classification`, and the other options are those of `grid_data`.

    Returns
    -------
    Dataset
        Features of shape (N, p) and (T, p); costs of shape (N, classes) and (T, classes).
    """
    options.count("classes", classes, least=2)
    check_sampling(noise=noise, seed=seed, test_samples=test_samples, samples=samples, features=features, degree=degree)
    total = samples + test_samples
    rng = np.random.default_rng(seed)
    weights = np.zeros(features, dtype=np.int64)
    while not weights.any():  # All zeros would put every sample in one class.
        weights = rng.binomial(1, 0.5, features)
    inputs = rng.normal(size=(total, features))
    signal = inputs @ weights
    scores = expit(np.sign(signal) * np.abs(signal) ** degree * rng.uniform(1 - noise, 1 + noise, total))
    # A score that underflows to 0 still belongs to the first class.
    labels = np.maximum(np.ceil(classes * scores), 1) - 1
    return split(inputs, np.abs(np.arange(classes) - labels[:, None]), samples)
