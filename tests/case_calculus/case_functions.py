"""Case functions: piecewise polynomials with linear conditions, as a shared, reduced, ordered decision diagram.

A function is the number of its root node in a ``Calculus``, which owns all nodes and memo tables. Equal diagrams
have equal numbers. A *partition* is one path of a diagram, with its leaf. No operation recurses.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from math import inf
from typing import Any

from case_calculus.expression import Expression
from pyomo_spo.casetree.limits import WorkLimit
from pyomo_spo.casetree.vectors import integral
from pyomo_spo.core.errors import InputError

NODE_WORK = 40
TERM_WORK = 80
"""The work of visiting one node, and of handling one term of an expression."""

Value = Expression | float
"""The value at a leaf: an expression, or a float that is plus or minus infinity."""


class NonlinearTest(InputError):
    """The result is no case function with linear tests."""

    def __init__(self) -> None:
        super().__init__(
            "The result would need a nonlinear test. Eliminate continuous variables before integer ones, "
            "and keep costs and decisions out of each other's conditions."
        )


@dataclass(frozen=True)
class Test:
    """A linear inequality: ``form < 0`` if strict, else ``form ≤ 0``.

    The coefficients are coprime integers, and that of the first symbol is positive, so each test has one spelling.
    """

    form: Expression
    strict: bool

    def holds(self, point: Mapping[int, Fraction]) -> bool:
        value = self.form.at(point)
        return value < 0 or (value == 0 and not self.strict)


@dataclass(frozen=True)
class Leaf:
    """A terminal node. Its ``annotations`` are the values of eliminated symbols that attain ``value``."""

    value: Value
    annotations: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class Branch:
    """An inner node. Tests are numbered as they first appear, and the numbers rise along every path."""

    test: int
    if_true: int
    if_false: int


Literal = tuple[int, bool]
"""A test and its outcome."""

_Step = int | tuple[list[Any], Callable[..., int]]
"""A result, or else the subproblems to solve first and the way to join their results."""


class Calculus:
    """The symbols, tests and nodes of a family of case functions, and the operators that need no LP."""

    def __init__(self, work_limit: WorkLimit | None = None) -> None:
        self.work_limit = work_limit or WorkLimit.for_cases()
        self.names: list[str] = []
        self.domains: dict[int, range] = {}
        self.tests: list[Test] = []
        self.nodes: list[Leaf | Branch] = []
        self._numbers: dict[Test | Leaf | Branch, int] = {}
        self._memos: dict[Hashable, dict[Any, Any]] = {}
        self.infinity = self.leaf(inf)

    def symbol(self, name: str, domain: range | None = None) -> int:
        """Declare a symbol. With a domain it is an integer, and functions hold only at those values."""
        if domain is not None:
            self.domains[len(self.names)] = domain
        self.names.append(name)
        return len(self.names) - 1

    def memo(self, operation: Hashable) -> dict[Any, Any]:
        """The memo table of one operation."""
        return self._memos.setdefault(operation, {})

    def leaf(self, value: Value, annotations: tuple[Expression, ...] = ()) -> int:
        if isinstance(value, Expression):
            self.work_limit.spend(TERM_WORK * (1 + len(value.terms)))
            return self._intern(Leaf(value, annotations), self.nodes)
        return self._intern(Leaf(value), self.nodes)

    def where(self, form: Expression, if_true: int, if_false: int, *, strict: bool = False) -> int:
        """``if_true`` where ``form ≤ 0``, or ``form < 0`` if strict, and ``if_false`` elsewhere."""
        if if_true == if_false:
            return if_true
        if not form.symbols:
            return if_true if Test(form, strict).holds({}) else if_false
        if form.degree > 1:
            raise NonlinearTest
        self.work_limit.spend(TERM_WORK * len(form.terms))
        sign = 1 if next(a for monomial, a in form.terms if monomial) > 0 else -1
        whole = integral([a for _, a in form.terms])
        form = Expression(tuple((m, Fraction(sign * a)) for (m, _), a in zip(form.terms, whole, strict=True)))
        if sign < 0:
            strict, if_true, if_false = not strict, if_false, if_true
        return self.branch(self._intern(Test(form, strict), self.tests), if_true, if_false)

    def branch(self, test: int, if_true: int, if_false: int) -> int:
        """``where`` for a test that has a number. It moves the test down to its place in the order."""

        def step(pair: tuple[int, int]) -> _Step:
            top = self._first_test(*pair)
            if pair[0] == pair[1]:
                return pair[0]
            if test <= top:
                return self._node(test, self._cofactor(pair[0], test, True), self._cofactor(pair[1], test, False))
            return self._cofactors(pair, top), lambda a, b: self._node(top, a, b)

        return self._recurse((if_true, if_false), step, self.memo(("branch", test)))

    def apply(self, name: Hashable, operation: Callable[..., int], *functions: int) -> int:
        """The function that is ``operation(*leaves)`` wherever the functions have those leaves.

        Results are remembered under ``name``, which must identify the operation.
        """

        def step(nodes: tuple[int, ...]) -> _Step:
            top = self._first_test(*nodes)
            if top == len(self.tests):
                return operation(*[self.nodes[node] for node in nodes])
            return self._cofactors(nodes, top), lambda a, b: self.branch(top, a, b)

        return self._recurse(functions, step, self.memo(name))

    def scale(self, f: int, factor: Fraction | int) -> int:
        """``factor · f``. Zero times infinity stays infinite, since infinity marks what is infeasible."""

        def scaled(leaf: Leaf) -> int:
            if isinstance(leaf.value, Expression):
                return self.leaf(leaf.value.scaled(factor), leaf.annotations)
            return self.leaf(-leaf.value if factor < 0 else leaf.value)

        return self.apply(("scale", factor), scaled, f)

    def negate(self, f: int) -> int:
        return self.scale(f, -1)

    def add(self, f: int, g: int) -> int:
        """``f ⊕ g``. Plus infinity absorbs everything, minus infinity included."""

        def added(a: Leaf, b: Leaf) -> int:
            if isinstance(a.value, Expression) and isinstance(b.value, Expression):
                return self.leaf(a.value + b.value, a.annotations + b.annotations)
            return self.leaf(max(v for v in (a.value, b.value) if isinstance(v, float)))

        return self.apply("add", added, f, g)

    def subtract(self, f: int, g: int) -> int:
        """``f ⊖ g``."""
        return self.add(f, self.negate(g))

    def substitute(self, f: int, values: Mapping[int, Expression]) -> int:
        """Replace symbols by expressions, all at once, in tests, values and annotations."""

        def step(number: int) -> _Step:
            node = self.nodes[number]
            if isinstance(node, Leaf):
                value = node.value.substitute(values) if isinstance(node.value, Expression) else node.value
                return self.leaf(value, tuple(annotation.substitute(values) for annotation in node.annotations))
            test = self.tests[node.test]
            form = test.form.substitute(values)
            if not form.symbols:
                return [node.if_true if Test(form, test.strict).holds({}) else node.if_false], lambda a: a
            if form is test.form:
                return [node.if_true, node.if_false], lambda a, b: self.branch(node.test, a, b)
            return [node.if_true, node.if_false], lambda a, b: self.where(form, a, b, strict=test.strict)

        return self._recurse(f, step, self.memo(("substitute", frozenset(values.items()))))

    def compose(self, f: int, symbol: int, g: int) -> int:
        """Replace a symbol by the case function g. The result is infeasible where g is infinite."""

        def composed(leaf: Leaf) -> int:
            return self.substitute(f, {symbol: leaf.value}) if isinstance(leaf.value, Expression) else self.infinity

        return self.apply(("compose", f, symbol), composed, g)

    def annotate(self, f: int, *annotations: Expression) -> int:
        """The same values, with these annotations in place of any others."""
        return self.apply(("annotate", annotations), lambda leaf: self.leaf(leaf.value, annotations), f)

    def arg(self, f: int) -> int:
        """Each value replaced by its first annotation, and by infinity where it has none."""
        return self.apply("arg", lambda leaf: self.leaf(leaf.annotations[0] if leaf.annotations else inf), f)

    def evaluate(self, f: int, point: Mapping[int, Fraction]) -> Fraction | float:
        node = self.nodes[f]
        while isinstance(node, Branch):
            node = self.nodes[node.if_true if self.tests[node.test].holds(point) else node.if_false]
        return node.value.at(point) if isinstance(node.value, Expression) else node.value

    def partitions(self, f: int) -> Iterator[tuple[tuple[Literal, ...], Leaf]]:
        """Each path from the root, with its leaf."""
        stack: list[tuple[int, tuple[Literal, ...]]] = [(f, ())]
        while stack:
            number, path = stack.pop()
            self.work_limit.spend(NODE_WORK + len(path))
            node = self.nodes[number]
            if isinstance(node, Leaf):
                yield path, node
            else:
                stack += [
                    (node.if_false, (*path, (node.test, False))),
                    (node.if_true, (*path, (node.test, True))),
                ]

    def reachable(self, f: int) -> list[int]:
        """The nodes of a function, children first."""
        seen, stack = {f}, [f]
        while stack:
            if isinstance(node := self.nodes[stack.pop()], Branch):
                stack += {node.if_true, node.if_false} - seen
                seen |= {node.if_true, node.if_false}
        return sorted(seen)

    def leaves(self, f: int) -> list[Leaf]:
        return [node for number in self.reachable(f) if isinstance(node := self.nodes[number], Leaf)]

    def constraint(self, literal: Literal) -> tuple[Expression, bool]:
        """The inequality that a literal stands for: the form in ``form ≤ 0``, and whether it is strict."""
        test = self.tests[literal[0]]
        return (test.form, test.strict) if literal[1] else (-test.form, not test.strict)

    def _intern(self, item: Test | Leaf | Branch, table: list[Any]) -> int:
        number = self._numbers.setdefault(item, len(table))
        if number == len(table):
            table.append(item)
        return number

    def _node(self, test: int, if_true: int, if_false: int) -> int:
        return if_true if if_true == if_false else self._intern(Branch(test, if_true, if_false), self.nodes)

    def _first_test(self, *numbers: int) -> int:
        """The first test of these nodes, or one past the last test if all are leaves."""
        nodes = [self.nodes[number] for number in numbers]
        return min([node.test for node in nodes if isinstance(node, Branch)], default=len(self.tests))

    def _cofactor(self, number: int, test: int, outcome: bool) -> int:
        node = self.nodes[number]
        if isinstance(node, Branch) and node.test == test:
            return node.if_true if outcome else node.if_false
        return number

    def _cofactors(self, numbers: tuple[int, ...], test: int) -> list[tuple[int, ...]]:
        return [tuple([self._cofactor(number, test, outcome) for number in numbers]) for outcome in (True, False)]

    def _recurse(self, problem: Any, step: Callable[[Any], _Step], memo: dict[Any, int]) -> int:
        """Memoised recursion on an explicit stack."""
        stack: list[tuple[Any, _Step | None]] = [(problem, None)]
        while stack:
            key, plan = stack.pop()
            if isinstance(plan, tuple):
                memo[key] = plan[1](*[memo[part] for part in plan[0]])
            elif key not in memo:
                self.work_limit.spend(NODE_WORK)
                plan = step(key)
                if isinstance(plan, int):
                    memo[key] = plan
                else:
                    stack += [(key, plan), *[(part, None) for part in plan[0]]]
        return memo[problem]
