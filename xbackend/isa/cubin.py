"""What a cubin's ELF tables say about its functions."""

import hashlib
import struct
from dataclasses import dataclass

from xbackend.errors import UsageError
from xbackend.isa.resources import Resources

_TEXT_PREFIX = ".text."
_SYMBOL_BYTES, _FUNCTION_SYMBOL = 24, 2
# Attributes in .nv.info. Those of the sized format hold a symbol's index and a value.
_SIZED_FORMAT, _REGISTER_COUNT, _FRAME_SIZE = 4, 0x2F, 0x11


@dataclass(frozen=True)
class CubinFunction:
    name: str
    symbol_index: int
    code: bytes
    resources: Resources


def arch_of(cubin: bytes) -> str | None:
    """Without the "a" of sm_90a. From version 8 of the format on, the number stands one byte higher."""
    return f"sm_{cubin[0x31] if cubin[8] >= 8 else cubin[0x30]}" if len(cubin) > 0x31 else None


def functions_in(cubin: bytes) -> list[CubinFunction]:
    try:
        return _functions(cubin)
    except (struct.error, LookupError, ValueError, OverflowError) as error:
        raise UsageError("the cubin is damaged or cut short; build or copy it again") from error


def _functions(cubin: bytes) -> list[CubinFunction]:
    def text_at(offset: int) -> str:
        return cubin[offset : cubin.index(0, offset)].decode(errors="replace")

    (table_offset,) = struct.unpack_from("<Q", cubin, 0x28)
    entry_size, count, names_index = struct.unpack_from("<HHH", cubin, 0x3A)
    headers = [struct.unpack_from("<I20xQQ", cubin, table_offset + i * entry_size) for i in range(count)]
    sections = {text_at(headers[names_index][1] + name): (offset, size) for name, offset, size in headers}

    def content(section: str) -> bytes:
        offset, size = sections.get(section, (0, 0))
        return cubin[offset : offset + size]

    attributes = _attributes(content(".nv.info"))
    functions = []
    for index, (name_offset, kind) in enumerate(
        struct.iter_unpack(f"<IB{_SYMBOL_BYTES - 5}x", content(".symtab"))
    ):
        name = text_at(sections[".strtab"][0] + name_offset) if kind & 15 == _FUNCTION_SYMBOL else ""
        if _TEXT_PREFIX + name in sections:
            resources = Resources(
                registers=attributes.get((_REGISTER_COUNT, index)),
                shared_bytes=sections.get(f".nv.shared.{name}", (0, 0))[1],
                stack_bytes=attributes.get((_FRAME_SIZE, index)),
            )
            functions.append(CubinFunction(name, index, content(_TEXT_PREFIX + name), resources))
    return functions


def _attributes(info: bytes) -> dict[tuple[int, int], int]:
    found, offset = {}, 0
    while offset + 4 <= len(info):
        form, attribute, size = struct.unpack_from("<BBH", info, offset)
        if form == _SIZED_FORMAT and size == 8:
            symbol, value = struct.unpack_from("<II", info, offset + 4)
            found[attribute, symbol] = value
        offset += 4 + (size if form == _SIZED_FORMAT else 0)
    return found


def code_sections(cubin: bytes) -> dict[str, bytes]:
    """Each function's machine code, by its mangled name."""
    return {function.name: function.code for function in functions_in(cubin)}


def code_sha256(cubin: bytes, kernel: str) -> str:
    """Hash instruction words alone: whole cubins vary with paths, file times and symbol counters."""
    return hashlib.sha256(code_sections(cubin)[kernel]).hexdigest()
