"""Costs, given data and features over a product of sets may have an axis for each set."""

from collections import namedtuple
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pyomo.environ as pyo
import pytest
import xarray as xr

import pyomo_spo as spo

PLANTS, MARKETS = ["north", "south"], ["x", "y", "z"]
RNG = np.random.default_rng(0)
COSTS = xr.DataArray(RNG.uniform(1, 9, (5, 2, 3)), {"day": range(5), "origin": PLANTS, "goal": MARKETS})
FLAT = COSTS.to_numpy().reshape(5, 6)
SHUFFLED = COSTS.isel(origin=[1, 0], goal=[2, 0, 1])


def lanes(plants=PLANTS, markets=MARKETS, pairs=None):
    """A model whose decision, all ones, tells the costs apart: lane number i counts 10**i times."""
    m = pyo.ConcreteModel()
    m.plants, m.markets = pyo.Set(initialize=plants), pyo.Set(initialize=markets)
    index = m.plants * m.markets if pairs is None else pairs
    m.cost, m.least = pyo.Param(index, mutable=True), pyo.Param(index, mutable=True, initialize=1)
    m.x = pyo.Var(index, bounds=lambda m, *lane: (m.least[lane], 20))
    m.spend = pyo.Objective(expr=sum(10**i * m.cost[lane] * m.x[lane] for i, lane in enumerate(index)))
    return m


def values(flat):
    return pytest.approx(flat @ 10.0 ** np.arange(flat.shape[-1]), rel=1e-12)


@pytest.fixture(scope="module")
def problem():
    m = lanes()
    return spo.Problem(m, cost=m.cost)


MANY = {
    "array": COSTS.to_numpy(),
    "lists": COSTS.to_numpy().tolist(),
    "DataArray": SHUFFLED,
    "transposed": SHUFFLED.transpose("goal", "day", "origin"),
    "stacked": SHUFFLED.stack(lane=("origin", "goal")).T,
    "named after the sets": xr.DataArray(COSTS.to_numpy(), dims=("day", "plant", "market")).T,
    "one set labelled": COSTS.isel(origin=[1, 0]).drop_vars("goal"),
    "Dataset": SHUFFLED.to_dataset(name="cost"),
    "long Series": SHUFFLED.to_series(),
    "swapped levels": SHUFFLED.stack(lane=("goal", "origin")).to_pandas(),
    "list of frames": [day.to_pandas() for day in SHUFFLED],
    "list of nested dicts": [day.to_pandas().to_dict("index") for day in SHUFFLED],
}


@pytest.mark.parametrize("data", MANY.values(), ids=MANY)
def test_many_samples(problem, data):
    assert np.asarray(problem.optimal_value(data)) == values(FLAT)
    m = lanes()
    with_given = spo.Problem(m, cost=m.cost, given=m.least)
    assert with_given.optimal_value(np.ones((5, 6)), given={"least": data}) == values(FLAT)


ONE = SHUFFLED[0].to_pandas()


@pytest.mark.parametrize(
    "costs", [COSTS[0].to_numpy(), SHUFFLED[0].T, ONE, ONE.T, ONE.stack(), ONE.T.stack(), ONE.to_dict("index")]
)
def test_one_sample(problem, costs):
    assert problem.optimal_value(costs) == values(FLAT[0])
    assert problem.decide(costs).shape == (6,)


@pytest.mark.parametrize("spelling", ["('{}', '{}')", "({}, {})", "{},{}", "{}_{}", '{{"{}","{}"}}', "cost[{},{}]"])
def test_a_pair_as_the_text_of_a_column(problem, spelling):
    table = pl.DataFrame(FLAT, schema=[spelling.format(*lane) for lane in problem.costs])
    assert problem.optimal_value(table.select(table.columns[::-1])) == values(FLAT)


def test_a_spelling_that_fits_two_entries_is_refused():
    m = lanes(pairs=[("a_b", "c"), ("a", "b_c")])
    with pytest.raises(spo.SPOError, match="unknown 'a_b_c'"):
        spo.Problem(m, cost=m.cost).decide({"a_b_c": 1, "a,b_c": 2})


def test_sets_with_the_same_members_go_by_name_or_else_by_order():
    m = lanes([0, 1], [0, 1])
    problem, costs = spo.Problem(m, cost=m.cost), xr.DataArray([[1, 2], [3, 4]], {"i": [0, 1], "j": [0, 1]})
    assert problem.optimal_value(costs) == 4321
    assert problem.optimal_value(costs.rename(i="markets", j="plants")) == 4231


SQUARE = pd.DataFrame([[1, 2], [3, 4]], list("pq"), list("pq"))
NESTED = {
    "dicts": lambda t: t.to_dict("index"),
    "to_dict": lambda t: t.to_dict(),
    "lists": lambda t: t.T.to_dict("list"),
    "Series": lambda t: dict(t.iterrows()),
    "list of samples": lambda t: [t.to_dict("index")],
    "samples innermost": lambda t: t.apply(lambda column: column.map(lambda cell: [cell])).to_dict("index"),
}


