"""Scheduling tasks on machines against tomorrow's electricity prices."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyomo.environ as pyo

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError, SolutionError
from pyomo_spo.library.dataset import Dataset, as_list, check_sampling, split

# Ten times the loosest integrality tolerance among the supported solvers.
_BINARY_TOLERANCE = 1e-4


@dataclass(frozen=True, kw_only=True)
class Task:
    """Work that runs once, unbroken, on one machine.

    Attributes
    ----------
    duration : int
        Its length in slots.
    earliest_start, latest_start : int
        The first and the last slot in which it may start, counted from 0.
    power : float
        It costs this times the price of each slot in which it runs.
    resource : float
        How much of its machine's capacity it takes while it runs.
    """

    duration: int
    earliest_start: int
    latest_start: int
    power: float
    resource: float

    def __post_init__(self) -> None:
        options.count("duration", self.duration)
        options.count("earliest_start", self.earliest_start, least=0)
        options.count("latest_start", self.latest_start, least=self.earliest_start)
        options.amount("power", self.power)
        options.amount("resource", self.resource)


@dataclass(frozen=True)
class Run:
    """One line of a schedule: `task` occupies `machine` from slot `start` up to, but not including, `end`."""

    task: int
    machine: int
    start: int
    end: int

    def __str__(self) -> str:
        return f"task {self.task} on machine {self.machine}: slots {self.start} to {self.end - 1}"


_TASKS = (
    Task(duration=5, earliest_start=1, latest_start=7, power=471.40, resource=2610),
    Task(duration=12, earliest_start=4, latest_start=11, power=426.43, resource=2361),
)


def energy_scheduling(
    *, slots: int = 24, tasks: Iterable[Task] = _TASKS, capacities: Iterable[float] = (5481,)
) -> pyo.ConcreteModel:
    """Build the MILP that runs every task once, within the machines' capacities, at the least energy cost.

    Parameters
    ----------
    slots : int
        Slots in the day. A task's times are in slots, and do not scale with this number.
    tasks : iterable of Task
        By default two tasks, for a day of 24 slots. Starts that would overrun the day are left out.
    capacities : iterable of float
        One per machine.

    Returns
    -------
    ConcreteModel
        With the mutable Param ``price[slot]`` (all ones) and the binary ``start[task, machine, slot]``,
        which exists only where the task may start and fits the machine. Everything is numbered from 0.

    Examples
    --------
    >>> len(energy_scheduling().start)
    15
    """
    options.count("slots", slots)
    tasks, capacities = as_list("tasks", tasks), as_list("capacities", capacities)
    for machine, capacity in enumerate(capacities):
        options.amount(f"capacities[{machine}]", capacity)
    starts = [_allowed_starts(number, task, slots, capacities) for number, task in enumerate(tasks)]

    m = pyo.ConcreteModel(name="energy scheduling")
    m.slots = pyo.RangeSet(0, slots - 1)
    m.tasks = pyo.RangeSet(0, len(tasks) - 1)
    m.machines = pyo.RangeSet(0, len(capacities) - 1)
    m.starts = pyo.Set(initialize=[start for allowed in starts for start in allowed], dimen=3)
    m.duration = pyo.Param(m.tasks, initialize={number: task.duration for number, task in enumerate(tasks)})
    m.price = pyo.Param(m.slots, initialize=1.0, mutable=True, within=pyo.Reals)
    m.start = pyo.Var(m.starts, within=pyo.Binary)

    m.run_once = pyo.Constraint(m.tasks)
    for number, allowed in enumerate(starts):
        m.run_once[number] = sum(m.start[start] for start in allowed) == 1

    load, power = defaultdict(list), defaultdict(list)
    for (number, machine, first), chosen in m.start.items():
        task = tasks[number]
        for slot in range(first, first + task.duration):
            load[machine, slot].append(task.resource * chosen)
            power[slot].append(task.power * chosen)
    m.capacity = pyo.Constraint(m.machines, m.slots)
    for machine, slot in sorted(load):
        m.capacity[machine, slot] = sum(load[machine, slot]) <= capacities[machine]
    # Slots that no task reaches stay in the sum, so that every price is a cost of the model.
    m.total_cost = pyo.Objective(expr=sum(m.price[slot] * sum(power[slot]) for slot in m.slots))
    return m


def energy_schedule(model: pyo.ConcreteModel) -> list[Run]:
    """Read the schedule from a solved `energy_scheduling` model.

    Returns
    -------
    list of Run
        One per task, in task order. Each prints as a line of text.

    Raises
    ------
    SolutionError
        If the model's values do not start every task exactly once.
    """
    if not all(hasattr(model, name) for name in ("start", "duration", "tasks")):
        raise InputError("energy_schedule takes a model that energy_scheduling built.")
    runs = [
        Run(task, machine, slot, slot + model.duration[task])
        for (task, machine, slot), chosen in model.start.items()
        if chosen.value is not None and chosen.value > 1 - _BINARY_TOLERANCE
    ]
    for task in model.tasks:
        count = sum(run.task == task for run in runs)
        if count != 1:
            raise SolutionError(
                f"Task {task} starts {count} times, so the model holds no schedule. "
                "Solve it, or write a decision into it with problem.set_decision."
            )
    return runs


def energy_data(days: int, *, slots: int = 24, noise: float = 0.1, seed: int = 0, test_samples: int = 2000) -> Dataset:
    """Draw days of invented electricity prices, with the four features that `read_prices` gives.

    The price climbs ever more steeply with the load that wind leaves uncovered, and sometimes spikes, so no
    linear predictor is exactly right.

    Parameters
    ----------
    days : int
        Training days, N.
    slots : int
        Slots in the day.
    noise : float
        From 0 to 1: the relative spread of the price around its trend, and the size of its spikes.
    seed : int
        The same arguments always give the same data.
    test_samples : int
        Test days, T.

    Returns
    -------
    Dataset
        Features of shape (N, slots, 4) and (T, slots, 4): forecasts of wind (MW), load (MW) and price, and
        CO2 intensity (g/kWh). Prices of shape (N, slots) and (T, slots).
    """
    check_sampling(noise=noise, seed=seed, test_samples=test_samples, days=days, slots=slots)
    total = days + test_samples
    rng = np.random.default_rng(seed)
    hours = np.arange(slots) * 24 / slots

    def peak(hour: float, width: float) -> np.ndarray:
        centre = rng.normal(hour, 1.0, (total, 1))
        return rng.uniform(0.6, 1.4, (total, 1)) * np.exp(-(((hours - centre) / width) ** 2))

    def drift() -> np.ndarray:
        """Draw noise of variance 1 that is smooth within each day, of shape (days, slots)."""
        angles = 2 * np.pi * np.outer([0.5, 1, 2], hours / 24)
        waves = np.vstack([np.sin(angles), np.cos(angles)])
        return rng.normal(size=(total, len(waves))) @ waves / np.sqrt(len(angles))

    wind = 1700 / (1 + np.exp(rng.normal(1.0, 0.9, (total, 1)) + 0.8 * drift()))
    load = 3200 - 500 * peak(4, 2.5) + 1200 * peak(11, 4) + 1600 * peak(18.5, 2.5) + 120 * drift()
    trend = 32 + 26 * ((load - wind) / 3400) ** 4
    forecast = trend * np.exp(0.15 * drift())
    carbon = 580 - 0.18 * wind + 25 * drift()
    spikes = (rng.random((total, slots)) < 0.04) * rng.exponential(8 * noise, (total, slots))
    prices = trend * (np.exp(noise * drift()) + spikes)
    return split(np.stack([wind, load, forecast, carbon], axis=-1), prices, days)


def _allowed_starts(number: int, task: Task, slots: int, capacities: list[float]) -> list[tuple[int, int, int]]:
    if not isinstance(task, Task):
        raise InputError(f"tasks[{number}] must be a pyomo_spo.library.Task, not {task!r}.")
    firsts = range(task.earliest_start, min(task.latest_start, slots - task.duration) + 1)
    if not firsts:
        raise InputError(
            f"Task {number} starts in slot {task.earliest_start} at the earliest and lasts {task.duration} "
            f"slots, so it overruns a day of {slots}. Raise slots, or pass tasks that fit."
        )
    machines = [machine for machine, capacity in enumerate(capacities) if task.resource <= capacity]
    if not machines:
        raise InputError(
            f"Task {number} needs a capacity of {task.resource:g}, and the largest machine has "
            f"{max(capacities):g}. Raise capacities, or lower the task's resource."
        )
    return [(number, machine, first) for machine in machines for first in firsts]
