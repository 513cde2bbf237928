"""The lower level: the program that was read from a Pyomo block, and where its parts are in that model."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.families import CostFamily
from pyomo_spo.data.tables import Array, Columns, listing
from pyomo_spo.lp.program import Program
from pyomo_spo.model.carry import Carry
from pyomo_spo.model.components import Address
from pyomo_spo.model.formula import Formula, Number
from pyomo_spo.model.given import GivenParam
from pyomo_spo.model.roles import Roles
from pyomo_spo.model.signed_totals import SignedTotal
from pyomo_spo.model.template import Template, substitute
from pyomo_spo.model.two_stage import TwoStage


@dataclass(frozen=True)
class Total:
    """A variable that only names a sum of costs, and its defining row."""

    variable: Address
    row: Address


@dataclass(frozen=True)
class LowerLevel:
    """The program read from a Pyomo block, and where its costs, variables and objective are in that model."""

    symbolic: Program
    """The program, with a Formula for each number that depends on given or uncertain Params."""
    sense: int
    """1 where the user minimises and -1 where they maximise: their objective is sense × the program's."""
    costs: Columns
    """What is predicted: the costs, and then the uncertain entries."""
    cost_addresses: tuple[Address, ...]
    variable_addresses: tuple[Address, ...]
    objective_address: Address
    frozen: tuple[str, ...]
    """The other mutable Params, taken at their values."""
    other_roles: Mapping[str, Any]
    """The ``Roles`` beyond what is predicted, committed and given, as plain data that name entries by text."""
    given: tuple[GivenParam, ...]
    totals: tuple[Total, ...]
    """The totals that were substituted out, each before those that it is made of."""
    cautions: tuple[str, ...] = ()
    """The warnings to give, on constraints that the user may expect to have an effect which they do not have."""
    two_stage: TwoStage | None = None
    """Where there is a recourse. The template's formulas then have the predicted entries after the given ones."""
    signed_totals: tuple[SignedTotal, ...] = ()
    named_costs: int = 0
    """How many of ``costs`` were named in ``cost=``."""
    present: Mapping[int, float] = field(default_factory=dict)
    """What the model holds now for the right-hand sides and fixed Vars among ``costs``, by position."""
    carry: Carry | None = None
    """Where the samples run in order."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "costs", replace(self.costs, families=tuple(self.families.items())))

    @cached_property
    def families(self) -> dict[str, CostFamily]:
        """The costs of each component, by its name."""
        places: dict[str, list[int]] = {}
        for position, address in enumerate(self.cost_addresses):
            places.setdefault(address.component_name, []).append(position)
        families = {}
        for name, positions in places.items():
            addresses = [self.cost_addresses[i] for i in positions]
            columns = Columns(tuple(a.index for a in addresses), tuple(a.name for a in addresses), sets=self.costs.sets)
            families[name] = CostFamily(columns, np.array(positions))
        return families

    @cached_property
    def template(self) -> Template | None:
        """What makes each sample's program from its given and uncertain values. None if all samples have the same."""
        return Template.of(self.symbolic) if self.given or self.two_stage is not None else None

    @cached_property
    def program(self) -> Program:
        """``symbolic``, with 1 in place of each Formula. Use ``template`` for the numbers of a sample."""
        one, has_formulas = Fraction(1), self.given or self.two_stage is not None
        return substitute(self.symbolic, lambda _: one) if has_formulas else self.symbolic

    @property
    def committed(self) -> list[int]:
        """The positions of the variables that are decided on the forecast."""
        return list(range(len(self.program.variables))) if self.two_stage is None else self.two_stage.committed.tolist()

    @property
    def formulas(self) -> Program | None:
        """The program with what is given or uncertain left open, to compare two models by. None if nothing is."""
        if self.two_stage is not None:
            return self.two_stage.joint
        return None if self.template is None else self.template.symbolic

    @property
    def carried(self) -> tuple[GivenParam, ...]:
        """The last of the ``given`` Params, which a run hands from sample to sample."""
        return self.given[len(self.given) - (0 if self.carry is None else self.carry.params) :]

    @property
    def not_carried(self) -> tuple[GivenParam, ...]:
        """The others."""
        return self.given[: len(self.given) - len(self.carried)]

    def refuse_runs(self, what: str, remedy: str) -> None:
        """Refuse ``what``, which needs samples that stand alone."""
        if self.carry is not None:
            raise InputError(
                f"With carry= or counted= the samples depend on each other, which rules out {what}. {remedy}"
            )

    def roles_in(self, block: Any) -> Roles:
        """The roles with which this was read, for the entries of ``block``."""
        predicted = [address.entry_in(block) for address in self.cost_addresses]
        given = [address.entry_in(block) for param in self.given for address in param.addresses]
        if self.two_stage is None:
            return Roles(predicted, None, None, given, **self.other_roles)
        committed = [self.variable_addresses[j].entry_in(block) for j in self.committed]
        costs, uncertain = predicted[: self.named_costs], predicted[self.named_costs :]
        return Roles(costs, uncertain or None, committed, given, **self.other_roles)

    def check_signs(self, observed: Array) -> None:
        """Refuse a history (N, d) that has the opposite sign to most of what the model holds for some component."""
        for name, family in self.families.items() if self.present else ():
            known = [i for i in family.positions.tolist() if self.present.get(i) and observed[:, i].any()]
            opposed = [i for i in known if (self.present[i] * observed[:, i] <= 0).all()]
            if 2 * len(opposed) > len(known):
                ours = listing((f"{self.costs.names[i]} = {self.present[i]:g}" for i in opposed), 3)
                theirs = listing((f"{observed[:, i].mean():g}" for i in opposed), 3)
                raise InputError(
                    f"The history of {name} has the opposite sign to the model's own values. The model has {ours}, and "
                    f"the history's means are {theirs}. A right-hand side is the row's constant once its variables are "
                    "on the left. Negate the history, or give the model values of its sign."
                )

    def describe(self) -> str:
        """What was read, a line for each part."""
        program, model = self.symbolic, self.two_stage

        def text(value: Number) -> str:
            if isinstance(value, Formula):
                return "(uncertain)" if model is not None and max(value.entries()) >= model.given else "(given)"
            return f"{float(self.sense * value):g}"

        known = [f"{text(value)}*{program.variables[j].name}" for j, value in program.known.terms]
        known += [text(program.known.constant)] if program.known.constant else []
        unused = [name for name, g in zip(program.costs, program.usage, strict=True) if not (g.terms or g.constant)]
        unused += [] if model is None else [self.costs.names[i] for i in sorted(model.unused)]
        predicted = "costs" if model is None else "uncertain"
        committed = [program.variables[j].name for j in self.committed]
        lines = {
            "Problem": f"{'minimise' if self.sense > 0 else 'maximise'} {self.objective_address.name}",
            "  variables": f"{len(program.variables)}, of which {sum(v.integer for v in program.variables)} integer",
            "  constraints": str(len(program.rows)),
            f"  {predicted}": f"{len(self.costs)} ({listing(self.costs.names)})",
            f"  unused {predicted}": listing(unused),
            "  values in the model": listing(f"{self.costs.names[i]} = {v:g}" for i, v in sorted(self.present.items())),
            "  penalties": listing(
                f"{name} = {price:g}" for name, price in (self.other_roles.get("penalty") or {}).items()
            ),
            "  committed": "" if model is None else f"{len(committed)} ({listing(committed)})",
            "  totals substituted": listing(total.variable.name for total in self.totals),
            "  known terms": listing(known) or "none",
            "  given Params": listing((param.name for param in self.not_carried), 20),
            "  carried Params": listing((param.name for param in self.carried), 20),
            "  counted": "a part of the objective" if self.carry is not None and self.carry.is_partial else "",
            "  frozen Params": listing(self.frozen, 20) or "none",
        }
        return "\n".join(f"{name}: {line}" for name, line in lines.items() if line)
