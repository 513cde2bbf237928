import operator
import random
from fractions import Fraction
from math import inf

import pytest
import sympy
from case_calculus.case_functions import Calculus, NonlinearTest
from case_calculus.elimination import casemax, casemin, maximise, minimise
from case_calculus.expression import Expression
from case_calculus.pruning import prune
from case_calculus.symbolic import from_sympy, to_sympy
from case_calculus.variable_elimination import symbolic_argmin
from casetree import programs
from casetree.reference import decide, feasible, random_program, some_costs, value

from pyomo_spo.casetree import derive
from pyomo_spo.core.errors import InputError

X, Y, N = range(3)
POINTS = [{X: Fraction(a, 2), Y: Fraction(b), N: Fraction(a % 3)} for a in range(-4, 5) for b in range(-2, 3)]
x, y, n, c, d = sympy.symbols("x y n c d", real=True)


@pytest.fixture
def calculus():
    calculus = Calculus()
    calculus.symbol("x")
    calculus.symbol("y")
    calculus.symbol("n", range(3))
    return calculus


def linear(rng):
    return Expression.of((m, Fraction(rng.randint(-1, 1))) for m in [(), (X,), (Y,), (N,)])


def random_function(calculus, rng, depth=2):
    if depth == 0:
        return calculus.leaf(linear(rng))
    sides = [random_function(calculus, rng, depth - 1) for _ in range(2)]
    return calculus.where(linear(rng), *sides, strict=rng.random() < 0.5)


@pytest.mark.parametrize("seed", range(12))
def test_operators_match_pointwise_evaluation(calculus, seed):
    rng = random.Random(seed)
    f, g, form = random_function(calculus, rng), random_function(calculus, rng), linear(rng)
    at = calculus.evaluate
    pairs = [(Calculus.add, operator.add), (Calculus.subtract, operator.sub), (casemin, min), (casemax, max)]
    results = [(symbolic(calculus, f, g), pointwise) for symbolic, pointwise in pairs]
    swapped = calculus.substitute(f, {X: form, Y: Expression.symbol(X)})
    restored = from_sympy(calculus, to_sympy(calculus, f))
    for p in POINTS:
        assert all(at(result, p) == pointwise(at(f, p), at(g, p)) for result, pointwise in results)
        assert at(calculus.scale(f, Fraction(-2, 3)), p) == Fraction(-2, 3) * at(f, p)
        assert at(swapped, p) == at(f, p | {X: form.at(p), Y: p[X]})
        assert at(calculus.compose(f, X, g), p) == at(f, p | {X: at(g, p)})
        assert at(prune(calculus, f), p) == at(restored, p) == at(f, p)


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize(("optimise", "best", "outside"), [(minimise, min, inf), (maximise, max, -inf)])
def test_min_and_max_match_a_search(calculus, seed, optimise, best, outside):
    f = random_function(calculus, random.Random(seed))
    for sign in (1, -1):
        f = calculus.where(Expression.symbol(Y).scaled(sign) - Expression.number(2), f, calculus.leaf(outside))
    over_y, over_n = optimise(calculus, f, Y), optimise(calculus, f, N)
    tiny = Fraction(1, 10**9)
    for p in POINTS[::4]:
        # Breakpoints are multiples of a half, and an open end is approached from one side.
        near = {k: [calculus.evaluate(f, p | {Y: Fraction(k, 2) + s * tiny}) for s in (-1, 0, 1)] for k in range(-4, 5)}
        found = calculus.evaluate(over_y, p)
        assert abs(found - best(map(best, near.values()))) <= tiny
        assert abs(found - best(near[2 * calculus.evaluate(calculus.arg(over_y), p)])) <= tiny
        found = calculus.evaluate(over_n, p)
        assert found == best(calculus.evaluate(f, p | {N: Fraction(k)}) for k in range(3))
        assert found == calculus.evaluate(f, p | {N: calculus.evaluate(calculus.arg(over_n), p)})


def test_infinities(calculus):
    f = minimise(calculus, from_sympy(calculus, sympy.Piecewise((x * y, x >= 1))), X)
    assert [calculus.evaluate(f, {Y: Fraction(v)}) for v in (-1, 0, 2)] == [-inf, 0, 2]
    empty = from_sympy(calculus, sympy.Piecewise((x, (x + y > 1) & (x < 0) & (y <= 1)), (sympy.oo, True)))
    assert empty == calculus.infinity == calculus.add(calculus.infinity, calculus.leaf(-inf))


def test_equal_functions_share_a_node(calculus):
    first = from_sympy(calculus, sympy.Piecewise((1, 0.1 * x <= 0.3 * y), (0, True)))
    assert first == from_sympy(calculus, sympy.Piecewise((0, 6 * y < 2 * x), (1, True)))
    assert calculus.subtract(first, first) == calculus.leaf(Expression())


def test_sympy_functions_and_logic(calculus):
    expression = sympy.Piecewise((abs(x) - sympy.Max(x, y), sympy.Eq(x, y) | (x > 1)), (2 * sympy.Min(x, 1), True))
    f = from_sympy(calculus, expression)
    assert all(calculus.evaluate(f, p) == expression.subs({x: p[X], y: p[Y]}) for p in POINTS)


def test_bilinear_comparisons_factor_or_split_on_integers(calculus):
    for first, second in [(x * y + y, 2 * x + 2), (n * x, y)]:
        f, g = from_sympy(calculus, first), from_sympy(calculus, second)
        least = casemin(calculus, f, g)
        assert all(calculus.evaluate(least, p) == min(calculus.evaluate(f, p), calculus.evaluate(g, p)) for p in POINTS)


def test_nonlinear_input_is_refused(calculus):
    for expression in (sympy.Min(c * x, d * y), sympy.Piecewise((1, x * y <= 1), (0, True))):
        with pytest.raises(NonlinearTest):
            from_sympy(calculus, expression)
    with pytest.raises(NonlinearTest):
        minimise(calculus, from_sympy(calculus, x**2), X)
    for expression in (sympy.sin(x), x * y * c, 1 / x):
        with pytest.raises(InputError, match="bilinear"):
            from_sympy(calculus, expression)


def test_deep_diagrams_need_no_recursion(calculus):
    zero = calculus.leaf(Expression())
    forms = [Expression.symbol(X) - Expression.number(k) for k in range(2000)]
    for form in forms:
        calculus.where(form, zero, calculus.infinity)
    f = calculus.infinity
    for k in reversed(range(2000)):
        f = calculus.where(forms[k], calculus.leaf(Expression.number(k)), f)
    assert calculus.evaluate(calculus.add(f, f), {X: Fraction(1999)}) == 3998


@pytest.mark.parametrize(
    "program",
    [programs.worked_example(), programs.classes(4), programs.grid(3), programs.knapsack(4)]
    + [random_program(seed, size=3, span=2) for seed in range(200, 220)],
)
def test_algorithm_2_is_optimal_everywhere(program):
    argmin, solution = symbolic_argmin(program), derive(program)
    for costs in some_costs(program, 20):
        point = dict(enumerate(costs, start=len(program.variables)))
        decision = [argmin.calculus.evaluate(f, point) for f in argmin.decision]
        optimum = value(program, decide(solution, costs), costs)
        assert feasible(program, decision)
        assert value(program, decision, costs) == argmin.calculus.evaluate(argmin.value, point) == optimum
