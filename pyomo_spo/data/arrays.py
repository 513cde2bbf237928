"""The ndarray in which costs and decisions are returned, which remembers the labels of its columns.

The order of a Pyomo index may differ from one process to the next, so position alone can name the wrong entry.
Labels pass only through operations that leave every column in its place. Since NumPy can write into an array without
telling it, the array also keeps the values that the labels were attached to, and trusts them only while these agree.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

import numpy as np

# NumPy functions that are built on no method or ufunc through which the labels could pass.
_ELEMENTWISE = (np.copy, np.nan_to_num, np.where)
_SELECTING = (np.broadcast_to, np.delete, np.median, np.percentile, np.quantile, np.tile)


class Trust(Enum):
    """How the labels of an axis are used when it is matched to the wanted columns."""

    FIRM = "firm"
    """The user gave them, so they must match."""
    SOFT = "soft"
    """They are used if they are the wanted labels in some order. Otherwise columns are matched by position."""
    EDITED = "edited"
    """The values were overwritten, and may have changed places. They are refused where the order matters."""
    ASSUMED = "assumed"
    """The values are right only if their unlabelled input came in this order."""
    MIXED = "mixed"
    """Arrays with these labels in different orders were combined by position. No reading of the result is right."""


@dataclass(frozen=True)
class Marks:
    """The labels of an array's columns. Pickled arrays name this class, ``Trust`` and ``mark``."""

    labels: tuple[Hashable, ...]
    trust: Trust = Trust.SOFT


def mark(values: np.ndarray, marks: Marks | None, seen: np.ndarray | None = None) -> MarkedArray:
    """A view of ``values`` with ``marks``. ``seen`` is the values when they were labelled, by default these."""
    result = values.view(MarkedArray)
    if marks is not None:
        result._marks, result._seen = marks, np.array(values) if seen is None else seen
    return result


def _plain(item: Any) -> Any:
    return item.view(np.ndarray) if isinstance(item, MarkedArray) else item


def _is_like(result: Any, source: np.ndarray) -> bool:
    """Whether ``result`` holds numbers in as many columns as ``source``."""
    numeric = type(result) is np.ndarray and result.dtype.kind in "fiu"
    return numeric and result.ndim > 0 and result.shape[-1:] == source.shape[-1:]


def _shared_marks(sources: Iterable[MarkedArray]) -> Marks | None:
    """The labels of a result that combines ``sources`` column by column."""
    found = [source.marks for source in sources]
    known = [marks for marks in found if marks is not None]
    for marks in known:
        if marks.trust is Trust.MIXED or (marks.labels != known[0].labels and {*marks.labels} == {*known[0].labels}):
            return replace(marks, trust=Trust.MIXED)
    if not known or len(known) < len(found) or any(marks.labels != known[0].labels for marks in known):
        return None
    return max(known, key=lambda marks: marks.trust is not Trust.SOFT)


def _is_blank(array: MarkedArray) -> bool:
    """Whether ``array`` has no labels and the same values in every column, so that it suits any order."""
    return array._marks is None and bool((_plain(array) == _plain(array)[..., :1]).all())


def _by_column(function: Callable[..., Any], args: Iterable[Any], kwargs: dict[str, Any]) -> Any:
    """Call a ``function`` that computes each column from that same column of its arguments."""
    out = kwargs.pop("out", None)
    out = out[0] if isinstance(out, tuple) else out
    arrays = [item for item in (*args, *kwargs.values(), out) if isinstance(item, MarkedArray) and item.ndim]
    width = max((array.shape[-1] for array in arrays), default=0)
    sources = [array for array in arrays if array.shape[-1] == width]
    marks = _shared_marks(source for source in sources if not _is_blank(source))
    given = kwargs if out is None else {**kwargs, "out": out}
    result = function(*map(_plain, args), **{name: _plain(item) for name, item in given.items()})
    if out is None:
        return mark(result, marks) if sources and _is_like(result, sources[0]) else result
    if isinstance(out, MarkedArray) and marks is not None:
        if marks == out._marks:
            out._seen[...] = result
        else:
            out._marks, out._seen = marks, np.array(result)
    return out


def _following(name: str) -> Any:
    """The ndarray method ``name``, which moves values without looking at them."""

    def method(self: MarkedArray, *args: Any, **kwargs: Any) -> Any:
        return self._follow(lambda values: getattr(values, name)(*args, **kwargs))

    return method


