"""Random small models of supply and demand, with unbounded and free variables, against exact enumeration.

Whole lots and perhaps one continuous amount give a supply. What it falls short of a demand or passes it by has a
price. Each row is written in one of the ways that modellers use, and in any units. The demands are constants, given
data, or the uncertain values.
"""

import itertools
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pyomo.environ as pyo

import pyomo_spo as spo

KINDS = ("costs", "given", "uncertain", "uncertain and given")
STYLES = ("slacks", "band", "shipped", "sold", "epigraph", "whole slack")
SAMPLES = 5


@dataclass
class Need:
    """``sizes · x`` should lie from the demand to ``width`` above it. A shortage is bought by the ``pack``, if any."""

    style: str
    sizes: list
    short_price: Fraction
    over_price: Fraction
    width: int
    pack: int

    @classmethod
    def random(cls, rng, lots, amount):
        style, scale = str(rng.choice(STYLES[: len(STYLES) - amount])), int(rng.choice([1, 24, 500, 24_000]))
        sizes = [int(rng.integers(1, 4) * scale + rng.integers(scale) * (rng.random() < 0.5)) for _ in range(lots)]
        if lots > 1 and rng.random() < 0.3:
            sizes[1] = 0
        over = int(rng.integers(0, 4)) * (style in ("slacks", "band", "epigraph"))
        prices = Fraction(int(rng.integers(1, 12)), scale), Fraction(over, scale)
        width, pack = int(rng.integers(0, scale + 1)) * (style == "band"), scale * (style == "whole slack")
        return cls(style, sizes + [int(rng.integers(1, 3)) * scale] * amount, *prices, width, pack)

    def cost(self, x, demand):
        short = demand - sum(size * value for size, value in zip(self.sizes, x, strict=True))
        bought = -(-short // self.pack) * self.pack if self.pack else short
        return self.short_price * max(bought, 0) + self.over_price * max(-short - self.width, 0)


@dataclass
class Supply:
    """Minimise ``prices · x`` and the cost of the ``needs``. The first ``lots`` of x are integer."""

    needs: list
    lots: int
    lower: list
    upper: list

    @classmethod
    def random(cls, rng):
        lots, amount = int(rng.integers(1, 3)), int(rng.random() < 0.4)
        needs = [Need.random(rng, lots, amount) for _ in range(rng.integers(1, 4))]
        lower = [-int(rng.random() < 0.2) for _ in range(lots)] + [0] * amount
        return cls(needs, lots, lower, rng.integers(2, 7, lots + amount).tolist())

    def demands(self, rng):
        """Some are met exactly by whole lots, so that plans tie."""
        first = np.array([need.sizes[0] for need in self.needs])
        return (first * rng.integers(0, 5, len(first)) + rng.integers(0, first) * (rng.random() < 0.7)).tolist()

    def cost(self, x, prices, demands):
        bought = sum(Fraction(price) * value for price, value in zip(prices, x, strict=True))
        return bought + sum(need.cost(x, demand) for need, demand in zip(self.needs, demands, strict=True))

    def _candidates(self, demands):
        """All whole lots, each with the amounts at which the cost has a kink."""
        for whole in itertools.product(*(range(self.lower[j], self.upper[j] + 1) for j in range(self.lots))):
            if len(self.upper) == self.lots:
                yield whole
                continue
            amounts = {0, self.upper[-1]}
            for need, demand in zip(self.needs, demands, strict=True):
                rest = demand - sum(size * value for size, value in zip(need.sizes, whole, strict=False))
                amounts |= {Fraction(rest + above, need.sizes[-1]) for above in (0, need.width)}
            yield from ((*whole, amount) for amount in amounts if 0 <= amount <= self.upper[-1])

    def optima(self, prices, demands):
        """The least cost, and the candidates that have it."""
        costs = {x: self.cost(x, prices, demands) for x in self._candidates(demands)}
        least = min(costs.values())
        return least, [x for x, cost in costs.items() if cost == least]


class Written:
    """A random ``supply`` as a Pyomo model. Its ``prices`` and ``demands`` hold where they are constants."""

    def __init__(self, seed):
        rng = self.rng = np.random.default_rng([seed, 1])
        supply, self.kind = Supply.random(rng), KINDS[seed % len(KINDS)]
        self.supply, self.plain, self.sense = supply, rng.random() < 0.15, int(rng.choice([1, -1]))
        self.prices, self.demands = self.random_prices(), supply.demands(rng)
        self.money, self.demand_units = self._unit(-3, 6), np.array([self._unit(-4, 6) for _ in supply.needs])
        self.units = np.array([1.0 if j < supply.lots else self._unit(-6, 6) for j in range(len(supply.upper))])
        m = self.model = pyo.ConcreteModel()
        m.price = pyo.Param(range(len(self.prices)), mutable=True, initialize=dict(enumerate(map(float, self.prices))))
        written = (self.demands * self.demand_units).tolist()
        m.demand = pyo.Param(range(len(written)), mutable=True, initialize=dict(enumerate(written)))
        m.x, m.other, m.rows = pyo.Var(range(len(self.units))), pyo.VarList(), pyo.ConstraintList()
        x = [self._decided(j) for j in m.x]
        total = sum(m.price[j] * x[j] for j in m.x)
        for r, need in enumerate(supply.needs):
            supplied = sum(size * value for size, value in zip(need.sizes, x, strict=True) if size)
            total += self._shortfall(need, supplied, m.demand[r] / float(self.demand_units[r]))
        m.goal = pyo.Objective(expr=self.sense * self.money * total, sense=self.sense)

    def random_prices(self):
        """A price that is predicted may be negative."""
        return self.rng.integers(1 if "uncertain" in self.kind else -3, 13, len(self.supply.upper)).tolist()

    def _unit(self, least, most):
        if self.plain or self.rng.random() < 0.3:
            return 1.0
        exponent = self.rng.uniform(least, most)
        return 10.0 ** (round(exponent) if self.rng.random() < 0.7 else exponent)

    def _add(self, left, right, *, equal=False):
        unit = self._unit(-6, 9)
        self.model.rows.add(unit * left == unit * right if equal else unit * left <= unit * right)

    def _decided(self, j):
        """Its bounds are declared, or stand in rows."""
        variable, unit, supply = self.model.x[j], float(self.units[j]), self.supply
        variable.domain = pyo.Integers if j < supply.lots else pyo.Reals
        if self.rng.random() < 0.7:
            variable.setlb(supply.lower[j] / unit)
        else:
            self._add(supply.lower[j], unit * variable)
        if self.rng.random() < 0.6:
            variable.setub(supply.upper[j] / unit)
        else:
            self._add(unit * variable, supply.upper[j])
        return unit * variable

    def _unbounded(self, domain=pyo.NonNegativeReals):
        variable = self.model.other.add()
        variable.domain = domain
        return variable if variable.is_integer() else self._unit(-6, 6) * variable

    def _shortfall(self, need, supplied, demand):
        """Add the rows of ``need``, and return its cost."""
        short_price, over_price = float(need.short_price), float(need.over_price)
        if need.style == "epigraph":
            error, cost = self._unbounded(pyo.Reals), self._unbounded(pyo.Reals)
            self._add(error + supplied, demand, equal=True)
            self._add(short_price * error, cost)
            self._add(-over_price * error, cost)
            return cost
        if need.style == "sold":
            sold = self._unbounded(pyo.Reals)
            self._add(sold, supplied)
            self._add(sold, demand)
            return short_price * (demand - sold)
        short = need.pack * self._unbounded(pyo.NonNegativeIntegers) if need.pack else self._unbounded()
        if need.style in ("shipped", "whole slack"):
            shipped = self._unbounded(pyo.Reals if self.rng.random() < 0.5 else pyo.NonNegativeReals)
            self._add(demand, shipped)
            self._add(shipped, supplied + short)
            return short_price * short
        over = self._unbounded()
        self._add(demand, supplied + short - over, equal=need.style == "slacks")
        if need.style == "band":
            self._add(supplied + short - over, demand + need.width)
        return short_price * short + over_price * over

    def samples(self):
        """For each sample, the (prices, demands) that are predicted and those that are observed."""
        for _ in range(SAMPLES):
            prices = self.prices if self.kind == "uncertain" else self.random_prices()
            demands = self.demands if self.kind == "costs" else self.supply.demands(self.rng)
            if "uncertain" in self.kind:
                yield (prices, self.supply.demands(self.rng)), (prices, demands)
            else:
                yield (self.random_prices(), demands), (prices, demands)

    def problems(self):
        m = self.model
        if "uncertain" in self.kind:
            given = m.price if "given" in self.kind else None
            return {"recourse": spo.Problem(m, uncertain=m.demand, commit=[m.x], given=given)}
        given = m.demand if self.kind == "given" else None
        return {str(route): spo.Problem(m, cost=m.price, given=given, route=route) for route in (None, "oracle")}

    def inputs(self, samples):
        """What is predicted of ``samples`` and the keyword ``given``, in the model's units."""
        prices, demands = (np.array(part, dtype=float) for part in zip(*samples, strict=True))
        demands *= self.demand_units
        if "uncertain" in self.kind:
            return demands, {"price": prices} if "given" in self.kind else None
        return prices, {"demand": demands} if self.kind == "given" else None


def faults(seed):
    """What is wrong with the answers for one model, by route. Raises SPOError if it is refused."""
    written = Written(seed)
    supply, (predicted, observed) = written.supply, zip(*written.samples(), strict=True)
    planned, least = [supply.optima(*sample) for sample in predicted], [supply.optima(*s)[0] for s in observed]
    worst = [max(supply.cost(x, *truth) for x in tied) for (_, tied), truth in zip(planned, observed, strict=True)]
    right = {"regret": np.subtract(worst, least), "value": least, "decision": [cost for cost, _ in planned]}
    (guess, given), (truth, _), wrong = written.inputs(predicted), written.inputs(observed), []
    for route, problem in written.problems().items():
        decided = problem.decide(guess, given=given)
        plans = np.array(decided)[:, [problem.variables.index(x.name) for x in written.model.x.values()]]
        plans = [[Fraction(value) for value in plan] for plan in plans * written.units]
        right["plan's value"] = [supply.cost(x, *sample) for x, sample in zip(plans, observed, strict=True)]
        found = {
            "regret": problem.regret(guess, truth, given=given) / written.money,
            "value": problem.optimal_value(truth, given=given) * written.sense / written.money,
            "decision": [float(supply.cost(x, *sample)) for x, sample in zip(plans, predicted, strict=True)],
            "plan's value": problem.value(decided, truth, given=given) * written.sense / written.money,
        }
        for name, values in found.items():
            if not np.allclose(values, expected := np.array(right[name], dtype=float), rtol=0, atol=1e-7):
                wrong.append(f"{route} {name}: {np.asarray(values)} for {expected}")
    return wrong
