"""Taking turns within a budget. ``train`` and ``spo.solve`` both schedule their methods here."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Generic, Protocol, TypeVar

from pyomo_spo.core.budget import Budget


class Shared(Protocol):
    """What the methods of one call work on together."""

    def time_for_turns(self, whole: Budget) -> Budget:
        """What is left of ``whole``, less the time that the result will need."""

    def after_turn(self) -> None:
        """Take stock of what a method has handed over."""


State = TypeVar("State", bound=Shared)


class Step(ABC, Generic[State]):
    """Work that improves a shared state. An instance serves one state, and may be resumed."""

    @abstractmethod
    def is_needed(self, state: State, budget: Budget, /) -> bool:
        """Whether it has a use for a turn of this ``budget``."""

    def enforced(self, state: State, budget: Budget, /) -> Budget:
        """The budget whose end cuts ``step`` short."""
        return budget

    @abstractmethod
    def step(self, state: State, budget: Budget, /) -> None:
        """Work until nothing is left to try or ``budget`` is used up. OutOfTime or Ctrl-C may end it at any point."""

    def finish(self, state: State, budget: Budget, /) -> None:
        """Hand ``state`` what was found. It is always called, also if there was no time for a step.

        ``budget`` is that of all turns, and may be used up.
        """


@dataclass(frozen=True)
class Turn(Generic[State]):
    """A method that gets a ``share`` of the time that is left, and at most so much ``work`` and so many seconds."""

    method: Step[State]
    share: float = 1.0
    work: float = math.inf
    most_seconds: float = math.inf


def take_turns(state: State, turns: Iterable[Turn[State]], whole: Budget) -> None:
    """Give each of ``turns`` its part of the ``whole`` budget."""
    for turn in turns:
        method = turn.method
        budget = state.time_for_turns(whole).share(turn.share, turn.most_seconds)
        budget = replace(budget, work=min(whole.work, turn.work))
        if method.is_needed(state, budget):
            with method.enforced(state, budget).attempt():
                method.step(state, budget)
        with whole.overtime().attempt():
            method.finish(state, whole)
            state.after_turn()
