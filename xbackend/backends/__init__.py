"""One module for each backend: the only code that touches a compiler's internals."""

import importlib
from typing import cast

from xbackend.backends.base import Backend
from xbackend.errors import ToolError


def load_backend(name: str) -> Backend:
    try:
        return cast(Backend, importlib.import_module(f"{__name__}.{name}"))
    except Exception as error:
        # A broken installation can raise anything while it is imported.
        cause = f"{type(error).__name__}: {error}"
        raise ToolError(f"the {name} backend cannot be imported ({cause}); see `xbackend doctor`") from error
