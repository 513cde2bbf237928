"""A rolling origin takes dates that are in order, however they are spelled, and no others."""

import numpy as np
import pandas as pd
import pyomo.environ as pyo
import pytest
import xarray as xr
from helpers import choice
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import KFold, TimeSeriesSplit

import pyomo_spo as spo
from pyomo_spo.data.dates import ordered_dates

COUNT = 36
DAYS = pd.date_range("2023-12-10", periods=COUNT)
HOURS = pd.date_range("2023-12-31 11:00", periods=COUNT, freq="h")
WEEKS = pd.date_range("2023-09-04", periods=COUNT, freq="7D")
MONTHS = pd.date_range("2018-06", periods=COUNT, freq="MS")
NIGHT = pd.date_range("2023-10-28 20:00", periods=COUNT, freq="20min", tz="Europe/Berlin")
RNG = np.random.default_rng(0)
FEATURES, OBSERVED = RNG.normal(size=(COUNT, 2)), RNG.normal(size=(COUNT, 3))
FORMS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y %H:%M", "%m/%d/%y", "%d-%m-%y", "%y-%m-%d"),
    *("%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%a %d/%m/%Y", "day %Y-%m-%d"),
]
IN_ORDER = {
    **{form: DAYS.strftime(form) for form in FORMS},
    "timestamps": DAYS,
    "date objects": DAYS.date,
    "categories": pd.CategoricalIndex(DAYS),
    "whole numbers": DAYS.strftime("%Y%m%d").astype(int),
    "one missing": DAYS.where(np.arange(COUNT) != 5),
    "one that is no date": [*DAYS.strftime("%d/%m/%Y")[:-1], "total"],
    "years": pd.period_range("1990", periods=COUNT, freq="Y"),
    "years as numbers": range(1990, 1990 + COUNT),
    "quarters as text": pd.period_range("2000", periods=COUNT, freq="Q").astype(str),
    "months as text": pd.date_range("2020", periods=COUNT, freq="MS").strftime("%b %Y"),
    "months in either reading": pd.date_range("2020", periods=COUNT, freq="MS").strftime("%m/%d/%Y"),
    "months of a spreadsheet": pd.date_range("2020", periods=COUNT, freq="MS").strftime("%b-%y"),
    "months as numbers": pd.date_range("2011", periods=COUNT, freq="MS").strftime("%Y%m").astype(int),
    "year and month": pd.MultiIndex.from_product([range(2020, 2023), range(1, 13)], names=["year", "month"]),
    "weeks": pd.period_range("2020", periods=COUNT, freq="W"),
    "weeks as text": pd.date_range("2020-09-01", periods=COUNT, freq="W").strftime("%G-W%V"),
    "intervals": pd.interval_range(DAYS[0], periods=COUNT),
    "durations": DAYS - DAYS[0],
    "second level": pd.MultiIndex.from_arrays([RNG.permutation(COUNT) + 2000, DAYS]),
    "clock change": NIGHT,
    "clock change, objects": pd.Index(NIGHT.to_pydatetime(), dtype=object),
    "clock change, offsets": NIGHT.astype(str),
    "clock change, names of zones": NIGHT.strftime("%Y-%m-%d %H:%M %Z"),
    "clock change, local": NIGHT.tz_localize(None),
    "clock change, local text": NIGHT.strftime("%d.%m.%Y %H:%M"),
}


@pytest.fixture(scope="module")
def problem():
    model = choice()
    return spo.Problem(model, cost=model.price)


def backtest(problem, features=FEATURES, observed=OBSERVED, **options):
    return spo.backtest(problem, {"mean": DummyRegressor()}, features, observed, **options)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", IN_ORDER)
def test_dates_pass_only_oldest_first(problem, name):
    features = pd.DataFrame(FEATURES, index=IN_ORDER[name])
    assert backtest(problem, features).samples.tolist() == list(range(6, COUNT))
    for rows in (np.arange(COUNT)[::-1], np.r_[0, 2, 1, 3:COUNT]):
        with pytest.raises(spo.SPOError, match="oldest first"):
            backtest(problem, features.iloc[rows])


@pytest.mark.parametrize(
    "spell", [int, str, float, "s{}".format, lambda i: str(1000 + 100 * i), lambda i: (i % 3, f"may {i}")]
)
def test_labels_that_are_no_dates_may_come_in_any_order(problem, spell):
    labels = [spell(i) for i in np.random.default_rng(0).permutation(COUNT).tolist()]
    assert backtest(problem, pd.DataFrame(FEATURES, index=pd.Index(labels))).folds == 5


