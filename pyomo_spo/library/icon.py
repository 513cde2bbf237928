"""The reader for scheduling instances of the ICON challenge (CSPLib problem 059)."""

import math
from collections import deque
from pathlib import Path

import pyomo.environ as pyo

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.files import PathLike, file_name
from pyomo_spo.library.energy import Task, energy_scheduling

_MINUTES_A_DAY = 24 * 60


class _Lines:
    """Reads a file's non-blank lines in turn, and keeps the last one's number for error messages."""

    def __init__(self, path: Path) -> None:
        try:
            text = path.read_text(encoding="utf-8-sig")
        except (OSError, UnicodeError) as error:
            raise InputError(f"{path} cannot be read as text: {error}.") from error
        self.path, self.number = path, 0
        self.unread = deque((number, line.split()) for number, line in enumerate(text.splitlines(), 1) if line.strip())

    def error(self, fault: str) -> InputError:
        return InputError(f"{self.path}, line {self.number}: {fault}")

    def read(self, *names: str, whole: int = 0) -> list[float]:
        """The next line's numbers, called ``names``, of which the first ``whole`` are whole numbers."""
        wanted = ", ".join(names)
        if not self.unread:
            raise InputError(f"{self.path} ends after line {self.number}, before a line with {wanted}. Complete it.")
        self.number, fields = self.unread.popleft()
        if len(fields) != len(names):
            raise self.error(f"it has {len(fields)} fields, but should hold {wanted}. Correct it.")
        values = []
        for place, (name, field) in enumerate(zip(names, fields, strict=True)):
            try:
                value = float(field)
            except ValueError:
                value = math.nan
            if not 0 <= value < math.inf or (place < whole and not value.is_integer()):
                kind = "whole number" if place < whole else "number"
                raise self.error(f"{name} is {field!r}, where a {kind} of at least 0 is needed. Correct it.")
            values.append(value)
        return values

    def count(self, name: str) -> int:
        """The next line's one positive whole number."""
        count = int(self.read(name, whole=1)[0])
        if not count:
            raise self.error(f"{name} is 0, where at least 1 is needed. Correct it.")
        return count


def _task(lines: _Lines, slots: int) -> Task:
    *times, power = lines.read("the task's number", "duration", "earliest start", "latest end", "power", whole=4)
    _, duration, earliest, end = map(int, times)
    if not 0 < duration <= min(end, slots) - earliest:
        raise lines.error(
            f"a task of {duration} slots cannot run between slots {earliest} and {end} of a day of {slots}. Correct it."
        )
    (resource,) = lines.read("the task's resource use")
    return Task(duration=duration, earliest_start=earliest, latest_start=end - duration, power=power, resource=resource)


def read_scheduling(path: PathLike) -> pyo.ConcreteModel:
    """Read an instance with one resource into an `energy_scheduling` model.

    The machines' idle, start-up and shut-down costs are not part of that model, and are left out.

    Parameters
    ----------
    path : str or path
        Lines of: minutes per slot; the number of resources; the number of machines; for each machine
        ``id idle up down`` and its capacity; the number of tasks; for each task
        ``id duration earliest_start latest_end power`` and its resource use.

    Raises
    ------
    InputError
        If the file is damaged. The message names the line and the value.
    """
    lines = _Lines(Path(file_name(path)))
    slots, rest = divmod(_MINUTES_A_DAY, lines.count("the minutes per slot"))
    if rest:
        raise lines.error(f"the minutes per slot must divide the {_MINUTES_A_DAY} of a day. Correct them.")
    if (resources := lines.count("the number of resources")) != 1:
        raise lines.error(f"the instance has {resources} resources, and the model has one. Use such an instance.")
    capacities = []
    for _ in range(lines.count("the number of machines")):
        lines.read("the machine's number", "idle cost", "start-up cost", "shut-down cost", whole=1)
        capacities += lines.read("the machine's capacity")
    tasks = [_task(lines, slots) for _ in range(lines.count("the number of tasks"))]
    if lines.unread:
        lines.number = lines.unread[0][0]
        raise lines.error(f"text follows the last of the {len(tasks)} tasks. Delete it, or correct their number.")
    try:
        return energy_scheduling(slots=slots, tasks=tasks, capacities=capacities)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
