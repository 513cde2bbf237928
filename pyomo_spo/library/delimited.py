"""Reading named columns from a CSV file."""

import csv
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pyomo_spo.core.errors import InputError

_MISSING = frozenset({"", "?", "na", "n/a", "#n/a", "nan", "null"})
_NUMBER_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{thousands} '’\xa0\u202f]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, thousands in (".,", ",.")
}


def read_columns(path: Path, names: Sequence[str]) -> tuple[np.ndarray, list[int]]:
    """Return the named columns, of shape (rows, names) with NaN for missing values, and each row's line number."""
    cells, lines = read_cells(path, names)
    return parse_numbers(path, cells, lines, names), lines


def read_cells(path: Path, names: Sequence[str]) -> tuple[list[list[str]], list[int]]:
    """Return the text of the named columns, row by row, and each row's line number."""
    try:
        # Only ASCII names and numbers are used, so other text need not survive decoding.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = enumerate(file, start=1)
            header, delimiter = _read_header(path, lines, names)
            rows = dict(_read_rows(path, lines, header, delimiter))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as 'CSV UTF-8'.") from error
    if not rows:
        raise InputError(f"{path} has no rows below its header. Export it again.")
    positions = [header.index(_key(name)) for name in names]
    cells = [[row[position].strip() for position in positions] for row in rows.values()]
    return cells, list(rows)


def refuse_values(
    path: Path, values: np.ndarray, lines: list[int], names: Sequence[str], *, where: np.ndarray, fault: str
) -> None:
    """Raise an error that names the first of the values, of shape (rows, names), at which `where` is true."""
    for row, column in np.argwhere(where):
        raise InputError(
            f"{path}, line {lines[row]}, column {names[column]}: {values[row, column]:g} is {fault}. "
            "Correct it, or write ? if it is missing."
        )


def _key(name: str) -> str:
    """Return a column's name in lower case, without spaces and punctuation. NULs stay, so UTF-16 is refused."""
    return re.sub(r"[^\w\0]|_", "", name).casefold()


def _fields(line: str, delimiter: str) -> list[str]:
    # One line at a time, so that a stray quote cannot swallow the rows after it.
    line = line.strip() if delimiter == " " else line.rstrip("\n")
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _read_header(path: Path, lines: Iterator[tuple[int, str]], names: Sequence[str]) -> tuple[list[str], str]:
    """Return the keys and the delimiter of the first line that has all the names."""
    fewest = len(names)
    fault = f"{path} has no header. Name the columns {', '.join(names)} in one line, and save it as 'CSV UTF-8'."
    for number, line in lines:
        if not any(_key(name) in _key(line) for name in names):
            continue
        # csv.Sniffer takes the commas or spaces within names and decimals for the delimiter.
        for delimiter in ",;\t| ":
            header = [_key(field) for field in _fields(line.lstrip("# "), delimiter)]
            absent = [name for name in names if _key(name) not in header]
            if not absent:
                for name in names:
                    if header.count(_key(name)) > 1:
                        raise InputError(f"{path}, line {number}: two columns are named {name}. Remove one.")
                return header, delimiter
            if len(absent) < fewest:
                fewest = len(absent)
                fault = f"{path}, line {number}: the header lacks {', '.join(absent)}. Add or rename each such column."
    raise InputError(fault)


def _read_rows(
    path: Path, lines: Iterator[tuple[int, str]], header: list[str], delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the fields of each row."""
    named = max(position for position, key in enumerate(header) if key) + 1
    for number, line in lines:
        row = _fields(line, delimiter)
        # Files that were joined end to end repeat their header.
        if not "".join(row).strip() or (_key(row[0]) == header[0] and list(map(_key, row)) == header):
            continue
        if len(row) < named or "".join(row[len(header) :]).strip():
            raise InputError(
                f"{path}, line {number}: {line.strip()[:60]!r} has {len(row)} fields, and the header has "
                f"{named}. Complete or delete the line, and quote any value that contains {delimiter!r}."
            )
        yield number, row


def _number(cell: str, mark: str) -> float:
    """Return the cell's value with this decimal mark: NaN if it is missing, and infinite if it is no number."""
    cell = cell.replace("−", "-")
    if _NUMBER_BY_DECIMAL_MARK[mark].fullmatch(cell):
        return float(re.sub(rf"[^\d{mark}eE+-]", "", cell).replace(mark, "."))
    return math.nan if cell.casefold() in _MISSING else math.inf


def parse_numbers(path: Path, cells: list[list[str]], lines: list[int], names: Sequence[str]) -> np.ndarray:
    """Convert the cells with whichever of the decimal point and the decimal comma suits all of them."""

    def first(mask: np.ndarray) -> str:
        row, column = np.argwhere(mask)[0]
        return f"line {lines[row]}, column {names[column]}: {cells[row][column]!r}"

    distinct = {cell for row in cells for cell in row}
    readings = ({cell: _number(cell, mark) for cell in distinct} for mark in ".,")
    point, comma = (np.array([[numbers[cell] for cell in row] for row in cells]) for numbers in readings)
    not_point, not_comma = np.isinf(point), np.isinf(comma)
    if (neither := not_point & not_comma).any():
        raise InputError(f"{path}, {first(neither)} is not a number. Correct it, or write ? if it is missing.")
    if not_point.any() and not_comma.any():
        raise InputError(
            f"{path}, {first(not_point)} has a decimal comma, but {first(not_comma)} has a decimal point. "
            "Use one of the two throughout."
        )
    if not (not_point | not_comma).any() and (ambiguous := abs(point - comma) > 0).any():
        raise InputError(
            f"{path}, {first(ambiguous)} may have decimals or a thousands separator, and no other value settles "
            "which. Save the numbers with two decimals and without thousands separators."
        )
    return comma if not_point.any() else point