SPELLINGS = {
    **{form: DAYS.strftime(form) for form in ("%Y_%m_%d", "%d %m %Y", "%d_%m_%Y", "%d_%b_%Y", "%Y-%j", "%G-W%V-%u")},
    **{form: HOURS.strftime(form) for form in ("%Y%m%d_%H%M", "%d%b%Y:%H:%M:%S", "%Y-%m-%d-%H", "%Y-%m-%d %I:%M %p")},
    **{form: WEEKS.strftime(form) for form in ("%GW%V", "%G-%V", "Week %V, %G", "KW %V/%G")},
    **{form: MONTHS.strftime(form) for form in ("%YM%m", "%b %y", "%B %y", "%b '%y", "%m.%Y", "%m/%Y")},
    **{form: HOURS.strftime(form) for form in ("sales_%Y_%m_%d", "%d%b%y:%H:%M:%S")},
    "Japanese": [f"{day.year}年{day.month:02}月{day.day:02}日" for day in DAYS],
    "months without zeros": [f"{month.year}M{month.month}" for month in MONTHS],
    "quarter first": [f"Q{month.quarter} {month.year}" for month in MONTHS[::3]],
    "a time like the year": ["2024_01_29_2023", "2024_01_29_2024", "2024_01_29_2025"],
    "two months": ["Dec 23", "Jan 24"],
    "months over a century": ["Nov 99", "Dec 99", "Jan 00"],
    "days without a year": DAYS.strftime("%b %d"),
    "floats": DAYS.strftime("%Y%m%d").astype(float),
    "floats, one missing": DAYS.strftime("%Y%m%d").astype(float).where(np.arange(COUNT) != 5),
    "weeks and a total": [*WEEKS.strftime("%GW%V"), "total"],
    "hours as numbers": HOURS.strftime("%Y%m%d%H").astype("int64"),
    "hours up to 24": [f"{hour:%Y-%m-%d} {hour.hour + 1}" for hour in HOURS],
    "fractions of seconds": ["2024-01-29 11:00:00", "2024-01-29 11:00:00.25", "2024-01-29 11:00:00.5"],
    "flat tuples": pd.Index([(hour.date(), hour.hour) for hour in HOURS], tupleize_cols=False),
    "clock change, compact": NIGHT.strftime("%Y%m%d_%H%M"),
    "clock change, western offsets": pd.date_range("2023-11-05", periods=5, freq="h", tz="America/Denver").astype(str),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SPELLINGS)
def test_the_spelling_does_not_hide_the_order(name):
    labels = pd.Index(SPELLINGS[name], tupleize_cols=False)
    assert len(ordered_dates([labels])) == 1
    with pytest.raises(spo.SPOError, match="oldest first"):
        ordered_dates([labels[::-1]])


@pytest.mark.parametrize(
    "form",
    [
        "store 10{:02}",
        "store_20{:02}",
        "A-{}",
        "T_20{:02}",
        "market {:02}",
        "A-{}-2001",
        "store 2001-{}",
        "lot {}/2024",
        "2001{:02}",
        "{}_1_12",
    ],
)
def test_names_with_numbers_are_no_dates(form):
    assert ordered_dates([[form.format(i) for i in range(COUNT, 0, -1)]]) == []


def test_dates_whose_order_depends_on_the_reading_are_refused(problem):
    sorted_as_text = sorted(f"{day:02}/{month:02}/2024" for day in range(1, 13) for month in (1, 2, 3))
    with pytest.raises(spo.SPOError, match=r"ambiguous.*pd\.to_datetime"):
        backtest(problem, pd.DataFrame(FEATURES, index=sorted_as_text))


def test_local_times_may_go_back_only_with_the_clocks(problem):
    with pytest.raises(spo.SPOError, match="not in order"):
        backtest(problem, pd.DataFrame(FEATURES, index=NIGHT.tz_localize(None) + pd.Timedelta(days=11)))


def test_dates_are_found_on_whichever_table_has_them():
    m = choice()
    m.fee, m.rent = pyo.Param(mutable=True), pyo.Param(mutable=True)
    m.total.expr += (m.fee + m.rent) * m.x["a"]
    problem = spo.Problem(m, cost=[m.price, m.fee], given=[m.rent])
    plain = {"features": FEATURES, "observed": np.c_[OBSERVED, FEATURES[:, 0]], "given": {"rent": np.ones(COUNT)}}

    def cases(days):
        coordinates = {"sample": np.arange(COUNT), "time": ("sample", days)}
        yield {"observed": pd.DataFrame(plain["observed"], days, problem.costs)}
        yield {"given": {"rent": pd.Series(1.0, days)}}
        yield {"groups": days}
        yield {"features": {"price": FEATURES, "fee": pd.DataFrame(FEATURES, days)}}
        yield {"features": xr.DataArray(FEATURES, coordinates, ("sample", "feature"))}
        yield {
            "features": xr.DataArray(FEATURES, {"time": days}, ("time", "feature")),
            "observed": pd.DataFrame(plain["observed"], columns=problem.costs),
        }

    for forwards, backwards in zip(cases(DAYS), cases(DAYS[::-1]), strict=True):
        assert backtest(problem, **plain | forwards).folds == 5
        with pytest.raises(spo.SPOError, match="oldest first"):
            backtest(problem, **plain | backwards)


def test_a_panel_is_cut_between_its_dates(problem):
    by_date = pd.DataFrame(FEATURES, index=pd.MultiIndex.from_product([DAYS[:9], list("wxyz")]))
    assert backtest(problem, by_date, cv=3).samples[0] == 12
    with pytest.raises(spo.SPOError, match="oldest first"):
        backtest(problem, by_date.swaplevel().sort_index())


def test_only_a_splitter_for_time_series_needs_the_order(problem):
    backwards = pd.DataFrame(FEATURES, index=DAYS[::-1])
    assert backtest(problem, backwards, cv=KFold(3)).folds == 3
    with pytest.raises(spo.SPOError, match="oldest first"):
        backtest(problem, backwards, cv=TimeSeriesSplit(3))
    with pytest.raises(spo.SPOError, match="oldest first"):
        spo.SPORegressor(problem, cv=TimeSeriesSplit(3)).fit(backwards, OBSERVED)
