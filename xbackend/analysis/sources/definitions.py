"""A source file as its top-level definitions, without comments and blank lines."""

import ast
import io
import itertools
import os
import re
import tokenize
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

# A name in a file. C++ has one scope for all its files, which is None.
ScopedName = tuple[Path | None, str]
_CPP_SUFFIXES = (".cu", ".cuh", ".h", ".hh", ".hpp", ".inl")
_CPP_TOKEN = re.compile(
    r"(?P<comment>//.*|/\*[\s\S]*?\*/)|(?P<directive>^[ \t]*#(?:\\\n|.)*)"
    r"""|R"(?P<mark>\w*)\([\s\S]*?\)(?P=mark)"|"(?:\\[\s\S]|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\w+|::|\S""",
    re.MULTILINE,
)
_DEPTHS = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}
# What may stand before a bracket at the top level, and is not the name of the definition.
_CPP_WORDS = re.compile(r"__\w+__|alignas|decltype|static_assert|noexcept|const|operator|requires")
_LAYOUT_TOKENS = (tokenize.COMMENT, tokenize.NL, tokenize.NEWLINE, tokenize.INDENT, tokenize.DEDENT)


@dataclass(frozen=True)
class Definition:
    """A function, type or constant. An import is a definition without lines."""

    file: Path
    lines: frozenset[int]
    names: frozenset[ScopedName]
    uses: frozenset[ScopedName]
    strings: tuple[str, ...] = ()


@lru_cache(maxsize=64)
def definitions_in(file: Path, text: str) -> Sequence[Definition]:
    """The definitions of a Python or C++ file. Any other language has none."""
    if file.suffix == ".py":
        return list(_python_definitions(file, text))
    return (
        [_cpp_definition(file, each) for each in _cpp_statements(text)]
        if file.suffix in _CPP_SUFFIXES
        else []
    )


def _python_definitions(file: Path, text: str) -> Iterator[Definition]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return
    tokens = (
        each
        for each in tokenize.generate_tokens(io.StringIO(text).readline)
        if each.type not in _LAYOUT_TOKENS
    )
    code = {line for each in tokens for line in range(each.start[0], each.end[0] + 1)}
    prose = {each.value for each in ast.walk(tree) if isinstance(each, ast.Expr) and _is_text(each.value)}
    code -= {line for each in prose for line in _span(each)}
    imports = [each for each in ast.walk(tree) if isinstance(each, ast.ImportFrom) and each.level]
    modules = {
        each.asname or each.name: _module(file, node, each.name) for node in imports for each in node.names
    }
    for node in imports:
        for each in node.names:
            own, theirs = (file, each.asname or each.name), (_module(file, node), each.name)
            yield Definition(file, frozenset(), frozenset([own]), frozenset([theirs]))
    for statement in (each for each in tree.body if not isinstance(each, ast.Import | ast.ImportFrom)):
        nodes = list(_outside_annotations(statement))
        names = [each for each in nodes if isinstance(each, ast.Name)]
        stored = {each.id for each in names if isinstance(each.ctx, ast.Store)}
        local = {each.arg for each in nodes if isinstance(each, ast.arg)}
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            local |= stored | {each.name for each in nodes[1:] if isinstance(each, ast.FunctionDef)}
            stored = {statement.name}
        uses = {(file, each.id) for each in names if each.id not in local} | {
            (modules[each.value.id], each.attr)
            for each in nodes
            if isinstance(each, ast.Attribute)
            and isinstance(each.value, ast.Name)
            and each.value.id in modules
        }
        yield Definition(
            file,
            frozenset(code.intersection(_span(statement))),
            frozenset((file, name) for name in stored),
            frozenset(uses),
            tuple(
                str(each.value)
                for each in nodes
                if isinstance(each, ast.Constant) and _is_text(each) and each not in prose
            ),
        )


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _outside_annotations(node: ast.AST) -> Iterator[ast.AST]:
    pending = [node]
    while pending:
        yield (node := pending.pop())
        skipped = (getattr(node, "annotation", None), getattr(node, "returns", None))
        pending += (each for each in ast.iter_child_nodes(node) if each not in skipped)


def _span(node: ast.stmt | ast.expr) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or first) + 1)


def _module(file: Path, node: ast.ImportFrom, *more: str) -> Path:
    """The file that a relative import names, or that of a module inside it."""
    parts = (*[os.pardir] * node.level, *(node.module or "").split("."), *more)
    return Path(os.path.normpath(file.joinpath(*parts)) + ".py")


@dataclass(frozen=True)
class _Token:
    text: str
    lines: range


def _cpp_statements(text: str) -> Iterator[list[_Token]]:
    """The tokens of each top-level statement or directive. A namespace's braces do not count."""
    statement: list[_Token] = []
    depth, line, position = 0, 1, 0
    for found in (each for each in _CPP_TOKEN.finditer(text) if not each["comment"]):
        line, position = line + text.count("\n", position, found.start()), found.start()
        token = _Token(found[0].strip(), range(line, line + found[0].count("\n") + 1))
        if found["directive"] and not statement:
            yield [token]
        elif token.text == "{" and not depth and _opens_a_scope(statement):
            statement = []
        elif statement or token.text not in ("}", ";"):
            statement.append(token)
            depth += _DEPTHS.get(token.text, 0)
            if not depth and (token.text == ";" or (token.text == "}" and _is_function(statement))):
                yield statement
                statement = []


def _opens_a_scope(statement: Sequence[_Token]) -> bool:
    words = [each.text for each in statement]
    return "namespace" in words[:2] or words == ["extern", '"C"']


def _is_function(statement: Sequence[_Token]) -> bool:
    return {"=", "struct", "class", "union", "enum"}.isdisjoint(_outermost(statement))


def _outermost(statement: Sequence[_Token]) -> list[str]:
    """The words outside all brackets and template arguments, and each opening bracket."""
    words: list[str] = []
    depth = angles = 0
    for word in (each.text for each in statement):
        if not depth and word in "<>" and {"=", "operator"}.isdisjoint(words):
            angles += 1 if word == "<" else -bool(angles)
        elif not (depth or angles):
            words.append(word)
        depth += _DEPTHS.get(word, 0)
    return words


def _cpp_names(statement: Sequence[_Token]) -> Iterator[str]:
    yield from re.findall(r"^#\s*define\s+(\w+)", statement[0].text)
    words, is_value = _outermost(statement), False
    for word, following in itertools.pairwise(words):
        is_value = word == "=" or (is_value and word != ",")
        if following in "([{=:;," and word.isidentifier() and not (is_value or _CPP_WORDS.fullmatch(word)):
            yield word


def _cpp_definition(file: Path, statement: Sequence[_Token]) -> Definition:
    code = " ".join(each.text for each in statement if not each.text.endswith('"') or each.text[0] == "#")
    return Definition(
        file,
        frozenset(line for each in statement for line in each.lines),
        frozenset((None, name) for name in _cpp_names(statement)),
        frozenset((None, name) for name in re.findall(r"\w+", code)),
        tuple(each.text for each in statement if '"' in each.text),
    )
