"""Cubins to SASS text."""

import re
from pathlib import Path

from xbackend.toolchain.tools import find_tool, run_tool

_ENCODING_PADDING = re.compile(r"[ \t]+(/\* 0x)")
_ADDRESS_PADDING = re.compile(r"^ +(/\*[0-9a-f]+\*/) +", re.MULTILINE)


def disassemble(cubin: Path) -> str:
    """All code, with encodings and source lines. nvdisasm's padding, half of its output, is dropped."""
    text = run_tool(find_tool("nvdisasm"), "--print-code", "--print-line-info", "-hex", cubin.resolve())
    return _ADDRESS_PADDING.sub(r"\t\1 ", _ENCODING_PADDING.sub(r"\t\1", text))
