"""Assembling the half-hourly rows of the Irish electricity data into days."""

import datetime
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError
from pyomo_spo.library.delimited import read_columns

_PERIODS = 48
# The DateTime column is never read: spreadsheets rewrite it, and 01/02 does not say which is the month.
_TIME_RANGES = {"Year": (1900, 9999), "Month": (1, 12), "Day": (1, 31), "PeriodOfDay": (0, _PERIODS - 1)}


def check_slots(slots: int) -> None:
    """Refuse a number of slots that does not divide the half hours of a day."""
    options.count("slots", slots)
    if _PERIODS % slots:
        raise InputError(f"slots must divide {_PERIODS}, the half hours of a day, as 12 and 24 do, not {slots}.")


def read_half_hours(path: Path, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Return each row's count of half hours, its named values and its line number, oldest first."""
    table, lines = read_columns(path, [*_TIME_RANGES, *names])
    times = _half_hours(path, table[:, : len(_TIME_RANGES)], lines)
    order = np.argsort(times)
    return times[order], table[order, len(_TIME_RANGES) :], [lines[row] for row in order]


def complete_days(
    path: Path, times: np.ndarray, values: np.ndarray, names: Sequence[str], slots: int
) -> tuple[np.ndarray, tuple[datetime.date, ...]]:
    """Return the days that lack no value, of shape (days, slots, names), and their dates."""
    ordinals, day = np.unique(times // _PERIODS, return_inverse=True)
    days = np.full((len(ordinals), _PERIODS, values.shape[1]), np.nan)
    days[day, times % _PERIODS] = values
    complete = ~np.isnan(days).any(axis=(1, 2))
    if not complete.any():
        period, column = np.argwhere(np.isnan(days[0]))[0]
        raise InputError(
            f"{path} has no complete day: {datetime.date.fromordinal(ordinals[0])}, for one, has no "
            f"{names[column]} for PeriodOfDay {period}. Complete the days."
        )
    kept = days[complete, :: _PERIODS // slots]
    dates = tuple(datetime.date.fromordinal(ordinal) for ordinal in ordinals[complete])
    return kept, dates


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
