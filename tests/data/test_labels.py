"""Whatever has labels is matched by label, in every container and at every entry."""

import sqlite3
import subprocess
import sys
from collections import namedtuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyomo.environ as pyo
import pytest
import xarray as xr
from helpers import choice, exact, switch
from sklearn.linear_model import LinearRegression

import pyomo_spo as spo

FUELS = ["gas", "coal", "imports"]
DAYS = pd.date_range("2020-01-01", periods=6, name="day")
RNG = np.random.default_rng(0)
FEATURES = pd.DataFrame(RNG.normal(size=(6, 2)), DAYS, pd.Index(["wind", "sun"], name="signal"))
COSTS = pd.DataFrame(RNG.uniform(1, 9, size=(6, 3)), DAYS, pd.Index(FUELS, name="fuel"))
LIMITS = pd.DataFrame(RNG.uniform(4, 6, size=(6, 3)), DAYS, FUELS)
CUBE = xr.DataArray(RNG.normal(size=(6, 3, 2)), {"day": DAYS, "fuel": FUELS, "signal": ["wind", "sun"]})


def polars(table):
    return pl.DataFrame({str(name): column.to_numpy() for name, column in table.items()})


def database_rows(table):
    connection = sqlite3.connect(":memory:")
    table.to_sql("t", connection, index=False)
    connection.row_factory = sqlite3.Row
    rows = connection.execute("select * from t").fetchall()
    connection.close()
    return rows


def each_in_its_own_order(table):
    return {name: column.iloc[::-1] if i else column for i, (name, column) in enumerate(table.items())}


ANY_LABELS = {
    "polars": polars,
    "lazy polars": lambda t: polars(t).lazy(),
    "polars rows": lambda t: polars(t).to_dicts(),
    "polars structs": lambda t: polars(t).to_struct(),
    "arrow table": lambda t: polars(t).to_arrow(),
    "arrow batch": lambda t: pa.RecordBatch.from_pydict(polars(t).to_dict(as_series=False)),
    "list of dicts": lambda t: t.to_dict("records"),
    "dict of lists": lambda t: t.to_dict("list"),
    "dict of polars Series": lambda t: polars(t).to_dict(),
    "structured array": lambda t: polars(t).to_numpy(structured=True),
    "structured rows": lambda t: list(polars(t).to_numpy(structured=True)),
}
ROW_LABELS = {
    "DataArray": xr.DataArray,
    "transposed DataArray": lambda t: xr.DataArray(t).T,
    "list of DataArrays": lambda t: list(xr.DataArray(t)),
    "Dataset": xr.Dataset.from_dataframe,
    "itertuples": lambda t: list(t.itertuples()),
    "iterator": lambda t: t.itertuples(),
    "list of Series": lambda t: [row.iloc[::-1] if i % 2 else row for i, (_, row) in enumerate(t.iterrows())],
    "dict of Series": each_in_its_own_order,
    "dict of dicts": lambda t: t.to_dict(),
    "record array": lambda t: t.set_axis(t.index.astype(object).rename(None)).to_records(),
}
FORMS = ANY_LABELS | ROW_LABELS | {"named tuples": lambda t: list(t.itertuples(index=False)), "sqlite": database_rows}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)


def turned(table):
    return table.iloc[:, ::-1]


def suppliers(labels=FUELS, given=False):
    m = pyo.ConcreteModel()
    m.fuels = pyo.Set(initialize=labels)
    m.price = pyo.Param(m.fuels, mutable=True)
    m.limit = pyo.Param(m.fuels, mutable=True, initialize=6)
    m.buy = pyo.Var(m.fuels, bounds=lambda m, f: (0, m.limit[f]))
    m.meet = pyo.Constraint(expr=sum(m.buy.values()) == 10)
    m.spend = pyo.Objective(expr=pyo.sum_product(m.price, m.buy))
    return spo.Problem(m, cost=m.price, given=[m.limit] if given else None)


def least_squares(problem, features, observed, **options):
    return spo.fit(problem, features, observed, method="two-stage", **options)


@pytest.fixture(scope="module")
def problem():
    return suppliers()


@every_form
def test_costs_and_decisions(problem, form):
    plans = problem.decide(COSTS)
    assert problem.decide(form(turned(COSTS))).tolist() == plans.to_numpy().tolist()
    assert problem.argmin()(form(turned(COSTS))).tolist() == plans.to_numpy().tolist()
    assert problem.regret(form(turned(COSTS)), COSTS.to_numpy()).tolist() == [0] * 6


