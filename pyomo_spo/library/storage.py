"""Trading electricity with a battery."""

import pyomo.environ as pyo

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError


def battery(
    *, slots: int = 24, capacity: float = 4.0, power: float = 1.0, efficiency: float = 0.9, initial: float = 0.0
) -> pyo.ConcreteModel:
    """Build the LP that buys and sells energy over a day, at the least net cost.

    The battery must end the day with at least the charge that it began with. `energy_data` and `read_prices`
    give prices for it.

    Parameters
    ----------
    slots : int
        Slots in the day.
    capacity : float
        The most energy that it holds.
    power : float
        The most energy that it buys, and that it sells, in one slot.
    efficiency : float
        Above 0 and up to 1: the share of the energy that is left after charging, and again after discharging.
    initial : float
        Its charge at the start of the day.

    Returns
    -------
    ConcreteModel
        With the mutable Params ``price[slot]`` (all ones) and ``initial``, and the Vars ``buy``, ``sell`` and
        ``charge`` (at the end of the slot).

    Examples
    --------
    >>> len(battery().price)
    24
    """
    options.count("slots", slots)
    options.amount("capacity", capacity)
    options.amount("power", power)
    options.amount("efficiency", efficiency, most=1)
    options.amount("initial", initial, most=capacity)
    if not efficiency:
        raise InputError("efficiency must be above 0, or the battery could deliver nothing.")
    m = pyo.ConcreteModel(name="battery")
    m.slots = pyo.RangeSet(0, slots - 1)
    m.price = pyo.Param(m.slots, initialize=1.0, mutable=True, within=pyo.Reals)
    m.initial = pyo.Param(initialize=float(initial), mutable=True, within=pyo.NonNegativeReals)
    m.buy = pyo.Var(m.slots, bounds=(0, power))
    m.sell = pyo.Var(m.slots, bounds=(0, power))
    m.charge = pyo.Var(m.slots, bounds=(0, capacity))
    m.balance = pyo.Constraint(m.slots)
    for slot in m.slots:
        before = m.charge[slot - 1] if slot else m.initial
        m.balance[slot] = m.charge[slot] == before + efficiency * m.buy[slot] - m.sell[slot] / efficiency
    m.restored = pyo.Constraint(expr=m.charge[slots - 1] >= m.initial)
    m.net_cost = pyo.Objective(expr=sum(m.price[slot] * (m.buy[slot] - m.sell[slot]) for slot in m.slots))
    return m


def long_storage(*, capacity: float = 48.0, efficiency: float = 0.9) -> pyo.ConcreteModel:
    """Build the LP that trades for 24 hours with a store of several days' output, at the greatest profit.

    It is `battery` without the duty to restore its charge, which is carried to the next day. Make the problem with
    ``cost=m.price`` and ``carry=[(m.initial, m.charge[23])]``.

    Examples
    --------
    >>> long_storage().charge[23].ub
    48.0
    """
    m = battery(capacity=capacity, efficiency=efficiency)
    m.name, m.profit = "long storage", pyo.Objective(expr=-m.net_cost.expr, sense=pyo.maximize)
    m.del_component(m.restored)
    m.del_component(m.net_cost)
    return m
