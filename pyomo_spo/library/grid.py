"""The shortest path across a square grid."""

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core import options
from pyomo_spo.library.dataset import Dataset, check_sampling, polynomial_costs, split


def grid_shortest_path(size: int = 3) -> pyo.ConcreteModel:
    """Build the LP that sends one unit from the first node of a grid to the last.

    Nodes are numbered row by row from 0. Each row lists its eastward edges, then its edges to the next row.

    Parameters
    ----------
    size : int
        Nodes along one side. The grid has ``2 * size * (size - 1)`` edges.

    Returns
    -------
    ConcreteModel
        With the mutable Param ``cost`` (all ones) and the flow ``x``, both indexed by ``(tail, head)``.

    Examples
    --------
    >>> list(grid_shortest_path(2).cost)
    [(0, 1), (0, 2), (1, 3), (2, 3)]
    """
    edges = _edges(size)
    last = size * size - 1
    m = pyo.ConcreteModel(name="grid shortest path")
    m.nodes = pyo.RangeSet(0, last)
    m.edges = pyo.Set(initialize=edges, dimen=2)
    m.cost = pyo.Param(m.edges, initialize=1.0, mutable=True, within=pyo.Reals)
    m.x = pyo.Var(m.edges, bounds=(0, 1))

    outflow = dict.fromkeys(m.nodes, 0)
    for tail, head in edges:
        outflow[tail] += m.x[tail, head]
        outflow[head] -= m.x[tail, head]
    supply = {0: 1, last: -1}
    m.balance = pyo.Constraint(m.nodes)
    for node in m.nodes:
        m.balance[node] = outflow[node] == supply.get(node, 0)
    m.total_cost = pyo.Objective(expr=sum(m.cost[edge] * m.x[edge] for edge in edges))
    return m


def grid_data(
    samples: int,
    *,
    size: int = 3,
    features: int = 5,
    degree: int = 1,
    noise: float = 0.0,
    seed: int = 0,
    test_samples: int = 2000,
) -> Dataset:
    """Draw edge costs that are a noisy polynomial of standard normal features.

    With a random 0/1 matrix B, features φ have the costs ``((B φ / √p + 3) ** degree + 1) / 3.5 ** degree``,
    each times its own factor from ``[1 - noise, 1 + noise]``.

    Parameters
    ----------
    samples : int
        Training samples, N.
    size : int
        As in `grid_shortest_path`.
    features : int
        Features per sample, p.
    degree : int
        At 1 a linear predictor is the right model; above that it is not.
    noise : float
        From 0 to 1.
    seed : int
        The same arguments always give the same data.
    test_samples : int
        Test samples, T.

    Returns
    -------
    Dataset
        Features of shape (N, p) and (T, p); costs of shape (N, edges) and (T, edges).
    """
    check_sampling(noise=noise, seed=seed, test_samples=test_samples, samples=samples, features=features, degree=degree)
    shape = samples + test_samples, len(_edges(size))
    inputs, costs = polynomial_costs(np.random.default_rng(seed), shape, features, degree, noise)
    return split(inputs, costs, samples)


def _edges(size: int) -> list[tuple[int, int]]:
    options.count("size", size, least=2)
    edges = []
    for row in range(size):
        nodes = range(row * size, (row + 1) * size)
        edges += [(node, node + 1) for node in nodes[:-1]]
        if row < size - 1:
            edges += [(node, node + int(size)) for node in nodes]
    return edges
