"""Each form of input means the same in every call that takes it."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo

COUNT, KINDS, RANDOM = 12, ["a", "b"], np.random.default_rng(0)
INDEX = pd.date_range("2024-01-01", periods=COUNT)
X = pd.DataFrame(RANDOM.normal(size=(COUNT, 2)), INDEX, ["sun", "rain"])
PRICE, FEE = pd.DataFrame(RANDOM.uniform(1, 3, (COUNT, 2)), INDEX, KINDS), pd.Series(RANDOM.uniform(size=COUNT), INDEX)
ROOM, CAP = pd.Series(3.0, INDEX), pd.DataFrame({"a": 2.0, "b": 2.5}, INDEX)
Y, GIVEN = np.c_[PRICE, FEE], {"room": ROOM.to_numpy(), "cap": CAP.to_numpy()}


def model():
    m = pyo.ConcreteModel()
    m.price, m.cap = pyo.Param(KINDS, mutable=True), pyo.Param(KINDS, mutable=True)
    m.fee, m.room = pyo.Param(mutable=True), pyo.Param(mutable=True)
    m.x = pyo.Var(KINDS, bounds=lambda m, kind: (0, m.cap[kind]))
    m.fits = pyo.Constraint(expr=sum(m.x.values()) <= m.room)
    m.profit = pyo.Objective(expr=pyo.sum_product(m.price, m.x) - m.fee * m.x["a"], sense=pyo.maximize)
    return m


M = model()
PROBLEM = spo.Problem(M, cost=[M.price, M.fee], given=[M.room, M.cap])
PLANS = PROBLEM.decide(Y, given=GIVEN)
PREDICTOR = spo.fit(PROBLEM, X, Y, given=GIVEN, method="two-stage").predictor


def transformed(x, y, given):
    t = pyo.TransformationFactory("spo.exact").create_using(M, problem=PROBLEM, features=x, observed=y, given=given)
    return spo.solve(t).regret


def estimated(x, y, given):
    estimator = spo.SPORegressor(PROBLEM, cv=2).fit(x, y, given=given)
    return [*np.ravel(estimator.decide(x, given=given)), estimator.score(x, y, given=given)]


CALLS = {
    "decide": lambda x, y, given: PROBLEM.decide(y, given=given),
    "value": lambda x, y, given: PROBLEM.value(PLANS, y, given=given),
    "settle": lambda x, y, given: PROBLEM.settle(PLANS, y, given=given),
    "optimal_value": lambda x, y, given: PROBLEM.optimal_value(y, given=given),
    "regret": lambda x, y, given: PROBLEM.regret(PREDICTOR.predict(x), y, given=given),
    "normalized_regret": lambda x, y, given: PROBLEM.normalized_regret(PREDICTOR.predict(x), y, given=given),
    "loss": lambda x, y, given: PROBLEM.loss(PREDICTOR.predict(x), y, given=given)[0],
    "fit": lambda x, y, given: spo.fit(PROBLEM, x, y, given=given, method="two-stage").regret,
    "transformation": transformed,
    "estimator": estimated,
    "backtest": lambda x, y, given: [
        row.value for row in spo.backtest(PROBLEM, {"a": LinearRegression(), "b": y}, x, y, given=given, cv=2).values()
    ],
    "compare": lambda x, y, given: (
        spo.compare(PROBLEM, x, y, test=(x, y), given=given, test_given=given, methods=["two-stage"])[
            "two-stage"
        ].test_regret
    ),
    "bound": lambda x, y, given: (
        spo.generalization_bound(PROBLEM, PREDICTOR, x, y, given=given, kind="holdout", omega=9).value
    ),
}
LONG = X.loc[INDEX.repeat(2)].assign(kind=KINDS * COUNT).rename_axis("day")
FORMS = {
    "given as one frame": {"given": pd.concat([ROOM.rename("room"), CAP.add_prefix("cap[").add_suffix("]")], axis=1)},
    "given by concat": {"given": pd.concat({"room": ROOM, "cap": CAP}, axis=1)},
    "given as records": {"given": [{"room": 3, "cap": {"b": 2.5, "a": 2}}] * COUNT},
    "given once": {"given": {"room": 3, "cap": [2, 2.5]}},
    "given once, with labels": {"given": {"room": [3], "cap": CAP.iloc[0][::-1]}},
    "a scalar as a frame": {"given": {"room": ROOM.to_frame("pallets"), "cap": CAP}},
    "observed by name": {"y": {"fee": FEE, "price": PRICE[KINDS[::-1]]}},
    "observed by name, a scalar as a frame": {"y": {"fee": FEE.to_frame(), "price": PRICE}},
    "observed by concat": {"y": pd.concat({"fee": FEE, "price": PRICE}, axis=1)},
    "observed as one frame": {"y": pd.DataFrame(Y, INDEX, PROBLEM.costs)},
    "features from a long table": {"x": spo.from_long(LONG, sample="day", index="kind", features=list(X))},
}


@pytest.mark.parametrize("call", CALLS)
def test_every_form_goes_through_every_call(call):
    plain = {"x": X, "y": Y, "given": GIVEN}
    expected = np.asarray(CALLS[call](**plain))
    for form, changed in FORMS.items():
        assert np.asarray(CALLS[call](**plain | changed)) == pytest.approx(expected, abs=1e-7), form


def test_families_by_concat():
    families = {"price": X, "fee": X[["sun"]]}
    fits = [spo.fit(PROBLEM, x, Y, given=GIVEN, method="two-stage") for x in (families, pd.concat(families, axis=1))]
    assert fits[0].predictor.predict(pd.concat(families, axis=1)).equals(fits[1].predictor.predict(families))


def test_the_pair_from_a_long_table_is_named():
    with pytest.raises(spo.SPOError, match="pair that from_long returns"):
        PREDICTOR.predict((X, PRICE))


@pytest.mark.parametrize("as_days", [False, True])
@pytest.mark.parametrize("estimator", ["SPORegressor", "SPOBoostingRegressor", "ScenarioPlanner"])
def test_a_column_of_dates_is_no_feature(estimator, as_days):
    pytest.importorskip("lightgbm")
    days = pd.date_range("2024-03-01", periods=len(X))
    with pytest.raises(spo.SPOError, match=r"the date 2024-03-01.*'day'.*weekday"):
        getattr(spo, estimator)(PROBLEM).fit(X.assign(day=days.date if as_days else days), Y, given=GIVEN)


@pytest.mark.parametrize("kind", [object, "category", "string"])
def test_a_category_is_to_be_encoded_and_a_typo_corrected(kind):
    with pytest.raises(spo.SPOError, match=r"category 'dry'.*'sky'.*get_dummies"):
        spo.fit(PROBLEM, X.assign(sky=pd.Series(["dry", "wet"] * 6, INDEX, kind)), Y, given=GIVEN)
    with pytest.raises(spo.SPOError, match="Correct or fill in"):
        spo.fit(PROBLEM, X.assign(sky=["n/a", *range(11)]), Y, given=GIVEN)


@pytest.mark.parametrize("hour", ["clock", "count"])
@pytest.mark.parametrize("start", ["2024-10-25", "2024-03-29"])
def test_a_day_on_which_the_clocks_change_can_be_dropped(start, hour):
    times = pd.date_range(
        start, pd.Timestamp(start) + pd.Timedelta(days=4), freq="h", tz="Europe/Berlin", inclusive="left"
    )
    table = pd.DataFrame({"day": times.date, "clock": times.hour, "load": 1.0, "price": 2.0})
    table["count"] = table.groupby("day").cumcount()
    options = {"sample": "day", "index": hour, "features": ["load"], "cost": "price"}
    assert spo.from_long(table, **options, incomplete="drop")[1].shape == (3, 24)
    with pytest.raises(spo.SPOError, match="incomplete='drop'"):
        spo.from_long(table, **options)
