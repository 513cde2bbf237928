"""Shipping from plants to markets whose demand changes from sample to sample."""

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core import options
from pyomo_spo.library.dataset import Dataset, check_sampling, polynomial_costs, split

_LEAST_DEMAND, _MOST_DEMAND = 5.0, 15.0


def transport(*, plants: int = 4, markets: int = 6, seed: int = 0) -> pyo.ConcreteModel:
    """Build the LP that meets each market's demand exactly, within each plant's supply, at the least cost.

    The supplies are whole numbers drawn from `seed`. Together they cover a demand of 15 in every market.

    Returns
    -------
    ConcreteModel
        With the mutable Params ``cost[plant, market]`` (all ones) and ``demand[market]`` (all 10), and the
        amounts ``x[plant, market]``.

    Examples
    --------
    >>> len(transport().cost)
    24
    """
    options.count("plants", plants)
    options.count("markets", markets)
    options.count("seed", seed, least=0)
    shares = np.random.default_rng(seed).uniform(1, 2, plants)
    supply = np.ceil(_MOST_DEMAND * markets * shares / shares.sum())
    m = pyo.ConcreteModel(name="transport")
    m.plants = pyo.RangeSet(0, plants - 1)
    m.markets = pyo.RangeSet(0, markets - 1)
    m.supply = pyo.Param(m.plants, initialize=dict(enumerate(supply.tolist())))
    m.demand = pyo.Param(m.markets, initialize=(_LEAST_DEMAND + _MOST_DEMAND) / 2, mutable=True, within=pyo.Reals)
    m.cost = pyo.Param(m.plants, m.markets, initialize=1.0, mutable=True, within=pyo.Reals)
    m.x = pyo.Var(m.plants, m.markets, within=pyo.NonNegativeReals)
    m.within_supply = pyo.Constraint(m.plants, rule=lambda m, i: sum(m.x[i, j] for j in m.markets) <= m.supply[i])
    m.meets_demand = pyo.Constraint(m.markets, rule=lambda m, j: sum(m.x[i, j] for i in m.plants) == m.demand[j])
    m.total_cost = pyo.Objective(expr=sum(m.cost[lane] * m.x[lane] for lane in m.cost))
    return m


def transport_data(
    samples: int,
    *,
    plants: int = 4,
    markets: int = 6,
    features: int = 5,
    degree: int = 4,
    noise: float = 0.25,
    seed: int = 0,
    test_samples: int = 2000,
) -> tuple[Dataset, dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Draw costs as `grid_data` does, and demands from 5 to 15, which `transport` can meet whatever its seed.

    Returns
    -------
    data : Dataset
        Features of shape (N, p) and (T, p); costs of shape (N, plants * markets) and (T, plants * markets).
    given, test_given : dict
        ``{"demand": array}``, of shape (N, markets) and (T, markets).
    """
    counts = {"samples": samples, "plants": plants, "markets": markets, "features": features, "degree": degree}
    check_sampling(noise=noise, seed=seed, test_samples=test_samples, **counts)
    rng, total = np.random.default_rng(seed), samples + test_samples
    inputs, costs = polynomial_costs(rng, (total, plants * markets), features, degree, noise)
    demand = rng.uniform(_LEAST_DEMAND, _MOST_DEMAND, (total, markets)).round(1)
    return split(inputs, costs, samples), {"demand": demand[:samples]}, {"demand": demand[samples:]}