@pytest.mark.parametrize("form", ANY_LABELS.values(), ids=ANY_LABELS)
def test_decisions_and_numbered_costs(form):
    problem, costs = suppliers([3, 1, 2]), COSTS.set_axis([3, 1, 2], axis=1)
    paid = problem.value(form(turned(problem.decide(costs))), form(costs[[1, 2, 3]]))
    assert paid == pytest.approx(problem.optimal_value(COSTS.to_numpy()))


@every_form
def test_given_data(form):
    problem = suppliers(given=True)
    expected = problem.optimal_value(COSTS.to_numpy(), given={"limit": LIMITS.to_numpy()})
    assert problem.optimal_value(COSTS, given={"limit": form(turned(LIMITS))}).to_numpy() == pytest.approx(expected)


@every_form
def test_training_and_predicting(problem, form):
    expected = least_squares(problem, FEATURES, COSTS).predictor.predict(FEATURES).to_numpy()
    predictor = least_squares(problem, form(turned(FEATURES)), form(turned(COSTS))).predictor
    assert predictor.features == ["sun", "wind"]
    assert predictor.predict(form(FEATURES.assign(note="text"))) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["lazy polars", "iterator", "transposed DataArray"])
def test_the_other_entries_that_take_a_history(problem, name):
    def history():
        return FORMS[name](FEATURES), FORMS[name](turned(COSTS))

    result = least_squares(problem, FEATURES, COSTS)
    table = spo.compare(problem, *history(), test=history(), others=[result], methods="two-stage")
    assert [row.test_regret for row in table.values()] == pytest.approx([result.regret] * 2)
    bound = spo.generalization_bound(problem, result, *history(), kind="natarajan")
    assert bound.empirical == pytest.approx(result.regret)
    assert ("coal", "sun") in exact(choice(FUELS), *history()).spo.theta


@pytest.mark.parametrize("name", ROW_LABELS)
def test_row_labels_must_agree(problem, name):
    form = dict if name == "dict of Series" else ROW_LABELS[name]
    for call in (
        lambda: least_squares(problem, form(FEATURES[::-1]), COSTS),
        lambda: least_squares(problem, form(FEATURES), form(COSTS[::-1])),
        lambda: least_squares(problem, form(FEATURES), COSTS.to_numpy(), sample_weight=pd.Series(1, DAYS[::-1])),
        lambda: suppliers(given=True).decide(form(COSTS), given={"limit": form(LIMITS[::-1])}),
        lambda: problem.regret(least_squares(problem, FEATURES, COSTS).predictor.predict(form(FEATURES)), COSTS[::-1]),
        lambda: problem.value(problem.decide(form(COSTS)), form(COSTS[::-1])),
        lambda: spo.compare(problem, FEATURES, COSTS, test=(form(FEATURES[::-1]), COSTS)),
    ):
        with pytest.raises(spo.SPOError, match=r"row indexes.*disagree"):
            call()


def test_rows_that_were_reordered_by_hand_have_no_labels(problem):
    plans, best = problem.decide(xr.DataArray(COSTS)), problem.optimal_value(COSTS[::-1]).tolist()
    assert problem.value(plans[::-1], COSTS[::-1]).tolist() == best
    plans[:] = plans[::-1]
    assert problem.value(plans, COSTS[::-1]).tolist() == best


def test_series_in_different_orders_are_read_as_pandas_reads_them(problem):
    costs = each_in_its_own_order(COSTS[::-1])
    assert problem.optimal_value(costs).tolist() == problem.optimal_value(pd.DataFrame(costs).sort_index()).tolist()


def test_made_up_labels_do_not_count(problem):
    plain = COSTS.to_numpy()
    for costs in (pl.DataFrame(plain), xr.DataArray(plain), [pd.Series(row) for row in plain]):
        assert problem.decide(costs).tolist() == problem.decide(plain).tolist()
    assert not problem.regret(xr.DataArray(COSTS), COSTS.reset_index(drop=True)).any()


@pytest.mark.parametrize(
    "weights",
    [
        pl.Series("w", range(6)),
        pl.DataFrame({"w": range(6)}),
        xr.DataArray(range(6), {"day": DAYS}),
        pd.Series(range(6), DAYS),
    ],
)
def test_sample_weights(problem, weights):
    expected = least_squares(problem, FEATURES, COSTS, sample_weight=list(range(6))).predictor.coef
    assert least_squares(problem, FEATURES, COSTS, sample_weight=weights).predictor.coef == pytest.approx(expected)


def test_a_param_is_read_by_its_index(problem):
    other = choice(FUELS[::-1])
    other.price.store_values(ROW)
    assert problem.decide(other.price).tolist() == problem.decide(ROW).tolist() == [0, 4, 6]