def entries(matrix):
    """The value of data as costs and as given data, over the rows and columns of ``matrix``."""
    m = lanes(list(matrix.index), list(matrix.columns))
    problem, ones = spo.Problem(m, cost=m.cost, given=m.least), np.ones(matrix.size)
    return (
        lambda data: np.asarray(problem.optimal_value(data, given={"least": ones})).item(),
        lambda data: np.asarray(problem.optimal_value(ones, given={"least": data})).item(),
    )


@pytest.mark.parametrize("form", NESTED.values(), ids=NESTED)
@pytest.mark.parametrize("sets", [("pq", "pq"), ("pq", "qp"), ([1, 2], [1, 2])])
def test_a_nested_dict_over_equal_sets_is_refused(form, sets):
    matrix = pd.DataFrame(SQUARE.to_numpy(), *map(list, sets))
    for value in entries(matrix):
        with pytest.raises(spo.SPOError, match=r"ambiguous.*keyed by pairs.*DataFrame.*array"):
            value(form(matrix))


@pytest.mark.parametrize("form", NESTED.values(), ids=NESTED)
def test_a_nested_dict_that_has_one_reading(form):
    for matrix, expected in ((SQUARE + SQUARE.T, 8552), (SQUARE.set_axis(list("uv"), axis=1), 4321)):
        assert [value(form(matrix)) for value in entries(matrix)] == [expected] * 2


def test_a_dict_of_samples_that_is_ambiguous():
    numbered = pd.DataFrame(SQUARE.to_numpy(), [0, 1], list("uv"))
    for matrix, data in ((SQUARE, {"monday": SQUARE.to_dict("index")}), (numbered, {0: numbered, 1: 2 * numbered})):
        with pytest.raises(spo.SPOError, match="ambiguous"):
            entries(matrix)[0](data)


def test_a_nested_dict_over_sets_that_overlap():
    matrix = SQUARE.set_axis(list("qr"), axis=1)
    assert [value(matrix.to_dict(way)) for value in entries(matrix) for way in ("index", "dict")] == [4321] * 4


@pytest.mark.parametrize(
    "data",
    [
        SQUARE.stack().to_dict(),
        SQUARE.iloc[::-1],
        SQUARE.to_numpy(),
        SQUARE.to_dict("records"),
        [row for _, row in SQUARE.iterrows()],
        namedtuple("Rows", "p q")([1, 2], [3, 4]),
        pl.DataFrame(SQUARE.to_dict("list")),
        xr.Dataset.from_dataframe(SQUARE),
        {"monday": SQUARE},
        dict(SQUARE.rename_axis(columns="markets").iterrows()),
        dict(SQUARE.rename_axis(index="plants").items()),
    ],
)
def test_what_tells_rows_from_columns_over_equal_sets(data):
    assert [value(data) for value in entries(SQUARE)] == [4321] * 2


def test_a_shape_that_fits_a_flat_table_is_one():
    m = lanes(["north"])
    assert spo.Problem(m, cost=m.cost).optimal_value([[1, 2, 3]]).tolist() == [321]


def test_a_sparse_set_of_pairs_needs_labels():
    m = lanes(pairs=[("b", "a"), ("a", "b"), ("a", "c")])
    problem = spo.Problem(m, cost=m.cost)
    matrix = pd.DataFrame([[np.nan, 2, 3], [1, np.nan, np.nan]], list("ab"), list("abc"))
    assert problem.optimal_value(matrix) == 321
    with pytest.raises(spo.SPOError, match=r"shape \(4, 2, 3\)"):
        problem.optimal_value(np.ones((4, 2, 3)))


@pytest.mark.parametrize(
    ("costs", "message"),
    [
        (np.ones((5, 3, 2)), r"\(samples, 6\) or \(samples, 2, 3\)"),
        (np.ones((3, 2)), r"shape \(3, 2\)"),
        (COSTS.isel(goal=[0, 1]), "lacks 'z'"),
        (COSTS.where(COSTS.goal != "y"), r"row 0, column \('north', 'y'\)"),
    ],
)
def test_a_faulty_grid_is_refused(problem, costs, message):
    with pytest.raises(spo.SPOError, match=message):
        problem.decide(costs)


def test_features_for_shared_weights(problem):
    grid = xr.DataArray(RNG.normal(size=(5, 2, 3, 2)), dims=(*COSTS.dims, "signal"), coords=COSTS.coords)
    cube = grid.to_numpy().reshape(5, 6, 2)
    expected = spo.fit(problem, cube, FLAT, method="two-stage", intercept="per_cost").predictor.predict(cube)
    for features in (grid.to_numpy(), grid.isel(goal=[2, 0, 1]).transpose("goal", "day", "origin", "signal")):
        predictor = spo.fit(problem, features, SHUFFLED, method="two-stage", intercept="per_cost").predictor
        assert predictor.costs == list(product(PLANTS, MARKETS))
        assert predictor.predict(features) == pytest.approx(expected)
        assert predictor.predict(grid[0].to_numpy()) == pytest.approx(expected[0])
