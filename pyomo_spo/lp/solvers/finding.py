"""From a solver's name to its adapter."""

import importlib
import re
import shutil
from functools import partial

import pyomo.environ as pyo

from pyomo_spo.core.errors import InputError
from pyomo_spo.lp.solvers.adapters import cbc, cplex, generic, glpk, gurobi, highs, scip, scip_program, xpress
from pyomo_spo.lp.solvers.solver import Solver

_INSTALLATION = {
    "highs": "pip install highspy",
    "scip": "pip install pyscipopt",
    "cbc": "apt install coinor-cbc, or conda install -c conda-forge coincbc",
    "glpk": "apt install glpk-utils, or conda install -c conda-forge glpk",
    "gurobi": "pip install gurobipy",
    "cplex": "pip install cplex",
    "xpress": "pip install xpress",
}
# Pyomo's several interfaces to one solver differ only in what the adapters replace.
_VARIANT = re.compile(rf"(?:appsi_)?({'|'.join(_INSTALLATION)})(?:_direct|_persistent)?(?:_v2|_minlp)?")


def find_solver(name: str = "highs") -> Solver:
    """Return the installed solver of this name.

    Parameters
    ----------
    name : str
        ``"highs"``, ``"scip"``, ``"cbc"``, ``"glpk"``, ``"gurobi"``, ``"cplex"``, ``"xpress"``,
        or any other name that Pyomo knows.

    Raises
    ------
    InputError
        If there is none. The message lists those that are installed.
    """
    if not isinstance(name, str):
        raise InputError(f"solver must be a name, such as 'highs', not {name!r}. {_choices()}")
    if name == "spo":
        raise InputError(f"solver is 'spo', which is this package itself. Name a MILP solver. {_choices()}")
    solver = _installed(name)
    if solver is not None:
        return solver
    if _family(name) in _INSTALLATION or name in pyo.SolverFactory:
        raise InputError(f"The solver {name!r} is not installed. {_choices()}")
    raise InputError(f"Pyomo knows no solver named {name!r}. {_choices()}")


def _family(name: str) -> str:
    return variant[1] if (variant := _VARIANT.fullmatch(name)) else name


def _installed(name: str) -> Solver | None:
    family = _family(name)
    if family == "highs":
        return Solver(name, False, "highs", highs.solve)
    if family == "scip" and _imports("pyscipopt"):
        return Solver(name, True, "scip_direct", scip.solve)
    if family == "scip" and (program := shutil.which("scip")):
        return Solver(name, True, "scip", partial(scip_program.solve, program))
    if family == "cplex" and _imports("cplex"):
        return Solver(name, True, "cplex_direct", cplex.solve)
    if family == "xpress" and _imports("xpress") and xpress.is_usable():
        return Solver(name, True, "xpress_direct", xpress.solve)
    if family == "gurobi" and _imports("gurobipy"):
        return Solver(name, True, "gurobi_direct", gurobi.solve)
    if family == "cbc":
        program = shutil.which("cbc")
        return Solver(name, True, "cbc", partial(cbc.solve, program)) if program else None
    if family == "glpk":
        program = shutil.which("glpsol")
        return Solver(name, False, "glpk", partial(glpk.solve, program)) if program else None
    return Solver(name, False, name, partial(generic.solve, name)) if generic.is_available(name) else None


def _imports(module: str) -> bool:
    try:
        importlib.import_module(module)
    except ImportError:
        return False
    return True


def _choices() -> str:
    """Say which of the usual local solvers are here, and how to get the others."""
    present = [name for name in _INSTALLATION if _installed(name)]
    advice = [f" To get {name}: {how}." for name, how in _INSTALLATION.items() if name not in present]
    return f"Available here: {', '.join(present)}.{''.join(advice)}"
