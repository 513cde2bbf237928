"""One plan for several scenarios: the program that has the committed variables once, and a recourse for each scenario.

The recourse falls into independent parts. Where a part has the same numbers in several scenarios, they share one copy.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from pyomo_spo.core.errors import InputError
from pyomo_spo.data.tables import Array
from pyomo_spo.deciders.decider import Decider
from pyomo_spo.deciders.linear import LinearDecider
from pyomo_spo.deciders.oracle.compiled import optimum
from pyomo_spo.deciders.oracle.relaxation import Infeasible, SolverFailure, Unbounded
from pyomo_spo.deciders.oracle.vertex_solver import VertexSolver
from pyomo_spo.deciders.recourse.infeasibility import SLACK, Unsolvable, blamed
from pyomo_spo.lp.matrices import Matrices

_FEW_INTEGERS = 50


class ExtensiveForm:
    """For programs with the sparsity of ``outline``, whose variables at ``committed`` are the plan."""

    def __init__(self, outline: Matrices, committed: Array) -> None:
        self._outline, self._committed, (count, width) = outline, committed, outline.rows.shape
        self._is_later = ~np.isin(np.arange(width), committed)
        linked = self._is_later[outline.rows.indices]
        ends = width + outline.owners[linked], outline.rows.indices[linked]
        graph = sparse.csr_matrix((np.ones(len(ends[0])), ends), (width + count, width + count))
        self._parts, labels = connected_components(graph, directed=False)
        self._of_variable, self._of_row = labels[:width], labels[width:]

    def _originals(self, fields: dict[str, Array], count: int) -> Array:
        """(S, parts) the first scenario in which each part has the numbers that it has in this one."""
        owners = {
            "rows": self._of_row[self._outline.owners],
            "row_bounds": np.tile(self._of_row, 2),
            "bounds": np.tile(self._of_variable, 2),
            "known": self._of_variable,
        }
        keys = np.zeros((count, self._parts), dtype=np.uint64)
        for name, parts in owners.items():
            values = fields[name].reshape(len(fields[name]), -1)
            varies = np.flatnonzero((values != values[:1]).any(axis=0))
            bits = np.ascontiguousarray(values[:, varies] + 0.0).view(np.uint64)
            factors = np.random.default_rng(len(name)).integers(
                2**63, size=(2, len(varies)), dtype=np.uint64
            ) | np.uint64(1)
            mixed = (bits ^ (bits >> np.uint64(32))) * factors[0]
            np.add.at(
                keys.T,
                parts[varies],
                np.broadcast_to((mixed ^ (mixed >> np.uint64(29))) * factors[1], (count, len(varies))).T,
            )
        order = np.argsort(keys, axis=0, kind="stable")
        ranked = np.take_along_axis(keys, order, axis=0)
        begins = np.maximum.accumulate(
            np.r_[np.zeros((1, self._parts), bool), ranked[1:] != ranked[:-1]] * np.arange(count)[:, None]
        )
        originals = np.empty_like(order)
        np.put_along_axis(originals, order, np.take_along_axis(order, begins, axis=0), axis=0)
        return originals

    def program(self, varying: dict[str, Array], weights: Array, risk: float) -> Matrices:
        """For S scenarios with their ``varying`` fields. The plan is its first variables."""
        outline, count = self._outline, len(weights)
        fields = {name: values[None] for name, values in outline.fields().items()} | varying
        each = {name: np.broadcast_to(values, (count, *values.shape[1:])) for name, values in fields.items()}
        originals, everyone = self._originals(fields, count), np.arange(count)[:, None]
        own = np.where(self._is_later, originals[:, self._of_variable], 0)
        scenario, variable = np.nonzero((own == everyone) & self._is_later)
        row_scenario, row = np.nonzero(originals[:, self._of_row] == everyone)
        scenario, variable = np.r_[0 * self._committed, scenario], np.r_[self._committed, variable]
        places = np.zeros(own.shape, dtype=int)
        places[scenario, variable] = np.arange(len(variable))
        places = np.take_along_axis(places, own, axis=0)
        # Each entry of the outline is marked by its position, so that taking rows gives those of the copies.
        marks = sparse.csr_array(
            (np.arange(1, outline.rows.nnz + 1), outline.rows.indices, outline.rows.indptr), outline.rows.shape
        )[row]
        sources = row_scenario.repeat(np.diff(marks.indptr))
        rows = sparse.csr_array(
            (each["rows"][sources, marks.data - 1], places[sources, marks.indices], marks.indptr),
            (len(row), len(variable)),
        )
        costs = sparse.csr_array(
            (each["known"].ravel(), (everyone.repeat(own.shape[1]), places.ravel())), (count, len(variable))
        )
        sides = each["row_bounds"][row_scenario, :, row].T
        bounds = each["bounds"][scenario, :, variable].T
        known = weights @ costs
        names = tuple(outline.row_names[i] for i in row.tolist())
        if risk:
            # Rockafellar and Uryasev: a threshold, and each scenario's excess over it.
            rows = sparse.bmat(
                [[rows, None, None], [costs, sparse.csr_array(-np.ones((count, 1))), -sparse.eye(count)]]
            )
            sides = np.c_[sides, [np.full(count, -np.inf), -each["known_constant"][:, 0]]]
            bounds = np.c_[bounds, [-np.inf, np.inf], np.tile([[0.0], [np.inf]], count)]
            known, names = np.r_[0 * known, 1.0, weights / (1 - risk)], (*names, *["the risk"] * count)
        rows, integer = sparse.csr_array(rows), np.pad(outline.integer[variable], (0, len(known) - len(variable)))
        rows.eliminate_zeros()
        rows.sort_indices()
        return Matrices(
            rows,
            tuple(sides),
            tuple(bounds),
            integer,
            sparse.csr_array((0, len(known))),
            np.zeros(0),
            known,
            0.0,
            names,
        )


def _plan(decider: Decider, form: ExtensiveForm, sample: int, scenarios: Array, weights: Array, risk: float) -> Array:
    varying, name = decider.varying(sample, scenarios), decider.sample_name(sample)
    if not all(
        np.isfinite(values[~np.isinf(values[:1]).repeat(len(values), axis=0)]).all() for values in varying.values()
    ):
        raise Unsolvable(
            f"A scenario of {name} leaves an expression of the model undefined. Declare the Params' domains."
        )
    program = form.program(varying, weights, risk)
    try:
        # With few integers, the compiled search takes a fraction of the time that HiGHS needs.
        found = optimum(program) if 0 < program.integer.sum() <= _FEW_INTEGERS else None
        found = VertexSolver(program).best(np.zeros(0), is_mean=True) if found is None else found
        return found[: len(decider.committed)]
    except Infeasible:
        raise Unsolvable(
            f"No plan serves all scenarios of {name}: none satisfies {blamed(program)}. The remedy is to {SLACK}."
        ) from None
    except Unbounded:
        raise Unsolvable(f"The scenarios of {name} leave the plan unbounded. Bound the Vars.") from None
    except SolverFailure as failure:
        raise InputError(f"HiGHS found no plan for the scenarios of {name}: {failure}. Use fewer scenarios.") from None


def committed_plans(decider: Decider, scenarios: Array, weights: Array, risk: float) -> Array:
    """(N, variables) with the committed ones filled in, for ``scenarios`` (N, S, d) and ``weights`` (N, S)."""
    if isinstance(decider, LinearDecider) and not risk:
        return decider.plan(np.einsum("ns,nsd->nd", weights, scenarios))
    if not len(plans := np.zeros((len(scenarios), len(decider.variables)))):
        return plans
    form, found = ExtensiveForm(decider.scenario(0, scenarios[0, 0]), decider.committed), dict[bytes, Array]()
    for sample, (values, shares) in enumerate(zip(scenarios, weights, strict=True)):
        values, shares = decider.domains.nearest(values[shares > 0]), shares[shares > 0]
        key = (
            values.tobytes()
            + shares.tobytes()
            + (b"" if decider.given is None else decider.given.values[sample].tobytes())
        )
        if key not in found:
            found[key] = _plan(decider, form, sample, values, shares, risk)
        plans[sample, decider.committed] = found[key]
    return plans


def plans_on_scenarios(decider: Decider, scenarios: Array, weights: Array, risk: float) -> Array:
    """The same, with the other variables as they settle at the mean; or at the first scenario, if there they cannot."""
    plans = committed_plans(decider, scenarios, weights, risk)
    if isinstance(decider, LinearDecider):
        return plans
    moved = decider.domains.nearest(scenarios.reshape(-1, scenarios.shape[2])).reshape(scenarios.shape)
    settled, costs = decider.outcome(plans, np.einsum("ns,nsd->nd", weights, moved))
    if len(rows := np.flatnonzero(np.isinf(costs))):
        settled[rows] = decider.take(rows).settle(plans[rows], moved[rows, (weights[rows] > 0).argmax(axis=1)])
    return settled
