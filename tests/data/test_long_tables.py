"""Long tables, and labelled tables that leave out unused costs."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.model_selection import train_test_split

import pyomo_spo as spo

OPTIONS = {"sample": "day", "index": ["tail", "head"], "features": ["rain", "load"], "cost": "time"}


@pytest.fixture(scope="module")
def problem():
    model = spo.library.grid_shortest_path(2)
    return spo.Problem(model, cost=model.cost)


def history(problem, shared):
    rng = np.random.default_rng(0)
    features, observed = rng.normal(size=(6, 4, 2) if shared else (6, 2)), rng.uniform(size=(6, 4))
    rows = [
        (f"d{n}", *edge, *(features[n, i] if shared else features[n]), observed[n, i])
        for n in range(6)
        for i, edge in reversed(list(enumerate(problem.costs)))
    ]
    return pd.DataFrame(rows, columns=["day", "tail", "head", "rain", "load", "time"]), features, observed


@pytest.mark.parametrize("shared", [False, True])
def test_it_trains_as_the_arrays_do_and_predicts_tomorrow(problem, shared, tmp_path):
    rows, features, observed = history(problem, shared)
    wide = spo.from_long(rows, **OPTIONS)
    early, _, early_costs, _ = train_test_split(*wide, test_size=1, shuffle=False)
    predictor = spo.fit(problem, early, early_costs, method="two-stage").predictor
    plain = spo.fit(problem, features[:5], observed[:5], method="two-stage").predictor
    assert predictor.coef == pytest.approx(plain.coef)

    predictor.save(tmp_path / "predictor.json")
    tomorrow = rows[rows.day == "d5"].drop(columns="time").sample(frac=1, random_state=0)
    inputs, nothing = spo.from_long(tomorrow, sample="day", index=["tail", "head"], features=["load", "rain"])
    forecast = spo.load(tmp_path / "predictor.json").predict(inputs)
    assert nothing is None
    assert (list(forecast.index), list(forecast.columns)) == (["d5"], problem.costs)
    assert forecast.to_numpy() == pytest.approx(plain.predict(features[5:]))


def test_incomplete_samples_are_named_or_dropped(problem):
    rows = history(problem, True)[0].drop(index=5)
    with pytest.raises(spo.SPOError, match=r"'d1' lacks the entries \(1, 3\).*incomplete='drop'"):
        spo.from_long(rows, **OPTIONS)
    rows.loc[9, "time"] = np.nan
    assert list(spo.from_long(rows, incomplete="drop", **OPTIONS)[1].index) == ["d0", "d3", "d4", "d5"]


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("time", "1,5", "'1,5' at row 7, column 'time'"),
        ("rain", None, "row 7, column 'rain'"),
        ("day", None, "'day' has no value at row 7"),
        ("day", "d0", "Row 7 repeats"),
    ],
)
def test_a_bad_cell_is_named(problem, column, value, words):
    rows = history(problem, True)[0].astype({column: object})
    rows.loc[7, column] = value
    with pytest.raises(spo.SPOError, match=words):
        spo.from_long(rows, **OPTIONS)


def test_the_published_grid_files(data_dir):
    model, name = spo.library.grid_shortest_path(5), "db_sp_N200_4_5x5_deg_2_noise_0"
    rows = pd.read_csv(data_dir / "grid5" / f"{name}_train.csv.gz")
    features, observed = spo.from_long(
        rows, sample="data", index=["node_init", "node_term"], features=[f"at{j}" for j in range(1, 6)], cost="c"
    )
    problem = spo.Problem(model, cost=model.cost)
    predicted = spo.fit(problem, features, observed, method="two-stage").predictor.predict(features)
    assert problem.normalized_regret(predicted, observed) == pytest.approx(0.0920, abs=5e-5)


def test_a_labelled_table_may_leave_out_unused_costs():
    m = pyo.ConcreteModel()
    m.price = pyo.Param(list("abc"), mutable=True, within=pyo.PositiveReals)
    m.x = pyo.Var(list("ac"), within=pyo.Binary)
    m.one = pyo.Constraint(expr=m.x["a"] + m.x["c"] == 1)
    m.spend = pyo.Objective(expr=sum(m.price[i] * m.x[i] for i in "ac"))
    problem = spo.Problem(m, cost=m.price)
    assert list(problem.optimal_value(pd.DataFrame({"c": [1, 5], "a": [3, 4]}))) == [1, 4]
    problem.set_costs(m, {"a": 2, "c": 1})
    assert (m.price["a"].value, m.price["c"].value) == (2, 1)
    with pytest.raises(spo.SPOError, match="3 columns"):
        problem.optimal_value([[3, 1]])


def test_one_sample_with_a_row_per_cost_is_matched_by_label(problem):
    rows, features, _ = history(problem, True)
    predictor = spo.fit(problem, *spo.from_long(rows, **OPTIONS), method="two-stage").predictor
    day = rows[rows.day == "d2"]
    forecast = predictor.predict(day.set_index(["tail", "head"])[["load", "rain"]])
    assert list(forecast.index) == problem.costs
    assert forecast.to_numpy() == pytest.approx(predictor.predict(features[2]))
    with pytest.raises(spo.SPOError, match="each row is a cost"):
        predictor.predict(day[["rain", "load"]])
