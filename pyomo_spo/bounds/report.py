"""What every bound returns."""

from __future__ import annotations

import bisect
import math
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from pyomo_spo.core.errors import InputError
from pyomo_spo.core.options import number
from pyomo_spo.data.pickles import Versioned

# Past this many samples, floats no longer tell a count from the next.
_MOST_SAMPLES = 2**53
# The printed report says how many samples bring the width down to this share of omega.
_SHOWN_WIDTH = 0.1
_LABEL, _LINE = 14, 100

Terms = Mapping[str, float]


def _figure(value: float) -> str:
    # A number of vertices can be too large for a float.
    return f"{Decimal(value):.6g}" if isinstance(value, int) else f"{value:.6g}"


@dataclass(frozen=True, repr=False, eq=False)
class BoundReport(Versioned):
    """With probability ``1 − delta`` over the samples, the expected regret is at most ``value``.

    Attributes
    ----------
    empirical : float
        The mean loss on the samples: the regret, or for the margin bound the γ-margin loss.
    omega : float
        The largest possible regret.
    constants : mapping
        The other numbers that went in.
    estimated : tuple of str
        The constants that were read off the same data. If there are any, ``value`` is an estimate.
    complete : bool
        False where the formula holds leading terms only.
    """

    kind: str
    empirical: float
    samples: int
    omega: float
    delta: float
    constants: Terms
    _terms_at: Callable[[int], Terms]
    assumptions: tuple[str, ...]
    estimated: tuple[str, ...] = ()
    complete: bool = True

    @property
    def terms(self) -> dict[str, float]:
        """What is added to ``empirical``, by name."""
        return dict(self._terms_at(self.samples))

    @property
    def width(self) -> float:
        """The sum of the terms."""
        return sum(self.terms.values())

    @property
    def value(self) -> float:
        """The bound, in the objective's units."""
        return self.empirical + self.width

    @property
    def vacuous(self) -> bool:
        """Whether the bound says no more than ``omega`` does."""
        return self.value >= self.omega

    @property
    def certified(self) -> bool:
        """Whether ``value`` is a theorem under ``assumptions``: no term is missing, and no constant estimated."""
        return self.complete and not self.estimated

    def samples_for(self, width: float) -> int:
        """The samples that would bring the terms down to ``width``, if what was measured on these stayed the same."""
        width = number("width", width)

        def reached(samples: int) -> bool:
            return sum(self._terms_at(samples).values()) <= width

        if not reached(_MOST_SAMPLES):
            raise InputError(f"A width of {width:g} takes more than {_MOST_SAMPLES:.0e} samples. Pass a wider one.")
        return bisect.bisect_left(range(_MOST_SAMPLES), True, lo=2, key=reached)

    def _noting(self, *assumptions: str, estimated: Iterable[str] = (), **constants: float) -> BoundReport:
        return replace(
            self,
            assumptions=(*self.assumptions, *assumptions),
            estimated=(*self.estimated, *estimated),
            constants={**self.constants, **constants},
        )

    def _standing(self) -> str:
        faults = [] if self.complete else ["leading terms, not a certificate"]
        if self.estimated:
            faults.append(f"an estimate: {', '.join(self.estimated)} came from the same data")
        return "; ".join(faults) or "a certificate, under the assumptions"

    def __repr__(self) -> str:
        constants = {"omega": self.omega, **self.constants}
        lines = [
            (self.kind, f"expected regret <= {self.value:.6g}, with probability {1 - self.delta:.10g}"),
            ("  empirical", f"{self.empirical:.6g}, on {self.samples} samples"),
            *((f"  {name}", f"{term:.6g}") for name, term in self.terms.items()),
            ("vacuous", f"yes: no regret exceeds {self.omega:.6g} anyway" if self.vacuous else "no"),
            ("standing", self._standing()),
            ("constants", ", ".join(f"{name}={_figure(value)}" for name, value in constants.items())),
        ]
        width = _SHOWN_WIDTH * self.omega
        if width and sum(self._terms_at(_MOST_SAMPLES).values()) <= width:
            lines.append(("samples", f"{self.samples_for(width):,} would give a width of {width:.6g}"))
        lines += [("" if place else "assumes", f"- {text}") for place, text in enumerate(self.assumptions)]
        indent = " " * (_LABEL + 2)
        return "\n".join(
            textwrap.fill(f"{name:<{_LABEL}}{text}", _LINE, subsequent_indent=indent) for name, text in lines
        )


def root_terms(unit_terms: Terms, samples: int) -> Terms:
    """Terms that fall as one over the root of ``samples``, from their values for one sample."""
    return {name: term / math.sqrt(samples) for name, term in unit_terms.items()}
