"""Split PTX text into functions."""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from xbackend.isa.instruction import FRAGMENT, Function, Instruction, KernelParameter, Language, Transfer
from xbackend.isa.ptx.inline_lines import without_inner_marks
from xbackend.isa.ptx.operation import decode
from xbackend.isa.source_files import file_names

_COMMENT_OR_STRING = re.compile(r'"[^"\n]{0,4096}"|//[^\n]*|/\*.*?(?:\*/|\Z)', re.DOTALL)
_FILE = re.compile(r'\.file[ \t]+(\d{1,9})[ \t]+"([^"\n]*)"')
_TARGET = re.compile(r"\.target[ \t]+(sm_\d{2,3}[af]?)")
_HEADER = re.compile(
    r"\.(entry|func)\s*+(?:\.attribute\([^)]{0,200}\)+\s*+)?(?:\([^)]{0,4096}\)\s*+)?([\w$]+)"
)
_PARAMETER = re.compile(
    r"\.param\b[^,)]{0,200}?\.[bsuf](\d{1,3})\b[^,)]{0,200}?\s([\w$]+)(?:\[(\d{1,9})\])?\s*+[,)]"
)
_BODY_OR_END = re.compile(r"[{;]")
_TOKEN = re.compile(
    r"\s*+(?:(?P<brace>[{}])|\.loc[ \t]+(?P<file>\d{1,9})[ \t]+(?P<line>\d{1,9})[^\n]*"
    r"|(?P<label>[\w$]++)[ \t]*+:(?!:)|(?P<statement>[^;]*+)(?P<end>;|\Z))"
)
_DECLARATION = re.compile(r"\.reg ?(?:\.v\d ?)?\.(\w+) (.+)")
_WIDE_TYPES = ("b64", "u64", "s64", "f64")
# Far beyond real code; it keeps name lookup linear on hostile input.
_MAX_NESTING = 32
# Frontends number their registers with these prefixes; a fragment comes without declarations.
_USUAL_REGISTER = re.compile(r"%(rd|fd|r|f|p|rs|h|hh)\d+")


@dataclass
class _Scope:
    """A `{ }` block. Inline assembly repeats its register and label names in each one."""

    number: int
    wide: dict[str, bool] = field(default_factory=dict)
    labels: dict[str, int] = field(default_factory=dict)


def parse_ptx(text: str, line: int = 1) -> Iterator[Function]:
    """Yield the functions in PTX text. `line` is the number of the text's first line in its file."""
    text = _COMMENT_OR_STRING.sub(_blank_comment, without_inner_marks(text.replace("\0", ""), "\n"))
    # A dump of several modules numbers its files anew in each.
    starts = [0, *(target.start() for target in _TARGET.finditer(text))]
    for start, end in zip(starts, [*starts[1:], len(text)], strict=True):
        module = text[start:end]
        is_fragment = len(starts) == 1 and not _HEADER.search(module)
        functions = _functions(f".entry _ {{{module}}}" if is_fragment else module, line, is_fragment)
        yield from (function for function in functions if not is_fragment or function.looks_like_code)
        line += module.count("\n")


def _blank_comment(found: re.Match[str]) -> str:
    return found[0] if found[0].startswith('"') else "\n" * found[0].count("\n")


