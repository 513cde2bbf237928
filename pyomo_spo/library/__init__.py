"""Benchmark problems as ordinary Pyomo models, with seeded data and readers for real data."""

from pyomo_spo.library.classes import classification, classification_data
from pyomo_spo.library.dataset import Dataset
from pyomo_spo.library.energy import Run, Task, energy_data, energy_schedule, energy_scheduling
from pyomo_spo.library.farms import farmer, wind_farm
from pyomo_spo.library.grid import grid_data, grid_shortest_path
from pyomo_spo.library.icon import read_scheduling
from pyomo_spo.library.inventory import stockroom
from pyomo_spo.library.kitchen import Demand, read_restaurant, restaurant
from pyomo_spo.library.load import Load, read_load
from pyomo_spo.library.packing import knapsack, knapsack_data, read_knapsack
from pyomo_spo.library.power import dispatch
from pyomo_spo.library.prices import Prices, read_prices
from pyomo_spo.library.shipping import transport, transport_data
from pyomo_spo.library.storage import battery, long_storage

__all__ = [
    "Dataset",
    "Demand",
    "Load",
    "Prices",
    "Run",
    "Task",
    "battery",
    "classification",
    "classification_data",
    "dispatch",
    "energy_data",
    "energy_schedule",
    "energy_scheduling",
    "farmer",
    "grid_data",
    "grid_shortest_path",
    "knapsack",
    "knapsack_data",
    "long_storage",
    "read_knapsack",
    "read_load",
    "read_prices",
    "read_restaurant",
    "read_scheduling",
    "restaurant",
    "stockroom",
    "transport",
    "transport_data",
    "wind_farm",
]
