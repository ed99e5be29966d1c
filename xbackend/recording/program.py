"""Run a script or a callable in another process, with the recorder and an observer inside it."""

import os
import pickle
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from xbackend.errors import ToolError, XbackendError
from xbackend.profiling.script import run_to_its_end
from xbackend.recording.child import ANSWER, OBSERVER
from xbackend.recording.observer import DeviceObserver
from xbackend.workers.isolation import ask_once
from xbackend.workers.messages import Send, Server

# It finds this very copy of xbackend, and leaves the script's own import path alone.
_START = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); import xbackend; del sys.path[0]; "
    "from xbackend.recording.child import main; main()"
)


@dataclass(frozen=True)
class ScriptProgram:
    path: Path
    args: tuple[str, ...] = ()
    # Where its standard output goes, if not to ours.
    output: IO[str] | None = None


@dataclass(frozen=True)
class CallableProgram:
    """Each call is one step."""

    function: Any
    args: tuple[Any, ...] = ()
    isolate: bool = True


UserProgram = ScriptProgram | CallableProgram


class ProgramAnswer(NamedTuple):
    # From `DeviceObserver.answer`.
    answer: Any
    exit_status: int = 0


def run_program(program: UserProgram, observer: DeviceObserver) -> ProgramAnswer:
    """Run the program until it ends or has taken `observer.steps` usual steps.

    A script that raises still has an answer. A callable that raises gives a UserCodeError.
    """
    if isinstance(program, ScriptProgram):
        return _run_script(program, observer)
    parcel = (program.function, program.args)
    return ProgramAnswer(
        ask_once(RecordJob(observer), parcel, observer.launches, program.isolate, "the function")
    )


@dataclass(frozen=True)
class RecordJob:
    observer: DeviceObserver

    def run(self, server: Server, send: Send) -> None:
        tracer = server.tracer if self.observer.launches else None
        from xbackend.recording.calling import record_calls

        send(record_calls(server.parcel, self.observer, tracer, is_a_copy=server.is_worker))


def _run_script(script: ScriptProgram, observer: DeviceObserver) -> ProgramAnswer:
    with tempfile.TemporaryDirectory(prefix="xbackend-", dir=observer.scratch()) as name:
        folder = Path(name)
        (folder / OBSERVER).write_bytes(pickle.dumps(observer))
        home = Path(__file__).parents[2]
        line = [sys.executable, "-P", "-c", _START, *map(os.fspath, (home, folder, script.path))]
        status = run_to_its_end([*line, *script.args], observer.variables(), script.output)
        if not (folder / ANSWER).exists():
            if not observer.stops:
                return ProgramAnswer(None, status)
            how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            raise ToolError(
                f"{script.path.name} {how} before its steps could be saved; check that it runs without "
                "xbackend, or ask for fewer steps"
            )
        answer = pickle.loads((folder / ANSWER).read_bytes())
    if isinstance(answer, XbackendError):
        raise answer
    return ProgramAnswer(answer, status)
