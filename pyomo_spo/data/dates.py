"""Finding dates among the labels of rows, and checking that they are in order. pandas reads them."""

from __future__ import annotations

import re
import zoneinfo
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, is_pandas, plain_label

_YEAR = r"(?:1[89]|2[01])\d\d"
# Dec 23, in which the number may be a day or a year.
_MONTH_NAME = r"(?i:(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|(?<=l)y|ust|t|\w*ber)?)"
_MONTH_AND_NUMBER = rf"^{_MONTH_NAME}(\W*)(\d\d?)$"
# pandas would also read a date into "may" or "1001", so a label must show a year, or three fields, or a month and one.
_LOOKS_LIKE_A_DATE = re.compile(
    rf"(?<!\d){_YEAR}(0[1-9]|1[0-2]|(\d\d){{2,5}})?(?!\d)|{_MONTH_AND_NUMBER}"
    r"|\d[./-]\d\d?[./-]\d\d|\d[ /-]?[A-Za-z]{3,}[ /-]?\d\d|[A-Za-z]{3} \d\d?, \d\d"
)
# What pandas needs a space for: the _ of 2024_01_29, the first : of 29JAN2024:11:00, and the .0 of a float.
_ODD_SEPARATORS = re.compile(rf"(?<!^\D)_|(?:(?<=\D{_YEAR})|(?<=\d[A-Za-z]{{3}}\d\d)):|(?<=\d{{4}})\.0$")
# Between the numbers of a date stand punctuation and units, such as the W of 2024-W08. Other words make it a name.
_GAP = r"(?:[^\w+]{0,3}(?i:week|wk|[ck]w|month|quarter|[qmwdht]|[^\x00-\x7f]))?[^\w+]{0,3}"
_FIELD = rf"(?:(?!\d){_GAP}(\d+))?"
# 2024010111, 2024_01_29 or Week 08, 2024: the groups sort as the dates do. Offsets and fractions are left to pandas.
_YEAR_AND_NUMBERS = re.compile(
    rf"({_YEAR})(0[1-9]|1[0-2])(?:(0[1-9]|[12]\d|3[01])(?:{_GAP}([01]\d|2[0-4])([0-5]\d)?([0-5]\d)?)?)?"
    rf"|(?!.*:\d\d ?[.,-]\d)({_YEAR})(?!\d){_GAP}(\d{{1,3}}){_FIELD * 4}{_GAP}"
    rf"|(?=.*({_YEAR})$){_GAP}([0-4]?\d|5[0-3])(?!\d){_GAP}{_YEAR}"
)
# Day, month and year as numbers, in an order that the text does not tell; and the time of day.
_DAY_MONTH_YEAR = r"^(?:[A-Za-z]+,? )?(\d\d?)[ ./-]+(\d\d?)[ ./-]+(\d{4}|\d\d)(?![\d:])(.*)"
# What is left to read where the rest is unknown to pandas, such as the name of a time zone or the end of a range.
_ISO_DATE = r"(\d{4}[ -]\d\d[ -]\d\d(?:[ T]\d\d?:\d\d(?::\d\d)?)?)"


def _levels(labels: Any) -> Iterator[Any]:
    """The levels of a MultiIndex or of tuples, or else ``labels``. Numbers that may as well be names are left out."""
    if not (len(labels) and all(isinstance(label, tuple) for label in labels)):
        yield labels
        return
    levels = list(zip(*labels, strict=False))
    names = [str(name).casefold() for name in (labels.names if is_pandas(labels, "MultiIndex") else [""] * len(levels))]
    if {"year", "month"} <= set(names):
        fields = [levels[names.index(name)] for name in ("year", "month", "day") if name in names]
        yield ["-".join(map(str, date)) for date in zip(*fields, strict=True)]
    for name, level in zip(names, levels, strict=True):
        short_numbers = all(str(label).isdigit() and len(str(label)) < 8 for label in level)
        if not short_numbers or re.search("year|month|date", name):
            yield level


def _with_year_first(text: Any) -> list[Any]:
    """The Series ``text``, with the year first: once for each order of day and month that suits all its dates."""
    import pandas

    fields = text.str.extract(_DAY_MONTH_YEAR).dropna()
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


