"""A solution as text, LaTeX, Graphviz DOT or SymPy expressions, one independent part at a time."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from pyomo_spo.casetree.output.cases import Condition, conditions_of
from pyomo_spo.casetree.output.notation import LATEX, TEXT, Notation, assignments, comparison
from pyomo_spo.casetree.part import Part
from pyomo_spo.lp.program import Program

PARTS_SHOWN = 6
CASES_SHOWN = 12
ITEMS_SHOWN = 10

DOT_CHUNK = 2000
"""Graphviz limits the length of one quoted string, so a long label is joined from pieces."""


def to_text(program: Program, parts: Sequence[Part]) -> str:
    lines = [f"Argmin of {_count(len(program.variables), 'variable')} over {_count(len(program.costs), 'cost')}"]
    for p, part in enumerate(parts[:PARTS_SHOWN]):
        title = f"Independent part {p + 1} of {len(parts)}: " if len(parts) > 1 else ""
        lines += ["", title + _count(len(part.decisions), "case")]
        for k in range(min(len(part.decisions), CASES_SHOWN)):
            conditions, values = _describe(program, part, k, TEXT, "... ({} more)")
            lines += [
                "  if " + " and ".join(conditions) if conditions else "  always",
                "    " + ", ".join(values),
            ]
        if len(part.decisions) > CASES_SHOWN:
            lines.append(f"  ... and {_count(len(part.decisions) - CASES_SHOWN, 'more case')}")
    if len(parts) > PARTS_SHOWN:
        lines += ["", f"... and {_count(len(parts) - PARTS_SHOWN, 'more part')}"]
    return "\n".join(lines)


def to_latex(program: Program, parts: Sequence[Part]) -> str:
    blocks = []
    for part in parts[:PARTS_SHOWN]:
        rows = []
        for k in range(min(len(part.decisions), CASES_SHOWN)):
            conditions, values = _describe(program, part, k, LATEX, r"\ldots\text{{ ({} more)}}")
            where = r"\text{if } " + r" \;\wedge\; ".join(conditions) if conditions else r"\text{always}"
            rows.append(r",\; ".join(values) + " & " + where)
        if len(part.decisions) > CASES_SHOWN:
            rows.append(rf"\vdots & \text{{{_count(len(part.decisions) - CASES_SHOWN, 'more case')}}}")
        blocks.append("\\begin{cases}\n" + " \\\\\n".join(rows) + "\n\\end{cases}")
    if len(parts) > PARTS_SHOWN:
        blocks.append(rf"\text{{and {_count(len(parts) - PARTS_SHOWN, 'more part')}}}")
    return "\\begin{array}{l}\n" + " \\\\\n".join(blocks) + "\n\\end{array}"


def to_dot(program: Program, parts: Sequence[Part]) -> str:
    lines = ["digraph argmin {"]
    for p, part in enumerate(parts):
        diagram = part.diagram
        tests = [_quoted([comparison(test, False, program.costs, TEXT)]) for test in diagram.tests]
        for n, node in enumerate(diagram.nodes):
            lines.append(f"  p{p}n{n} [label={tests[node.test]}];")
            for child, style in ((node.if_true, 'label="yes"'), (node.if_false, 'label="no", style=dashed')):
                lines.append(f"  p{p}n{n} -> p{p}{f'n{child}' if child >= 0 else f'd{~child}'} [{style}];")
        for k in range(len(part.decisions)):
            lines.append(f"  p{p}d{k} [shape=box, label={_quoted(assignments(_values(program, part, k), TEXT))}];")
    return "\n".join([*lines, "}", ""])


def to_sympy(program: Program, parts: Sequence[Part]) -> dict[str, Any]:
    import sympy

    functions = {}
    for part in parts:
        # The first case that holds is taken, so the last needs no condition.
        conditions = [_conditions(program, part, k) for k in range(len(part.decisions) - 1)]
        relations = {c: c.to_sympy() for c in {c for case in conditions for c in case}}
        regions = [sympy.And(*[relations[c] for c in case], evaluate=False) for case in conditions]
        for j, column in zip(part.variables, zip(*part.decisions, strict=True), strict=True):
            pieces = [(sympy.Rational(v), r) for v, r in zip(column, regions, strict=False) if v != column[-1]]
            functions[j] = sympy.Piecewise(*pieces, (sympy.Rational(column[-1]), True), evaluate=not pieces)
    return {variable.name: functions[j] for j, variable in enumerate(program.variables)}


def _conditions(program: Program, part: Part, k: int) -> list[Condition]:
    return conditions_of(part.facets(k), part.costs, program)


def _values(program: Program, part: Part, k: int) -> list[tuple[str, Fraction]]:
    return [(program.variables[j].name, v) for j, v in zip(part.variables, part.decisions[k], strict=True)]


def _describe(program: Program, part: Part, k: int, notation: Notation, more: str) -> tuple[list[str], list[str]]:
    """The conditions and the values of one case, each abridged."""

    def abridged(items: list[str]) -> list[str]:
        hidden = len(items) - ITEMS_SHOWN
        return items if hidden <= 1 else [*items[:ITEMS_SHOWN], more.format(hidden)]

    conditions = [comparison(c.test, c.strict, c.names, notation) for c in _conditions(program, part, k)]
    return abridged(conditions), abridged(assignments(_values(program, part, k), notation))


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _quoted(lines: list[str]) -> str:
    text = "\n".join(lines)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "&": "&amp;"})
    return " + ".join(f'"{text[k : k + DOT_CHUNK].translate(escapes)}"' for k in range(0, len(text), DOT_CHUNK))
