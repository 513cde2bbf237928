"""Plot each generalisation bound against the number of samples, beside the measured risk.

python examples/benchmarks/bounds.py [picture.png]
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import pyomo_spo as spo

SIZES = [30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000]
TEST_SAMPLES = 200_000
# Past this many samples, the time limit leaves too little for each draw.
MOST_RADEMACHER = 3000
COLOURS = {"covering": "C7", "natarajan": "C0", "margin": "C1", "rademacher": "C4", "holdout": "C2"}


def classes(random, count):
    """Two classes on either side of a gap, with one label in twenty wrong. A mistake costs 1."""
    side = random.choice([-1.0, 1.0], count)
    label = side * np.where(random.random(count) < 0.05, -1, 1) > 0
    return (side * random.uniform(0.3, 1, count))[:, None], 1.0 * np.column_stack([label, ~label])


def roads(random, count):
    """Edge costs in [0, 1]. A path across the 3×3 grid has four edges, so no regret exceeds 4."""
    features = random.uniform(-1, 1, (count, 5))
    signal = features @ np.random.default_rng(0).normal(size=(5, 12))
    return features, 1 / (1 + np.exp(-signal - random.normal(size=signal.shape)))


def measure(model, draw, omega):
    """For each size: the regret of least squares on fresh samples, and every bound on it."""
    problem, random = spo.Problem(model, cost=model.cost), np.random.default_rng(1)
    test_features, test_observed = draw(random, TEST_SAMPLES)
    curves = {name: [] for name in ["risk", *COLOURS]}
    for size in SIZES:
        training, held_out = draw(random, size), draw(random, size)
        predictor = spo.fit(problem, *training, method="two-stage").predictor
        curves["risk"].append(problem.regret(predictor.predict(test_features), test_observed).mean())
        for kind in COLOURS:
            if kind == "rademacher" and size > MOST_RADEMACHER:
                continue
            options = {"time_limit": 4} if kind == "rademacher" else {}
            data = held_out if kind == "holdout" else training
            report = spo.generalization_bound(problem, predictor, *data, kind=kind, omega=omega, **options)
            curves[kind].append(report.value)
    return curves


def main(path="bounds.png"):
    cases = [
        ("Two classes, 1 feature", spo.library.classification(2), classes, 1),
        ("3×3 grid, 5 features", spo.library.grid_shortest_path(3), roads, 4),
    ]
    figure = Figure(figsize=(10, 4.8), layout="constrained")
    for axes, (title, model, draw, omega) in zip(figure.subplots(1, 2), cases, strict=True):
        curves = measure(model, draw, omega)
        print(f"{title}\n{'N':<12}" + "".join(f"{size:>9}" for size in SIZES))
        for name, values in curves.items():
            print(f"{name:<12}" + "".join(f"{value:>9.3g}" for value in values))
        for kind, colour in COLOURS.items():
            label, style = ("covering (leading terms)", "o--") if kind == "covering" else (kind, "o-")
            axes.loglog(SIZES[: len(curves[kind])], curves[kind], style, color=colour, markersize=3, label=label)
        axes.loglog(SIZES, curves["risk"], "k", linewidth=2, label="measured risk")
        low, high = axes.get_ylim()
        axes.axhspan(omega, high, color="0.93", zorder=0, label="vacuous: above ω")
        axes.set(title=title, xlabel="samples N", ylabel="expected regret", ylim=(low, high))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False, fontsize=9)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(*sys.argv[1:])