def _parse(text: Any) -> Any:
    """The Series ``text`` as times in UTC, or as they stand if they have no zone. NaT where there is no date."""
    import pandas

    if len(parts := text.str.extract(_MONTH_AND_NUMBER).dropna()) >= len(text) / 2:
        # "Dec 23" is a month, unless the labels run on as days do, or some number is too short for a year.
        days = pandas.to_datetime("2000" + parts[0] + parts[2], format="%Y%b%d", errors="coerce")
        steps = (days - days.shift(fill_value=days.iloc[0])).dt.days % 366
        if (steps < 100).all() and (parts[1] != "-").all():
            return pandas.to_timedelta(steps.cumsum(), unit="D").reindex(text.index)
        months = pandas.to_datetime(parts[0] + parts[2], format="%b%y", errors="coerce")
        return months.where(parts[2].str.len().eq(2).all() & months.notna()).reindex(text.index)
    times = pandas.to_datetime(
        text.where(text.map(_LOOKS_LIKE_A_DATE.search).notna()), format="mixed", errors="coerce", utc=True
    )
    rest = text[times.isna()].str.extract(_ISO_DATE)[0]
    return times.fillna(pandas.to_datetime(rest, format="mixed", errors="coerce", utc=True)).dt.tz_localize(None)


def _dates_needed(texts: list[str]) -> int | None:
    """How many of ``texts`` must be read as dates for all to count as such, or None if too few look like dates."""
    known = [text for text in texts if text not in ("NaT", "nan", "None", "<NA>", "")]
    # One label such as "total" does not hide the dates, but numbers are dates only if all of them are.
    needed = max(1, len(known) if all(text.isdigit() for text in known) else (len(known) + 1) // 2)
    return needed if sum(1 for text in known if _LOOKS_LIKE_A_DATE.search(text)) >= needed else None


def _numbers_in(text: str) -> tuple[Any, ...]:
    """The year and the smaller units of a date that is written in numbers alone. Empty for any other ``text``."""
    match = _YEAR_AND_NUMBERS.fullmatch(text)
    return tuple(int(number) for number in match.groups() if number) if match else ()


def _readings(level: Any) -> list[Array]:
    """The (N,) times that the labels of ``level`` may stand for, in each way to read them. NaT marks a gap."""
    if is_pandas(level, "DatetimeIndex") or is_pandas(level, "TimedeltaIndex"):
        return [(level.tz_convert(None) if getattr(level, "tz", None) else level).to_numpy()]
    # A period or an interval counts by its start.
    starts = [getattr(label, "start_time", getattr(label, "left", label)) for label in level]
    texts = [_ODD_SEPARATORS.sub(" ", str(start)).strip() for start in starts]
    needed = _dates_needed(texts)
    if needed is None or any(isinstance(start, float) and start % 1 > 0 for start in starts):
        return []
    keys = [_numbers_in(text) for text in texts]
    if sum(1 for key in keys if key) >= needed:
        try:
            texts = [str(datetime(*key)) if key else text for key, text in zip(keys, texts, strict=True)]
        except (TypeError, ValueError, OverflowError):  # Months, weeks or an hour 24 count by their rank.
            ranks = {key: rank for rank, key in enumerate(sorted(set(keys))) if key}
            return [np.array([ranks.get(key, "NaT") for key in keys], dtype="timedelta64[D]")]
    try:
        import pandas
    except ImportError as error:
        raise InputError("Checking the order of dates needs pandas. Install it with: pip install pandas") from error
    readings = [_parse(text) for text in _with_year_first(pandas.Series(texts, dtype=object))]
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
    """The first two rows in which ``times`` go back, other than at the end of summer time."""
    rows, changes = np.flatnonzero(~np.isnat(times)), set()
    for step in np.flatnonzero(times[rows[1:]] < times[rows[:-1]]):
        before, after = rows[step : step + 2]
        night = str(times[after])[:10]
        if night in changes or not _clocks_went_back(times[before], times[after]):
            return before, after
        changes.add(night)
    return None


def ordered_dates(row_labels: Iterable[Any]) -> list[Array]:
    """The (N,) dates, or their ranks, on each level of ``row_labels`` that has any. They must be oldest first."""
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


def latest(labels: Any) -> list[Any]:
    """If the ``labels`` are dates, the latest in each way to read them. Without pandas, no text is a date."""
    with suppress(InputError):
        readings = [] if labels is None else _readings(labels)
        return [labels[int(np.where(np.isnat(times), np.nanmin(times), times).argmax())] for times in readings]
    return []


def is_not_after(labels: Any, others: list[Any]) -> Array | None:
    """(N,) flags on the ``labels`` up to the latest of the ``others``, however they are read. None unless dates."""
    if labels is None or not (others and _readings(labels)):
        return None
    together = _readings([*map(str, others), *map(str, labels)])
    flags = [times[len(others) :] <= times[: len(others)].max() for times in together]
    return np.asarray(np.all(flags, axis=0)) if flags else None
