"""Start a probe of one's own."""

import os
import re
from pathlib import Path
from string import Template

from xbackend.errors import UsageError
from xbackend.model.frontend import backends

DEFAULT_SUITE = Path("suite")
_PROBE_TEMPLATE = Path(__file__).parents[1] / "suite/template"


def new(name: str, suite: str | os.PathLike[str] = DEFAULT_SUITE) -> list[Path]:
    """Write a working probe with a kernel in each frontend, and return its files. None is overwritten."""
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise UsageError(
            f"cannot call a probe {name!r}; start with a letter, and use up to 64 letters, digits and _"
        )
    templates = {"probes": _PROBE_TEMPLATE} | {
        k: each.template for k, each in backends().items() if each.template
    }
    files = {
        Path(suite, folder, f"{name}.{file.stem}"): Template(file.read_text()).substitute(name=name)
        for folder, template in sorted(templates.items())
        for file in sorted(template.glob("*.txt"))
    }
    if taken := [path for path in files if os.path.lexists(path)]:
        raise UsageError(f"{taken[0]} exists already; choose another name or another suite")
    written: list[Path] = []
    try:
        for path, text in files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("x", encoding="utf-8") as file:
                written.append(path)
                file.write(text)
    except OSError as error:
        for path in written:
            path.unlink()
        raise UsageError(
            f"cannot write to {os.fspath(suite)}: {error.strerror}; choose another suite folder"
        ) from error
    return written
