"""Times, amounts and source lines as a profile's reports spell them."""

import re
from collections import Counter
from collections.abc import Callable, Iterable

from xbackend.model.code.kernel import LaunchingCall
from xbackend.model.steps.profile import StepFinding
from xbackend.model.steps.rows import CallRow
from xbackend.model.steps.timeline import Basis
from xbackend.model.words import scaled, time_text
from xbackend.report.text import percent

_PATH_WIDTH = 32
_BARE_TIME = re.compile(r"(?<![~\w.,])\d[\d.,]* (?:us|ms|s)\b")
_PREFIXES = ((1e15, "P"), (1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k"))


def duration(time_us: float, basis: Basis = Basis.MEASURED) -> str:
    """As `5.91 ms`. A prediction is `~5.91 ms`, and an estimate `~5.91 ms est.`."""
    text = time_text(time_us)
    return {Basis.MEASURED: text, Basis.PREDICTED: f"~{text}", Basis.ESTIMATED: f"~{text} est."}[basis]


def amount(number: int) -> str:
    """As `1.27T`, in powers of ten."""
    return str(number) if number < 1000 else "".join(scaled(number, _PREFIXES, ""))


def share_text(share: float) -> str:
    return "<0.1%" if 0 < share < 0.001 else percent(share)


def one_line(text: str) -> str:
    return " ".join(text.split())


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!")) or not text else f"{text}."


def message_of(finding: StepFinding, is_measured: bool) -> str:
    """Its message as a sentence, with predicted times marked. A first word that may be a name stays."""
    text = sentence(one_line(finding.message))
    text = text if is_measured else _BARE_TIME.sub(r"~\g<0>", text)
    return re.sub(r"^(?:the|this|an?|each)\b", lambda word: word[0].title(), text)


def place_of(work: StepFinding | CallRow | LaunchingCall, short_source: Callable[[str | None], str]) -> str:
    """Its line, the package's line that this calls, and the end of its module's path."""
    lines = " > ".join(filter(None, map(short_source, (work.source, work.library_source))))
    return " in ".join(filter(None, (lines, path_end(work.module))))


def path_end(path: str) -> str:
    """As many of the last parts of a module's path as fit a row, and at least its last name."""
    parts = path.split(".")
    endings = [".".join(parts[at:]) for at, part in enumerate(parts) if part != "*"] or [path]
    return next((each for each in endings if len(each) <= _PATH_WIDTH), endings[-1])


def operation_name(name: str) -> str:
    return name.removeprefix("aten::")


class ShortSources:
    """Spells each `path:line` with as few of its folders as tell its file from the others."""

    def __init__(self, sources: Iterable[str | None]) -> None:
        paths = {each.rpartition(":")[0] for each in sources if each}
        # A relative path is taken for the longer one that ends in it.
        paths -= {ending for path in paths for ending in self._endings_of(path) if ending != path}
        self._endings = Counter(ending for path in paths for ending in self._endings_of(path))

    @staticmethod
    def _endings_of(path: str) -> list[str]:
        parts = re.split(r"[/\\]", path)
        least = 2 if parts[-1] == "__init__.py" and parts[1:] else 1
        return ["/".join(parts[-size:]) for size in range(least, len(parts) + 1)]

    def __call__(self, source: str | None) -> str:
        path, colon, line = (source or "").rpartition(":")
        if not colon:
            return source or ""
        return next((each for each in self._endings_of(path) if self._endings[each] <= 1), path) + f":{line}"
