import copy
import json
import shutil
import subprocess
from dataclasses import replace
from fractions import Fraction
from xml.etree import ElementTree

import pytest
import sympy
from casetree import programs
from casetree.programs import BINARY, build
from casetree.reference import decide, random_program, some_costs

from pyomo_spo.casetree import Solution, derive, fingerprint
from pyomo_spo.casetree.output.notation import TEXT, number
from pyomo_spo.core.errors import InputError

ODD = 'a"b\\N{c}$_%\n<d>&lt;'


def oddly_named():
    return derive(replace(build({ODD: BINARY}, []), costs=(ODD,)))


@pytest.mark.parametrize("program", [programs.worked_example(), *map(random_program, range(5))])
def test_sympy_follows_the_tie_rule(program):
    solution = derive(program)
    functions = solution.to_sympy()
    for costs in some_costs(program, 4):
        point = {sympy.Symbol(name, real=True): sympy.Rational(c) for name, c in zip(program.costs, costs, strict=True)}
        assert tuple(f.subs(point) for f in functions.values()) == decide(solution, costs)


def test_names_stay_text():
    solution = oddly_named()
    assert solution.to_sympy()[ODD].free_symbols == {sympy.Symbol(ODD, real=True)}
    assert ODD.replace("\n", "\\n") + " <= 0" in solution.to_text()
    assert r'\mathrm{a"b\backslash{}N\{c\}\$\_\%\backslash{}n{<}d{>}\&lt;} \le 0' in solution.to_latex()


@pytest.mark.skipif(shutil.which("dot") is None, reason="needs Graphviz")
def test_graphviz_shows_names_unchanged():
    svg = subprocess.run(["dot", "-Tsvg"], input=oddly_named().to_dot(), capture_output=True, text=True, check=True)
    texts = [node.text for node in ElementTree.fromstring(svg.stdout).findall(".//{*}text")]
    assert ODD.replace("\n", "\\n") + " <= 0" in texts


def test_long_output_is_abridged():
    assert "and 58 more cases" in derive(programs.grid(5)).to_text()
    assert "and 24 more parts" in derive(build(dict.fromkeys(range(30), BINARY), [])).to_latex()


def test_numbers_are_exact_or_marked():
    values = [
        Fraction(100),
        Fraction("471.4"),
        Fraction(1, 3),
        Fraction("0.1234567890123456"),
        Fraction(10**20),
    ]
    assert [number(v, TEXT) for v in values] == ["100", "471.4", "1/3", "~0.123456789012", "1e20"]


def test_the_fingerprint_ignores_only_row_names_and_order():
    program = programs.grid(3)
    renamed = tuple(replace(row, name="other") for row in reversed(program.rows))
    assert fingerprint(replace(program, rows=renamed)) == fingerprint(program)
    changes = [{"rows": program.rows[1:]}, {"costs": program.costs[::-1]}, {"known": program.usage[0]}]
    assert len({fingerprint(replace(program, **change)) for change in [{}, *changes]}) == 4


def test_the_stored_form_is_fixed():
    assert derive(build({"x": (0, 0.5, False)}, [({"x": 3}, None, 1)])).to_dict() == {
        "program": {
            "variables": [{"name": "x", "lower": "0", "upper": "1/2", "integer": False}],
            "rows": [{"name": "r0", "lower": None, "upper": "1", "terms": [[0, "3"]]}],
            "costs": ["c1"],
            "usage": [{"terms": [[0, "1"]], "constant": "0"}],
            "known": {"terms": [], "constant": "0"},
        },
        "parts": [{"variables": [0], "decisions": [["1/3"], ["0"]]}],
    }


def places(data, path=()):
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield (*path, key)
            yield from places(data[key], (*path, key))


def test_damage_is_an_input_error():
    solution = derive(programs.worked_example())
    data = json.loads(json.dumps(solution.to_dict()))
    assert Solution.from_dict(data) == solution
    for *path, last in places(data):
        for junk in (1.5, -7, [[[]]], {}):
            damaged = holder = copy.deepcopy(data)
            for key in path:
                holder = holder[key]
            holder[last] = junk
            with pytest.raises(InputError, match="damaged"):
                Solution.from_dict(damaged)
    for first in (["2", "1"], ["3", "-1"], ["0", "0"], ["1/0", "0"], ["2e0", "0"], ["2"]):
        data["parts"][0]["decisions"][0] = first
        with pytest.raises(InputError, match="damaged"):
            Solution.from_dict(data)
