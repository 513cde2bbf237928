"""Dispatching power stations a day ahead, and balancing them against the load and the wind in real time."""

from typing import NamedTuple

import pyomo.environ as pyo

from pyomo_spo.core import options


class _Unit(NamedTuple):
    least: float  # MW
    most: float  # MW
    no_load: float  # Euros per hour
    cost: float  # Euros per MWh
    refund: float  # Euros per MWh


class _Offer(NamedTuple):
    reserve: float  # Euros per MW and hour
    up: float  # Euros per MWh


_UNITS = {
    "coal": _Unit(least=550, most=1700, no_load=5200, cost=31.3, refund=19.1),
    "combined_cycle": _Unit(least=450, most=2000, no_load=6900, cost=46.9, refund=37.3),
    "gas_steam": _Unit(least=200, most=1300, no_load=4100, cost=58.6, refund=47.9),
    "gas_turbine": _Unit(least=80, most=1100, no_load=2300, cost=79.7, refund=66.2),
    "oil": _Unit(least=30, most=900, no_load=1400, cost=112.1, refund=94.4),
}
# Upward regulation costs more than any unit's output, so that a plan counts on it only where capacity runs out.
_OFFERS = {
    "gas_steam": _Offer(reserve=4.3, up=131.0),
    "gas_turbine": _Offer(reserve=6.1, up=157.0),
    "oil": _Offer(reserve=8.8, up=203.0),
}
# Euros per MWh. Missing reserve costs more than any unit asks for it, and less than missing power.
_SHORTFALL, _RESERVE_SHORTFALL, _SURPLUS = 1000.0, 250.0, 40.0
# The objective counts thousands of euros, which keeps a day's no-load costs near the other coefficients.
_EUROS = 1000.0


def dispatch(*, slots: int = 24, reserve_share: float = 0.05) -> pyo.ConcreteModel:
    """Build the MILP that plans five power stations a day ahead and balances them in real time, at the least cost.

    The units are invented, and give 7,000 MW in all: the scale of the Irish system, whose load and wind `read_load`
    reads. A unit is on or off for the whole day. When on, it has a no-load cost and a minimum output. The three
    flexible units are also paid to hold reserve, within their headroom.

    In real time, a unit goes up within its reserve at a premium, or down as far as its minimum for a refund below
    its cost. Wind is spilled for nothing. Missing power costs 1,000 euros per MWh, missing reserve 250 and surplus
    power 40. So every plan can be balanced at any load and wind, and planning too little power costs more than
    planning too much.

    Parameters
    ----------
    slots : int
        Slots in the day, each of 24 / `slots` hours.
    reserve_share : float
        From 0 to 1: the share of the load that is required as reserve.

    Returns
    -------
    ConcreteModel
        With the mutable Params ``system_load[slot]`` (all 4,000) and ``wind[slot]`` (all 500), and the objective
        ``total_cost``, in thousands of euros. The day-ahead Vars are ``on[unit]``, ``output[unit, slot]`` and
        ``reserve[unit, slot]``. The real-time Vars are ``up[unit, slot]``, ``down[unit, slot]``, ``wind_used[slot]``,
        ``shortfall[slot]``, ``surplus[slot]`` and ``reserve_shortfall[slot]``. Only the units in the Set ``flexible``
        have ``reserve`` and ``up``. Power is in MW.

    Examples
    --------
    >>> list(dispatch().flexible)
    ['gas_steam', 'gas_turbine', 'oil']
    """
    options.count("slots", slots)
    options.amount("reserve_share", reserve_share, most=1)
    m = pyo.ConcreteModel(name="dispatch")
    m.slots = pyo.RangeSet(0, slots - 1)
    m.units = pyo.Set(initialize=list(_UNITS))
    m.flexible = pyo.Set(initialize=list(_OFFERS), within=m.units)
    # Pyomo reserves the name "load".
    m.system_load = pyo.Param(m.slots, initialize=4000.0, mutable=True, within=pyo.NonNegativeReals)
    m.wind = pyo.Param(m.slots, initialize=500.0, mutable=True, within=pyo.NonNegativeReals)

    m.on = pyo.Var(m.units, within=pyo.Binary)
    m.output = pyo.Var(m.units, m.slots, within=pyo.NonNegativeReals)
    m.reserve = pyo.Var(m.flexible, m.slots, within=pyo.NonNegativeReals)

    m.up = pyo.Var(m.flexible, m.slots, within=pyo.NonNegativeReals)
    m.down = pyo.Var(m.units, m.slots, within=pyo.NonNegativeReals)
    m.wind_used = pyo.Var(m.slots, within=pyo.NonNegativeReals)
    m.shortfall = pyo.Var(m.slots, within=pyo.NonNegativeReals)
    m.surplus = pyo.Var(m.slots, within=pyo.NonNegativeReals)
    m.reserve_shortfall = pyo.Var(m.slots, within=pyo.NonNegativeReals)

    _limit_units(m)
    _balance_slots(m, float(reserve_share))
    no_load = sum(24 * unit.no_load / _EUROS * m.on[name] for name, unit in _UNITS.items())
    m.total_cost = pyo.Objective(expr=no_load + 24 / slots / _EUROS * sum(_hourly_cost(m, slot) for slot in m.slots))
    return m


def _limit_units(m: pyo.ConcreteModel) -> None:
    m.above_minimum = pyo.Constraint(m.units, m.slots)
    m.within_headroom = pyo.Constraint(m.units, m.slots)
    m.within_reserve = pyo.Constraint(m.flexible, m.slots)
    for name, slot in m.output:
        unit, output = _UNITS[name], m.output[name, slot]
        reserve = m.reserve[name, slot] if name in m.flexible else 0
        m.above_minimum[name, slot] = output - m.down[name, slot] >= unit.least * m.on[name]
        m.within_headroom[name, slot] = output + reserve <= unit.most * m.on[name]
    for index in m.reserve:
        m.within_reserve[index] = m.up[index] <= m.reserve[index]


def _balance_slots(m: pyo.ConcreteModel, reserve_share: float) -> None:
    m.within_wind = pyo.Constraint(m.slots)
    m.balance = pyo.Constraint(m.slots)
    m.enough_reserve = pyo.Constraint(m.slots)
    for slot in m.slots:
        generated = sum(m.output[:, slot]) + sum(m.up[:, slot]) - sum(m.down[:, slot]) + m.wind_used[slot]
        m.within_wind[slot] = m.wind_used[slot] <= m.wind[slot]
        m.balance[slot] = generated + m.shortfall[slot] - m.surplus[slot] == m.system_load[slot]
        required = reserve_share * m.system_load[slot]
        m.enough_reserve[slot] = sum(m.reserve[:, slot]) + m.reserve_shortfall[slot] >= required


def _hourly_cost(m: pyo.ConcreteModel, slot: int) -> pyo.Expression:
    """Return the euros that an hour of this slot costs, apart from the no-load costs."""
    return (
        sum(unit.cost * m.output[name, slot] - unit.refund * m.down[name, slot] for name, unit in _UNITS.items())
        + sum(offer.reserve * m.reserve[name, slot] + offer.up * m.up[name, slot] for name, offer in _OFFERS.items())
        + _SHORTFALL * m.shortfall[slot]
        + _RESERVE_SHORTFALL * m.reserve_shortfall[slot]
        + _SURPLUS * m.surplus[slot]
    )
