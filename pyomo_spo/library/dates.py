"""Reading a column of dates, however a spreadsheet has spelt them."""

import datetime
import re
from collections.abc import Sequence
from pathlib import Path

from pyomo_spo.core.errors import InputError

WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_ORDERS = ("{year} {month} %d", "%d {month} {year}", "{month} %d {year}")
_TIME_OF_DAY = re.compile(r"[ T]+\d{1,2}:\d\d.*", re.IGNORECASE)


def parse_dates(path: Path, cells: Sequence[str], weekdays: Sequence[str], lines: list[int]) -> list[datetime.date]:
    """Return distinct dates, in the one order of day, month and year that puts each of them on its weekday."""
    orders = list(_ORDERS)
    readings = []
    for cell, weekday, line in zip(cells, weekdays, lines, strict=True):
        by_order = {order: date for order in _ORDERS if (date := _date(cell, order))}
        if not by_order:
            raise InputError(f"{path}, line {line}, column date: {cell!r} is not a date. Write it as 2013-10-04.")
        number = _weekday(path, weekday, line)
        fitting = [order for order, date in by_order.items() if date.weekday() == number]
        if not fitting:
            raise InputError(
                f"{path}, line {line}, column date: {cell!r} is not a {WEEKDAYS[number].title()}, as the column "
                "weekday says. Correct one of the two."
            )
        orders = [order for order in orders if order in fitting]
        if not orders:
            raise InputError(
                f"{path}, line {line}, column date: {cell!r} has its day, month and year in another order than the "
                "dates above it, or the wrong weekday. Write every date as 2013-10-04."
            )
        readings.append(by_order)

    line_of: dict[datetime.date, int] = {}
    for cell, by_order, line in zip(cells, readings, lines, strict=True):
        date, *others = sorted({by_order[order] for order in orders})
        if others:
            raise InputError(
                f"{path}, line {line}, column date: {cell!r} may be {date} or {others[0]}, and no other line settles "
                "which. Write every date as 2013-10-04."
            )
        if line_of.setdefault(date, line) != line:
            raise InputError(
                f"{path}, line {line}, column date: {date} is already on line {line_of[date]}. Delete one of the two."
            )
    return list(line_of)


def _date(cell: str, order: str) -> datetime.date | None:
    """Return the date that the cell spells in this order, if there is one."""
    words = re.findall(r"\d+|[^\W\d]+", _TIME_OF_DAY.sub("", cell))
    if len(words) == 1 and len(digits := words[0]) == len("20131004"):
        words = [digits[:4], digits[4:6], digits[6:]]
    year = "%Y" if any(word.isdigit() and len(word) > 2 for word in words) else "%y"
    for month in ("%m", "%b", "%B"):
        try:
            return datetime.datetime.strptime(" ".join(words), order.format(year=year, month=month)).date()
        except ValueError:
            continue
    return None


def _weekday(path: Path, cell: str, line: int) -> int:
    """Return 0 for Monday to 6 for Sunday, from an English name or its first letters."""
    numbers = [number for number, name in enumerate(WEEKDAYS) if name.startswith(cell.casefold().rstrip("."))]
    if len(numbers) != 1:
        raise InputError(f"{path}, line {line}, column weekday: {cell!r} is not a weekday. Write MON to SUN.")
    return numbers[0]
