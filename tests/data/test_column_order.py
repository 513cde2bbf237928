"""Tables whose columns, or levels of columns, come in another order than the problem's."""

import numpy as np
import pandas as pd
import polars as pl
import pyomo.environ as pyo
import pytest
import xarray as xr
from helpers import choice
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_predict

import pyomo_spo as spo

pytestmark = pytest.mark.filterwarnings("ignore:time_limit=0")
RNG = np.random.default_rng(0)
FEATURES, CUBE = RNG.normal(size=(12, 2)), RNG.normal(size=(12, 3, 2))
COSTS = pd.DataFrame(FEATURES @ RNG.normal(size=(2, 3)) + [1, 2, 3], columns=list("abc"))
TURNED = COSTS[list("cab")]


@pytest.fixture(scope="module")
def problem():
    model = choice()
    return spo.Problem(model, cost=model.price)


def assignment():
    """Two sets with the same members, so that only the names of the levels tell (i, j) from (j, i)."""
    m = pyo.ConcreteModel()
    m.origin, m.target = pyo.Set(initialize="pq"), pyo.Set(initialize="pq")
    m.price = pyo.Param(m.origin, m.target, mutable=True)
    m.x = pyo.Var(m.origin, m.target, within=pyo.Binary)
    m.one = pyo.Constraint(expr=sum(m.x.values()) == 1)
    m.total = pyo.Objective(expr=pyo.sum_product(m.price, m.x))
    return spo.Problem(m, cost=m.price)


@pytest.mark.parametrize("base", [None, LinearRegression()])
@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_predict_follows_the_columns_of_y_and_keeps_their_labels(problem, base, form):
    estimator = spo.SPORegressor(problem, base=base, time_limit=0)
    assert cross_val_predict(estimator, form(FEATURES), TURNED, cv=2) == pytest.approx(TURNED.to_numpy())
    predicted = estimator.fit(form(FEATURES), TURNED).predict(form(FEATURES))
    assert r2_score(TURNED, predicted) == pytest.approx(1)
    assert np.asarray(estimator.decide(form(FEATURES))).argmax(axis=1).tolist() == COSTS.values.argmin(axis=1).tolist()
    assert estimator.score(form(FEATURES), TURNED) == estimator.score(form(FEATURES), COSTS) == 0
    if base is None:
        assert FEATURES @ estimator.coef_.T + estimator.intercept_ == pytest.approx(TURNED.to_numpy())


def test_predict_follows_y_under_shared_weights_and_without_its_unused_costs(problem):
    observed = pd.DataFrame(CUBE @ [1, 2] + [0, 5, 9], columns=list("abc"))[list("cab")]
    fitted = spo.SPORegressor(problem, intercept="per_cost", time_limit=0).fit(CUBE, observed)
    assert fitted.predict(CUBE) == pytest.approx(observed.to_numpy()) and fitted.score(CUBE, observed) == 0
    m = choice()
    m.total.expr = m.price["a"] * m.x["a"] + m.price["c"] * m.x["c"]
    fitted = spo.SPORegressor(spo.Problem(m, cost=m.price), time_limit=0).fit(FEATURES, COSTS[["c", "a"]])
    assert fitted.predict(FEATURES) == pytest.approx(COSTS[["c", "a"]].to_numpy())
    assert fitted.score(FEATURES, COSTS[["c", "a"]]) == 0


@pytest.mark.parametrize("call", ["regret", "normalized_regret", "loss"])
def test_a_bare_forecast_beside_a_table_in_another_order_is_refused(problem, call):
    bare, measure = TURNED.to_numpy(), getattr(problem, call)
    keyed = [(bare, TURNED.to_dict(form)) for form in ("list", "records")]
    for pair in ((bare, TURNED), (bare.tolist(), xr.DataArray(TURNED)), (bare[0], TURNED.iloc[0]), *keyed):
        with pytest.raises(spo.SPOError, match=r"ambiguous.*order of problem\.costs"):
            measure(*pair)
    for pair in ((COSTS.to_numpy(), COSTS), (COSTS, TURNED), (COSTS.to_numpy()[0], TURNED.iloc[0].to_dict())):
        assert np.max(problem.regret(*pair)) == 0


def test_a_bare_matrix_beside_one_with_other_coordinates_is_refused():
    observed = xr.DataArray(
        RNG.normal(size=(3, 2, 2)), {"origin": list("qp"), "target": list("pq")}, ("sample", "origin", "target")
    )
    with pytest.raises(spo.SPOError, match="ambiguous"):
        assignment().regret(observed.to_numpy(), observed)
    assert not assignment().regret(observed[:, ::-1].to_numpy(), observed[:, ::-1]).any()


@pytest.mark.parametrize("names", [["feature", "cost"], ["Features", "options"]])
def test_the_levels_of_features_are_read_by_name(problem, names):
    parts = {name: pd.DataFrame(CUBE[..., i], columns=list("abc"))[list("bca")] for i, name in enumerate("uv")}
    features, observed = pd.concat(parts, axis=1, names=names), CUBE @ [1, 2]
    predictor = spo.fit(problem, features, observed, method="two-stage").predictor
    assert predictor.coef == pytest.approx([1, 2])
    assert predictor.predict(features).to_numpy() == pytest.approx(observed)
    assert spo.backtest(problem, {"linear": LinearRegression()}, features, observed)["linear"].regret == 0