ROW = {"imports": 1.0, "gas": 5.0, "coal": 2.0}


@pytest.mark.parametrize(
    "costs",
    [
        namedtuple("Row", ROW)(**ROW),
        next(pd.DataFrame([ROW]).itertuples()),
        pd.DataFrame([ROW]).to_records(index=False)[0],
        xr.DataArray(pd.Series(ROW)),
        xr.DataArray(list(ROW.values()), dims="i", coords={"fuel": ("i", list(ROW))}),
        xr.Dataset(ROW),
        pl.DataFrame([ROW]),
        pd.Series(ROW).to_frame("price"),
    ],
)
def test_one_sample_is_written_by_label(costs):
    m = choice(FUELS)
    spo.Problem(m, cost=m.price).set_costs(m, costs)
    assert m.price.extract_values() == ROW


@pytest.mark.parametrize(
    "costs",
    [
        COSTS.stack(),
        COSTS.T.stack(),
        pd.concat({"price": turned(COSTS)}, axis=1),
        xr.DataArray(turned(COSTS)).to_dataset(name="price"),
        turned(COSTS).to_dict("index"),
        [COSTS[fuel] for fuel in FUELS[::-1]],
        xr.DataArray(COSTS.to_numpy().T, dims=("fuels", "day")),
    ],
)
def test_costs_along_another_axis_are_found_by_their_labels(problem, costs):
    assert np.asarray(problem.optimal_value(costs)) == pytest.approx(problem.optimal_value(COSTS.to_numpy()))


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        (polars(COSTS).drop("gas"), "lacks 'gas'"),
        (polars(COSTS).with_columns(day=1), "unknown 'day'"),
        (polars(COSTS).with_columns(gas=None), "row 0, column 'gas'"),
        (polars(COSTS).with_columns(gas=pl.Series(DAYS.as_unit("ns").to_numpy())), "row 0, column 'gas'"),
        (list(COSTS.set_axis([2, 0, 1], axis=1).itertuples()), "_1 stand for labels.*pass the DataFrame"),
        ([ROW, {"gas": 1, "coal": 2}], r"costs\[1\] lacks 'imports'"),
        ([ROW, {**ROW, "oil": 2}], r"costs\[1\] also has 'oil'"),
        ([ROW, [1, 2, 3]], "Some rows of costs have labels"),
        ({**dict(COSTS), "coal": COSTS.coal[1:]}, r"costs\['coal'\] lacks Timestamp\('2020-01-01"),
        ({**each_in_its_own_order(COSTS), "imports": [1] * 6}, r"costs\['imports'\] has no labels"),
        (COSTS.stack()[1:], "nan at row Timestamp.*column 'gas'"),
        (pd.concat([COSTS.stack()] * 2), "twice"),
        (xr.DataArray(COSTS[:3].set_axis(list("abc"), axis=1)), "lacks 'gas'"),
        (xr.DataArray(np.ones((3, 1)), dims=("i", "j"), coords={"j": ["oil"]}), "unknown 'oil'"),
        (xr.DataArray(COSTS.to_numpy().T), r"shape \(3, 6\).*give coordinates"),
        (xr.Dataset.from_dataframe(COSTS.assign(gas=DAYS)), "column 'gas'"),
    ],
)
def test_what_cannot_be_matched_is_refused(problem, costs, message):
    with pytest.raises(spo.SPOError, match=message):
        problem.decide(costs)


@pytest.mark.parametrize("labels", [FUELS, [2, 0, 1]])
@pytest.mark.parametrize("count", [3, 6])
@pytest.mark.parametrize(
    "columns",
    [
        lambda t: polars(t).get_columns(),
        lambda t: [xr.DataArray(column.to_numpy(), name=str(name)) for name, column in t.items()],
        lambda t: [xr.DataArray(c.to_numpy(), {"site": 1}, "day", str(name)) for name, c in t.items()],
    ],
)
def test_a_list_of_named_columns(columns, count, labels):
    problem, costs = suppliers(labels), COSTS[:count].set_axis(labels, axis=1)
    assert problem.optimal_value(columns(turned(costs))) == pytest.approx(problem.optimal_value(costs.to_numpy()))
    with pytest.raises(spo.SPOError, match="lacks 'gas'"):
        suppliers().decide(columns(COSTS[:count].rename(columns={"gas": "oil"})))


def test_names_that_say_nothing_leave_a_list_of_rows_alone(problem):
    plain = COSTS.to_numpy()
    for rows in ([pl.Series(row) for row in plain], pl.DataFrame(plain).transpose().get_columns()):
        assert problem.regret(rows, COSTS).tolist() == [0] * 6
    with pytest.raises(spo.SPOError, match=r"row indexes.*disagree"):
        problem.regret(list(xr.DataArray(COSTS[::-1], name="price")), COSTS)


