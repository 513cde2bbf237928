"""What is imported when, and how kernels are compiled and cached. Each case has a fresh interpreter."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import pyomo_spo as spo
from pyomo_spo.core import budget

# The smallest kernel, on a terminal, and at once. It prints the decision.
DECIDE = """
import sys
import pyomo_spo as spo
from pyomo_spo.kernels.running import patience
sys.stderr.isatty = lambda: True
m = spo.library.classification(3)
with patience(0.0):
    print(spo.Problem(m, cost=m.cost, route="selection").decide([2, 1, 3]), spo.__file__)
"""
ANNOUNCEMENT = "compiling its kernels"


def python(code, folder, **environment):
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    added = {name: str(value) for name, value in environment.items()}
    return subprocess.run(
        [sys.executable, "-c", code], cwd=folder, env=kept | added, capture_output=True, text=True, check=True
    )


def test_the_import_leaves_the_large_libraries_for_later():
    code = "import sys, pyomo_spo; print([m for m in ('numba', 'sklearn', 'pandas', 'matplotlib') if m in sys.modules])"
    assert python(code, Path(spo.__file__).parents[1]).stdout == "[]\n"


def test_a_folder_that_cannot_be_written_to_compiles_once_into_the_users_cache(tmp_path):
    package = shutil.copytree(Path(spo.__file__).parent, tmp_path / "pyomo_spo", ignore=lambda *_: ["__pycache__"])
    # A file in the place of the cache's folder stops even a superuser.
    (package / "kernels" / "__pycache__").touch()
    home = {"HOME": tmp_path / "home", "XDG_CACHE_HOME": tmp_path / "home"}
    first, second = (python(DECIDE, tmp_path, **home) for _ in range(2))
    assert first.stdout == f"[0. 1. 0.] {package / '__init__.py'}\n"
    assert first.stderr.count(ANNOUNCEMENT) == 1
    assert second.stdout == first.stdout
    assert ANNOUNCEMENT not in second.stderr

    nowhere = dict.fromkeys(home, package / "kernels" / "__pycache__")
    assert python(DECIDE, tmp_path, **nowhere).stdout == first.stdout


def test_numba_can_be_switched_off(tmp_path):
    ended = python(DECIDE, Path(spo.__file__).parents[1], NUMBA_DISABLE_JIT=1, NUMBA_CACHE_DIR=tmp_path)
    assert ended.stdout.startswith("[0. 1. 0.]")
    assert not list(tmp_path.rglob("*.nbc"))


DEPLOYED = """
import numpy as np
import pyomo_spo as spo
battery, kitchen = spo.library.battery(), spo.library.restaurant(capacity=170)
print(spo.Problem(battery, cost=battery.price).decide(np.arange(24.0)).any())
print(spo.Problem(kitchen, uncertain=kitchen.demand, commit=[kitchen.prepare]).decide(np.full(7, 20.0)).any())
"""


def test_a_first_decision_compiles_nothing(tmp_path):
    assert python(DEPLOYED, Path(spo.__file__).parents[1], NUMBA_CACHE_DIR=tmp_path).stdout == "True\nTrue\n"
    assert not list(tmp_path.rglob("*.nbc"))


def test_excluded_seconds_leave_every_budget():
    late = budget.Budget(100.0, budget.now() - 1000)
    assert not late.left
    budget.exclude_seconds(1000.0)
    left = late.left
    budget.exclude_seconds(-1000.0)
    assert left > 0


# Ctrl-C comes at MOMENT. It prints how `fit` ended, and how many compilations it began afterwards.
INTERRUPTED = """
import os, signal, sys
import numpy as np
import pyomo_spo as spo
from pyomo_spo.kernels.running import patience
signal.signal(signal.SIGINT, signal.default_int_handler)
m, moment, begun = spo.library.classification(3), [os.environ["MOMENT"]], []
problem, costs = spo.Problem(m, cost=m.cost, route="selection"), np.array([[1.0, 2, 9], [4, 2, 9]])

def reach(name):
    if name in moment:
        moment.clear()
        begun.clear()
        signal.raise_signal(signal.SIGINT)

def watch(frame, event, _):
    if frame.f_code.co_name == "<module>":
        reach(frame.f_globals.get("__name__"))
    if frame.f_code.co_name == "_compile_core" and frame.f_globals["__name__"] == "numba.core.compiler":
        begun.append(frame)
        reach("compiling")
    if begun and frame.f_code.co_name == "__del__":
        reach("finalising")

sys.settrace(watch)
with patience(0.0):
    result = spo.fit(problem, np.ones((2, 1)), costs, time_limit=600)
sys.settrace(None)
print(result.status, moment, result.regret, len(begun))
"""


@pytest.mark.parametrize("moment", ["numba.core.cpu", "numba.np.arraymath", "compiling", "finalising"])
def test_ctrl_c_in_the_first_use_of_a_kernel_ends_the_training_and_breaks_nothing(tmp_path, moment):
    """Least squares picks the second class for both samples, which costs 1 too much in one."""
    ended = python(INTERRUPTED, Path(spo.__file__).parents[1], MOMENT=moment, NUMBA_CACHE_DIR=tmp_path)
    assert ended.stdout == "interrupted [] 0.5 0\n"
