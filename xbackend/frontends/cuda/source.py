"""CUDA C++ as text: the kernels that it declares, and a form of it that nvcc can read."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from xbackend.inputs.text import decoded

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"', re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\r?\n)*.*", re.MULTILINE)
_INCLUDE = re.compile(r'#\s*include\s*"([^"\n]+)"')
_SCOPE = re.compile(r"\bnamespace\s+([\w:]+)\s*\{|[{}]")
# Inside round brackets, < and > are comparisons.
_BRACKETS = re.compile(r"<<|<=|>=|->|[()<>,]")
_ATTRIBUTE = re.compile(r"__\w+__|requires|noexcept|decltype|alignas")


@dataclass(frozen=True)
class Declaration:
    """Of a `__global__` function."""

    name: str
    namespaces: tuple[str, ...]
    parameters: tuple[str, ...]
    # Each template parameter's name and default, either of which may be empty.
    template: tuple[tuple[str, str], ...]


def source_text(path: Path) -> str:
    return decoded(path.read_bytes()) or ""


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda found: found[0] if found[0][0] == '"' else " ", text)


def declarations(source: str) -> Iterator[Declaration]:
    text = _DIRECTIVE.sub("", _COMMENT_OR_STRING.sub(" ", source))
    for found in re.finditer(r"\b__global__\b", text):
        start = max(text.rfind(mark, 0, found.start()) for mark in ";{}") + 1
        rest = re.split(r"[;{]", text[found.end() :], maxsplit=1)[0]
        calls = [each for each in _calls(rest) if not _ATTRIBUTE.fullmatch(each[0])]
        if not calls:
            continue
        # Whatever else takes brackets before the kernel's name is a macro.
        name, parameters = calls[-1]
        header = re.search(r"\btemplate\s*<", text[start : found.start()])
        template = _items(text[start + header.end() : found.start()]) if header else ()
        yield Declaration(name, _namespaces(text[:start]), parameters, tuple(map(_named, template)))


def _calls(text: str) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each outermost `name(items)`."""
    depth = 0
    for found in re.finditer(r"(\w*)\s*\(|\)", text):
        if not depth and found[1]:
            yield found[1], _items(text[found.end() :])
        depth += -1 if found[0] == ")" else 1


def _items(text: str) -> tuple[str, ...]:
    """The comma-separated items, up to the bracket that closes the one before this text."""
    items, start, opened = [], 0, list[str]()
    for found in _BRACKETS.finditer(text):
        mark = found[0]
        if not opened and mark in (",", ")", ">"):
            items.append(text[start : found.start()].strip())
            start = found.end()
            if mark != ",":
                break
        elif mark == "(" or (mark == "<" and "(" not in opened):
            opened.append(mark)
        elif mark == ")" or (mark == ">" and "(" not in opened):
            opened.pop()
    return tuple(filter(None, items))


def _named(parameter: str) -> tuple[str, str]:
    left, default = [*re.split(r"(?<![=!<>])=(?!=)", parameter, maxsplit=1), ""][:2]
    name = re.search(r"[\w>*&.]\s*\b(?<!\w)(\w+)\s*$", left)
    return name[1] if name else "", default.strip()


def _namespaces(before: str) -> tuple[str, ...]:
    """Those that are still open at the end of this text."""
    scopes: list[str] = []
    for found in _SCOPE.finditer(before):
        scopes[:] = scopes[:-1] if found[0] == "}" else [*scopes, found[1] or ""]
    return tuple(filter(None, scopes))


def link_source(source: Path, folder: Path) -> None:
    """Make `folder/source` stand for the source's own folder, whose name a shell might read as syntax.

    nvcc cannot read UTF-16. If the file or one that it includes is so, it gets a mirror with UTF-8 copies.
    """
    wide, home = _wide_files(source), source.parent
    if wide:
        mirror = folder / "mirror"
        ancestors = {each for path in (source, *wide) for each in path.parents}
        for ancestor in sorted(ancestors):
            _below(mirror, ancestor).mkdir()
            for entry in (
                set(ancestor.iterdir() if os.access(ancestor, os.R_OK) else ()) - ancestors - set(wide)
            ):
                _below(mirror, entry).symlink_to(entry)
        for path, text in wide.items():
            _below(mirror, path).write_text(text, encoding="utf-8")
        home = _below(mirror, home)
    (folder / "source").symlink_to(home)


def _below(mirror: Path, path: Path) -> Path:
    return mirror / path.relative_to(path.anchor)


def _wide_files(source: Path) -> dict[Path, str]:
    wide, seen, pending = {}, set(), [source]
    while pending:
        path = Path(os.path.normpath(pending.pop()))
        if path not in seen and path.is_file() and os.access(path, os.R_OK):
            seen.add(path)
            content = path.read_bytes()
            if b"\0" in content and (text := decoded(content)):
                wide[path] = text
            text = wide.get(path) or content.decode(errors="replace")
            pending += (path.parent / name for name in _INCLUDE.findall(text))
    return wide
