"""The arrays on which branch and cut works.

A *column* is one decision of one group, and a group's columns stand together. A *cut* lists columns whose shares sum
to at most its side.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pyomo_spo.kernels.layouts import Array, record

SOLVED, CUT_OFF, UNFINISHED, FULL, FAILED = range(5)
"""How a solve of the master LP ends. It is full when its basis has no room for another cut."""

MOST_DOUBT = 0.55
"""Conflicts are sought among the literals whose *doubt*, the share of the choice that does not imply them, is less."""

# Its columns are ``entries[start:stop]``, which pass its side by ``excess``. It was last tight in the solve ``used``.
CUT = record(f8="side excess", u4="start stop", i4="used")
# ``size`` is that of the basis, and ``stale`` counts the pivots since its inverse was computed. A unit of work is about
# a nanosecond.
STATE = record(f8="bound work", i8="size watching stale solves pivots")


class Program(NamedTuple):
    """The master LP: give each group's columns shares that sum to 1, at the least loss, within the cuts."""

    losses: Array
    groups: Array
    """Each column's group."""
    starts: Array
    """Each group's first column, and last the number of columns."""
    cuts: Array
    entries: Array


class Basis(NamedTuple):
    """A basis with generalised upper bounds: a *key* column for each group, and a basic column for each tight cut."""

    keys: Array
    basic: Array
    tight: Array
    watched: Array
    """The cuts that are in the LP but not tight."""
    inverse: Array
    """How each basic share changes with the side of each tight cut."""
    holds: Array
    """(columns, bytes) a bit for each tight cut that lists the column."""
    vectors: Array
    """(4, basis) the multipliers of the tight cuts, and room for three more vectors."""
    values: Array
    """(3, columns) the shares, the reduced costs, and room for the pivot row."""
    live: Array
    """Room for a list of columns."""
    places: Array
    """Room for a list of tight cuts."""
    state: Array


def empty_basis(columns: int, groups: int, most: int, cuts: int) -> Basis:
    """For an LP of so many ``cuts``, of which up to ``most`` are tight."""
    room = most + 1
    return Basis(
        np.zeros(groups, np.uint32),
        np.zeros(room, np.uint32),
        np.zeros(room, np.uint32),
        np.zeros(cuts, np.uint32),
        np.zeros((room, room)),
        np.zeros((columns, room // 8 + 1), np.uint8),
        np.zeros((4, room)),
        np.zeros((3, columns)),
        np.zeros(columns, np.uint32),
        np.zeros(room, np.uint32),
        np.zeros(1, STATE),
    )


class LiteralArrays(NamedTuple):
    """The literals among which conflicts are sought. The inequalities on the weights come first, without members."""

    vectors: Array
    """(literals, size) of unit length."""
    errors: Array
    """How far each is from its exact value, at most."""
    stakes: Array
    """What it costs to give each up."""
    starts: Array
    members: Array
    """The columns that imply each literal, in ascending order."""


class Flats(NamedTuple):
    """Sets of literals that span a subspace, and for each the coordinates that tell its vectors apart."""

    starts: Array
    literals: Array
    axis_starts: Array
    axes: Array


class Tableau(NamedTuple):
    """Workspace for the LP that finds conflicts. Its first columns are artificial, two for each axis."""

    body: Array
    """(size + 1, columns)"""
    sides: Array
    """(2, size + 1) the basic multipliers: for a right-hand side perturbed against degeneracy, and for the true one."""
    basis: Array
    columns: Array
    """(6, columns) the prices, the reduced costs, the edges' squared lengths, the doubts, and room for two more."""
    literals: Array
    """Each column's literal."""
    random: Array
    """The state of a generator of random numbers."""


def empty_tableau(size: int, literals: int, seed: int) -> Tableau:
    """For so many ``literals`` with up to ``size`` coordinates."""
    width = 2 * size + literals
    return Tableau(
        np.zeros((size + 1, width)),
        np.zeros((2, size + 1)),
        np.zeros(size + 1, np.uint32),
        np.zeros((6, width)),
        np.zeros(width, np.uint32),
        np.array([seed], np.uint64),
    )
