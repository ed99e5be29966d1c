"""The source that is stored with a callable: its own definition and those of its kernels."""

import ast
import inspect
import tempfile
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from xbackend.model.code.kernel import Kernel
from xbackend.pipeline.store import Store
from xbackend.toolchain.user_code import is_users


def keep_definitions(function: Any, artifacts: Iterable[Kernel], store: Store) -> tuple[str, ...]:
    """Store the source of the function and of its kernels, and return the stored file's name.

    The rest of the user's file or notebook cell may hold secrets, so it is left blank.
    """
    try:
        defined = inspect.unwrap(function)
        defined = defined if inspect.isroutine(defined) else getattr(defined, "func", type(defined))
        file, lines = inspect.getfile(defined), inspect.findsource(defined)[0]
        own, first = inspect.getsourcelines(defined)
        functions = [
            node for node in ast.walk(ast.parse("".join(lines))) if isinstance(node, ast.FunctionDef)
        ]
    except (OSError, SyntaxError, TypeError, ValueError):
        return ()
    if not is_users(file):
        return ()
    kept = set(range(first, first + len(own)))
    spans = [
        range(min([node.lineno, *(each.lineno for each in node.decorator_list)]), (node.end_lineno or 0) + 1)
        for node in functions
    ]
    for name, _, number in (place.rpartition(":") for each in artifacts for place in each.quoted_lines):
        if PurePosixPath(name).name == Path(file).name:
            around = sorted((span for span in spans if int(number) in span), key=len)
            kept.update(*around[:1])
    text = "".join(line if number in kept else "\n" for number, line in enumerate(lines, 1))
    with tempfile.TemporaryDirectory(prefix="xbackend-") as folder:
        copy = Path(folder, Path(file).name if file.endswith(".py") else "cell.py")
        copy.write_text(text.rstrip() + "\n", encoding="utf-8")
        return (store.keep_source(copy),)
