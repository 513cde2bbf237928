"""Preparing a restaurant's dishes before the demand is known, and the reader for the demand at YAZ in Stuttgart."""

import datetime
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.files import PathLike, file_name
from pyomo_spo.library.dates import WEEKDAYS, parse_dates
from pyomo_spo.library.delimited import parse_numbers, read_cells, refuse_values

_DISHES = ("calamari", "fish", "shrimp", "chicken", "koefte", "lamb", "steak")
_PRICES = MappingProxyType(dict(zip(_DISHES, (14.0, 16.5, 15.25, 11.0, 10.0, 14.75, 19.0), strict=True)))
_COSTS = MappingProxyType(dict(zip(_DISHES, (4.0, 5.0, 5.0, 2.0, 2.0, 4.0, 7.0), strict=True)))
_FEATURES = ("is_holiday", "rain", "sunshine", "temperature")
_NUMBERS = ("is_closed", *_FEATURES, *_DISHES)


def restaurant(
    *, capacity: float = 170.0, prices: Mapping[str, float] = _PRICES, costs: Mapping[str, float] = _COSTS
) -> pyo.ConcreteModel:
    """Build the LP that prepares dishes in the morning and sells them over the day, at the greatest profit.

    It sells at most what was prepared and at most what is wanted. What is left over is worth nothing.
    `read_restaurant` gives demands for the default dishes, whose prices and costs are invented.

    Parameters
    ----------
    capacity : float
        The most portions that the kitchen prepares, of all dishes together.
    prices : mapping of str to float
        What a portion sells for, by dish. Its keys are the dishes, in order: by default calamari, fish, shrimp,
        chicken, koefte, lamb and steak.
    costs : mapping of str to float
        What a portion costs to prepare, for the same dishes.

    Returns
    -------
    ConcreteModel
        With the Set ``dishes``, the mutable Params ``demand[dish]`` (all 20) and ``capacity``, the Vars
        ``prepare[dish]`` and ``sell[dish]``, and the objective ``profit``.

    Examples
    --------
    >>> list(restaurant(prices={"soup": 6, "pie": 9}, costs={"soup": 1, "pie": 3}).dishes)
    ['soup', 'pie']
    """
    options.amount("capacity", capacity)
    _check_menu(prices, costs)
    m = pyo.ConcreteModel(name="restaurant")
    m.dishes = pyo.Set(initialize=list(prices))
    m.demand = pyo.Param(m.dishes, initialize=20.0, mutable=True, within=pyo.NonNegativeReals)
    m.capacity = pyo.Param(initialize=float(capacity), mutable=True, within=pyo.NonNegativeReals)
    m.prepare = pyo.Var(m.dishes, within=pyo.NonNegativeReals)
    m.sell = pyo.Var(m.dishes, within=pyo.NonNegativeReals)
    m.within_capacity = pyo.Constraint(expr=sum(m.prepare.values()) <= m.capacity)
    m.within_prepared = pyo.Constraint(m.dishes)
    m.within_demand = pyo.Constraint(m.dishes)
    for dish in m.dishes:
        m.within_prepared[dish] = m.sell[dish] <= m.prepare[dish]
        m.within_demand[dish] = m.sell[dish] <= m.demand[dish]
    m.profit = pyo.Objective(
        expr=sum(float(prices[dish]) * m.sell[dish] - float(costs[dish]) * m.prepare[dish] for dish in m.dishes),
        sense=pyo.maximize,
    )
    return m


def _check_menu(prices: Mapping[str, float], costs: Mapping[str, float]) -> None:
    for name, amounts in (("prices", prices), ("costs", costs)):
        if not (isinstance(amounts, Mapping) and amounts and all(isinstance(dish, str) for dish in amounts)):
            raise InputError(f"{name} must be a dict from each dish's name to an amount, not {amounts!r}.")
        for dish, amount in amounts.items():
            options.amount(f"{name}[{dish!r}]", amount)
    if unmatched := sorted(set(prices) ^ set(costs)):
        raise InputError(f"prices and costs must name the same dishes, but only one has {', '.join(unmatched)}.")


@dataclass(frozen=True, eq=False)
class Demand:
    """The days on which a restaurant was open, oldest first.

    Attributes
    ----------
    features : ndarray of shape (days, 10)
        A dummy for each weekday from Tuesday to Sunday, then is_holiday, rain, sunshine and temperature. Monday has
        no dummy, so that the columns are independent of an intercept.
    demand : ndarray of shape (days, 7)
        In portions.
    dates : tuple of datetime.date
        One per day. Closed and incomplete days leave gaps.
    feature_names : tuple of str
        The names of the columns of `features`.
    dishes : tuple of str
        The names of the columns of `demand`, in the order of the default `restaurant`.
    """

    features: np.ndarray
    demand: np.ndarray
    dates: tuple[datetime.date, ...]
    feature_names: tuple[str, ...]
    dishes: tuple[str, ...]


def read_restaurant(path: PathLike) -> Demand:
    """Read the data set YAZ of the package ``ddop`` from a text file.

    Days on which the restaurant was closed, and days that lack a number, are left out. The weekdays settle
    whether a date such as 04/10/2013 begins with the day or with the month.

    Parameters
    ----------
    path : str or path
        A table with the columns date, weekday, is_closed, is_holiday, rain, sunshine, temperature, calamari, fish,
        shrimp, chicken, koefte, lamb and steak, separated by commas, semicolons, tabs or spaces.

    Returns
    -------
    Demand

    Raises
    ------
    InputError
        If the file cannot be read in exactly one way, a demand is negative, or a date is not on its weekday. The
        message names the line, the column and the value.
    """
    path = Path(file_name(path))
    cells, lines = read_cells(path, ["date", "weekday", *_NUMBERS])
    table = parse_numbers(path, [row[2:] for row in cells], lines, _NUMBERS)
    closed, features, demand = np.split(table, [1, 1 + len(_FEATURES)], axis=1)
    flags = table[:, :2]
    refuse_values(path, flags, lines, _NUMBERS, where=~np.isin(flags, (0, 1)) & ~np.isnan(flags), fault="not 0 or 1")
    refuse_values(path, demand, lines, _DISHES, where=demand < 0, fault="negative")

    # The published file has a closed day with the wrong weekday, so only the dates of the kept days are read.
    kept = np.flatnonzero((closed[:, 0] == 0) & ~np.isnan(table).any(axis=1))
    if not kept.size:
        column = 0 if closed[0, 0] else np.isnan(table[0]).argmax()
        raise InputError(
            f"{path} has no complete day on which the restaurant was open: line {lines[0]}, for one, has "
            f"{cells[0][2 + column]!r} for {_NUMBERS[column]}. Complete the days."
        )
    dates = parse_dates(
        path, [cells[row][0] for row in kept], [cells[row][1] for row in kept], [lines[row] for row in kept]
    )
    kept = kept[np.argsort([date.toordinal() for date in dates])]
    dates.sort()
    dummies = np.eye(len(WEEKDAYS))[[date.weekday() for date in dates], 1:]
    return Demand(
        np.hstack([dummies, features[kept]]), demand[kept], tuple(dates), (*WEEKDAYS[1:], *_FEATURES), _DISHES
    )
