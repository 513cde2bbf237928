"""Pictures of losses, decisions, training runs, comparisons and backtests. They need matplotlib: ``pyomo_spo[plot]``.

Each function draws on ``ax``, or on a new figure, and returns its axes.
"""

from pyomo_spo.plot.losses import loss_surface, regions
from pyomo_spo.plot.results import backtest, comparison, history, plans, states

__all__ = ["backtest", "comparison", "history", "loss_surface", "plans", "regions", "states"]
