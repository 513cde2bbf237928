import itertools
import logging
import os
import time
from pathlib import Path

import numpy as np
import pytest

from pyomo_spo.deciders.oracle.programs import Programs


@pytest.fixture(scope="session")
def data_dir():
    """The folder of public data sets, which are not part of the repository."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("PYOMO_SPO_DATA", default))
    if not (folder / "semo_prices.csv").exists():
        pytest.skip("the public data sets are absent: set PYOMO_SPO_DATA to their folder")
    return folder


@pytest.fixture(autouse=True)
def no_false_bound(caplog):
    """The package drops a bound that its own recomputation disproves, and logs an error. That fails any test."""
    yield
    errors = [r for r in caplog.get_records("call") if r.name.startswith("pyomo_spo") and r.levelno >= logging.ERROR]
    assert not errors, errors[0].getMessage()


@pytest.fixture
def steady_clock(monkeypatch):
    """Time passes by 2 ms with each reading of the clock, so a time limit allows the same work on every machine."""
    monkeypatch.setattr(time, "monotonic", itertools.count(time.monotonic(), 2e-3).__next__)
    monkeypatch.setattr("pyomo_spo.core.budget.exclude_seconds", lambda seconds: None)


@pytest.fixture
def only_highs(monkeypatch):
    """No program suits the compiled simplex method."""
    monkeypatch.setattr(Programs, "stacks", lambda _, programs, tie=None: [(np.arange(len(programs)), None, None)])
    monkeypatch.setattr(Programs, "stack_of", lambda *_: None)
