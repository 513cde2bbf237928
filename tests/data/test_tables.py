"""Labelled data is matched by label, and faulty cells are named."""

import numpy as np
import pandas as pd
import pytest
from helpers import choice, exact, history, switch

import pyomo_spo as spo


@pytest.fixture(scope="module")
def problem():
    model = choice()
    return spo.Problem(model, cost=model.price)


@pytest.fixture
def frames():
    features, observed = history()
    days = pd.date_range("2020-01-01", periods=len(features))
    return pd.DataFrame({"wind": features[:, 0], "sun": 1.0}, days), pd.DataFrame(observed, days, list("abc"))


def test_columns_are_matched_by_label_and_rows_keep_their_index(problem, frames):
    features, observed = frames
    result = spo.fit(problem, features, observed[["c", "a", "b"]])
    assert result.regret == pytest.approx(spo.fit(problem, *history()).regret)
    predicted = result.predictor.predict(features.assign(note="text")[["note", "sun", "wind"]])
    assert list(predicted.columns) == ["a", "b", "c"]
    regret = problem.regret(predicted, observed.rename(columns="price[{}]".format))
    assert regret.index.equals(features.index)
    assert regret.mean() == pytest.approx(result.regret)
    assert list(problem.decide(predicted).columns) == ["x[a]", "x[b]", "x[c]"]
    assert ("b", "wind") in exact(choice(), features, observed).spo.theta


def test_one_vector_in_gives_one_result_out(problem):
    assert problem.decide([3, 1, 2]).shape == (3,)
    assert problem.decide(pd.Series({"c": 1, "a": 2, "b": 3})).to_dict() == {"x[a]": 0, "x[b]": 0, "x[c]": 1}
    assert problem.optimal_value({"c": 1, "a": 2, "b": 3}) == 1.0
    assert problem.decide(np.zeros((0, 3))).shape == (0, 3)


def test_a_single_cost_takes_a_flat_column():
    model = switch()
    assert spo.Problem(model, cost=model.c).regret(pd.Series([1, 1]), [2, -3]).tolist() == [0, 3]


def test_tuple_labels_match_a_multi_index_and_its_text():
    grid = spo.library.grid_shortest_path(2)
    problem = spo.Problem(grid, cost=grid.cost)
    costs = pd.DataFrame([[1, 5, 2, 7]], columns=pd.MultiIndex.from_tuples(problem.costs))
    expected = problem.decide(costs.to_numpy()).tolist()
    assert problem.decide(costs.iloc[:, ::-1]).to_numpy().tolist() == expected
    assert problem.decide(costs.set_axis(map(str, problem.costs), axis=1)).to_numpy().tolist() == expected


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t.drop(columns="b"), "lacks 'b'. Label them"),
        (lambda t: t.assign(d=1), "unknown 'd'. Label them"),
        (lambda t: t[["a", "b", "b", "c"]], "'b' twice. Keep one"),
        (lambda t: t.iloc[::-1], "row indexes.*disagree.*reindex"),
        (lambda t: t.assign(b=[1, np.nan, 1, 1, 1, 1, 1]), "nan at row.*2020-01-02.*column 'b'.*fill in"),
        (lambda t: t.assign(b=pd.array([1, None, 1, 1, 1, 1, 1], "Int64")), "2020-01-02.*column 'b'.*fill in"),
        (lambda t: t.assign(c="1,5"), "'1,5' at row.*column 'c'.*Correct"),
        (lambda t: [[1, 2, 3]] * 6 + [[1, 2]], "differ in length. Give"),
        (lambda t: [[1, 2, 10**400]] * 7, "row 0, column 2.*Correct"),
        (lambda t: [[1, 2, 1j]] * 7, "row 0, column 2.*Correct"),
        (lambda t: np.ma.masked_greater(t.to_numpy(), 0), "row 0, column 0.*fill in"),
    ],
)
def test_faulty_tables_are_refused(problem, frames, spoil, message):
    features, observed = frames
    with pytest.raises(spo.SPOError, match=message):
        spo.fit(problem, features, spoil(observed))


def test_a_predictor_refuses_other_features(problem, frames):
    predictor = spo.fit(problem, *frames, method="two-stage").predictor
    with pytest.raises(spo.SPOError, match="lacks 'sun'"):
        predictor.predict(frames[0][["wind"]])
    with pytest.raises(spo.SPOError, match=r"\(2, 3\), but 2 columns"):
        predictor.predict(np.ones((2, 3)))
