"""The reader for the half-hourly Irish load and wind of the ICON challenge."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyomo_spo.data.files import PathLike, file_name
from pyomo_spo.library.days import check_slots, complete_days, read_half_hours
from pyomo_spo.library.delimited import refuse_values

_COLUMNS = ("SystemLoadEP2", "ActualWindProduction", "SystemLoadEA", "ForecastWindProduction")


@dataclass(frozen=True, eq=False)
class Load:
    """The load and the wind of a file's complete days, oldest first, in MW.

    Attributes
    ----------
    load, wind : ndarray of shape (days, slots)
        As they turned out.
    load_features, wind_features : ndarray of shape (days, slots, 1)
        As they were forecast a day ahead.
    dates : tuple of datetime.date
        One per day. Incomplete days leave gaps.
    """

    load: np.ndarray
    wind: np.ndarray
    load_features: np.ndarray
    wind_features: np.ndarray
    dates: tuple[datetime.date, ...]

    @property
    def features(self) -> dict[str, np.ndarray]:
        """The features under "system_load" and "wind": the names of the Params of `dispatch` that they predict."""
        return {"system_load": self.load_features, "wind": self.wind_features}

    @property
    def observed(self) -> np.ndarray:
        """The load and then the wind, of shape (days, 2 * slots)."""
        return np.hstack([self.load, self.wind])


def read_load(path: PathLike, *, slots: int = 24) -> Load:
    """Read the load and the wind for `dispatch` from a text file of the data set ``electricity_prices_ICON``.

    Days that lack a value or a forecast for any of their 48 half hours are left out.

    Parameters
    ----------
    path : str or path
        A table with the columns Year, Month, Day, PeriodOfDay, SystemLoadEP2 (the load), SystemLoadEA (its
        forecast), ActualWindProduction and ForecastWindProduction, separated by commas, semicolons, tabs or spaces.
    slots : int
        Slots in the day: a divisor of 48. Each slot takes the values of its first half hour.

    Returns
    -------
    Load

    Raises
    ------
    InputError
        If the file cannot be read in exactly one way, or a value is negative. The message names the line, the
        column and the value.
    """
    check_slots(slots)
    path = Path(file_name(path))
    times, values, lines = read_half_hours(path, _COLUMNS)
    refuse_values(path, values, lines, _COLUMNS, where=values < 0, fault="negative")
    days, dates = complete_days(path, times, values, _COLUMNS, slots)
    load, wind, load_forecast, wind_forecast = np.moveaxis(days, -1, 0).copy()
    return Load(load, wind, load_forecast[..., None], wind_forecast[..., None], dates)
