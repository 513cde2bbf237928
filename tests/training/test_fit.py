"""What ``spo.fit`` promises besides the optimum: its options, its record, silence, and Ctrl-C."""

import io
import itertools
import random
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import choice, history, task_of

import pyomo_spo as spo
from pyomo_spo.core.budget import Budget
from pyomo_spo.training import search_and_proof
from pyomo_spo.training.baselines.methods import LeastSquares
from pyomo_spo.training.decisions.instance import Instance
from pyomo_spo.training.incumbent import Incumbent
from pyomo_spo.training.method import Settings
from pyomo_spo.training.proof.boxes import BoxSearch
from pyomo_spo.training.proof.branch_and_cut import BranchAndCut
from pyomo_spo.training.proof.conflicts.master import Master
from pyomo_spo.training.proof.conflicts.separation import Separator
from pyomo_spo.training.run import Run
from pyomo_spo.training.scheduler import train
from pyomo_spo.training.search import no_regret
from pyomo_spo.training.search.annealing import Annealing
from pyomo_spo.training.search.walk import Walking

pytestmark = pytest.mark.filterwarnings("error")

FEATURES, OBSERVED = history(25)
FEATURES = FEATURES + np.random.default_rng(0).random(FEATURES.shape)


@pytest.fixture(scope="module")
def problem():
    model = choice()
    return spo.Problem(model, cost=model.price)


@pytest.fixture(scope="module")
def best(problem):
    return spo.fit(problem, FEATURES, OBSERVED)


def assert_true_figures(result, problem, best):
    assert result.regret == pytest.approx(problem.regret(result.predictor.predict(FEATURES), OBSERVED).mean())
    assert result.lower_bound <= best.regret * (1 + 1e-9)
    seconds, regrets, bounds = np.array(result.history).T
    assert (np.diff([seconds, -regrets, bounds]) >= 0).all()
    assert (regrets[-1], bounds[-1]) == (result.regret, result.lower_bound)


def test_history_only_improves(problem, best):
    assert best.status == "optimal" and len(best.history) > 2
    assert_true_figures(best, problem, best)


def test_the_same_seed_gives_the_same_predictor_and_global_state_is_untouched(problem, best):
    before = random.getstate(), np.random.get_bit_generator().state["state"]["pos"]
    again = spo.fit(problem, FEATURES, OBSERVED)
    assert np.array_equal(again.predictor.predict(FEATURES), best.predictor.predict(FEATURES))
    assert before == (random.getstate(), np.random.get_bit_generator().state["state"]["pos"])


def test_a_start_is_kept_even_with_no_time(problem, best):
    assert spo.fit(problem, FEATURES, OBSERVED, time_limit=0).regret > best.regret
    assert spo.fit(problem, FEATURES, OBSERVED, time_limit=0, start=best.predictor).regret == best.regret


def test_other_processes_reach_the_same_optimum(problem, best):
    methods = [LeastSquares(), search_and_proof.SearchAndProof(alone=0.01, round_work=0.2)]
    trained = train(task_of(problem, FEATURES, OBSERVED), methods, Budget(60), settings=Settings(n_jobs=2))
    assert trained.status(1e-4) == "optimal" and trained.best.regret == pytest.approx(best.regret)


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (Instance, "of", 0),
        (no_regret, "centre", 0),
        (Incumbent, "offer", 3),
        (Annealing, "step", 0),
        (Walking, "step", 5),
        (Master, "solve", 0),
        (Master, "solve", 3),
        (Master, "add", 1),
        (Separator, "separate", 2),
        (BoxSearch, "__init__", 0),
        (BoxSearch, "_bound", 1),
        (search_and_proof, "centre_of", 0),
        (search_and_proof, "calibrate", 0),
    ],
)
def test_ctrl_c_returns_true_figures(problem, best, monkeypatch, owner, name, call):
    original, calls = getattr(owner, name), itertools.count()

    def interrupting(*args, **options):
        if next(calls) == call:
            raise KeyboardInterrupt
        return original(*args, **options)

    monkeypatch.setattr(owner, name, interrupting)
    # Otherwise a problem this small is proved before the walk and the boxes have had a turn.
    monkeypatch.setattr(BranchAndCut, "head_start", 0.0)
    monkeypatch.setattr(Run, "head_start_per_decision", 1.0)
    try:
        result = spo.fit(problem, FEATURES, OBSERVED)
    except KeyboardInterrupt:
        pytest.fail("Ctrl-C escaped")
    assert next(calls) > call
    assert result.status == ("optimal" if name in ("centre_of", "calibrate") else "interrupted")
    assert_true_figures(result, problem, best)


def test_nothing_is_printed_off_a_terminal(problem, capfd):
    spo.fit(problem, *history())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("progress", [None, False])
def test_a_terminal_shows_the_bar_unless_told_not_to(problem, monkeypatch, progress):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(sys, "stderr", Terminal())
    spo.fit(problem, *history(), progress=progress)
    assert ("regret" in sys.stderr.getvalue()) == (progress is None)


def test_bounds_by_name(problem):
    features = pd.DataFrame({"rain": FEATURES[:8, 0], "wind": FEATURES[8:16, 0]})
    bounds = {"rain": (0, None), ("b", "wind"): (0.3, 0.3), ("c", "wind"): (None, -2)}
    for method in ("exact", "two-stage"):
        coef = spo.fit(problem, features, OBSERVED[:8], coef_bounds=bounds, method=method).predictor.coef
        assert coef[:, 0].min() >= 0 and coef[1, 1] == 0.3 and coef[2, 1] <= -2


def test_a_bare_pair_bounds_every_weight(problem):
    coef = spo.fit(problem, *history(), coef_bounds=(0.1, 0.7)).predictor.coef
    assert 0.1 <= coef.min() <= coef.max() <= 0.7


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("method", "best"),
        ("time_limit", -1),
        ("time_limit", float("nan")),
        ("gap", 2),
        ("seed", -1),
        ("seed", 0.5),
        ("n_jobs", 0),
        ("relaxation", "tight"),
        ("intercept", "yes"),
        ("start", [1, 2]),
        ("progress", "no"),
        ("coef_bounds", (1, 0)),
        ("coef_bounds", (0, float("nan"))),
        ("coef_bounds", np.array(3.0)),
        ("coef_bounds", "positive"),
        ("coef_bounds", {0: 1}),
        ("coef_bounds", {"rain": (0, 1)}),
        ("coef_bounds", {0: (0, 1), ("a", 0): (2, 3)}),
    ],
)
def test_a_bad_option_is_refused_by_name(problem, option, value):
    with pytest.raises(spo.SPOError, match=option):
        spo.fit(problem, *history(), **{option: value})
