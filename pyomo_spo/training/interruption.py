"""What Ctrl-C does to a training."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass
class CtrlC:
    """Ctrl-C within ``with`` ends only that block, so that the best predictor so far can be returned.

    Where the training is one step of a longer call, it is not ``caught``, and ends that call.
    """

    caught: bool = True
    pressed: bool = False

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        pressed = isinstance(error, KeyboardInterrupt)
        self.pressed |= pressed
        return pressed and self.caught
