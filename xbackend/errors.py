"""The errors that xbackend raises on purpose."""

import difflib
from collections.abc import Iterable


class XbackendError(Exception):
    """A problem whose message names the cause and the remedy."""


class UsageError(XbackendError, ValueError):
    """Bad input from the caller. The command line exits with status 2."""


class UserCodeError(UsageError):
    """The user's own code raised, or does not compile. The message names their line."""


class ToolError(XbackendError):
    """A compiler or disassembler is missing, or failed."""


class WrongResult(XbackendError):
    """A rival failed one of the judge's checks, which `check` names. The message says where and how."""

    def __init__(self, message: str, check: str = "values") -> None:
        super().__init__(message)
        self.check = check


class Unsupported(XbackendError):
    """Raised by a variant that its frontend cannot express. It is no failure."""


def unknown_choice(kind: str, given: object, choices: Iterable[object]) -> UsageError:
    valid = [str(choice) for choice in choices]
    close = difflib.get_close_matches(str(given), valid, n=1)
    hint = f" (did you mean {close[0]}?)" if close else ""
    return UsageError(f"unknown {kind} {str(given)!r}{hint}; choose from: {', '.join(valid) or 'none'}")
