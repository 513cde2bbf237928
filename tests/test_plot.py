import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from helpers import choice

import pyomo_spo as spo

MARKUP = r"$\price_^$"
VERTICES = np.array([(0, 0), (2, 0), (1, 1), (0, 1)])
RNG = np.random.default_rng(0)
FEATURES, OBSERVED = RNG.normal(size=(8, 1)), RNG.normal(size=(8, 2))


@pytest.fixture(autouse=True)
def figures():
    plt.switch_backend("agg")
    plt.close("all")  # The snippets of the docs, run by another test, leave theirs open.
    yield
    plt.close("all")


def example(sense=pyo.minimize, known=0.0, names=(1, 2), given=False):
    """Example 3.1 of the paper, with a known cost on the first variable."""
    m = pyo.ConcreteModel()
    m.c = pyo.Param(names, initialize=1.0, mutable=True)
    m.room = pyo.Param(initialize=2.0, mutable=True)
    m.x = pyo.Var(names, bounds=dict(zip(names, [(0, 2), (0, 1)], strict=True)))
    m.total = pyo.Constraint(expr=sum(m.x.values()) <= m.room)
    m.cost = pyo.Objective(expr=sum(m.c[i] * m.x[i] for i in names) + known * m.x[names[0]], sense=sense)
    return spo.Problem(m, cost=m.c, given=[m.room] if given else None)


@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
def test_the_surfaces_are_the_two_losses(sense):
    problem, known = example(sense, known=0.3), np.array([0.3, 0.0])
    around = spo.fit(problem, FEATURES, OBSERVED, method="two-stage")
    axes = spo.plot.loss_surface(problem, FEATURES, OBSERVED, around=around, limits=[(-1, 2), (-3, 1)], resolution=3)
    regret, surrogate = (np.reshape(ax.collections[0].get_array(), (3, 3)) for ax in axes)
    true = int(sense) * (OBSERVED + known) @ VERTICES.T
    for row, column in np.ndindex(3, 3):
        predicted = FEATURES * [[-1, 0.5, 2][column], [-3, -1, 1][row]] + around.predictor.intercept
        guess = int(sense) * (predicted + known) @ VERTICES.T
        expected = (true - 2 * guess).max(axis=1) + 2 * guess[range(8), true.argmin(axis=1)] - true.min(axis=1)
        assert surrogate[row, column] == pytest.approx(expected.mean())
        assert regret[row, column] == pytest.approx(problem.regret(predicted, OBSERVED).mean())


def test_a_surface_over_shared_weights_draws_on_the_users_axes():
    passed = plt.subplots(1, 2)[1]
    features = np.random.default_rng(1).normal(size=(8, 2, 3))
    axes = spo.plot.loss_surface(example(), features, OBSERVED, weights=(2, 0), resolution=2, ax=passed)
    assert axes == tuple(passed)
    assert (axes[0].get_xlabel(), axes[0].get_ylabel()) == ("weight of feature 2", "weight of feature 0")


@pytest.mark.parametrize("sense", [pyo.minimize, pyo.maximize])
def test_each_point_lies_in_the_region_of_its_decision(sense):
    problem = example(sense, known=0.3)
    ax = spo.plot.regions(problem)
    assert len(ax.patches) == 4
    for costs in np.random.default_rng(2).uniform(-1, 1, (50, 2)):
        inside = [patch.get_path().contains_point(costs) for patch in ax.patches]
        assert sum(inside) == 1
        assert ax.texts[inside.index(True)].get_text() == "x[1] = {:g}\nx[2] = {:g}".format(*problem.decide(costs))


def test_regions_follow_the_window_and_the_given_data():
    assert len(spo.plot.regions(example(), limits=(0, 1)).patches) == 1
    assert len(spo.plot.regions(example(given=True), given={"room": 1.0}).patches) == 3


def test_the_history_ends_in_the_result():
    result = spo.fit(example(), FEATURES, OBSERVED)
    passed = plt.subplots()[1]
    assert spo.plot.history(result, ax=passed) is passed
    assert [line.get_ydata()[-1] for line in passed.lines] == [result.regret, result.lower_bound]


@pytest.mark.parametrize("test", [None, (-FEATURES, OBSERVED)])
def test_the_comparison_has_a_bar_for_each_regret(test):
    table = spo.compare(example(), FEATURES, OBSERVED, test=test, methods=["two-stage", "exact"])
    ax = spo.plot.comparison(table)
    columns = ["train_regret", "test_regret"][: 2 if test else 1]
    assert [bar.get_width() for bar in ax.patches] == [row[column] for column in columns for row in table.values()]
    assert ax.lines[0].get_xdata()[0] == table.lower_bound


def test_names_are_drawn_as_text():
    problem, features = example(names=(MARKUP, "b")), pd.DataFrame(FEATURES, columns=[MARKUP])
    baseline = spo.fit(problem, features, OBSERVED, method="two-stage")
    bars = spo.plot.comparison(
        spo.compare(problem, features, OBSERVED, others={MARKUP: baseline}, methods=["two-stage"])
    )
    areas, (surface, _) = spo.plot.regions(problem), spo.plot.loss_surface(problem, features, OBSERVED, resolution=2)
    for ax in (bars, areas, surface):
        ax.figure.canvas.draw()
    assert bars.get_yticklabels()[-1].get_text() == MARKUP
    assert "price_^$" in areas.get_xlabel()
    assert MARKUP in surface.get_ylabel()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [(0, 0), (2, 0)]}, r"shape \(2, 1\)"),
        ({"weights": [(0, 0), (0, 0)]}, "different"),
        ({"limits": (1, 1)}, "low below high"),
        ({"resolution": 1}, "resolution"),
        ({"around": [1, 2]}, "around is a list"),
        ({"ax": "left"}, "pair of"),
    ],
)
def test_a_refused_surface_leaves_no_figure(options, message):
    with pytest.raises(spo.SPOError, match=message):
        spo.plot.loss_surface(example(), FEATURES, OBSERVED, **options)
    assert plt.get_fignums() == []


def test_the_wrong_thing_to_draw_is_refused():
    m = spo.library.classification(3)
    with pytest.raises(spo.SPOError, match="two costs"):
        spo.plot.regions(spo.Problem(m, cost=m.cost))
    for draw in (spo.plot.regions, spo.plot.history, spo.plot.comparison):
        with pytest.raises(spo.SPOError, match="is a ConcreteModel"):
            draw(m)


def test_matplotlib_is_needed_only_to_draw(monkeypatch):
    script = "import sys, pyomo_spo; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match="pip install matplotlib") as caught:
        spo.plot.regions(example())
    assert isinstance(caught.value, spo.SPOError)


def test_limits_and_weights_may_be_named_by_label():
    model = choice("ab")
    problem = spo.Problem(model, cost=model.price)
    axes = spo.plot.regions(problem, limits={"b": (-3, 4), "a": (-1, 2)})
    assert (axes.get_xlim(), axes.get_ylim()) == ((-1, 2), (-3, 4))
    features, observed = {"wind": [0, 1, 2], "sun": [1, 0, 4]}, {"b": [1, 2, 3], "a": [3, 1, 2]}
    left, _ = spo.plot.loss_surface(problem, features, observed, weights=[("b", "sun"), (0, 0)], resolution=2)
    assert left.get_xlabel() == "weight of feature sun in price[b]"
    assert left.get_ylabel() == "weight of feature wind in price[a]"
