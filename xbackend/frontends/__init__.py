"""One folder for each frontend: the only code that names a compiler or touches its internals.

A folder's `__init__.py` holds its manifest, and imports no compiler. The names here are all that a frontend
outside xbackend needs; docs/frontends.md shows how they fit.
"""

from xbackend.frontends.base import Bound, Request, integers
from xbackend.frontends.tensor_maps import encoded_map
from xbackend.model.code.build import Build
from xbackend.model.code.kernel import LaunchFacts
from xbackend.model.frontend import Clues, Frontend, Option
from xbackend.toolchain.tools import find_tool

__all__ = [
    "Bound",
    "Build",
    "Clues",
    "Frontend",
    "LaunchFacts",
    "Option",
    "Request",
    "encoded_map",
    "find_tool",
    "integers",
]
