"""A user's own Helion kernels. They are callables, so `inspect` follows their launches."""

import re
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import helion
import torch

from xbackend.frontends.helion.private import PRIVATE
from xbackend.toolchain.user_code import is_users

_PLACE = re.compile(r'File "([^"\n]+)", line (\d+)')


def fault_of(error: BaseException) -> tuple[str, str, int] | None:
    """The message, file and line of a compile error."""
    report = error.report() if isinstance(error, helion.exc.Base) else ""
    places = [found for found in _PLACE.finditer(report) if is_users(found[1])]
    message = f"{type(error).__name__}: " + str(error).strip().partition("\n")[0]
    return (message, places[-1][1], int(places[-1][2])) if places else None


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Pickle a kernel as its function and its settings, since it holds locks and loaded code."""
    if not isinstance(value, helion.Kernel):
        return None
    # It looks up the names in annotations too, which the function's code does not mention.
    modules = {
        name: each
        for name, each in value.fn.__globals__.items()
        if any(each is known for known in (torch, helion.language))
    }
    return _rebuild, (value.fn, value.configs, value.settings, PRIVATE.of(value, "key"), modules)


def _rebuild(
    function: Any, configs: Sequence[Any], settings: Any, key: Any, modules: Mapping[str, ModuleType]
) -> Any:
    function.__globals__.update(modules)
    return helion.Kernel(function, configs=configs, settings=settings, key=key)
