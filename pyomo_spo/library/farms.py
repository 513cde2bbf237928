"""Two models with more than one kind of uncertain number: a wind farm's bids, and a farmer's planting."""

from __future__ import annotations

import pyomo.environ as pyo

from pyomo_spo.core import options

# The share of the energy that is left after charging, and again after discharging.
_EFFICIENCY = 0.9


def wind_farm(*, slots: int = 24, power: float = 0.25, capacity: float = 1.0) -> pyo.ConcreteModel:
    """Build the LP that bids a day ahead for a wind farm with a battery, at the greatest revenue.

    Amounts are shares of the farm's full output in one slot. What is delivered earns the spot price, and each unit by
    which that differs from the bid pays a fee. The battery starts empty, and is run once the wind is known.

    Parameters
    ----------
    slots : int
        Slots in the day.
    power, capacity : float
        The most that the battery charges or discharges in one slot, and the most that it holds.

    Returns
    -------
    ConcreteModel
        With the mutable Params ``spot``, ``short_fee``, ``over_fee`` and ``wind``, and the Vars ``bid``, ``charge``,
        ``discharge``, ``level``, ``over`` and ``short``, each by slot. Commit ``bid``.

    Examples
    --------
    >>> len(wind_farm().bid)
    24
    """
    options.count("slots", slots)
    options.amount("power", power)
    options.amount("capacity", capacity)

    m = pyo.ConcreteModel(name="wind farm")
    m.slots = pyo.RangeSet(0, slots - 1)
    m.spot = pyo.Param(m.slots, initialize=40.0, mutable=True, within=pyo.Reals)
    m.short_fee = pyo.Param(m.slots, initialize=5.0, mutable=True, within=pyo.NonNegativeReals)
    m.over_fee = pyo.Param(m.slots, initialize=5.0, mutable=True, within=pyo.NonNegativeReals)
    m.wind = pyo.Param(m.slots, initialize=0.5, mutable=True, within=pyo.UnitInterval)
    m.bid = pyo.Var(m.slots, bounds=(-power, 1 + power))
    m.charge = pyo.Var(m.slots, bounds=(0, power))
    m.discharge = pyo.Var(m.slots, bounds=(0, power))
    m.level = pyo.Var(m.slots, bounds=(0, capacity))
    m.over = pyo.Var(m.slots, bounds=(0, 1 + 4 * power))
    m.short = pyo.Var(m.slots, bounds=(0, 1 + 4 * power))
    m.stored, m.delivered, revenue = pyo.Constraint(m.slots), pyo.Constraint(m.slots), 0
    for t in m.slots:
        before, output = m.level[t - 1] if t else 0, m.bid[t] + m.over[t] - m.short[t]
        m.stored[t] = m.level[t] == before + _EFFICIENCY * m.charge[t] - m.discharge[t] / _EFFICIENCY
        m.delivered[t] = m.wind[t] + m.discharge[t] - m.charge[t] == output
        revenue += m.spot[t] * output - m.over_fee[t] * m.over[t] - m.short_fee[t] * m.short[t]
    m.revenue = pyo.Objective(expr=revenue, sense=pyo.maximize)
    return m


def farmer() -> pyo.ConcreteModel:
    """Build the LP of the farmer in Birge and Louveaux, "Introduction to Stochastic Programming", section 1.1.

    The farmer plants 500 acres before the harvest is known. Wheat and corn that the cattle lack are bought, and the
    rest is sold. Beets sell at a lower price beyond a quota.

    Returns
    -------
    ConcreteModel
        With the mutable Param ``harvest[crop]`` in tons an acre, the Vars ``acres[crop]``, ``sold[crop]``,
        ``bought[grain]`` and ``beyond_quota``, and the objective ``profit``. Commit ``acres``.

    Examples
    --------
    >>> list(farmer().crops)
    ['wheat', 'corn', 'beets']
    """
    planting, selling = {"wheat": 150, "corn": 230, "beets": 260}, {"wheat": 170, "corn": 150, "beets": 36}
    buying, feed, usual = {"wheat": 238, "corn": 210}, {"wheat": 200, "corn": 240}, (2.5, 3.0, 20.0)

    m = pyo.ConcreteModel(name="farmer")
    m.crops, m.grains = pyo.Set(initialize=list(planting)), pyo.Set(initialize=list(feed))
    harvests = dict(zip(planting, usual, strict=True))
    m.harvest = pyo.Param(m.crops, initialize=harvests, mutable=True, within=pyo.NonNegativeReals)
    m.acres = pyo.Var(m.crops, within=pyo.NonNegativeReals)
    m.sold = pyo.Var(m.crops, within=pyo.NonNegativeReals)
    m.bought = pyo.Var(m.grains, within=pyo.NonNegativeReals)
    m.beyond_quota = pyo.Var(within=pyo.NonNegativeReals)
    m.land = pyo.Constraint(expr=sum(m.acres.values()) <= 500)
    m.fed = pyo.Constraint(m.grains)
    for grain in m.grains:
        m.fed[grain] = m.harvest[grain] * m.acres[grain] + m.bought[grain] - m.sold[grain] >= feed[grain]
    m.beets = pyo.Constraint(expr=m.sold["beets"] + m.beyond_quota <= m.harvest["beets"] * m.acres["beets"])
    m.quota = pyo.Constraint(expr=m.sold["beets"] <= 6000)
    income = sum(selling[crop] * m.sold[crop] for crop in m.crops) + 10 * m.beyond_quota
    spent = sum(planting[crop] * m.acres[crop] for crop in m.crops) + sum(buying[g] * m.bought[g] for g in m.grains)
    m.profit = pyo.Objective(expr=income - spent, sense=pyo.maximize)
    return m
