"""Figures that are computed when they are first read."""

from __future__ import annotations

import copy
import threading
from collections.abc import Callable
from typing import Any, TypeVar

Record = TypeVar("Record", bound=type)


class Later:
    """A value that ``compute`` gives. A copy or a pickle holds the value itself."""

    def __init__(self, compute: Callable[[], Any]) -> None:
        self._compute: Callable[[], Any] | None = compute
        self._value, self._lock = None, threading.Lock()

    @property
    def is_pending(self) -> bool:
        """Whether it has not been computed yet."""
        return self._compute is not None

    def value(self) -> Any:
        """Compute it, once."""
        with self._lock:
            if self._compute is not None:
                self._value, self._compute = self._compute(), None
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.value(),)


class _Field:
    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, record: Any, owner: type) -> Any:
        return self if record is None else now(vars(record)[self._name])

    def __set__(self, record: Any, value: Any) -> None:
        vars(record)[self._name] = value


def maybe_later(*fields: str) -> Callable[[Record], Record]:
    """Decorates a dataclass whose ``fields`` may be given a Later. They are read as its value."""

    def decorate(record: Record) -> Record:
        for name in fields:
            setattr(record, name, _Field(name))
        return record

    return decorate


def now(value: Any) -> Any:
    """``value``, computed if it is a Later."""
    return value.value() if isinstance(value, Later) else value


def changed(record: Any, **fields: Any) -> Any:
    """As ``dataclasses.replace``, but it computes nothing."""
    other = copy.copy(record)
    vars(other).update(fields)
    return other


def unread(record: Any, field: str) -> Any:
    """The value of ``field``, or the Later that stands for it."""
    return vars(record)[field]


def is_pending(record: Any, field: str) -> bool:
    """Whether reading ``field`` of ``record`` would compute it."""
    return isinstance(value := unread(record, field), Later) and value.is_pending


def then(value: Any, derive: Callable[[Any], Any]) -> Any:
    """``derive(value)``: at once if that is known, and else as a Later."""
    return Later(lambda: derive(value.value())) if isinstance(value, Later) and value.is_pending else derive(now(value))
