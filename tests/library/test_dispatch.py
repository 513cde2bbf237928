import datetime

import numpy as np
import pyomo.environ as pyo
import pytest
from pyomo.repn import generate_standard_repn

from pyomo_spo.core.errors import InputError
from pyomo_spo.library import dispatch, read_load


def cost(m, load, wind):
    for param, values in ((m.system_load, load), (m.wind, wind)):
        param.store_values(dict(enumerate(np.broadcast_to(values, len(param)).tolist())))
    pyo.SolverFactory("highs").solve(m, options={"mip_rel_gap": 0})
    return m.total_cost()


def day_ahead(m):
    return [*m.on.values(), *m.output.values(), *m.reserve.values()]


def committed(load, wind, slots=1):
    m = dispatch(slots=slots)
    cost(m, load, wind)
    for var in day_ahead(m):
        var.fix()
    return m


# Euros an hour at a load of 4,000 and a wind of 500: coal at its most, and oil at its least to hold the reserve.
PLANNED = 5200 + 6900 + 1400 + 1700 * 31.3 + 1770 * 46.9 + 30 * 112.1 + 200 * 8.8


@pytest.mark.parametrize("slots", [1, 24])
def test_a_flat_day_costs_what_the_merit_order_says(slots):
    assert cost(dispatch(slots=slots), 4000, 500) == pytest.approx(24 * PLANNED / 1000)


def test_without_a_reserve_two_units_are_enough():
    hourly = 5200 + 6900 + 1700 * 31.3 + 1800 * 46.9
    assert cost(dispatch(slots=1, reserve_share=0), 4000, 500) == pytest.approx(24 * hourly / 1000)


@pytest.mark.parametrize(
    ("load", "wind", "extra"),
    [
        (3900, 500, -100 * 37.3),
        (4100, 500, 100 * 203 + 5 * 250),
        (4000, 200, 200 * 203 + 100 * 1000),
        (0, 900, -1320 * 37.3 - 1150 * 19.1 + 1030 * 40),
    ],
)
def test_a_committed_plan_is_balanced_at_the_real_time_prices(load, wind, extra):
    assert cost(committed(4000, 500), load, wind) == pytest.approx(24 * (PLANNED + extra) / 1000)


@pytest.mark.parametrize("forecast", [(0, 0), (300, 1800), (20_000, 0)])
def test_every_plan_can_be_balanced(forecast):
    m = committed(*forecast, slots=4)
    assert np.isfinite(cost(m, [0, 0, 30_000, 30_000], [0, 9000, 0, 9000]))


def test_the_coefficients_are_constant_and_moderate():
    m = dispatch()
    for expr in [m.total_cost.expr, *(row.body for row in m.component_data_objects(pyo.Constraint))]:
        form = generate_standard_repn(expr, compute_values=False)
        assert form.is_linear()
        assert all(isinstance(coef, int | float) and 1e-3 <= abs(coef) <= 1e4 for coef in form.linear_coefs)


@pytest.mark.parametrize("options", [{"slots": 0}, {"slots": 2.5}, {"reserve_share": 5}, {"reserve_share": "5%"}])
def test_bad_arguments_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        dispatch(**options)


def test_real_forecasts_have_one_best_plan(data_dir):
    data = read_load(data_dir / "semo_prices.csv")
    rng = np.random.default_rng(0)
    for day in (0, 250, 500):
        m = dispatch()
        # Opposite nudges to the costs would pick different ends of a tie.
        total, nudge = m.total_cost.expr, sum(rng.normal(scale=1e-5) * var for var in day_ahead(m))
        plans = []
        for sign in (1, -1):
            m.total_cost.expr = total + sign * nudge
            cost(m, data.load_features[day, :, 0], data.wind_features[day, :, 0])
            plans.append([var.value for var in day_ahead(m)])
        assert plans[0] == pytest.approx(plans[1], abs=1e-5)


@pytest.fixture
def rows():
    """Two invented days, in which every value follows from the count of half hours."""
    header = "Day,Month,Year,PeriodOfDay,ForecastWindProduction,SystemLoadEA,ActualWindProduction,SystemLoadEP2"
    body = [[1 + t // 48, 1, 2020, t % 48, t + 0.25, 3000.5 + t, 2 * t, 2900 + t] for t in range(96)]
    return [header.split(","), *[[str(cell) for cell in row] for row in body]]


@pytest.fixture
def read(tmp_path):
    def read(rows, delimiter=",", edit=str, **options):
        (tmp_path / "load.csv").write_text(edit("".join(delimiter.join(row) + "\n" for row in rows)))
        return read_load(tmp_path / "load.csv", **options)

    return read


@pytest.mark.parametrize(
    ("delimiter", "edit"),
    [
        (",", str),
        ("\t", str.upper),
        (";", lambda text: text.replace(".", ",")),
        (",", lambda text: "Load by Day\n\n" + text + ",,,\n"),
    ],
)
def test_every_saved_form_gives_the_same_days(rows, read, delimiter, edit):
    data = read([rows[0], *rows[:0:-1]], delimiter, edit)
    t = np.arange(0, 96, 2).reshape(2, 24)
    assert data.dates == (datetime.date(2020, 1, 1), datetime.date(2020, 1, 2))
    assert np.array_equal(data.observed, np.hstack([2900 + t, 2 * t]))
    m = dispatch()
    assert list(data.features) == [m.system_load.name, m.wind.name]
    assert np.array_equal(data.features["system_load"], 3000.5 + t[..., None])
    assert np.array_equal(data.features["wind"], 0.25 + t[..., None])


def test_a_gap_drops_its_day(rows, read):
    rows[2][6] = "?"
    assert np.array_equal(read(rows, slots=48).wind, [2 * np.arange(48, 96)])


def test_bad_files_are_refused(rows, read):
    with pytest.raises(InputError, match="slots must divide"):
        read(rows, slots=7)
    with pytest.raises(InputError, match="no SystemLoadEP2 for PeriodOfDay 39"):
        read(rows[:40])
    with pytest.raises(InputError, match="the header lacks SystemLoadEP2"):
        read([row[:-1] for row in rows])
    rows[-1][6] = "-4"
    with pytest.raises(InputError, match="line 2, column ActualWindProduction: -4 is negative"):
        read([rows[0], *rows[:0:-1]])
