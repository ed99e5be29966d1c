"""The side of a recording that knows the device: a GPU's tracer, or a stand-in."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from xbackend.errors import XbackendError
from xbackend.frontends.failures import user_error
from xbackend.recording.log import StepLog


@dataclass
class DeviceObserver:
    """It is pickled, and then lives in the program's process.

    Its module must not import torch, Triton or numpy at the top: a script may first set their variables.
    """

    # The program is stopped after this many usual steps.
    steps: int

    @property
    def launches(self) -> bool:
        """Whether a GPU runs the program. Its usual steps are then timed with the recorder off."""
        return False

    @property
    def stops(self) -> bool:
        """Whether a script ends with its recording. If not, it runs on, and may end without an answer."""
        return True

    def variables(self) -> dict[str, str]:
        """Environment variables for a script. This alone is called in the main process."""
        return {}

    def scratch(self) -> Path | None:
        """The folder for the files that a script's process is sent and sends back, if not the usual one."""
        return None

    def start(self, stack: ExitStack, tracer: Any) -> None:
        """Called once torch is imported, before the recorder starts. `stack` is closed after `answer`.

        `tracer` is a worker's own if a callable launches, and otherwise None.
        """

    def copies(self, value: Any) -> Any:
        """The callable and its arguments on the device. They are already copies of the user's own."""
        return value

    def mark(self) -> int:
        """A number that grows with each launch, such as the count of launches so far."""
        return 0

    def describe(self, is_on: bool) -> None:
        """Called when the recorder is switched on or off. It starts on."""

    def current_node(self) -> Any:
        """The autograd node whose backward is running on this thread, or None."""
        from xbackend.frontends.inductor.private_recording import NAMES

        return NAMES.get("current_node")()

    def explained(self, error: BaseException) -> XbackendError:
        """The error of a program that took no step, with the user's line and any remedy."""
        return error if isinstance(error, XbackendError) else user_error(error)

    def answer(self, log: StepLog, error: BaseException | None) -> Any:
        """What `run_program` returns, which must pickle. `error` is the exception that ended a script.

        If a script never imported torch, `start` was not called and the log has no steps.
        """
        return log