def test_numbered_rows_are_not_taken_for_numbered_costs():
    problem, table = suppliers([0, 1, 2]), FEATURES[:3].reset_index(drop=True)
    with pytest.raises(spo.SPOError, match="unknown 'wind'"):
        problem.decide(table)
    square = xr.DataArray(COSTS[:3].to_numpy(), dims=("i", "j"), coords={"i": [2, 0, 1]})
    with pytest.raises(spo.SPOError, match="'i' of costs is numbered as the columns"):
        problem.decide(square)
    assert problem.decide(square.rename(i="sample")).tolist() == problem.decide(square.to_numpy()).tolist()
    assert problem.decide(square.rename(i="fuel")).tolist() == problem.decide(square.to_numpy()[[1, 2, 0]].T).tolist()


@pytest.mark.parametrize(
    "rows", [pd.Index(list("012")), pd.Index([2, 0, 1], name="fuels_used"), DAYS[:3].rename("fuel")]
)
def test_columns_that_fit_are_taken_whatever_the_rows_look_like(rows):
    problem, table = suppliers([0, 1, 2]), pd.DataFrame(COSTS[:3].to_numpy(), rows)
    for costs in (turned(table), xr.DataArray(turned(table))):
        assert np.asarray(problem.optimal_value(costs)) == pytest.approx(problem.optimal_value(table.to_numpy()))


def test_a_letter_names_a_set_only_in_the_same_case():
    m = pyo.ConcreteModel()
    m.S = pyo.Set(initialize=["a", "b"])
    m.x = pyo.Var(m.S, bounds=(1, 2))
    m.spend = pyo.Objective(expr=sum(m.x.values()))
    problem, costs = spo.Problem(m, cost=m.x), [[1, 2], [30, 40]]
    assert problem.optimal_value(xr.DataArray(costs, dims=("s", "k"))).tolist() == [3, 70]
    assert problem.optimal_value(xr.DataArray(costs, dims=("S", "k"))).tolist() == [31, 42]


def test_a_single_cost_or_feature(problem):
    m = switch()
    single = spo.Problem(m, cost=m.c)
    for costs in (pl.Series([2, -3]), xr.DataArray([2, -3], {"day": DAYS[:2]}), pl.DataFrame({"c": [2, -3]})):
        assert single.optimal_value(costs).tolist() == [0, -3]
    predictor = least_squares(problem, FEATURES[["wind"]], COSTS).predictor
    assert predictor.predict(turned(FEATURES).iloc[0]).to_numpy() == pytest.approx(
        predictor.predict(FEATURES.wind.iloc[0])
    )


def test_features_count_by_position_for_a_predictor_that_knows_no_labels(problem):
    predictor = least_squares(problem, list(FEATURES.set_axis([5, 7], axis=1).itertuples()), COSTS).predictor
    assert predictor.features is None
    expected = predictor.predict(FEATURES.to_numpy())
    for name in ("polars", "named tuples", "DataArray"):
        assert predictor.predict(FORMS[name](FEATURES)) == pytest.approx(expected)
    with pytest.raises(spo.SPOError, match="unknown 'wind'"):
        predictor.predict(FEATURES.to_dict("records"))


SHUFFLED = CUBE.isel(fuel=[2, 0, 1], signal=[1, 0])


@pytest.mark.parametrize(
    "features",
    [
        SHUFFLED,
        SHUFFLED.transpose("signal", "day", "fuel"),
        SHUFFLED.transpose("fuel", "signal", "day"),
        SHUFFLED.to_dataset("signal"),
        [day.to_pandas() for day in SHUFFLED],
        [day.to_pandas().to_dict("index") for day in SHUFFLED],
    ],
)
def test_features_for_shared_weights(problem, features):
    plain = least_squares(problem, CUBE.to_numpy(), COSTS, intercept="per_cost").predictor
    predictor = least_squares(problem, features, COSTS, intercept="per_cost").predictor
    expected = plain.predict(CUBE.to_numpy())
    assert predictor.features == ["sun", "wind"]
    assert predictor.predict(features) == pytest.approx(expected)
    assert predictor.predict(CUBE) == pytest.approx(expected)
    assert predictor.predict(CUBE[0].T) == pytest.approx(expected[0])


def test_a_dataset_repeats_a_feature_that_all_costs_share(problem):
    features = xr.Dataset({"sun": xr.DataArray(FEATURES.sun), "wind": SHUFFLED.sel(signal="wind", drop=True)})
    plain = np.dstack([np.tile(FEATURES[["sun"]], 3), CUBE[..., 0]])
    assert least_squares(problem, features, COSTS).predictor.coef == pytest.approx(
        least_squares(problem, plain, COSTS).predictor.coef
    )