def _functions(module: str, line: int, is_fragment: bool) -> Iterator[Function]:
    target = _TARGET.match(module)
    paths = dict(_FILE.findall(module))
    names = file_names(paths.values())
    files = {number: names[path] for number, path in paths.items()}
    position = 0
    while header := _HEADER.search(module, position):
        opening = _BODY_OR_END.search(module, header.end())
        start = opening.end() if opening else len(module)
        line += module.count("\n", position, start)
        position = start
        if opening and opening[0] == ";":
            continue  # only a prototype
        body = _Body(files, line)
        position = body.read(module, start)
        line = body.line
        yield Function(
            name=FRAGMENT if is_fragment else header[2],
            arch=target[1] if target else None,
            language=Language.PTX,
            instructions=body.resolved_instructions(),
            labels=body.labels(),
            unparsed=tuple(body.unparsed),
            truncated=bool(body.open_scopes) and not is_fragment,
            is_kernel=header[1] == "entry",
            parameters=tuple(
                KernelParameter(int(bits) // 8 * int(length or 1), name=name)
                for bits, name, length in _PARAMETER.findall(module, header.end(), start)
            ),
        )


class _Body:
    def __init__(self, files: dict[str, str], line: int) -> None:
        self.files = files
        self.line = line
        self.open_scopes = [_Scope(0)]
        self.scopes = list(self.open_scopes)
        self.instructions: list[Instruction] = []
        self.branch_scopes: dict[int, list[_Scope]] = {}
        self.jump_tables: dict[str, tuple[str, ...]] = {}
        self.unparsed: list[str] = []
        self.source: str | None = None
        self.last_label = ""

    def read(self, text: str, position: int) -> int:
        """Read up to the closing brace, and return the position after it."""
        while self.open_scopes and position < len(text) and (token := _TOKEN.match(text, position)):
            self.line += text.count("\n", position, token.end())
            position = token.end()
            if token["brace"] == "{":
                self.scopes.append(_Scope(len(self.scopes)))
                self.open_scopes.append(self.scopes[-1])
            elif token["brace"]:
                self.open_scopes.pop()
            elif token["file"]:
                known = token["line"] != "0" and token["file"] in self.files
                self.source = sys.intern(f"{self.files[token['file']]}:{token['line']}") if known else None
            elif token["label"]:
                self.last_label = token["label"]
                self.open_scopes[-1].labels[token["label"]] = len(self.instructions)
            elif token["end"]:
                self._statement(" ".join(token["statement"].split()))
        return position

    def _statement(self, text: str) -> None:
        if declaration := _DECLARATION.fullmatch(text):
            for name in declaration[2].replace(" ", "").split(","):
                self.open_scopes[-1].wide[name.partition("<")[0]] = declaration[1] in _WIDE_TYPES
        elif text.startswith(".branchtargets"):
            self.jump_tables[self.last_label] = tuple(text.replace(",", " ").split()[1:])
        elif text and not text.startswith("."):
            op = decode(text, self._resolve)
            if op is None:
                self.unparsed.append(text)
                return
            if op.targets:
                self.branch_scopes[len(self.instructions)] = self.open_scopes[-_MAX_NESTING:]
            self.instructions.append(Instruction(self.line, op, self.source))

    def _resolve(self, name: str) -> tuple[str, ...]:
        stem = name.rstrip("0123456789")
        for scope in reversed(self.open_scopes[-_MAX_NESTING:]):
            wide = scope.wide.get(name, scope.wide.get(stem))
            if wide is not None:
                name = _scoped(name, scope)
                break
        else:
            if not _USUAL_REGISTER.fullmatch(name):
                return ()
            wide = stem in ("%rd", "%fd")
        # Halves let a pair of floats be followed through a 64-bit register.
        return (name, f"{name}.hi") if wide else (name,)

    def labels(self) -> dict[str, int]:
        return {_scoped(name, scope): index for scope in self.scopes for name, index in scope.labels.items()}

    def resolved_instructions(self) -> tuple[Instruction, ...]:
        instructions = list(self.instructions)
        for index, scopes in self.branch_scopes.items():
            op = instructions[index].op
            names = (
                self.jump_tables.get(op.targets[0], ()) if op.transfer is Transfer.INDIRECT else op.targets
            )
            targets = tuple(
                next((_scoped(name, scope) for scope in reversed(scopes) if name in scope.labels), name)
                for name in names
            )
            instructions[index] = instructions[index]._replace(op=op._replace(targets=targets))
        return tuple(instructions)


def _scoped(name: str, scope: _Scope) -> str:
    return f"{name}#{scope.number}" if scope.number else name
