"""The reader for the half-hourly Irish electricity prices of the ICON challenge."""

import datetime
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyomo_spo.errors import InputError
from pyomo_spo.library.arguments import check_count, check_path
from pyomo_spo.library.delimited import read_columns

_PERIODS = 48
# The DateTime column is never read: spreadsheets rewrite it, and 01/02 does not say which is the month.
_TIME_RANGES = {"Year": (1900, 9999), "Month": (1, 12), "Day": (1, 31), "PeriodOfDay": (0, _PERIODS - 1)}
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


def read_prices(path: str | os.PathLike[str], *, slots: int = 24) -> Prices:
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
    check_count("slots", slots, least=1)
    if _PERIODS % slots:
        raise InputError(f"slots must divide {_PERIODS}, the half hours of a day, as 12 and 24 do, not {slots}.")
    check_path(path)
    path = Path(path)
    table, lines = read_columns(path, [*_TIME_RANGES, *_FEATURES, _PRICE])
    times = _half_hours(path, table[:, : len(_TIME_RANGES)], lines)
    order = np.argsort(times)
    times, values = times[order], table[order, len(_TIME_RANGES) :]

    carbon = values[:, _FEATURES.index(_CARBON)]
    known = ~np.isnan(carbon) & (carbon != 0)
    if not known.any():
        raise InputError(f"{path}, column {_CARBON}: every value is missing or 0. Fill the column in.")
    carbon[~known] = np.interp(times[~known], times[known], carbon[known])

    ordinals, day = np.unique(times // _PERIODS, return_inverse=True)
    days = np.full((len(ordinals), _PERIODS, values.shape[1]), np.nan)
    days[day, times % _PERIODS] = values
    complete = ~np.isnan(days).any(axis=(1, 2))
    if not complete.any():
        period, column = np.argwhere(np.isnan(days[0]))[0]
        raise InputError(
            f"{path} has no complete day: {datetime.date.fromordinal(ordinals[0])}, for one, has no "
            f"{[*_FEATURES, _PRICE][column]} for PeriodOfDay {period}. Complete the days."
        )
    kept = days[complete, :: _PERIODS // slots]
    dates = tuple(datetime.date.fromordinal(ordinal) for ordinal in ordinals[complete])
    return Prices(kept[..., :-1].copy(), kept[..., -1].copy(), dates, _FEATURES)


def _half_hours(path: Path, stamps: np.ndarray, lines: list[int]) -> np.ndarray:
    """Turn rows of (year, month, day, period) into distinct counts of half hours, of shape (rows,)."""
    for column, (name, (low, high)) in zip(stamps.T, _TIME_RANGES.items(), strict=True):
        for row in np.flatnonzero(~np.isin(column, np.arange(low, high + 1))):
            value = "a missing value" if np.isnan(column[row]) else f"{column[row]:g}"
            raise InputError(
                f"{path}, line {lines[row]}, column {name}: {value} is not a whole number from {low} to "
                f"{high}. Correct it, or delete the line."
            )
    line_of: dict[int, int] = {}
    for line, (year, month, day, period) in zip(lines, stamps.astype(int).tolist(), strict=True):
        try:
            date = datetime.date(year, month, day)
        except ValueError:
            raise InputError(
                f"{path}, line {line}, column Day: month {month} of {year} has no day {day}. Correct it."
            ) from None
        earlier = line_of.setdefault(date.toordinal() * _PERIODS + period, line)
        if earlier != line:
            raise InputError(
                f"{path}, line {line}, column PeriodOfDay: period {period} of {date} is already on line "
                f"{earlier}. Delete one of the two lines."
            )
    return np.array(list(line_of))
