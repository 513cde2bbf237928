"""A stockroom whose stock is carried from day to day."""

from __future__ import annotations

from collections.abc import Iterable

import pyomo.environ as pyo

from pyomo_spo.core import options
from pyomo_spo.library.dataset import as_list


def stockroom(
    items: Iterable[str] = ("chicken",),
    *,
    price: float = 3.0,
    delivery: float = 20.0,
    shortage: float = 12.0,
    spoilage: float = 0.2,
    room: float = 250.0,
) -> pyo.ConcreteModel:
    """Build the MILP that orders for one day, at the least cost. What is ordered arrives before the demand is known.

    `read_restaurant` gives demands for it. Make the problem with ``uncertain=m.demand``,
    ``commit=[m.order, m.delivered]`` and ``carry=[(m.stock, m.kept)]``.

    Parameters
    ----------
    items : list of str
    price, shortage : float
        The cost of a portion that is ordered, and of one that is wanted and lacking.
    delivery : float
        The cost of a day with any order.
    spoilage : float
        The share of what is left that spoils overnight.
    room : float
        The most portions of each item in stock.

    Returns
    -------
    ConcreteModel
        With the mutable Params ``demand[item]`` and ``stock[item]``; the Vars ``order``, ``short`` and ``left`` by
        item, and the binary ``delivered``; and the Expression ``kept[item]``.

    Examples
    --------
    >>> list(stockroom(["lamb", "fish"]).stock)
    ['lamb', 'fish']
    """
    for name, amount in {"price": price, "delivery": delivery, "shortage": shortage, "room": room}.items():
        options.amount(name, amount)
    options.amount("spoilage", spoilage, most=1)

    m = pyo.ConcreteModel(name="stockroom")
    m.goods = pyo.Set(initialize=as_list("items", items))
    m.demand = pyo.Param(m.goods, initialize=20.0, mutable=True, within=pyo.NonNegativeReals)
    m.stock = pyo.Param(m.goods, initialize=0.0, mutable=True, within=pyo.NonNegativeReals)
    m.order = pyo.Var(m.goods, within=pyo.NonNegativeReals)
    m.delivered = pyo.Var(within=pyo.Binary)
    m.short = pyo.Var(m.goods, within=pyo.NonNegativeReals)
    m.left = pyo.Var(m.goods, within=pyo.NonNegativeReals)
    m.kept = pyo.Expression(m.goods, initialize={item: (1 - spoilage) * m.left[item] for item in m.goods})
    m.by_delivery, m.fits, m.balance, m.lost = (pyo.Constraint(m.goods) for _ in range(4))
    for item in m.goods:
        m.by_delivery[item] = m.order[item] <= room * m.delivered
        m.fits[item] = m.stock[item] + m.order[item] <= room
        m.balance[item] = m.stock[item] + m.order[item] + m.short[item] - m.left[item] == m.demand[item]
        m.lost[item] = m.short[item] <= m.demand[item]
    m.cost = pyo.Objective(
        expr=delivery * m.delivered + sum(price * m.order[i] + shortage * m.short[i] for i in m.goods)
    )
    return m
