"""I meant this computation. What did each compiler make of it, and what does that cost?"""

from xbackend.api.analyze import analyze
from xbackend.api.diff import diff
from xbackend.api.doctor import doctor
from xbackend.api.probes import list_probes
from xbackend.api.runs import Run, load, open_run, run, show
from xbackend.errors import UsageError, XbackendError
from xbackend.version import __version__

__all__ = [
    "Run",
    "UsageError",
    "XbackendError",
    "__version__",
    "analyze",
    "diff",
    "doctor",
    "list_probes",
    "load",
    "open_run",
    "run",
    "show",
]
