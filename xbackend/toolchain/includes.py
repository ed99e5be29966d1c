"""The files that a source pulls in, found without running it."""

import ast
import re
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from xbackend.toolchain.tools import package_folders

_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*(?:["<]([^">\n]+)[">]|(\w))', re.MULTILINE)
_OWN_PACKAGE = "xbackend"


def with_includes(*sources: Path) -> list[Path]:
    """The sources, then all that they include or import. Installed packages and system headers are
    left out: their versions stand for them."""
    found = dict.fromkeys(source.resolve() for source in sources if source.is_file())
    pending = list(found)
    while pending:
        path = pending.pop(0)
        for candidate in _imports(path) if path.suffix == ".py" else _includes(path):
            if candidate.is_file() and (resolved := candidate.resolve()) not in found:
                found[resolved] = None
                pending.append(resolved)
    return list(found)


def _includes(path: Path) -> Iterator[Path]:
    for name, macro in _INCLUDE.findall(path.read_bytes()):
        if macro:
            # A macro could name any header beside this file.
            yield from sorted(each for each in path.parent.rglob("*") if each.suffix not in (".py", ".pyc"))
        else:
            yield path.parent / name.decode(errors="replace")


def _imports(path: Path) -> Iterator[Path]:
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError):
        return  # importing it will report the fault
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _module_files(alias.name.split("."), None)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(path.parents):
            base = path.parents[node.level - 1] if node.level else None
            for alias in node.names:
                yield from _module_files([*filter(None, (node.module or "").split(".")), alias.name], base)


def _module_files(parts: list[str], base: Path | None) -> Iterator[Path]:
    if base is None and (parts[0] in sys.stdlib_module_names or parts[0] == _OWN_PACKAGE):
        return
    bases = (
        [base]
        if base
        else [folder.parent for folder in package_folders(parts[0]) if not _is_installed(folder)]
    )
    for folder in bases:
        for part in parts:
            yield folder / f"{part}.py"
            folder = folder / part
            yield folder / "__init__.py"


def _is_installed(folder: Path) -> bool:
    return folder.is_relative_to(sysconfig.get_path("purelib")) or folder.parent.name.endswith("-packages")
