"""Read a dump."""

import os
import re
from pathlib import Path

from xbackend.errors import UsageError, unknown_choice
from xbackend.isa.ptx import parse_ptx
from xbackend.isa.sass import parse_sass
from xbackend.isa.text import detect_encoding
from xbackend.model.intent import Intent, parse_chains
from xbackend.model.reading import Analysis, KernelReading

_PTX = re.compile(r"^\s*\.version\s+\d|^\s*(?:\.\w+\s+)?\.entry\s", re.MULTILINE)


def analyze(
    file: str | os.PathLike[str],
    *,
    expect: str | None = None,
    kernel: str | None = None,
    step: int = 1,
    trips: int | None = None,
) -> Analysis:
    """The shape of each kernel whose name holds `kernel`, graded if `expect` is given, as in `FFMA:8x16`."""
    from xbackend.analysis.code import study
    from xbackend.analysis.grade import grade
    from xbackend.analysis.shape import shape_of

    intent = Intent(loops=(parse_chains(expect, step, trips),)) if expect is not None else None
    try:
        content = Path(file).read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from error
    text = content.decode(detect_encoding(content[:4096]) or "ascii", errors="replace")
    kind, parse = ("ptx", parse_ptx) if _PTX.search(text) else ("sass", parse_sass)
    functions = [function for function in parse(text.splitlines(keepends=True)) if function.is_kernel]
    if not functions:
        raise UsageError(f"{file} holds no kernel; give the text of cuobjdump -sass or nvdisasm, or PTX")
    selected = [each for each in functions if each.name == kernel]
    selected = selected or [each for each in functions if (kernel or "") in each.name]
    if not selected:
        raise unknown_choice("kernel", kernel, (function.name for function in functions))
    return Analysis(
        kind,
        tuple(
            KernelReading(
                code.function.name,
                code.function.arch,
                shape_of(code),
                grade(code, intent) if intent else None,
            )
            for code in map(study, selected)
        ),
    )
