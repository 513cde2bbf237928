"""``Problem.loss``, against enumeration and finite differences, on every route."""

import numpy as np
import pandas as pd
import pytest
from brute_force import SmallProgram
from helpers import choice

import pyomo_spo as spo

KINDS = ["spo+", "smooth"]


def differences(problem, predicted, observed, step=1e-6, **options):
    def losses(shift):
        return problem.loss(predicted + shift, observed, **options)[0]

    return np.column_stack([(losses(way) - losses(-way)) / (2 * step) for way in step * np.eye(predicted.shape[1])])


@pytest.mark.parametrize("route", ["table", "oracle"])
@pytest.mark.parametrize("seed", range(6))
def test_both_losses_are_what_enumeration_gives(seed, route):
    rng = np.random.default_rng(seed)
    program = SmallProgram.random(rng, integers=seed % 4, known=seed % 3 > 0, sense=(-1) ** seed)
    model, judge = program.model(), program.judge()
    problem, (predicted, observed) = spo.Problem(model, cost=model.c, route=route), rng.normal(size=(2, 8, 3))
    usage, known = judge.usage.astype(float), judge.known.astype(float)
    truth = observed @ usage.T + known
    mirrored = (2 * predicted - observed) @ usage.T + known
    expected = mirrored[range(8), truth.argmin(axis=1)] - mirrored.min(axis=1)
    assert problem.loss(predicted, observed)[0] == pytest.approx(expected, abs=1e-9)
    assert (expected >= problem.regret(predicted, observed) - 1e-9).all()

    shares = (np.arange(20_000) + 0.5)[:, None, None] / 20_000 - 0.5
    chosen = (((predicted + shares * observed) / (1 + shares)) @ usage.T + known).argmin(axis=2)
    expected = (truth[range(8), chosen] - truth.min(axis=1)).mean(axis=0)
    assert problem.loss(predicted, observed, kind="smooth", smoothing=0.5)[0] == pytest.approx(expected, abs=2e-3)
    for kind in KINDS:
        gradients = problem.loss(predicted, observed, kind=kind)[1]
        assert gradients == pytest.approx(differences(problem, predicted, observed, kind=kind), abs=1e-6)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("route", ["diagram", "selection", "given"])
def test_the_gradients_match_finite_differences(route, kind):
    given = None
    if route == "given":
        model = spo.library.transport(plants=2, markets=3)
        problem = spo.Problem(model, cost=model.cost, given=[model.demand])
        given = spo.library.transport_data(20, plants=2, markets=3)[1]
    else:
        model = spo.library.knapsack([1] * 6 if route == "selection" else range(1, 7), 3 if route == "selection" else 9)
        problem = spo.Problem(model, cost=model.value, route=route)
    predicted, observed = np.random.default_rng(0).uniform(1, 3, (2, 20, 6))
    losses, gradients = problem.loss(predicted, observed, kind=kind, given=given)
    assert gradients.any() and losses.any()
    assert gradients == pytest.approx(differences(problem, predicted, observed, kind=kind, given=given), abs=1e-5)
    assert problem.loss(observed, observed, kind=kind, given=given)[0] == pytest.approx(0, abs=1e-9)


def test_the_answer_has_the_form_of_the_question():
    model = choice()
    problem = spo.Problem(model, cost=model.price)
    # 2 × predicted − observed is (5, 0, 6): the best option, a, is 5 behind b.
    loss, gradient = problem.loss([3, 1, 5], [1, 2, 4])
    assert (loss, gradient.tolist()) == (5.0, [2, -2, 0])
    predicted = pd.DataFrame({"c": [5.0], "b": [1.0], "a": [3.0]}, index=["today"])
    losses, gradients = problem.loss(predicted, [[1, 2, 4]])
    assert (losses["today"], gradients.loc["today"].to_dict()) == (5.0, {"a": 2, "b": -2, "c": 0})


@pytest.mark.parametrize(("options", "words"), [({"kind": "mse"}, "'spo\\+', 'smooth'"), ({"smoothing": 1}, "below 1")])
def test_bad_options_are_named(options, words):
    model = choice()
    with pytest.raises(spo.SPOError, match=words):
        spo.Problem(model, cost=model.price).loss([1, 2, 3], [1, 2, 3], **options)
