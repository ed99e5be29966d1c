"""Exceptions as rows."""

import re
import traceback

from xbackend.errors import ToolError, Unsupported, XbackendError
from xbackend.model.record import Failure, Status
from xbackend.suite.loader import Suite

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_FOLDERS = re.compile(r"(?<![\w.])/(?:[^\s/\"':()]+/)+")
_COMPILER_ERROR = re.compile(r"^.{0,400}?(?:\berror\s*:|\bfatal\s*:|fatal error).*", re.MULTILINE)
_NUMBA_PLACE = re.compile(r'File "([^"\n]+)", line (\d+)')
_DETAIL_CHARACTERS = 12000


def failure_from(error: Exception, suite: Suite, status: Status) -> Failure:
    """`status` applies unless the error's type tells more."""
    if isinstance(error, Unsupported):
        return Failure(Status.UNSUPPORTED, str(error))
    if isinstance(error, ToolError):
        status = Status.UNAVAILABLE
    detail = _plain("".join(traceback.format_exception(error)))
    cause = str(error) if isinstance(error, XbackendError) else _cause(error, suite)
    return Failure(status, " ".join(_plain(cause).split())[:400], detail[-_DETAIL_CHARACTERS:])


def _plain(text: str) -> str:
    return _FOLDERS.sub("", _COLOUR.sub("", text))


def _cause(error: BaseException, suite: Suite) -> str:
    """The line that a programmer would look for in this compiler's output."""
    message = _COLOUR.sub("", str(error)).strip()
    if logged := _COMPILER_ERROR.search("\n".join((*getattr(error, "__notes__", ()), message))):
        return logged[0]
    if hasattr(error, "error_message"):
        # Triton wraps the error once for each calling function, and puts it below the source.
        while hasattr(error.__cause__, "error_message") and error.__cause__:
            error = error.__cause__
        source = str(getattr(error, "src", "") or "").splitlines()
        line = getattr(getattr(error, "node", None), "lineno", 0)
        where = f" at `{source[line - 1].strip()}`" if 0 < line <= len(source) else ""
        return f"{getattr(error, 'error_message', None) or repr(error.__cause__)}{where}"
    if message.startswith("Failed in "):
        lines = [line for line in message.splitlines() if line.strip() and not line.startswith("Failed in ")]
        place = _NUMBA_PLACE.search(message)
        where = f" ({place[1].rpartition('/')[2]}:{place[2]})" if place else ""
        return f"{type(error).__name__}: {' '.join(lines[:1])}{where}"
    return suite.explain(error)
