"""Pictures of training runs, comparisons and backtests."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from pyomo_spo.core import options
from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array, is_pandas
from pyomo_spo.evaluation.comparison import Comparison
from pyomo_spo.evaluation.outcomes import Backtest
from pyomo_spo.plot.axes import BOUND, PLAIN, TEST, TRAIN, axes_for, check_kind
from pyomo_spo.training.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def history(result: Result, *, ax: Any = None) -> Axes:
    """Draw the regret of the best predictor so far, and the proven bound, over the time of one ``spo.fit``."""
    check_kind("result", result, Result, "spo.fit")
    seconds, regret, bound = np.array(result.history).T
    (axes,) = axes_for(ax, 1, (6.4, 3.8))
    axes.fill_between(seconds, bound, regret, step="post", color=TRAIN, alpha=0.12, linewidth=0)
    for values, colour, label in ((regret, TRAIN, "best predictor"), (bound, BOUND, "proven bound")):
        axes.step(seconds, values, "o-", where="post", color=colour, markevery=[-1], clip_on=False, label=label)
    axes.set(xlabel="seconds", ylabel="mean training regret", title=f"{result.status}, gap {result.gap:.1%}")
    axes.set_xlim(left=0)
    axes.set_ylim(bottom=0)
    axes.legend()
    return axes


def comparison(table: Comparison, *, ax: Any = None) -> Axes:
    """Draw each method's training and test regret from ``spo.compare``, against the bound on training regret."""
    check_kind("table", table, Comparison, "spo.compare")
    series = [("training", TRAIN, [row.train_regret for row in table.values()])]
    if tested := [row.test_regret for row in table.values() if row.test_regret is not None]:
        series.append(("test", TEST, tested))
    (axes,) = axes_for(ax, 1, (7, 1.3 + 0.5 * len(table)))
    height, rows = 0.8 / len(series), np.arange(len(table))
    for place, (label, colour, regrets) in enumerate(series):
        bars = axes.barh(rows - 0.4 + (place + 0.5) * height, regrets, height, color=colour, label=label)
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.bar_label(bars, fmt="%.3g", padding=3, fontsize="small", bbox=backing, zorder=3)
    axes.axvline(table.lower_bound, color=BOUND, linestyle="--", linewidth=1, label="bound for linear predictors")
    axes.set_yticks(rows, list(table), **PLAIN)
    axes.margins(x=0.15)
    axes.set(xlabel="mean regret", xlim=(0, None), ylim=(len(table) - 0.5, -0.5))
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize="small")
    return axes


def backtest(table: Backtest, *, ax: Any = None) -> Axes:
    """Draw each model's cumulative gain over the reference of ``spo.backtest``. A bar beside it is the interval."""
    check_kind("table", table, Backtest, "spo.backtest")
    (axes,) = axes_for(ax, 1, (7.5, 4))
    from matplotlib.transforms import ScaledTranslation

    (reference, *others), across = table, _time_axis(axes, table)
    lines = [axes.axhline(0, color="C0", linewidth=1)]
    for place, name in enumerate(others, 1):
        row = table[name]
        lines += axes.plot(across, np.where(np.isfinite(row.gains), row.gains, np.nan).cumsum(), color=f"C{place}")
        if row.note:
            continue
        ends = np.multiply(row.interval, len(across))
        (bar,) = axes.plot([across[-1]] * 2, ends, "_-", color=lines[-1].get_color(), clip_on=False)
        bar.set_transform(axes.transData + ScaledTranslation(place / 10, 0, axes.figure.dpi_scale_trans))
    axes.margins(x=0.02 * len(table))
    _legend(axes, lines, table)
    axes.set_ylabel(f"cumulative gain over {reference}", **PLAIN)
    return axes


def _time_axis(axes: Axes, table: Backtest) -> Array:
    dated = is_pandas(table.index, "DatetimeIndex") or isinstance(np.ravel(table.index)[0], datetime.date)
    axes.set_xlabel("" if dated else "sample")
    return np.asarray(table.index) if dated else table.samples


def _legend(axes: Axes, lines: list[Any], names: Iterable[Any]) -> None:
    # Older versions of matplotlib drop a label that begins with an underscore, so the names are set afterwards.
    for text, name in zip(axes.legend(lines, ["model"] * len(lines)).get_texts(), names, strict=True):
        text.set(text=str(name), **PLAIN)


def _row_of(table: Backtest, name: Any, sample: Any) -> int:
    if sample is None:
        return int(np.nan_to_num(abs(table[name].gains), nan=np.inf).argmax())
    is_position = isinstance(sample, int | np.integer) and not (table.index is not None and sample in list(table.index))
    if not len(rows := np.flatnonzero(table.samples == sample if is_position else np.asarray(table.index == sample))):
        raise InputError(f"{sample!r} is no test sample. Pass one of table.index, or of table.samples.")
    return int(rows[0])


def plans(
    table: Backtest, name: Any, *, sample: Any = None, variables: Iterable[str] | None = None, ax: Any = None
) -> list[Axes]:
    """Draw one sample's plan of the model ``name`` beside the reference's, with an axes for each of the ``variables``.

    ``sample`` is a label or a position, and by default that on which the two differ most in value. The ``variables``
    are names of Vars, and by default the first six.
    """
    check_kind("table", table, Backtest, "spo.backtest")
    row, names = _row_of(table, name, sample), [next(iter(table)), name]
    wanted = (
        [variables] if isinstance(variables, str) else list(table.components)[:6] if variables is None else variables
    )
    shown = [options.one_of("A variable", variable, table.components) for variable in wanted]
    every = axes_for(ax, len(shown), (max(3.0 * len(shown), 5.0), 3.5))
    for axes, variable in zip(every, shown, strict=True):
        at = table.components[variable]
        places = np.arange(len(at))
        bars = [
            axes.bar(places + shift, np.asarray(table[each].plans)[row, at], 0.4, color=colour)
            for each, shift, colour in zip(names, (-0.2, 0.2), (TEST, TRAIN), strict=True)
        ]
        axes.set_title(variable, **PLAIN)
        axes.set_xlabel("entry")
        axes.locator_params("x", integer=True, min_n_ticks=1)
    _legend(every[0], bars, names)
    every[0].set_ylabel(f"plan for {table.samples[row] if table.index is None else table.index[row]}", **PLAIN)
    return every


def states(table: Backtest, *, state: str | None = None, ax: Any = None) -> Axes:
    """Draw a carried ``state``, by default the first, over the samples: for each model, and under perfect foresight."""
    check_kind("table", table, Backtest, "spo.backtest")
    if table.foresight is None or not table.states:
        raise InputError("This backtest carries no state. Make its problem with carry=.")
    (axes,), name = axes_for(ax, 1, (7.5, 4)), options.one_of("state", state or table.states[0], table.states)
    across, k = _time_axis(axes, table), table.states.index(name)
    lines = [axes.plot(across, np.asarray(row.states)[:, k], color=f"C{n}")[0] for n, row in enumerate(table.values())]
    lines += axes.plot(across, np.asarray(table.foresight)[:, k], color=BOUND, linewidth=0.7)
    _legend(axes, lines, [*table, "perfect foresight"])
    axes.set_ylabel(f"{name} after each sample", **PLAIN)
    return axes
