"""The main program of a script's interpreter. It runs the script as `python script.py` would."""

import builtins
import gc
import importlib.machinery
import io
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from contextlib import ExitStack, suppress
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from xbackend.errors import XbackendError

if TYPE_CHECKING:
    from xbackend.recording.observer import DeviceObserver
    from xbackend.recording.session import Session

OBSERVER, ANSWER = "observer.pickle", "answer.pickle"
_QUIET_SECONDS, _MOST_WAIT_SECONDS = 0.3, 60.0


class _Child:
    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._folder, self._stack, self._process = folder, stack, os.getpid()
        self._observer: DeviceObserver = pickle.loads((folder / OBSERVER).read_bytes())
        self._session: Session | None = None
        self._has_finished = False

    @property
    def needs_steps(self) -> bool:
        return self._observer.stops

    def attach(self) -> None:
        from xbackend.recording.session import Session

        try:
            self._observer.start(self._stack, None)
            self._session = self._stack.enter_context(Session(self._observer, self._stop).active())
            os.register_at_fork(after_in_child=self._session.leave)
        except XbackendError as error:
            self._save(error)
            _end_now(1)

    def finish(self, ending: BaseException | None) -> None:
        from xbackend.recording.log import StepLog

        if os.getpid() != self._process or self._has_finished:
            return
        self._has_finished = True
        error = None if isinstance(ending, SystemExit) else ending
        has_failed = bool(ending.code) if isinstance(ending, SystemExit) else ending is not None
        try:
            log = self._session.finish(has_failed) if self._session else StepLog(())
            self._save(self._observer.answer(log, error))
        except XbackendError as problem:
            self._save(problem)

    def _save(self, answer: object) -> None:
        (unfinished := self._folder / f"{ANSWER}.part").write_bytes(pickle.dumps(answer))
        unfinished.rename(self._folder / ANSWER)

    def _stop(self) -> None:
        try:
            self.finish(None)
        # The script must not catch it and go on.
        except BaseException:
            traceback.print_exc()
            _end_now(1)
        if self._observer.stops:
            _end_now(0)


def main() -> None:
    from xbackend.frontends.on_import import once_imported

    folder, sys.argv = Path(sys.argv[1]), sys.argv[2:]
    with ExitStack() as stack:
        child = _Child(folder, stack)
        stack.enter_context(once_imported("torch", child.attach))
        # The recorder needs torch, and a script of Numba's kernels may not.
        if child.needs_steps:
            stack.enter_context(once_imported("numba.cuda", lambda: importlib.import_module("torch")))
        error = _run(Path(sys.argv[0]))
        child.finish(error)
    if isinstance(error, SystemExit):
        raise error
    if error:
        sys.exit(128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1)


def _run(script: Path) -> BaseException | None:
    """Run the script as `__main__`, and return what it raised. runpy would remove the module afterwards."""
    file = os.fspath(script.absolute())
    if not os.environ.get("PYTHONSAFEPATH"):
        sys.path.insert(0, os.fspath(script.resolve().parent))
    sys.modules["__main__"] = module = ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", file)
    vars(module).update(__file__=file, __cached__=None, __loader__=loader, __builtins__=builtins)
    try:
        exec(compile(script.read_bytes(), file, "exec", dont_inherit=True), vars(module))
    except SystemExit as error:
        return error
    except BaseException as error:
        own = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(own), own)
        return error
    return None


def _end_now(status: int) -> NoReturn:
    """End the process with its files whole. No `finally` or exit handler runs, since one may save a model."""
    # `type` and not isinstance, which would wake lazy modules and proxies.
    files = [each for each in gc.get_objects() if type(each) in (io.TextIOWrapper, io.BufferedWriter)]
    if threading.active_count() > 1:
        _wait_for_writers()
    for file in (*files, sys.stdout, sys.stderr):
        with suppress(OSError, ValueError, AttributeError):
            file.flush()
    if "multiprocessing.util" in sys.modules:
        import multiprocessing

        # A DataLoader would report the end of its workers as an error.
        with suppress(ValueError):
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        for process in multiprocessing.active_children():
            if process.daemon:
                process.terminate()
    os._exit(status)


def _wait_for_writers() -> None:
    """Wait until no open file grows any more: another thread may be saving a checkpoint."""
    deadline, before = time.monotonic() + _MOST_WAIT_SECONDS, None
    while (sizes := _open_files()) != before and time.monotonic() < deadline:
        before = sizes
        time.sleep(_QUIET_SECONDS)


def _open_files() -> dict[Path, int]:
    sizes = {}
    for link in Path("/proc/self/fd").iterdir():
        with suppress(OSError):
            if int(link.name) > 2 and link.is_file() and link.lstat().st_mode & 0o200:
                sizes[link.readlink()] = link.stat().st_size
    return sizes
