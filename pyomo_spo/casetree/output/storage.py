"""Programs and their decisions as plain JSON data. Numbers are strings such as ``"-3/10"``, to stay exact."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Sequence
from fractions import Fraction
from itertools import pairwise
from typing import Any

from pyomo_spo.casetree.part import Part, make_parts
from pyomo_spo.casetree.rounding import violates
from pyomo_spo.casetree.vertices.envelope import coordinates
from pyomo_spo.core.errors import InputError
from pyomo_spo.lp.program import Affine, Program, Row, Terms, Variable

_NUMBER = re.compile(r"-?[0-9]+(/[1-9][0-9]*)?")


def fingerprint(program: Program) -> str:
    """A SHA-256 of the mathematics and of the variable and cost names. It ignores row names and order."""
    data = _write_program(program)
    data["rows"] = sorted(json.dumps([row["terms"], row["lower"], row["upper"]]) for row in data["rows"])
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()


def write(program: Program, parts: Sequence[Part]) -> dict[str, Any]:
    return {
        "program": _write_program(program),
        "parts": [
            {"variables": list(part.variables), "decisions": [list(map(str, d)) for d in part.decisions]}
            for part in parts
        ],
    }


def read(data: Any) -> tuple[Program, tuple[Part, ...]]:
    """The inverse of ``write``. It checks shape, order and feasibility, but not that no vertex is missing."""
    stored_program, stored_parts = _fields(data, "program", "parts")
    program = _read_program(stored_program)
    pieces = []
    for stored in _typed(stored_parts, list):
        variables, decisions = _fields(stored, "variables", "decisions")
        group = [_typed(j, int) for j in _typed(variables, list)]
        values = [tuple(map(_number, _typed(decision, list))) for decision in _typed(decisions, list)]
        _require(_ascending(group), "the variables of a part are out of order")
        _require(bool(group) and {len(v) for v in values} == {len(group)}, "a part has the wrong shape")
        pieces.append((group, values))
    covered = sorted(j for group, _ in pieces for j in group)
    _require(covered == list(range(len(program.variables))), "the parts do not hold each variable once")
    parts = make_parts(program, pieces)
    for part in parts:
        usages = [coordinates(image)[:-1] for image in reversed(part.images)]
        _require(_ascending(usages), "decisions are repeated or out of order")
    _check_feasible(program, parts)
    return program, parts


def _write_program(program: Program) -> dict[str, Any]:
    def terms(pairs: Terms) -> list[list[Any]]:
        return [[j, str(a)] for j, a in pairs]

    def ranged(item: Row | Variable) -> dict[str, Any]:
        lower, upper = (None if bound is None else str(bound) for bound in (item.lower, item.upper))
        return {"name": item.name, "lower": lower, "upper": upper}

    def affine(form: Affine) -> dict[str, Any]:
        return {"terms": terms(form.terms), "constant": str(form.constant)}

    return {
        "variables": [{**ranged(v), "integer": bool(v.integer)} for v in program.variables],
        "rows": [{**ranged(row), "terms": terms(row.terms)} for row in program.rows],
        "costs": list(program.costs),
        "usage": [affine(form) for form in program.usage],
        "known": affine(program.known),
    }


def _read_program(data: Any) -> Program:
    stored_variables, stored_rows, costs, usage, known = _fields(data, "variables", "rows", "costs", "usage", "known")
    count = len(_typed(stored_variables, list))

    def bound(value: Any) -> Fraction | None:
        return None if value is None else _number(value)

    def terms(pairs: Any) -> Terms:
        _require(all(len(_typed(pair, list)) == 2 for pair in _typed(pairs, list)), "a term is not a pair")
        found = tuple((_typed(j, int), _number(a)) for j, a in pairs)
        _require(_ascending([-1, *[j for j, _ in found], count]), "terms are out of order or out of range")
        _require(all(a for _, a in found), "a coefficient is zero")
        return found

    def affine(form: Any) -> Affine:
        pairs, constant = _fields(form, "terms", "constant")
        return Affine(terms(pairs), _number(constant))

    variables, rows = [], []
    for stored in stored_variables:
        name, lower, upper, integer = _fields(stored, "name", "lower", "upper", "integer")
        variables.append(Variable(_typed(name, str), bound(lower), bound(upper), _typed(integer, bool)))
    for stored in _typed(stored_rows, list):
        name, lower, upper, pairs = _fields(stored, "name", "lower", "upper", "terms")
        rows.append(Row(_typed(name, str), terms(pairs), bound(lower), bound(upper)))
    _require(len(_typed(costs, list)) == len(_typed(usage, list)), "costs and usage differ in length")
    names = tuple(_typed(name, str) for name in costs)
    return Program(tuple(variables), tuple(rows), names, tuple(map(affine, usage)), affine(known))


def _check_feasible(program: Program, parts: Sequence[Part]) -> None:
    place = {j: (p, k) for p, part in enumerate(parts) for k, j in enumerate(part.variables)}
    for j, v in enumerate(program.variables):
        p, k = place[j]
        for value in {decision[k] for decision in parts[p].decisions}:
            inside = (v.lower is None or value >= v.lower) and (v.upper is None or value <= v.upper)
            _require(inside and (value.denominator == 1 or not v.integer), f"{v.name} is outside its domain")
    for row in program.rows:
        shares: dict[int, list[tuple[int, Fraction]]] = {}
        for j, a in row.terms:
            shares.setdefault(place[j][0], []).append((place[j][1], a))
        totals = {
            p: {sum(a * d[k] for k, a in share if d[k]): d for d in parts[p].decisions} for p, share in shares.items()
        }
        # A row can span parts, and must then hold for the most extreme combinations of their decisions.
        for extreme in (min, max):
            chosen = {p: by_total[extreme(by_total)] for p, by_total in totals.items()}
            values = {j: chosen[place[j][0]][place[j][1]] for j, _ in row.terms}
            _require(not violates(row, values), f"a decision violates {row.name}")


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise _damaged(problem)


def _damaged(problem: str) -> InputError:
    return InputError(f"The saved argmin is damaged: {problem}. Derive it and save it again.")


def _ascending(items: Sequence[Any]) -> bool:
    return all(a < b for a, b in pairwise(items))


def _typed(value: Any, kind: type) -> Any:
    _require(type(value) is kind, f"found {type(value).__name__} in place of {kind.__name__}")
    return value


def _fields(data: Any, *keys: str) -> list[Any]:
    _require(set(_typed(data, dict)) == set(keys), f"expected the fields {', '.join(keys)}")
    return [data[key] for key in keys]


def _number(text: Any) -> Fraction:
    _require(_NUMBER.fullmatch(_typed(text, str)) is not None, "a number is malformed")
    try:
        return Fraction(text)
    except ValueError:
        raise _damaged("a number is too long") from None
