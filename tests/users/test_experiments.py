"""The experiments' command and the last-layer example, run as users run them."""

import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from distributed import LocalCluster

ROOT = Path(__file__).resolve().parents[2]
COMMAND = [sys.executable, str(ROOT / "examples" / "experiments"), "--quick"]
RUNS = 55


def run(folder, *options):
    return subprocess.run([*COMMAND, "--output", str(folder), *options], capture_output=True, text=True)


def stamps(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "runs").glob("*.json")}


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """A quick run that was interrupted once: its folder, the files at the interruption, and its messages."""
    folder = tmp_path_factory.mktemp("quick")
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "--output", str(folder)], **pipes) as first:
        next(line for line in first.stdout if "intopt" in line)
        os.kill(first.pid, signal.SIGINT)
        _, farewell = first.communicate()
    early = {name: stamp for name, stamp in stamps(folder).items() if "predictor" not in name}
    second = run(folder)
    assert second.returncode == 0, second.stderr
    return folder, early, farewell


def test_the_quick_run_writes_the_table_and_the_figures(quick):
    folder = quick[0]
    runs = pd.read_csv(folder / "experiments.csv", keep_default_na=False)
    regret = runs.pivot(index=list(runs.columns[:6]), columns="method", values="train_regret")
    assert regret.shape == (RUNS // 5, 5)
    assert (regret["exact"] <= regret.min(axis=1) * (1 + 1e-9)).all()
    assert (runs.lower_bound <= runs.train_regret).all()
    assert {path.name for path in folder.glob("*.png")} == {"nonlinearity.png", "size.png", "noise.png"}


def test_an_interrupted_run_resumes_and_redoes_nothing(quick):
    folder, early, farewell = quick
    assert "The same command resumes" in farewell
    assert 4 <= len(early) < RUNS
    assert early.items() <= stamps(folder).items()


def test_other_limits_are_not_mixed_in(quick):
    before = stamps(quick[0])
    refused = run(quick[0], "--exact-seconds", "0.2")
    assert refused.returncode == 1
    assert "--exact-seconds was 0.1, and is 0.2" in refused.stderr
    assert stamps(quick[0]) == before


def test_a_dask_cluster_makes_the_missing_runs(quick, tmp_path):
    folder = shutil.copytree(quick[0], tmp_path / "copy")
    # As if the process had died while writing each of these five.
    for path in (folder / "runs").glob("energy_4_linear_*.json"):
        if "predictor" not in path.name:
            path.rename(path.with_name(f".{path.name}.1.tmp")).write_text("{")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=False, scheduler_kwargs={"dashboard": False}, **local
    ) as cluster:
        done = run(folder, "--scheduler", cluster.scheduler_address)
        executed = sum(worker.state.executed_count for worker in cluster.workers.values())
    assert done.returncode == 0, done.stderr
    assert f"{RUNS - 5} of {RUNS} runs are finished" in done.stdout
    assert executed >= 5
    here, there = (
        pd.read_csv(place / "experiments.csv").query("method == 'two-stage'") for place in (quick[0], folder)
    )
    assert there.test_regret.tolist() == pytest.approx(here.test_regret.tolist())


def test_the_documented_tables_come_from_the_csv(tmp_path):
    table = shutil.copy(ROOT / "docs" / "figures" / "experiments.csv", tmp_path)
    script = ROOT / "examples" / "experiments" / "report.py"
    output = subprocess.run([sys.executable, script, table], capture_output=True, check=True).stdout.decode()
    rows = [line for line in output.splitlines() if line.startswith("|")]
    page = (ROOT / "docs" / "reference" / "experiments.md").read_text(encoding="utf-8")
    assert rows
    assert [row for row in rows if row not in page] == []


def test_an_exact_last_layer_lowers_the_networks_training_regret(monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["last_layer.py", "--time-limit", "1.5"])
    runpy.run_path(str(ROOT / "examples" / "last_layer.py"), run_name="__main__")
    output = capsys.readouterr().out
    reported, before, after = (
        float(re.search(rf"^{name} +([\d.]+)", output, re.MULTILINE)[1])
        for name in ("mean regret", "network", "exact last layer")
    )
    assert after == pytest.approx(reported, abs=1e-4)
    assert after < before
