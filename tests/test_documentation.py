"""Whatever the README, the docs, the docstrings and the examples show, runs."""

import doctest
import importlib
import pkgutil
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pyomo_spo as spo

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PRICES = "semo_prices.csv"
# The snippets that users may have copied from the first release, one file for each page. They are never edited.
RELEASED = sorted((ROOT / "tests" / "fixtures" / "snippets_v1").glob("*.txt"))


def snippets(page):
    return [code for language, code in FENCED.findall(page.read_text(encoding="utf-8")) if language == "python"]


def prose(page):
    return FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """The anchor that GitHub gives each heading, before it numbers those that repeat."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def links(page):
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.fixture
def run_snippets(tmp_path, monkeypatch, capsys, request):
    def run(page):
        monkeypatch.chdir(tmp_path)
        names = {}
        for snippet in snippets(page):
            if PRICES in snippet:
                # On this much data the estimator would take minutes.
                (tmp_path / PRICES).symlink_to(request.getfixturevalue("data_dir") / PRICES)
                monkeypatch.setitem(spo.SPORegressor.__init__.__kwdefaults__, "time_limit", 0.5)
            exec(compile(snippet, page.name, "exec"), names)
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_the_snippets_of_a_page_run_in_order(page, run_snippets):
    assert run_snippets(page)


def changed_since_the_release():
    """The released pages that the test above does not cover, since the manual lacks or alters a snippet of theirs."""
    current = {snippet for page in PAGES for snippet in snippets(page)}
    return [page for page in RELEASED if not current.issuperset(snippets(page))]


@pytest.mark.parametrize("page", changed_since_the_release(), ids=lambda page: page.stem)
def test_the_snippets_of_a_released_page_still_run(page, run_snippets):
    assert run_snippets(page)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    assert [link for link in links(page) if not leads_somewhere(page, link)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_cannot_mean_two_headings(page):
    found = anchors(page)
    assert [anchor for anchor in found if found.count(anchor) > 1] == []


def test_links_in_the_readme_reach_every_page():
    assert set(PAGES[1:]) <= {ROOT / link for link in links(PAGES[0])}


def test_the_examples_in_docstrings():
    names = {found.name for found in pkgutil.walk_packages(spo.__path__, "pyomo_spo.")}
    modules = [importlib.import_module(name) for name in sorted(names - {"pyomo_spo.torch"})]
    results = [doctest.testmod(module) for module in modules]
    assert sum(result.attempted for result in results) > 0
    assert sum(result.failed for result in results) == 0


@pytest.fixture
def run_example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_the_quickstart(run_example):
    output = run_example("quickstart.py")
    assert re.search(r"status +optimal", output)
    assert re.search(r"least squares +3\.286%.*\nexact +0\.00", output)


def test_the_backtest_example(run_example):
    assert re.search(
        r"least squares .* \+[\d.]+ to \+.*\ndecision-focused", run_example("backtest.py", "--seconds", 0.5)
    )


def test_the_restaurant(run_example, data_dir):
    output = run_example("restaurant.py", data_dir / "yaz_demand.csv", "--seconds", 0.5)
    assert re.search(r"two-stage +199\.88 +263\.76\nquantile", output)
    assert re.search(r"prepare \d+ calamari.*\nThat earns \d+ of \d+", output)


def test_the_farmer(run_example):
    output = run_example("farmer.py", "--seconds", 1)
    plain, exact = (int(text.replace(",", "")) for text in re.findall(r"earns ([\d,]+)", output))
    assert exact > plain and "acres of beets" in output


def test_the_wind_farm(run_example, data_dir):
    output = run_example("wind_farm.py", data_dir / "dk2_wind_bidding.csv", "--seconds", 2)
    assert re.search(r"least squares +249\.\d+ +15\.7", output)


def test_the_long_storage_beats_the_rule(run_example, data_dir, tmp_path):
    picture = tmp_path / "states.png"
    output = run_example("long_storage.py", data_dir / "epf_five_markets.npz", "--picture", picture)
    assert re.search(
        r"tuned rule +129\.14.*\nlast week's price +110\.09 .*\nas written +87\.38.*\nlearned +1[23]\d", output
    )
    assert picture.stat().st_size


def test_the_price_data_is_packed_from_its_source(run_example, tmp_path):
    hours = pd.date_range("2016-01-04", periods=48, freq="h")
    for shift, market in enumerate(("BE", "DE", "FR", "NP", "PJM")):
        table = pd.DataFrame({"Real price": np.arange(48) + shift, "DNN 1": 9.0799, "LEAR 56": -1.0}, hours)
        table.to_csv(tmp_path / f"Forecasts_{market}_DNN_LEAR_ensembles.csv")
    run_example("price_data.py", tmp_path, tmp_path / "prices.npz")
    data = np.load(tmp_path / "prices.npz")
    assert data["markets"][1] == "DE" and data["dates"][1].tolist() == ["2016-01-04", "2016-01-05"]
    assert data["price_cents"][1, 1, 2] == 2700 and data["models"].tolist() == ["DNN 1", "LEAR 56"]
    assert data["forecast_cents"].shape == (5, 2, 2, 24) and data["forecast_cents"][4, :, 1, 23].tolist() == [908, -100]


def test_the_stockroom(run_example, data_dir):
    output = run_example("stockroom.py", data_dir / "yaz_demand.csv", "--seconds", 3)
    assert re.search(r"reorder point +133\.8.*\nlearned +1\d\d", output)


def test_the_published_forecasts(run_example, data_dir):
    output = run_example("published_forecasts.py", data_dir / "epf_five_markets.npz")
    assert re.search(r"DNN Ensemble .*\nmean of all .*\ntrained .* to ", output)


def test_a_network_in_pytorch_decides_better_through_the_loss(run_example):
    pytest.importorskip("torch")
    plain, trained = map(float, re.findall(r"([\d.]+)%\n", run_example("torch_network.py")))
    assert trained < plain


@pytest.mark.usefixtures("steady_clock")
def test_the_dispatch_reports_its_gain_with_an_interval(run_example, data_dir):
    output = run_example("dispatch.py", data_dir / "semo_prices.csv", "--slots", 4, "--days", 60, "--seconds", 20)
    assert re.search(r"decision-focused +[\d.]+ +[\d.]+ +\+\d{3}\S* +[+-][\d.]+ to \+", output)


def test_a_network_decides_better_after_training_through_either_loss(run_example):
    plain, *trained = map(float, re.findall(r"([\d.]+)%\n", run_example("network.py")))
    assert len(trained) == 2 and max(trained) < 0.7 * plain


def test_energy_scheduling_on_generated_prices(run_example):
    output = run_example("energy_scheduling.py", "--days", 3)
    assert "prices are generated" in output
    assert "task 1 on machine 0" in output


def test_energy_scheduling_on_real_prices(run_example, data_dir):
    output = run_example("energy_scheduling.py", data_dir / "semo_prices.csv", "--days", 20)
    assert re.search(r"status +optimal", output)
    assert "1123.8639 (least squares: 2057.00)" in output


def test_energy_scheduling_reports_a_missing_file(run_example, tmp_path):
    with pytest.raises(SystemExit, match=r"absent\.csv"):
        run_example("energy_scheduling.py", tmp_path / "absent.csv")


@pytest.mark.parametrize("name", ["knapsack.py", "battery.py"])
def test_the_large_examples_on_generated_data(run_example, name):
    output = run_example(name, "--seconds", 2)
    plain, exact = map(float, re.findall(r"([\d.]+)%[a-z ]* in training", output))
    assert "generated" in output
    assert exact <= plain


def test_a_row_on_real_prices_is_proved_by_solve_and_by_the_pyomo_solver(data_dir):
    # In a process of its own, since collecting so large a model would pause the tests that come after it.
    script, prices = ROOT / "examples" / "constrained_prices.py", data_dir / "semo_prices.csv"
    output = subprocess.run(
        [sys.executable, script, prices, "--time-limit", "600"], capture_output=True, text=True
    ).stdout
    assert re.search(r"status +optimal .*As a Pyomo solver: optimal", output, re.DOTALL)
    assert float(re.search(r"Mean regret ([\d.]+),", output)[1]) <= 6806.39
