import datetime

import numpy as np
import pytest

from pyomo_spo.core.errors import InputError
from pyomo_spo.library import read_prices

HEADER = "Holiday,Day,Month,Year,PeriodOfDay,ForecastWindProduction,SystemLoadEA,SMPEA,CO2Intensity,SMPEP2"


@pytest.fixture
def rows():
    """Two invented days, in which every value follows from the count of half hours."""
    body = [
        ["New Year's Day", 1 + t // 48, 1, 2020, t % 48, t + 0.125, 3000.5 + t, 50, 400 + t, t - 3.25]
        for t in range(96)
    ]
    return [HEADER.split(","), *[[str(cell) for cell in row] for row in body]]


def text(rows, delimiter=","):
    return "".join(delimiter.join(row) + "\n" for row in rows)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "prices.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_prices(tmp_path / "prices.csv", **options)

    return read


FORMS = {
    "plain": text,
    "decimal commas": lambda rows: text(rows, ";").replace(".", ","),
    "thousands": lambda rows: text(rows, ";").replace(".", ",").replace(";3000,", ";3.000,"),
    "tabs": lambda rows: text(rows, "\t"),
    "windows": lambda rows: "\ufeff" + text(rows).replace("\n", "\r\n"),
    "legacy encoding": lambda rows: ("Prix en €\n" + text(rows)).encode("cp1252"),
    "titles": lambda rows: 'Prices by Day and Year\n"SEMO\n,,,\n' + text(rows) + ",,,\n\n",
    "letter case": lambda rows: text(rows).upper(),
    "spaces": lambda rows: "#" + text([rows[0]] + [[f'"{r[0]}"', *r[1:]] for r in rows[1:]], " "),
    "reordered": lambda rows: text([row[::-1] for row in [rows[0], *rows[:0:-1]]]),
    "commas in a name": lambda rows: text(rows, ";").replace(".", ",").replace("Holiday", "Holiday, if any"),
    "padded bars": lambda rows: text(rows, " | "),
    "joined": lambda rows: text([*rows[:49], rows[0], *rows[49:]]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_saved_form_gives_the_same_numbers(form, rows, read):
    prices = read(FORMS[form](rows))
    t = np.arange(0, 96, 2).reshape(2, 24)
    assert np.array_equal(prices.prices, t - 3.25)
    assert np.array_equal(prices.features, np.stack([t + 0.125, 3000.5 + t, 50 + 0 * t, 400 + t], axis=-1))
    assert prices.dates == (datetime.date(2020, 1, 1), datetime.date(2020, 1, 2))


def test_carbon_is_interpolated_and_other_gaps_drop_the_day(rows, read):
    rows[3][8], rows[4][8], rows[50][9] = "0", "?", "NaN"
    prices = read(text(rows), slots=48)
    assert np.array_equal(prices.features[:, :, 3], [400 + np.arange(48)])


@pytest.mark.parametrize(
    ("line", "column", "value", "message"),
    [
        (5, 9, "12 euro", "line 5, column SMPEP2: '12 euro' is not a number"),
        (5, 9, "inf", "line 5, column SMPEP2: 'inf'"),
        (5, 9, '"1,5"', "line 5, column SMPEP2: '1,5' has a decimal comma"),
        (5, 9, "1,5", "line 5: .* has 11 fields"),
        (5, 4, "48", "line 5, column PeriodOfDay: 48 is not"),
        (5, 4, "0", "line 5, column PeriodOfDay: .* already on line 2"),
        (5, 3, "?", "line 5, column Year: a missing value"),
        (1, 9, "Price", "line 1: the header lacks SMPEP2"),
        (1, 0, "smpea", "two columns are named SMPEA"),
    ],
)
def test_a_bad_cell_is_named(rows, read, line, column, value, message):
    rows[line - 1][column] = value
    with pytest.raises(InputError, match=message):
        read(text(rows))


def test_numbers_that_could_be_read_two_ways_are_refused(rows, read):
    rows[1:] = [[*row[:5], "315", "3,388", "50", "400", "54"] for row in rows[1:]]
    with pytest.raises(InputError, match="line 2, column SystemLoadEA: '3,388' may have"):
        read(text(rows, ";"))


def test_files_without_a_day_are_refused(rows, read, tmp_path):
    for content, message in [
        ("", "no header"),
        (text(rows[:1]), "no rows"),
        (text(rows[:40]), "no complete day"),
        (text(rows).encode("utf-16"), "CSV UTF-8"),
    ]:
        with pytest.raises(InputError, match=message):
            read(content)
    with pytest.raises(InputError, match="Cannot read"):
        read_prices(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="slots must divide"):
        read(text(rows), slots=7)


def test_least_squares_on_the_real_file_has_the_reference_regret(data_dir):
    data = read_prices(data_dir / "semo_prices.csv")
    assert data.features.shape == (789, 24, 4)
    slot = np.arange(24)
    plans = np.array(
        [
            471.40 * ((a <= slot) & (slot < a + 5)) + 426.43 * ((b <= slot) & (slot < b + 12))
            for a in range(1, 8)
            for b in range(4, 12)
        ]
    )
    for days, expected in {20: 2057.00, 50: 2312.70, 100: 3150.86, 200: 6005.20, 552: 6928.33}.items():
        prices = data.prices[:days]
        design = np.column_stack([data.features[:days].reshape(-1, 4), np.ones(prices.size)])
        predicted = (design @ np.linalg.lstsq(design, prices.ravel(), rcond=None)[0]).reshape(prices.shape)
        costs = prices @ plans.T
        regret = costs[np.arange(days), (predicted @ plans.T).argmin(axis=1)] - costs.min(axis=1)
        assert regret.mean() == pytest.approx(expected, abs=0.005)