@pytest.mark.parametrize(
    "bounds",
    [
        {"wind": (0, 0)},
        {1: (0, 0)},
        pd.Series({"wind": (0, 0)}),
        namedtuple("Bounds", "wind sun")((0, 0), (None, None)),
        {"wind": {"upper": 0, "lower": 0}},
    ],
)
def test_coef_bounds(problem, bounds):
    coef = least_squares(problem, polars(turned(FEATURES)), COSTS, coef_bounds=bounds).predictor.coef
    assert coef[:, 0].all() and not coef[:, 1].any()


def test_the_sides_of_a_bound_go_by_their_names(problem):
    bounds = namedtuple("Sides", "upper lower")(None, 0)
    coef = least_squares(problem, FEATURES, COSTS, coef_bounds=bounds).predictor.coef
    assert coef.min() >= 0 and coef.max() > 0


def test_labelled_weights_make_a_predictor(problem):
    fitted = least_squares(problem, FEATURES, COSTS).predictor
    coef, intercept = pd.DataFrame(fitted.coef, FUELS, fitted.features), pd.Series(fitted.intercept, FUELS)
    for costs in (None, FUELS):
        made = spo.bounds.linear_predictor(turned(coef[::-1]), intercept.iloc[[1, 2, 0]], costs=costs)
        assert made.predict(FEATURES)[FUELS].to_numpy() == pytest.approx(fitted.predict(FEATURES).to_numpy())


def test_the_distance_to_a_tie_matches_costs_with_vertices():
    vertices = pd.DataFrame(np.diag([1, 2, 3]), columns=FUELS)
    expected = spo.bounds.distance_to_degeneracy(COSTS.to_numpy(), vertices.to_numpy())
    assert spo.bounds.distance_to_degeneracy(turned(COSTS), vertices) == pytest.approx(expected)


def test_a_model_that_forgot_the_order_of_its_table_is_refused(problem):
    costs = COSTS + np.array([0, 10, 20])
    right, wrong = (LinearRegression().fit(FEATURES, table) for table in (costs, turned(costs)))
    table = spo.compare(problem, FEATURES, costs, others={"own": right}, methods="two-stage")
    assert table["own"].train_regret == pytest.approx(table["two-stage"].train_regret)
    with pytest.raises(spo.SPOError, match=r"order of problem\.costs"):
        spo.compare(problem, FEATURES, turned(costs), others=[wrong], methods="two-stage")
    with pytest.raises(spo.SPOError, match=r"order of problem\.costs"):
        spo.generalization_bound(problem, wrong, FEATURES, turned(costs), kind="holdout")


def test_a_model_with_a_row_per_cost_gets_labelled_features_in_order(problem):
    model = LinearRegression().fit(CUBE.to_numpy().reshape(-1, 2), COSTS.to_numpy().ravel())
    table = spo.compare(problem, CUBE.isel(fuel=[2, 0, 1]), turned(COSTS), others={"own": model}, methods="two-stage")
    assert table["own"].train_regret == pytest.approx(table["two-stage"].train_regret)


@pytest.mark.parametrize("name", ["polars", "lazy polars", "arrow table", "list of dicts", "named tuples", "sqlite"])
def test_long_tables(name):
    rows = pd.DataFrame({"day": [1, 1, 2, 2], "fuel": list("abba"), "wind": [3, 3, 5, 5], "price": [7, 8, 9, 6]})
    features, observed = spo.from_long(FORMS[name](rows), sample="day", index="fuel", features=["wind"], cost="price")
    assert features.to_dict() == {"wind": {1: 3, 2: 5}}
    assert observed.to_dict() == {"a": {1: 7, 2: 6}, "b": {1: 8, 2: 9}}


def test_no_table_library_is_needed():
    code = """
import sys
sys.modules.update(dict.fromkeys(["pandas", "polars", "pyarrow", "xarray"]))
import pyomo_spo as spo
m = spo.library.classification(2)
problem = spo.Problem(m, cost=m.cost)
costs = {1: {"mon": 1, "tue": 4}, 0: {"tue": 3, "mon": 2}}
predictor = spo.fit(problem, {"wind": {"mon": 0, "tue": 1}}, costs, method="two-stage").predictor
print(problem.decide(predictor.predict([{"wind": 0}, {"wind": 1}])).tolist())
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.strip() == "[[0.0, 1.0], [1.0, 0.0]]", run.stderr
