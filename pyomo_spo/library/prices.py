"""The reader for the half-hourly Irish electricity prices of the ICON challenge."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.files import PathLike, file_name
from pyomo_spo.library.days import check_slots, complete_days, read_half_hours

_CARBON = "CO2Intensity"
_FEATURES = ("ForecastWindProduction", "SystemLoadEA", "SMPEA", _CARBON)
_PRICE = "SMPEP2"


@dataclass(frozen=True, eq=False)
class Prices:
    """The complete days of a price file, oldest first.

    Attributes
    ----------
    features : ndarray of shape (days, slots, 4)
    prices : ndarray of shape (days, slots)
        In euros per MWh.
    dates : tuple of datetime.date
        One per day. Incomplete days leave gaps.
    feature_names : tuple of str
        The file's names for the last axis of `features`.
    """

    features: np.ndarray
    prices: np.ndarray
    dates: tuple[datetime.date, ...]
    feature_names: tuple[str, ...]


def read_prices(path: PathLike, *, slots: int = 24) -> Prices:
    """Read the data set ``electricity_prices_ICON`` from a text file.

    A CO2 intensity that is missing or 0 is interpolated in time. Days that still lack a feature or a price
    for any of their 48 half hours are left out.

    Parameters
    ----------
    path : str or path
        A table with the columns Year, Month, Day, PeriodOfDay, ForecastWindProduction, SystemLoadEA, SMPEA,
        CO2Intensity and SMPEP2, separated by commas, semicolons, tabs or spaces.
    slots : int
        Slots in the day: a divisor of 48. Each slot takes the values of its first half hour.

    Returns
    -------
    Prices

    Raises
    ------
    InputError
        If the file cannot be read in exactly one way. The message names the line, the column and the value.
    """
    check_slots(slots)
    path = Path(file_name(path))
    names = [*_FEATURES, _PRICE]
    times, values, _ = read_half_hours(path, names)

    carbon = values[:, _FEATURES.index(_CARBON)]
    known = ~np.isnan(carbon) & (carbon != 0)
    if not known.any():
        raise InputError(f"{path}, column {_CARBON}: every value is missing or 0. Fill the column in.")
    carbon[~known] = np.interp(times[~known], times[known], carbon[known])

    kept, dates = complete_days(path, times, values, names, slots)
    return Prices(kept[..., :-1].copy(), kept[..., -1].copy(), dates, _FEATURES)
