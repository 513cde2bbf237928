"""``Problem.loss`` as a PyTorch module. It needs that library: ``pyomo_spo[torch]``."""

from __future__ import annotations

from typing import Any

import numpy as np

from pyomo_spo.core.errors import InputError, SPOError
from pyomo_spo.core.options import one_of
from pyomo_spo.data.tables import LARGEST, Array
from pyomo_spo.deciders.losses import Loss, read_kind
from pyomo_spo.problem import Problem, check_problem

try:
    import torch
except ImportError as error:
    raise ImportError("pyomo_spo.torch needs PyTorch. Install it with: pip install torch") from error

__all__ = ["SPOLoss"]

# Samples are remembered up to about so many numbers.
_REMEMBERED = 5e6


def _array(data: Any) -> Any:
    """A tensor as an array of floats, also within a dict. Anything else stays as it is."""
    if isinstance(data, dict):
        return {name: _array(values) for name, values in data.items()}
    if not isinstance(data, torch.Tensor):
        return data
    data = data.detach().cpu()
    return (data.float() if data.dtype == torch.bfloat16 else data).numpy().astype(float)


class _WithGradient(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, predicted: torch.Tensor, losses: Any, gradients: Array) -> torch.Tensor:
        context.gradients = torch.from_numpy(np.asarray(gradients)).to(predicted)
        return torch.from_numpy(np.asarray(losses)).to(predicted)

    @staticmethod
    def backward(context: Any, outer: Any) -> tuple[torch.Tensor, None, None]:
        extra = context.gradients.ndim - outer.ndim if outer.ndim else 0
        return (
            outer.reshape(outer.shape + (1,) * extra) * context.gradients if extra else outer * context.gradients,
            None,
            None,
        )


class SPOLoss(torch.nn.Module):
    """``loss(predicted, observed, given=)``, for tensors (N, d) on any device and of any floating type.

    The problem is solved on the CPU. Without ``given``, a sample is known again by its observed values: its optimum is
    then found once, and each solve starts from its last.

    Parameters
    ----------
    problem : Problem
    kind, smoothing
        As in ``Problem.loss``.
    reduction : "mean", "sum" or "none"
    """

    def __init__(
        self, problem: Problem, *, kind: str | None = None, reduction: str = "mean", smoothing: float = 0.25
    ) -> None:
        super().__init__()
        self.problem, self.reduction = check_problem(problem), one_of("reduction", reduction, ("mean", "sum", "none"))
        self.kind, self.smoothing = read_kind(kind, smoothing, is_linear=problem._deciders.is_linear)
        self._loss: Loss | None = None
        self._places: dict[bytes, int] = {}
        self._made_for: tuple[Any, ...] = ()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_loss": None, "_places": {}}

    def _remembered(self, forecasts: Array, observed: Any, given: Any) -> tuple[Array, Array] | None:
        """The losses and gradients, unless the input needs the checks and the labels of ``Problem.loss``."""
        level = self.problem._level
        room = int(_REMEMBERED / (len(level.costs) + len(level.variable_addresses)))
        if given is not None or level.given or level.carry or level.signed_totals or type(observed) is not np.ndarray:
            return None
        if forecasts.shape != observed.shape or observed.shape[1:] != (len(level.costs),):
            return None
        if not 0 < len(observed) <= room:
            return None
        if observed.dtype != float or not abs(forecasts).max() <= LARGEST >= abs(observed).max():
            return None
        options = self.problem, self.kind, self.smoothing
        if self._loss is None or options != self._made_for or len(self._places) + len(observed) > room:
            decider, blank = self.problem._deciders.decider(room, None), np.empty((room, len(level.costs)))
            self._loss, self._places = Loss(decider, blank, level.costs, self.kind, self.smoothing), {}
            self._made_for = options
        places, keys = self._places, np.ascontiguousarray(observed).view(f"V{observed[0].nbytes}").ravel().tolist()
        rows = np.array([places.setdefault(key, len(places)) for key in keys])
        self._loss.observed[rows] = observed
        if self.kind not in ("spo+", "smooth"):
            self._loss.random = np.random.default_rng(0)
        try:
            return self._loss(forecasts, rows)
        except SPOError:
            # Its message names the sample by where it is remembered, and that of ``Problem.loss`` by its row.
            return None

    def forward(self, predicted: torch.Tensor, observed: Any, *, given: Any = None) -> torch.Tensor:
        """The loss, in the objective's units. Only ``predicted`` gets a gradient."""
        if not (isinstance(predicted, torch.Tensor) and predicted.is_floating_point()):
            kind = f"tensor of {predicted.dtype}" if isinstance(predicted, torch.Tensor) else type(predicted).__name__
            raise InputError(f"predicted is a {kind}. Pass a tensor of floating-point numbers.")
        forecasts, truth = _array(predicted), _array(observed)
        if (found := self._remembered(forecasts, truth, given)) is None:
            found = self.problem.loss(forecasts, truth, kind=self.kind, given=_array(given), smoothing=self.smoothing)
        losses, gradients = np.asarray(found[0]), np.asarray(found[1]).reshape(forecasts.shape)
        if self.reduction != "none":
            count = losses.size if self.reduction == "mean" else 1
            losses, gradients = losses.sum() / count, gradients / count
        return _WithGradient.apply(predicted, losses, gradients)
