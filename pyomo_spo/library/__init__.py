"""Three benchmark problems as ordinary Pyomo models, with seeded data and a reader for real prices."""

from pyomo_spo.library.classes import classification, classification_data
from pyomo_spo.library.dataset import Dataset
from pyomo_spo.library.energy import Run, Task, energy_data, energy_schedule, energy_scheduling
from pyomo_spo.library.grid import grid_data, grid_shortest_path
from pyomo_spo.library.prices import Prices, read_prices

__all__ = [
    "Dataset",
    "Prices",
    "Run",
    "Task",
    "classification",
    "classification_data",
    "energy_data",
    "energy_schedule",
    "energy_scheduling",
    "grid_data",
    "grid_shortest_path",
    "read_prices",
]
