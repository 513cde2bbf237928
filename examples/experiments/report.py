"""Draw the figures and print the tables from the experiments' CSV, into the folder that holds it.

python examples/experiments/report.py docs/figures/experiments.csv
"""

import argparse
from pathlib import Path

import pandas as pd
from design import BASELINES, METHODS, Setting
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

TITLES = {"path": "Shortest path", "classification": "Classification", "energy": "Energy scheduling"}
COLOURS = dict(zip(METHODS, ("#999999", "#0072b2", "#009e73", "#cc79a7", "#d55e00"), strict=True))
FIGURES = {
    "nonlinearity": {"path": "degree", "classification": "degree", "energy": "prices"},
    "size": dict.fromkeys(TITLES, "samples"),
    "noise": {"path": "noise", "classification": "noise"},
}
FACTORS = [field for field in Setting._fields if field != "domain"]
# Regrets within this share of each other count as equal.
TIE = 1e-6


def varying(runs, domain, factor):
    """The runs of `domain` in which all other factors are at the centre of the design: their commonest values."""
    runs = runs[runs.domain == domain]
    for other in FACTORS:
        if other != factor:
            runs = runs[runs[other] == runs[other].mode()[0]]
    return runs


def panel(ax, runs, factor, column):
    """A bar for the mean over the seeds and a dot for each seed; on exact training's bar, the mean proven bound."""
    levels = sorted(set(runs[factor]), key=lambda level: (level != "linear", factor == "prices" or float(level)))
    width = 0.84 / len(METHODS)
    for place, method in enumerate(METHODS):
        some = runs[runs.method == method]
        spots = {level: i + (place - (len(METHODS) - 1) / 2) * width for i, level in enumerate(levels)}
        means = some.groupby(factor)[[column, "lower_bound"]].mean().loc[levels]
        ax.bar(list(spots.values()), means[column], width, color=COLOURS[method], label=method)
        dots = some[factor].map(spots), some[column]
        ax.plot(*dots, ".", color="black", markersize=3, clip_on=False, label="one seed")
        if method == "exact" and column == "train_regret":
            style = {"color": "white", "markeredgecolor": "black", "markersize": 4, "clip_on": False}
            ax.plot(list(spots.values()), means.lower_bound, "D", label="proven bound", **style)
    ax.set_xticks(range(len(levels)), levels)
    ax.spines[["top", "right"]].set_visible(False)


def scale(ax, regrets):
    """Logarithmic where the regrets span decades, but linear next to 0, which exact training often reaches."""
    positive = regrets[regrets > 0]
    if positive.size and positive.max() > 50 * positive.min():
        smallest = max(positive.min(), 1e-4 * positive.max())
        ax.set_yscale("symlog", linthresh=10.0 ** int(f"{smallest:e}".split("e")[1]), linscale=0.5)
        ax.yaxis.set_minor_formatter(NullFormatter())
    ax.set_ylim(bottom=0)


def draw(runs, factors):
    figure = Figure(figsize=(3.7 * len(factors), 5.8), layout="constrained")
    axes = figure.subplots(2, len(factors), squeeze=False)
    for (top, bottom), (domain, factor) in zip(axes.T, factors.items(), strict=True):
        shown = varying(runs, domain, factor)
        panel(top, shown, factor, "train_regret")
        panel(bottom, shown, factor, "test_regret")
        scale(top, shown.train_regret)
        top.set_title(TITLES[domain])
        bottom.set_xlabel("days" if (domain, factor) == ("energy", "samples") else factor)
    axes[0, 0].set_ylabel("mean training regret")
    axes[1, 0].set_ylabel("mean test regret")
    handles, labels = axes[0, 0].get_legend_handles_labels()
    legend = dict(zip(labels, handles, strict=True))
    order = [*METHODS, "proven bound", "one seed"]
    figure.legend([legend[label] for label in order], order, loc="outside upper center", ncols=7, fontsize=8)
    return figure


def by_instance(runs, column):
    """A row per setting and seed, and a column per method."""
    return runs.pivot(index=[*Setting._fields, "seed"], columns="method", values=column)


def markdown(rows):
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(row.values() for row in rows)]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def rounded(value):
    return f"{value:.3g}" if value < 100 else f"{value:,.0f}"


def ratio(above, below):
    return f"{above / below:.2f}" if below else "∞" if above else "1.00"


def settings_table(runs):
    """Exact training against the baseline that has the least mean regret in each setting."""
    rows = []
    for domain in TITLES:
        some = runs[runs.domain == domain].astype({"samples": int})
        for setting, group in sorted(some.groupby(FACTORS), key=lambda item: (item[0][0], item[0][1].zfill(2))):
            train, test = (group.groupby("method")[column].mean() for column in ("train_regret", "test_regret"))
            best_train, best_test = train[list(BASELINES)].idxmin(), test[list(BASELINES)].idxmin()
            named = [f"{name} {value}" for name, value in zip(FACTORS[1:], setting[1:], strict=True) if value]
            exact = group[group.method == "exact"]
            rows.append(
                {
                    "Setting": ", ".join([domain, f"N = {setting[0]}", *named]),
                    "Proved": f"{(exact.status == 'optimal').sum()}/{len(exact)}",
                    "Training: exact": rounded(train["exact"]),
                    "Training: best baseline ÷ exact": f"{ratio(train[best_train], train['exact'])} ({best_train})",
                    "Training: two-stage ÷ exact": ratio(train["two-stage"], train["exact"]),
                    "Test: exact": rounded(test["exact"]),
                    "Test: best baseline ÷ exact": f"{ratio(test[best_test], test['exact'])} ({best_test})",
                }
            )
    return markdown(rows)


def methods_table(runs):
    """Counts of instances. A tie for the least regret counts for every method in it."""
    train, test = by_instance(runs, "train_regret"), by_instance(runs, "test_regret")
    rows = []
    for method in BASELINES:
        counts = {
            "Best baseline in training": train[method] <= train[list(BASELINES)].min(axis=1) * (1 + TIE),
            "Best baseline in test": test[method] <= test[list(BASELINES)].min(axis=1) * (1 + TIE),
            "Training: equals exact": train[method] <= train.exact * (1 + TIE),
            "Training: 100 × exact or more": (train[method] >= 100 * train.exact) & (train.exact > 0),
            "Training: above an exact 0": (train[method] > 0) & (train.exact == 0),
            "Test: beats exact": test[method] * (1 + TIE) < test.exact,
            "Test: loses to exact": test[method] > test.exact * (1 + TIE),
        }
        rows.append({f"Of {len(train)} instances": method, **{name: found.sum() for name, found in counts.items()}})
    return markdown(rows)


def report(path):
    runs = pd.read_csv(path, dtype=dict.fromkeys(FACTORS, str), keep_default_na=False)
    for name, factors in FIGURES.items():
        draw(runs, factors).savefig(path.with_name(f"{name}.png"), dpi=90)
    print(f"\n{settings_table(runs)}\n\n{methods_table(runs)}\n\nThe figures are beside {path}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("csv", type=Path)
    report(parser.parse_args().csv)