@pytest.mark.parametrize("index", [["origin", "target"], ["target", "origin"]])
def test_the_levels_of_costs_are_read_by_name(index, tmp_path):
    problem, signal = assignment(), RNG.normal(size=(5, 4))
    rows = pd.DataFrame(
        [(day, *cost, signal[day, i]) for day in range(5) for i, cost in enumerate(problem.costs)],
        columns=["day", "origin", "target", "signal"],
    ).eval("price = 2 * signal")
    features, observed = spo.from_long(rows, sample="day", index=index, features=["signal"], cost="price")
    assert problem.value(np.eye(4)[1], observed).tolist() == pytest.approx(2 * signal[:, 1])
    predictor = spo.fit(problem, features, observed, method="two-stage").predictor
    assert predictor.predict(features).to_numpy() == pytest.approx(2 * signal)
    wide = pd.concat({"signal": observed / 2}, axis=1, names=["feature"])
    predictor.save(tmp_path / "predictor.json")
    rebuilt = pd.DataFrame(features.to_numpy(), features.index, features.columns)
    for model in (predictor, spo.load(tmp_path / "predictor.json")):
        for table in (wide, features, rebuilt):
            assert model.predict(table).to_numpy() == pytest.approx(2 * signal)
        assert model.predict(features.iloc[3]).to_numpy() == pytest.approx(2 * signal[3])


def test_one_row_of_a_long_table_gives_one_forecast(problem):
    rows = pd.DataFrame(CUBE.reshape(-1, 2), pd.MultiIndex.from_product([range(12), list("abc")], names=["day", "k"]))
    rows = rows.set_axis(["u", "v"], axis=1).eval("price = u + 2 * v")
    features, observed = spo.from_long(rows, sample="day", index="k", features=["u", "v"], cost="price")
    predictor = spo.fit(problem, features, observed, method="two-stage").predictor
    assert predictor.predict(features.iloc[4]).to_numpy() == pytest.approx(CUBE[4] @ [1, 2])


@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, xr.DataArray])
def test_gradients_have_the_columns_of_the_prediction(problem, form):
    gradients = problem.loss(-COSTS, COSTS)[1]
    assert gradients.abs().sum().all()
    assert np.asarray(problem.loss(form(-TURNED), COSTS)[1]) == pytest.approx(gradients[list("cab")].to_numpy())


def test_other_models_get_the_features_in_the_order_that_they_were_fitted_on(problem):
    levels = pd.MultiIndex.from_product([list("abc"), list("uv")], names=["cost", "feature"])
    features, observed = pd.DataFrame(CUBE.reshape(12, -1), columns=levels), CUBE @ [1, -2]
    rows = pd.DataFrame(CUBE.reshape(-1, 2), columns=list("uv"))
    others = {
        "by day": LinearRegression().fit(features, observed),
        "by cost": LinearRegression().fit(rows[["v", "u"]], observed.ravel()),
    }
    test = features.iloc[:, ::-1].swaplevel(axis=1), observed
    table = spo.compare(problem, features, observed, test=test, others=others, methods="two-stage")
    assert [(row.train_regret, row.test_regret) for row in table.values()] == [(0, 0)] * 3
    cube = xr.DataArray(CUBE, {"cost": list("abc"), "feature": list("uv")}, ("sample", "cost", "feature"))
    table = spo.compare(problem, cube, observed, test=(cube[:, ::-1].T, observed), others=others, methods="two-stage")
    assert [(row.train_regret, row.test_regret) for row in table.values()] == [(0, 0)] * 3


@pytest.mark.parametrize("days", [[7], [2, 0, 1]])
@pytest.mark.parametrize("base", [None, LinearRegression()])
def test_rows_of_a_long_table_predict_when_no_feature_differs_between_the_costs(days, base):
    """The days may even have the labels of the costs."""
    model, how = choice(range(3)), {"sample": "day", "index": "k", "features": ["promo", "heat"]}
    rows = pd.DataFrame({"day": np.repeat(range(12), 3), "k": [0, 1, 2] * 12, "promo": RNG.integers(0, 2, 36)})
    rows = rows.assign(heat=np.repeat(FEATURES[:, 0], 3)).eval("price = 3 * promo + 2 * heat")
    estimator = spo.SPORegressor(spo.Problem(model, cost=model.price), base=base, time_limit=0)
    estimator.fit(*spo.from_long(rows, cost="price", **how))
    later = pd.DataFrame({"day": np.repeat(days, 3), "k": [0, 1, 2] * len(days), "promo": 1}).eval("heat = day")
    predicted = estimator.predict(spo.from_long(later, **how)[0])
    assert predicted.index.tolist() == days
    assert predicted.to_numpy() == pytest.approx(np.tile(3 + 2 * np.c_[days], 3))
