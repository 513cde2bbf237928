"""Finding dates among the labels of rows, and checking that they are in order. pandas reads them."""

from __future__ import annotations

import re
import zoneinfo
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from pyomo_spo.data.tables import Array, is_pandas, plain_label
from pyomo_spo.errors import InputError

# pandas would also read a date into "may" or "1001", so a label must show a year, or three fields.
_DATED = re.compile(
    r"(?<!\d)(1[89]|2[01])\d\d(\d\d){0,5}(?!\d)"
    r"|\d[./-]\d\d?[./-]\d\d|\d[ /-]?[A-Za-z]{3,}[ /-]?\d\d|[A-Za-z]{3} \d\d?, \d\d|^[A-Za-z]{3}-\d\d$"
)
# Day, month and year as numbers, in an order that the text does not tell; and the time of day.
_FIELDS = r"^(?:[A-Za-z]+,? )?(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)(?!\d)(.*)"
# Weeks and months that pandas reads rightly only by a format. Each stands for its first day.
_PERIODS = {r"\d{4}-W\d\d": "%G-W%V %u", r"\d{6}": "%Y%m %d", r"[A-Za-z]{3}-\d\d": "%b-%y %d"}
_QUARTERS = r"^(?P<year>\d{4})[ -]?Q(?P<quarter>[1-4])$", r"^Q(?P<quarter>[1-4])[ -]?(?P<year>\d{4})$"
# What is left to read where the rest is unknown to pandas, such as the name of a time zone or the end of a range.
_ISO_DATE = r"(\d{4}-\d\d-\d\d(?:[ T]\d\d?:\d\d(?::\d\d)?)?)"


def _levels(labels: Any) -> Iterator[Any]:
    """The levels of a MultiIndex or of tuples, or else ``labels``. Numbers that may as well be names are left out."""
    if not (len(labels) and all(isinstance(label, tuple) for label in labels)):
        yield labels
        return
    levels = list(zip(*labels, strict=False))
    names = [str(name).casefold() for name in getattr(labels, "names", [None] * len(levels))]
    if {"year", "month"} <= set(names):
        fields = [levels[names.index(name)] for name in ("year", "month", "day") if name in names]
        yield ["-".join(map(str, date)) for date in zip(*fields, strict=True)]
    for name, level in zip(names, levels, strict=True):
        short_numbers = all(str(label).isdigit() and len(str(label)) < 8 for label in level)
        if not short_numbers or re.search("year|month|date", name):
            yield level


def _spellings(text: Any) -> list[Any]:
    """The Series ``text``, with the year first: once for each order of day and month that suits all its dates."""
    import pandas

    fields = text.str.extract(_FIELDS).dropna()
    if fields.empty:
        return [text]
    short = (fields[2].str.len() == 2).all()
    # Of two fields that could be the year, it is the one that changes less.
    orders = [(0, 1, 2)] if short and fields[0].nunique() < fields[2].nunique() else [(2, 0, 1), (2, 1, 0)]
    form = "%y-%m-%d" if short else "%Y-%m-%d"
    readings = [
        pandas.to_datetime(fields[year] + "-" + fields[month] + "-" + fields[day], format=form, errors="coerce")
        for year, month, day in orders
    ]
    most = max(days.count() for days in readings)
    rewritten = [days.dt.strftime("%Y-%m-%d") + fields[3] for days in readings if most and days.count() == most]
    return [dates.reindex(text.index).fillna(text) for dates in rewritten]


def _parsed(text: Any) -> Any:
    """The Series ``text`` as times in UTC, or as they stand if they have no zone. NaT where there is no date."""
    import pandas

    for pattern in _QUARTERS:
        text = text.str.replace(
            pattern, lambda match: f"{match['year']}-{3 * int(match['quarter']) - 2:02}", regex=True
        )
    for pattern, form in _PERIODS.items():
        if (periods := text.str.fullmatch(pattern)).mean() >= 0.5:
            return pandas.to_datetime(text.where(periods) + " 1", format=form, errors="coerce")
    times = pandas.to_datetime(text.where(text.map(_DATED.search).notna()), format="mixed", errors="coerce", utc=True)
    rest = text[times.isna()].str.extract(_ISO_DATE)[0]
    times = times.fillna(pandas.to_datetime(rest, format="mixed", errors="coerce", utc=True))
    return times.dt.tz_localize(None)


def _readings(level: Any) -> list[Array]:
    """The (N,) times that the labels of ``level`` may stand for, in each way to read them. NaT marks a gap."""
    if is_pandas(level, "DatetimeIndex") or is_pandas(level, "TimedeltaIndex"):
        return [(level.tz_convert(None) if getattr(level, "tz", None) else level).to_numpy()]
    # A period or an interval counts by its start.
    starts = [getattr(label, "start_time", getattr(label, "left", label)) for label in level]
    texts = [str(start).strip() for start in starts]
    known = [text for text in texts if text not in ("NaT", "nan", "None", "<NA>", "")]
    dated = sum(_DATED.search(text) is not None for text in known)
    # One label such as "total" does not hide the dates, but numbers are dates only if all of them are.
    needed = len(known) if all(text.isdigit() for text in known) else len(known) / 2
    if not dated or dated < needed or any(isinstance(start, float) and start % 1 for start in starts if start == start):
        return []
    try:
        import pandas
    except ImportError as error:
        raise InputError("Checking the order of dates needs pandas. Install it with: pip install pandas") from error
    readings = [_parsed(text) for text in _spellings(pandas.Series(texts, dtype=object))]
    return [times.to_numpy() for times in readings if times.count() >= needed]


def _clocks_went_back(before: np.datetime64, after: np.datetime64) -> bool:
    """Whether both local times lie in the hour that some time zone has twice on that night."""
    if before.dtype.kind != "M" or before - after >= np.timedelta64(1, "h"):
        return False
    times = [time.astype("datetime64[us]").item() for time in (before, after)]
    return any(
        all(zone.utcoffset(time) > zone.utcoffset(time.replace(fold=1)) for time in times)  # type: ignore[operator]
        for zone in map(zoneinfo.ZoneInfo, zoneinfo.available_timezones())
    )


def _first_step_back(times: Array) -> tuple[int, int] | None:
    """The first two rows in which ``times`` go back, other than with the clocks."""
    rows, changes = np.flatnonzero(~np.isnat(times)), set()
    for step in np.flatnonzero(times[rows[1:]] < times[rows[:-1]]):
        before, after = rows[step : step + 2]
        night = str(times[after])[:10]
        if night in changes or not _clocks_went_back(times[before], times[after]):
            return before, after
        changes.add(night)
    return None


def ordered_dates(row_labels: Iterable[Any]) -> list[Array]:
    """The (N,) dates on each level of ``row_labels`` that has any. It refuses those that are not oldest first."""
    found = []
    for level in (level for labels in row_labels for level in _levels(labels)):
        readings = _readings(level)
        steps = [_first_step_back(times) for times in readings]
        for before, after in filter(None, steps):
            pair = f"{plain_label(level[after])!r} in row {after} follows {plain_label(level[before])!r}"
            if None in steps:
                raise InputError(
                    f"The dates are ambiguous: {pair}, and whether that is in order depends on whether the day or the "
                    "month comes first. Convert them with pd.to_datetime(..., format=...), and sort them, oldest first."
                )
            raise InputError(
                f"The dates are not in order, so a model would train on its future: {pair}. Sort the rows by date, "
                "oldest first. If these labels are not the dates of the samples, drop them."
            )
        found += readings[:1]
    return found