class MarkedArray(np.ndarray):
    """An ndarray whose columns may have labels. A result that is computed from one without labels has none either."""

    _marks: Marks | None = None
    _seen: np.ndarray
    _rows: tuple[np.ndarray, int] | None = None

    def name_rows(self, labels: np.ndarray | None) -> MarkedArray:
        """Attach row ``labels`` to this very array. Nothing that is made from it has them."""
        self._rows = None if labels is None else (labels, hash(self.tobytes()))
        return self

    @property
    def rows(self) -> np.ndarray | None:
        """The labels of the rows, unless any value has changed."""
        return self._rows[0] if self._rows and self._rows[1] == hash(self.tobytes()) else None

    @property
    def _is_marked(self) -> bool:
        return self._marks is not None and self.shape == self._seen.shape

    @property
    def marks(self) -> Marks | None:
        """The labels; None if the columns were permuted in place, and EDITED if they may have been."""
        if self._marks is None or not self._is_marked:
            return None
        if self._marks.trust is Trust.MIXED:
            return self._marks
        now, seen = _plain(self), self._seen
        changed = now != seen
        # Values cannot change places within a row unless two of them change.
        if not changed.any() or (changed & ~(np.isnan(now) & np.isnan(seen))).sum(axis=-1).max() < 2:
            return self._marks
        if np.array_equal(np.sort(now), np.sort(seen)):
            return None
        if self.ndim > 1 and np.array_equal(np.sort(now, axis=0), np.sort(seen, axis=0)):
            return self._marks
        return replace(self._marks, trust=Trust.EDITED)

    def _follow(self, move: Callable[[np.ndarray], Any]) -> Any:
        """Apply ``move``, and find out whether it leaves the columns in place by applying it to their numbers."""
        result = move(_plain(self))
        if not _is_like(result, self):
            return result
        places = np.arange(self.shape[-1])
        if self._is_marked and (move(np.broadcast_to(places, self.shape)) == places).all():
            return mark(result, self._marks, move(self._seen))
        return mark(result, None)

    astype = _following("astype")
    copy = __copy__ = _following("copy")
    flatten = _following("flatten")
    ravel = _following("ravel")
    repeat = _following("repeat")
    reshape = _following("reshape")
    squeeze = _following("squeeze")
    swapaxes = _following("swapaxes")

    def view(self, *args: Any, **kwargs: Any) -> Any:
        return self[...] if self._is_marked and not (args or kwargs) else super().view(*args, **kwargs)

    def take(self, indices: Any, axis: Any = None, out: Any = None, mode: Any = "raise") -> Any:
        if out is not None:
            return _plain(self).take(indices, axis, out, mode)
        return self._follow(lambda values: values.take(indices, axis, mode=mode))

    def round(self, decimals: Any = 0, out: Any = None) -> Any:
        return _by_column(np.round, (self, decimals), {"out": out})

    def __getitem__(self, key: Any) -> Any:
        return self._follow(lambda values: values[key])

    def _write_keeps_labels(self, key: Any, value: Any) -> bool:
        """Whether ``self[key] = value`` evidently moves nothing from one column to another."""
        if not self._is_marked:
            return False
        if isinstance(value, MarkedArray) and value._marks is not None:
            return value.marks == self._marks == getattr(self[key], "_marks", None)
        is_mask = isinstance(key, np.ndarray) and key.dtype == bool and key.shape == self.shape
        if np.ndim(value):
            return is_mask and self.marks == self._marks
        return is_mask or np.size(self._seen[key]) > 1

    def __setitem__(self, key: Any, value: Any) -> None:
        keeps_labels = self._write_keeps_labels(key, value)
        super().__setitem__(key, value)
        if keeps_labels:
            self._seen[key] = _plain(self)[key]
        elif isinstance(value, MarkedArray) and value._marks is not None and value._marks.trust is Trust.MIXED:
            self._marks, self._seen = value._marks, np.array(self)
        elif key is ... and isinstance(value, MarkedArray) and value.shape == self.shape and self._marks is None:
            # A buffer takes the labels of what fills it, as the one does through which NumPy shuffles rows.
            self._marks, self._seen = value.marks, np.array(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        call, axis = getattr(ufunc, method), kwargs.get("axis", 0)
        over_rows = method == "reduce" and {None, -1, np.ndim(inputs[0]) - 1}.isdisjoint(np.ravel(axis))
        if over_rows or (method == "__call__" and ufunc.signature is None and ufunc.nout == 1):
            return _by_column(call, inputs, kwargs)
        outs = kwargs.get("out", ())
        kwargs = {name: tuple(map(_plain, item)) if name == "out" else _plain(item) for name, item in kwargs.items()}
        result = call(*map(_plain, inputs), **kwargs)
        if len(outs) == 1:
            return outs[0]
        return mark(result, None) if method != "reduce" and _is_like(result, self) else result

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if func in _ELEMENTWISE:
            return _by_column(func, args, dict(kwargs))
        if func in _SELECTING and args and args[0] is self and not {"out", "overwrite_input"} & kwargs.keys():
            return self._follow(lambda values: func(values, *map(_plain, args[1:]), **kwargs))
        result = super().__array_function__(func, types, args, kwargs)
        if func is np.concatenate and _is_like(_plain(result), self) and result is not kwargs.get("out"):
            parts = list(args[0])
            whole = all(isinstance(part, MarkedArray) and part.shape[-1:] == self.shape[-1:] for part in parts)
            return mark(_plain(result), _shared_marks(parts) if whole else None)
        return result[()] if isinstance(result, MarkedArray) and not result.ndim else result

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy("K")

    def __reduce_ex__(self, protocol: Any) -> Any:
        return mark, (_plain(self), self.marks)

    def __repr__(self) -> str:
        return repr(_plain(self))
