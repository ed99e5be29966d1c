"""CUDA C++ as text: the kernels that it declares, and a form of it that nvcc can read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile
from pathlib import Path
from typing import TYPE_CHECKING

from xbackend.inputs.text import decoded

if TYPE_CHECKING:
    from tree_sitter import Node

_COMMENT_OR_STRING = re.compile(r'//[^\n]*|/\*.*?\*/|"(?:[^"\\\n]|\\.)*"', re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\r?\n)*.*", re.MULTILINE)
_INCLUDE = re.compile(r'#\s*include\s*"([^"\n]+)"')
_STATEMENT = re.compile(r"([^;{}]*)([;{}]|\Z)")
_NAMESPACE = re.compile(r"\bnamespace\s+([\w:]+)\s*\Z")
_HEAD = re.compile(r"\b(?:template|__global__)\b.*", re.DOTALL)
# A call before another word, as in `BOUNDS(256, 2) void kernel`. The grammar would take it for the function.
_MACRO_CALL = re.compile(
    r"\b(?!decltype\b)\w+\s*\((?:[^()]|\((?:[^()]|\(.*?\))*+\))*+\)(?=\s*(?!requires\b|noexcept\b)\w)"
)
# Syntax nodes that count as one token.
_BRACKETED = ("parameter_list", "template_parameter_list", "template_argument_list")


@dataclass(frozen=True)
class Declaration:
    """The head of a `__global__` function."""

    name: str
    namespaces: tuple[str, ...]
    # Each parameter's name, which may be empty.
    parameters: tuple[str, ...]
    # The type that each parameter points to. Empty if it is no pointer.
    pointees: tuple[str, ...]
    # Each template parameter's name and default, either of which may be empty.
    template: tuple[tuple[str, str], ...]


def source_text(path: Path) -> str:
    return decoded(path.read_bytes()) or ""


def without_comments(text: str) -> str:
    return _COMMENT_OR_STRING.sub(lambda found: found[0] if found[0][0] == '"' else " ", text)


def declarations(source: str) -> Iterator[Declaration]:
    """The `__global__` functions, from every branch of an `#if`. Macros are not expanded."""
    for head, _, namespaces in _statements(source):
        if "__global__" in head and (kernel := _HEAD.search(head)):
            yield from _parsed(kernel[0], namespaces)


def parameter_names(source: str, kernel: str) -> list[str]:
    """The parameters' names in this kernel's definition; none if it has several, or is defined elsewhere."""
    own_head = re.compile(rf"\b{re.escape(kernel)}\s*\(.*", re.DOTALL)
    heads = filter(None, (own_head.search(head) for head, end, _ in _statements(source) if end == "{"))
    lists = {each.parameters for head in heads for each in _parsed(f"void {head[0]}")}
    return list(lists.pop()) if len(lists) == 1 else []


def _statements(source: str) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Each stretch of code up to a `;` or a brace, that mark, and the namespaces around it.

    The parser gets them singly: in a whole file, one unknown macro can derail it for many declarations.
    """
    scopes: list[str] = []
    for text, end in _STATEMENT.findall(_DIRECTIVE.sub("", _COMMENT_OR_STRING.sub(" ", source))):
        yield text, end, tuple(filter(None, scopes))
        if end == "{":
            scopes.append("".join(_NAMESPACE.findall(text)))
        elif end == "}":
            del scopes[-1:]


def _parsed(head: str, namespaces: tuple[str, ...] = ()) -> Iterator[Declaration]:
    """The function that this head declares, if any."""
    from tree_sitter import Language, Parser
    from tree_sitter_cuda import language

    code = _MACRO_CALL.sub(" ", head).encode(errors="replace") + b"{}"
    tokens = list(_tokens([Parser(Language(language())).parse(code).root_node]))
    template = next((_items(each) for each in tokens if each.type == "template_parameter_list"), [])
    for name, following in pairwise(tokens):
        if following.type == "parameter_list" and name.type == "identifier":
            parameters = _items(following)
            yield Declaration(
                _text(name),
                namespaces,
                tuple(map(_name, parameters)),
                tuple(map(_pointee, parameters)),
                tuple((_name(each), _default(each, code)) for each in template),
            )


def _tokens(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        if node.children and node.type not in _BRACKETED:
            yield from _tokens(node.children)
        elif not node.is_missing:
            yield node


def _items(bracketed: Node) -> list[list[Node]]:
    """The tokens of each comma-separated item."""
    groups = groupby(bracketed.children[1:-1], lambda node: node.type == ",")
    return [list(_tokens(nodes)) for is_comma, nodes in groups if not is_comma]


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _name(parameter: list[Node]) -> str:
    """The last identifier before any default or array size. Earlier ones are macros."""
    names = [
        _text(each)
        for each in takewhile(lambda token: token.type not in ("=", "["), parameter)
        if each.type == "identifier"
        or (each.type == "type_identifier" and each.parent and "type_parameter" in each.parent.type)
    ]
    return names[-1] if names else ""


def _pointee(parameter: list[Node]) -> str:
    words = [word for word in map(_text, parameter) if word not in ("const", "volatile")]
    return words[words.index("*") - 1] if "*" in words else ""


def _default(parameter: list[Node], code: bytes) -> str:
    start = next((each.end_byte for each in parameter if each.type == "="), None)
    return code[start : parameter[-1].end_byte].decode().strip() if start else ""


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
    """The text of each UTF-16 file among the source and the files that it includes."""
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
