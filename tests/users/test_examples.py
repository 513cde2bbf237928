"""The scripts in examples/embedding run, and show what they say."""

import re
import runpy
from pathlib import Path

import pytest
from helpers import require

FOLDER = Path(__file__).parents[2] / "examples" / "embedding"
SHOWN = {
    "abstract.py": r"status +optimal .*mean regret +0 in spo",
    "blocks.py": r"objective +0\.25\n.*subscribe: True",
    "decisions.py": r"orders \[1, 0, 0, 0, 0\], regret 0\.400",
    "files.py": r"clone +0\.250\npickle +0\.250\nlp +0\.250\nmps +0\.250",
    "objectives.py": r"L1 penalty: regret 0\.000.*takes 2 features",
    "weights.py": r"free +regret 0\.000.*signs +regret 0\.037.*budget +regret 0\.316.*cardinality +regret 0\.037",
}


@pytest.mark.parametrize("name", sorted(script.name for script in FOLDER.glob("*.py")))
def test_an_example(name, capsys):
    if name == "files.py":
        require("cbc")
    if name == "abstract.py":
        pytest.importorskip("pint")
    runpy.run_path(str(FOLDER / name), run_name="__main__")
    assert re.search(SHOWN[name], capsys.readouterr().out, re.DOTALL)
