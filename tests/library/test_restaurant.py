import datetime

import numpy as np
import pyomo.environ as pyo
import pytest

from pyomo_spo.core.errors import InputError
from pyomo_spo.library import read_restaurant, restaurant

DISHES = ("calamari", "fish", "shrimp", "chicken", "koefte", "lamb", "steak")
HEADER = ["date", "weekday", "is_closed", "is_holiday", "rain", "sunshine", "temperature", *DISHES]
# The first is a Friday, and none of them says by itself which number is the month.
DATES = [datetime.date(2013, 10, 4 + day) for day in range(8)]


def profit(m, demand):
    m.demand.store_values(dict(zip(m.dishes, demand, strict=True)))
    pyo.SolverFactory("highs").solve(m)
    return m.profit()


def test_the_kitchen_fills_its_capacity_by_margin():
    m = restaurant(capacity=25)
    assert tuple(m.dishes) == DISHES
    assert profit(m, [10] * 7) == pytest.approx(10 * 12 + 10 * 11.5 + 5 * 10.75)
    m.capacity = 1000
    assert profit(m, [10] * 7) == pytest.approx(715)


def test_what_was_prepared_is_paid_for_and_limits_the_sales():
    m = restaurant(prices={"soup": 6, "pie": 9}, costs={"pie": 3, "soup": 1})
    assert profit(m, [10, 4]) == pytest.approx(74)
    m.prepare.fix()
    assert profit(m, [7, 8]) == pytest.approx(7 * 6 + 4 * 9 - 10 * 1 - 4 * 3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"capacity": -1}, "capacity"),
        ({"prices": [14, 16]}, "prices must be a dict"),
        ({"prices": {}, "costs": {}}, "prices must be a dict"),
        ({"costs": {1: 2}}, "costs must be a dict"),
        ({"prices": {"soup": 6}}, "same dishes, but only one has .*soup"),
        ({"prices": {"soup": 6}, "costs": {"soup": np.nan}}, r"costs\['soup'\]"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises(InputError, match=message):
        restaurant(**options)


def table(spelling="%Y-%m-%d", weekday="%a"):
    """Eight invented days, of which the third is closed."""
    body = [
        [f"{date:{spelling}}", f"{date:{weekday}}", int(t == 2), t % 2, t / 4, 10 * t, t - 1.5, *range(t, t + 7)]
        for t, date in enumerate(DATES)
    ]
    return [HEADER, *[[str(cell) for cell in row] for row in body]]


def text(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "demand.csv").write_bytes(content.encode())
        return read_restaurant(tmp_path / "demand.csv")

    return read


SPELLINGS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%y", "%y-%m-%d", "%Y%m%d", "%d-%b-%y", "%B %d, %Y", "%Y-%m-%dT00:00:00Z"]
FORMS = {
    "plain": text(table()),
    "decimal commas": text(table(), ";").replace(".", ","),
    "windows": "\ufeff" + text(table(), "\t").replace("\n", "\r\n"),
    "titles": "Demand by date\n\n" + text(table()).replace("\n", "\n,,,\n"),
    "letter case": text(table()).upper(),
    "reordered": text([row[::-1] for row in [HEADER, *table()[:0:-1]]]),
    "full weekdays": text(table(weekday="%A")),
    **{spelling: text(table(spelling), ";") for spelling in SPELLINGS},
}


@pytest.mark.parametrize("form", FORMS)
def test_every_saved_form_gives_the_same_days(form, read):
    data = read(FORMS[form])
    t = np.array([0, 1, 3, 4, 5, 6, 7])
    assert data.dates == tuple(DATES[day] for day in t)
    assert data.dishes == DISHES
    assert np.array_equal(data.demand, t[:, None] + np.arange(7))
    assert data.feature_names[6:] == tuple(HEADER[3:7])
    assert np.array_equal(data.features[:, 6:], np.column_stack([t % 2, t / 4, 10 * t, t - 1.5]))
    dummies = [[f"{date:%A}".lower() == name for name in data.feature_names[:6]] for date in data.dates]
    assert np.array_equal(data.features[:, :6], dummies)


def test_a_day_that_lacks_a_number_is_left_out(read):
    rows = table()
    rows[1][4], rows[2][-1] = "?", ""
    assert read(text(rows)).dates == tuple(DATES[3:])


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        (0, "soon", "line 5, column date: 'soon' is not a date"),
        (0, "", "line 5, column date: '' is not a date"),
        (0, "2013-10-08", "line 5, column date: '2013-10-08' is not a Monday"),
        (0, "07/10/2013", "line 5, column date: .* in another order"),
        (1, "T", "line 5, column weekday: 'T' is not a weekday"),
        (2, "2", "line 5, column is_closed: 2 is not 0 or 1"),
        (4, "wet", "line 5, column rain: 'wet' is not a number"),
        (8, "-3", "line 5, column fish: -3 is negative"),
    ],
)
def test_a_bad_cell_is_named(read, column, value, message):
    rows = table()
    rows[4][column] = value
    with pytest.raises(InputError, match=message):
        read(text(rows))


def test_files_without_one_reading_are_refused(read):
    rows = table()
    for content, message in [
        (text([HEADER, ["01/07/2013", "MON", *rows[1][2:]]]), "may be 2013-01-07 or 2013-07-01"),
        (text([*rows, rows[1]]), "line 10, column date: 2013-10-04 is already on line 2"),
        (text([HEADER, rows[3]]), "no complete day .* line 2, for one, has '1' for is_closed"),
        (text([HEADER, [*rows[1][:-1], "?"]]), "no complete day .* for steak"),
        (text(rows).replace("lamb", "mutton"), "the header lacks lamb"),
    ]:
        with pytest.raises(InputError, match=message):
            read(content)
    with pytest.raises(InputError, match="path must be"):
        read_restaurant(None)


@pytest.mark.parametrize(("capacity", "train", "test"), [(1000, 221.5, 264.5), (170, 199.9, 263.8)])
def test_least_squares_on_the_real_file_has_the_reference_regret(data_dir, capacity, train, test):
    data = read_restaurant(data_dir / "yaz_demand.csv")
    assert data.features.shape == (760, 10)
    prices, costs = np.array([14, 16.5, 15.25, 11, 10, 14.75, 19]), np.array([4, 5, 5, 2, 2, 4, 7])
    by_margin = np.argsort(costs - prices)

    def earned(forecast):
        plan = np.diff(np.minimum(forecast[:, by_margin].cumsum(axis=1), capacity), prepend=0)[:, by_margin.argsort()]
        return np.minimum(plan, data.demand) @ prices - plan @ costs

    design = np.column_stack([data.features, np.ones(760)])
    forecast = (design @ np.linalg.lstsq(design[:600], data.demand[:600], rcond=None)[0]).clip(0)
    regret = earned(data.demand) - earned(forecast)
    assert [regret[:600].mean(), regret[600:].mean()] == pytest.approx([train, test], abs=0.05)

    m = restaurant(capacity=capacity)
    profit(m, forecast[1])
    m.prepare.fix()
    assert profit(m, data.demand[1]) == pytest.approx(earned(forecast)[1])
