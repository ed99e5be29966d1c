"""The instruction words inside a cubin."""

import hashlib
import struct

from xbackend.errors import UsageError

_TEXT_PREFIX = ".text."


def code_sections(cubin: bytes) -> dict[str, bytes]:
    """Each function's machine code, by its mangled name."""
    try:
        (table_offset,) = struct.unpack_from("<Q", cubin, 0x28)
        entry_size, count, names_index = struct.unpack_from("<HHH", cubin, 0x3A)
        headers = [struct.unpack_from("<I20xQQ", cubin, table_offset + i * entry_size) for i in range(count)]
        names_offset = headers[names_index][1]
        sections = {}
        for name_offset, offset, size in headers:
            start = names_offset + name_offset
            name = cubin[start : cubin.index(0, start)].decode(errors="replace")
            if name.startswith(_TEXT_PREFIX):
                sections[name.removeprefix(_TEXT_PREFIX)] = cubin[offset : offset + size]
    except (struct.error, IndexError, ValueError, OverflowError) as error:
        raise UsageError("the cubin is damaged or cut short; build it again") from error
    return sections


def code_sha256(cubin: bytes, kernel: str) -> str:
    """Hash instruction words alone: whole cubins vary with paths, file times and symbol counters."""
    return hashlib.sha256(code_sections(cubin)[kernel]).hexdigest()
