"""A user's own CuTe DSL functions. They are callables, so `inspect` follows their launches."""

import inspect
import re
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from cutlass import cute

from xbackend.frontends.cute import is_decorated
from xbackend.frontends.cute.private import PRIVATE, decoration_of, original_code
from xbackend.toolchain.user_code import is_users


def fault_of(error: BaseException) -> tuple[str, str, int] | None:
    """The message, file and line of a compile error."""
    if not isinstance(error, PRIVATE.get("Error")) or not (error.filename and error.line):
        return None
    return " ".join(str(error.message).split()), error.filename, error.line


def reduce(value: Any) -> tuple[Any, ...] | None:
    """Pickle a decorated function as it was written. Its first call rewrites it."""
    if not is_decorated(value) or not is_users((function := value.__wrapped__).__code__.co_filename):
        return None
    code = original_code(function)
    plain = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, function.__closure__
    )
    plain.__kwdefaults__, plain.__annotations__ = function.__kwdefaults__, function.__annotations__
    plain.__module__ = function.__module__
    # The rewriting evaluates its decorators and annotations again, which its code does not name.
    words = set(re.findall(r"\w+", inspect.getsource(code))) - {function.__name__, *code.co_names}
    names = {
        name: each
        for name, each in function.__globals__.items()
        if name in words and (inspect.ismodule(each) or inspect.isclass(each))
    }
    return _rebuild, (plain, *decoration_of(function), names)


def _rebuild(function: Any, kind: str, preprocess: bool, names: Mapping[str, Any]) -> Any:
    function.__globals__.update(names)
    return getattr(cute, kind)(function, preprocess=preprocess)
