"""A function and its inputs, as the command line names them."""

import ast
import itertools
import math
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from xbackend.errors import UsageError, unknown_choice
from xbackend.model.launch import ITEM_BYTES

_DTYPES = (*ITEM_BYTES, "bool")
_TENSOR = re.compile(r"(\w+):((?:\d{1,12}(?:x\d{1,12})*)?)(?::([1-9]\d{0,17}))?")
_FORMS = "write DTYPE:SIZE, as in float32:4096x4096; int64:8x128:500 for values below 500; or a number"
_MOST_ELEMENTS = 1 << 40


def split_target(target: str) -> tuple[Path, str]:
    file, _, name = target.rpartition(":")
    if not file or not all(part.isidentifier() for part in name.split(".")):
        raise UsageError(f"cannot read {target!r}; write FILE.py:NAME, as in model.py:forward")
    if not Path(file).is_file():
        raise UsageError(f"there is no file {file}")
    return Path(file), name


def load_target(target: str) -> Any:
    """The object that `FILE.py:NAME` names. The file runs as a module, without its `__main__` block."""
    file, name = split_target(target)
    packages = list(
        itertools.takewhile(lambda folder: (folder / "__init__.py").exists(), file.resolve().parents)
    )
    sys.path[:0] = [str(file.resolve().parent), *(str(outermost.parent) for outermost in packages[-1:])]
    package = ".".join(folder.name for folder in reversed(packages))
    own_name = f"{package}.{file.stem}".lstrip(".")
    module = ModuleType(f"{own_name}_" if own_name in sys.modules else own_name)
    module.__file__, module.__package__ = str(file.resolve()), package
    sys.modules[module.__name__] = module
    exec(compile(file.read_bytes(), module.__file__, "exec"), vars(module))
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            own = [key for key, value in vars(found).items() if callable(value) and not key.startswith("_")]
            raise unknown_choice(f"name in {file.name}:", part, own)
        found = getattr(found, part)
    return found


def parse_input(text: str) -> tuple[str, tuple[int, ...], int] | int | float:
    """A number, or a tensor's dtype, its shape, and the bound on its values if they are integers."""
    if found := _TENSOR.fullmatch(text.strip()):
        if found[1] not in _DTYPES:
            raise unknown_choice("dtype", found[1], _DTYPES)
        shape = tuple(map(int, filter(None, found[2].split("x"))))
        if math.prod(shape) > _MOST_ELEMENTS or (found[3] and "float" in found[1]):
            raise UsageError(f"cannot make the input {text!r}; {_FORMS}")
        return found[1], shape, int(found[3] or 2)
    try:
        number = ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        number = None
    if not isinstance(number, int | float):
        raise UsageError(f"cannot read the input {text!r}; {_FORMS}")
    return number


def make_input(text: str, device: str) -> Any:
    """The number or tensor that `text` describes, with normal floats or uniform integers."""
    import torch

    if not isinstance(parsed := parse_input(text), tuple):
        return parsed
    dtype, shape, bound = getattr(torch, parsed[0]), parsed[1], parsed[2]
    if dtype.is_floating_point:
        return torch.randn(shape, dtype=dtype, device=device)
    return torch.randint(bound, shape, device=device).to(dtype)
