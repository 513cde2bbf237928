"""What Ctrl-C does to a training."""

from __future__ import annotations

from dataclasses import dataclass, field

from pyomo_spo.clock import PROMPTLY, Clock


@dataclass
class CtrlC:
    """Ctrl-C within ``with`` ends only that block, so that the best predictor so far can be returned.

    Where the training is one step of a longer call, it is not ``caught``, and ends that call.
    """

    caught: bool = True
    pressed: bool = False
    clock: Clock = field(default_factory=Clock)
    """The time for what is still to be done. It runs out soon after Ctrl-C."""

    def press(self, seconds: float = PROMPTLY) -> None:
        """Take note of Ctrl-C, which leaves ``seconds``."""
        if not self.pressed:
            self.pressed, self.clock = True, Clock(seconds, after_ctrl_c=True)

    def follow(self, interrupted: bool) -> None:
        """Take note if an inner training was ``interrupted``. It has used most of the time that Ctrl-C leaves."""
        if interrupted:
            self.press(PROMPTLY / 4)

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        pressed = isinstance(error, KeyboardInterrupt)
        if pressed:
            self.press()
        return pressed and self.caught
