"""Numbers, names and conditions as plain text or LaTeX. A user's name is escaped, and never interpreted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from fractions import Fraction

from pyomo_spo.lp.program import Affine

MAX_EXACT_DIGITS = 12
"""A number that needs more digits is shown rounded, and marked so."""

FEW_VARIABLES = 4
"""Up to this many variables, a decision also shows those that are zero."""

_LATEX_ESCAPES = {
    **{character: "\\" + character for character in "{}$_%#& "},
    "\\": r"\backslash{}",
    "^": r"\hat{}",
    "~": r"{\sim}",
    "<": "{<}",
    ">": "{>}",
}


@dataclass(frozen=True)
class Notation:
    """How to write a name, a product, ≤, the mark of a rounded number, and a power of ten."""

    name: Callable[[str], str]
    times: str
    at_most: str
    about: str
    power: str


def plain_name(name: str) -> str:
    """The name on one line, with control characters spelled out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in name)


def latex_name(name: str) -> str:
    return r"\mathrm{" + "".join(_LATEX_ESCAPES.get(c, c) for c in plain_name(name)) + "}"


TEXT = Notation(plain_name, "*", "<=", "~", "{}e{}")
LATEX = Notation(latex_name, r"\,", r"\le", r"{\sim}", r"{}\cdot 10^{{{}}}")


def number(value: Fraction, notation: Notation) -> str:
    """An integer, a decimal or a ratio where that is short and exact, and else a rounded decimal."""
    short = max(abs(value.numerator), value.denominator) < 10**MAX_EXACT_DIGITS
    if short and value.denominator == 1:
        return str(value)
    with localcontext(Context(prec=MAX_EXACT_DIGITS)):
        rounded = (Decimal(value.numerator) / value.denominator).normalize()
    if short and rounded != value:
        return str(value)
    if abs(rounded.adjusted()) < MAX_EXACT_DIGITS:
        text = f"{rounded:f}"
    else:
        digits, _, exponent = f"{rounded:e}".partition("e")
        text = notation.power.format(digits, int(exponent))
    return text if rounded == value else notation.about + text


def comparison(test: Affine, strict: bool, names: Sequence[str], notation: Notation) -> str:
    """``test > 0`` or ``test ≤ 0``, with the negative terms and the constant moved to the right."""
    # Integer coefficients that come from float data are long, and read better relative to the first.
    longest = max(abs(a) for a in (test.constant, *[a for _, a in test.terms]))
    scale = test.terms[0][1] if len(test.terms) == 1 or longest >= 10**MAX_EXACT_DIGITS else 1

    def side(sign: int) -> str:
        return " + ".join(
            ("" if sign * a == scale else number(sign * a / scale, notation) + notation.times) + notation.name(names[i])
            for i, a in test.terms
            if sign * a > 0
        )

    right, constant = side(-1), -test.constant / scale
    if not right:
        right = number(constant, notation)
    elif constant:
        right += f" {'+' if constant > 0 else '-'} {number(abs(constant), notation)}"
    return f"{side(1)} {'>' if strict else notation.at_most} {right}"


def assignments(values: Sequence[tuple[str, Fraction]], notation: Notation) -> list[str]:
    """``name = value`` for the variables that are not zero, or for all of them if they are few."""
    shown = [pair for pair in values if pair[1] or len(values) <= FEW_VARIABLES]
    items = [f"{notation.name(name)} = {number(value, notation)}" for name, value in shown]
    if len(shown) < len(values):
        items.append(f"{notation.name('others' if shown else 'all')} = 0")
    return items
