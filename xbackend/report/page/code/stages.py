"""A kernel's source, PTX and SASS in the page. Equal text is analysed and embedded once."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from xbackend.analysis.code import Code, study
from xbackend.errors import UsageError
from xbackend.isa.instruction import Language
from xbackend.isa.ptx.parse import parse_ptx
from xbackend.isa.sass.parse import parse_sass
from xbackend.model.code.intent import Chains, parse_chains
from xbackend.model.code.kernel import KernelReading
from xbackend.report.page.blocks import Data
from xbackend.report.page.code.listing import listing_data
from xbackend.report.page.code.sources import Source, callers_in, highlighted, matching_source
from xbackend.report.page.document import Document

_GENERATED = "generated.py"


@dataclass(frozen=True)
class _Listing:
    payload: str
    # The source files that it names.
    files: tuple[str, ...]


@dataclass(frozen=True)
class Shown:
    """What the code viewer has of a kernel. That may be its source alone, or nothing."""

    payload: str | None = None
    has_instructions: bool = False


class Stages:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._listings: dict[tuple[bytes, str, tuple[Chains, ...]], _Listing | None] = {}
        self._sources: dict[Source, str] = {}

    def of_texts(
        self,
        kernel: KernelReading,
        texts: Mapping[str, str],
        sources: Sequence[Source],
        quoted: Mapping[str, str],
    ) -> Shown:
        """`texts` are by stage, and the main source comes first."""
        listings = {
            language: listing
            for language in (Language.PTX, Language.SASS)
            if language in texts and (listing := self._parsed(language, texts[language], kernel))
        }
        generated = [(_GENERATED, texts["generated"])] if "generated" in texts else []
        return self._kernel(kernel, listings, [*generated, *sources], quoted)

    def of_code(self, kernel: KernelReading, codes: Iterable[Code]) -> Shown:
        listings = {
            code.function.language: self._listing(code, _wishes(kernel), {})
            for code in codes
            if code.function.instructions
        }
        return self._kernel(kernel, listings, (), {})

    def of_source(self, source: Source) -> str:
        """For a cell that has no machine code."""
        return self._document.embed({"sources": [self._main_source(*source)], "marks": []})

    def _parsed(self, language: Language, text: str, kernel: KernelReading) -> _Listing | None:
        wishes = _wishes(kernel)
        key = (hashlib.sha256(text.encode(errors="replace")).digest(), kernel.name, wishes)
        if key not in self._listings:
            is_ptx = language is Language.PTX
            functions = parse_ptx(text) if is_ptx else parse_sass(text.splitlines())
            own = next((each for each in functions if each.name == kernel.name and each.instructions), None)
            callers = callers_in(text) if is_ptx else {}
            self._listings[key] = self._listing(study(own), wishes, callers) if own else None
        return self._listings[key]

    def _listing(self, code: Code, wishes: Sequence[Chains], callers: Mapping[str, list[str]]) -> _Listing:
        data = listing_data(code, wishes, callers)
        files = dict.fromkeys(place.rpartition(":")[0] for frames in data["places"] for place in frames)
        return _Listing(self._document.embed(data), tuple(files))

    def _kernel(
        self,
        kernel: KernelReading,
        listings: Mapping[Language, _Listing],
        sources: Sequence[Source],
        quoted: Mapping[str, str],
    ) -> Shown:
        named = [name for each in reversed(list(listings.values())) for name in each.files]
        files = list(self._files(named, sources, quoted))
        if not (listings or files):
            return Shown()
        marks = [
            [site.address, f"{hazard.rule}: {hazard.message}"]
            for hazard in kernel.hazards
            for site in hazard.sites
        ]
        payloads = {language.value: listing.payload for language, listing in listings.items()}
        data = {**payloads, "sources": files, "marks": marks, "marked": kernel.shape.language.value}
        return Shown(self._document.embed(data), bool(listings))

    def _files(
        self, named: list[str], sources: Sequence[Source], quoted: Mapping[str, str]
    ) -> Iterator[Data]:
        """Whole if it is kept, and otherwise its quoted lines. Code that names none has the main one."""
        excerpts: dict[str, dict[int, str]] = {}
        for place, text in quoted.items():
            name, _, number = place.rpartition(":")
            if number.isdecimal():
                excerpts.setdefault(name, {})[int(number)] = text
        if not named and sources:
            yield self._main_source(*sources[0])
            return
        own_names = {name: PurePosixPath(name).name for name in named}
        kept = [
            name for path, _ in sources for name in own_names if own_names[name] == PurePosixPath(path).name
        ]
        for name in dict.fromkeys([*kept, *excerpts]):
            lines = dict(sorted(excerpts.get(name, {}).items()))
            if (whole := matching_source(name, sources, lines)) is not None:
                yield self._source(name, whole)
            elif lines:
                yield {**self._source(name, "\n".join(lines.values())), "numbers": list(lines)}

    def _main_source(self, path: str, text: str) -> Data:
        return self._source(PurePosixPath(path).name, text)

    def _source(self, name: str, text: str) -> Data:
        if (name, text) not in self._sources:
            self._sources[name, text] = self._document.embed(highlighted(name, text))
        return {"name": name, "payload": self._sources[name, text]}


def _wishes(kernel: KernelReading) -> tuple[Chains, ...]:
    """A verdict keeps its intent as text, in which the chains stand among other wishes."""
    found = []
    for wish in kernel.verdict.intent.split(", ") if kernel.verdict else ():
        with suppress(UsageError):
            found.append(parse_chains(wish))
    return tuple(found)
