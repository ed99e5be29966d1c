"""The only code that touches a compiler's internals. NAME_user.py takes users' own kernels."""

import importlib
from types import ModuleType
from typing import cast

from xbackend.errors import ToolError
from xbackend.frontends.base import Backend, Frontend


def load_backend(name: str) -> Backend:
    return cast(Backend, _load(name, f"{name}.probes"))


def load_frontend(name: str) -> Frontend:
    return cast(Frontend, _load(name, f"{name}.user_kernels"))


def _load(name: str, module: str) -> ModuleType:
    try:
        return importlib.import_module(f"{__name__}.{module}")
    except Exception as error:
        # A broken installation can raise anything while it is imported.
        cause = f"{type(error).__name__}: {error}"
        raise ToolError(f"the {name} backend cannot be imported ({cause}); see `xbackend doctor`") from error
