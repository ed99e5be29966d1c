"""Read a dump, a binary or a log."""

import math
import os
import re
from dataclasses import replace

from xbackend.api.pages import check_page, save_page, shared_name
from xbackend.errors import UsageError, unknown_choice
from xbackend.inputs.arguments import require_a_fit
from xbackend.inputs.files import Input, open_input
from xbackend.inputs.query import Found, Query, read_function
from xbackend.isa.instruction import Function, Language
from xbackend.isa.resources import Usage, without_reserved
from xbackend.model.arch import arch_number
from xbackend.model.code.intent import Intent, parse_chains
from xbackend.model.code.kernel import Analysis
from xbackend.model.code.names import short_name
from xbackend.model.code.occupancy import occupancy
from xbackend.model.code.profile import Profile
from xbackend.model.given import Arguments, Block, arguments_of, block_of
from xbackend.pipeline.files import read_all
from xbackend.toolchain.demangle import demangle

_NAMES_LISTED = 12


def intent_of(expect: str | None, step: int = 1, trips: int | None = None) -> Intent | None:
    return None if expect is None else Intent(loops=(parse_chains(expect, step, trips),))


def analyze(
    file: str | os.PathLike[str],
    *,
    expect: str | None = None,
    kernel: str | None = None,
    arch: str | None = None,
    step: int = 1,
    trips: int | None = None,
    frontend: str | None = None,
    listing: bool = False,
    jobs: int | None = None,
    block: Block | None = None,
    args: Arguments = (),
    html: str | os.PathLike[str] | None = None,
) -> Analysis:
    """The shape and hazards of each kernel in `file`, or in standard input for "-".

    `kernel` is a whole name or a part of one. `expect` grades each kernel, as in `FFMA:8x16`; `step` and
    `trips` say what the source adds to its loop counter, and how often a fully unrolled loop ran.
    `frontend` picks the remedies. `listing` adds every instruction, with its control code.
    `jobs` is the most processes that share a large listing. `block` is a launch's, as in `(32, 8)`, and
    shapes the warp and the occupancy. `args` are its arguments, as in `["float32:4096", 7]` or `{2: 7}`.
    A CSV page of Nsight Compute gives `profiles`. `html` also writes a page to that file.
    """
    if jobs is not None and jobs < 1:
        raise UsageError("jobs must be at least 1")
    check_page(html)
    query = Query(
        intent_of(expect, step, trips),
        kernel,
        arch,
        frontend,
        listing,
        html is not None,
        block_of(block),
        arguments_of(args),
    )
    source, found = _read(file, query, jobs)
    profiles = _profiles(source, kernel)
    only_counters = not source.seen and source.launches and expect is None
    found = [] if only_counters else _selected(source, found, query)
    readings = tuple(each.reading for each in found)
    if block and readings and not any(each.occupancy or each.shape.instructions for each in readings):
        raise UsageError(
            "occupancy needs a register count and a supported architecture, and this input lacks one; "
            "give a cubin or the log of `ptxas -v`, or leave the block out"
        )
    analysis = Analysis(source.kind, readings, profiles)
    if html is not None:
        from xbackend.report.page import render_analysis

        codes = [[code for code in (each.ptx_code, each.code) if code] for each in found]
        save_page(html, render_analysis(shared_name(file), analysis, codes))
    return analysis


def _profiles(source: Input, kernel: str | None) -> tuple[Profile, ...]:
    from xbackend.analysis.timing.counters import profile_of

    launches = [each for each in source.launches if (kernel or "") in each.kernel]
    if source.launches and not (launches or source.seen):
        raise unknown_choice(
            "kernel", kernel, dict.fromkeys(short_name(each.kernel) for each in source.launches)
        )
    return tuple(profile_of(each.kernel, each.values) for each in launches)


def _with_occupancy(found: Found, query: Query) -> Found:
    """A file knows only of static shared memory."""
    reading, used = found.reading, found.reading.resources
    arch, threads = reading.arch or query.arch, math.prod(query.block)
    held = occupancy(arch, threads, used.registers, used.shared_bytes, reading.shape.barriers)
    return replace(found, reading=replace(reading, occupancy=held))


def read_file(file: str | os.PathLike[str], query: Query) -> list[Found]:
    return _selected(*_read(file, query, None), query)


def _read(file: str | os.PathLike[str], query: Query, jobs: int | None) -> tuple[Input, list[Found]]:
    with open_input(file, query.may_want, query.arch) as source:
        return source, _with_resources(_with_ptx_attached(read_all(source, query, jobs)), source, query)


def _selected(source: Input, found: list[Found], query: Query) -> list[Found]:
    if source.launches and not source.seen:
        raise UsageError(f"an {source.kind} holds counters and no code; export it with --page source")
    if not found:
        found = [
            _with_usage(
                read_function(
                    Function(usage.name, usage.arch, Language.SASS, (), {}),
                    usage.resources,
                    source.kind,
                    query,
                ),
                usage,
                query,
            )
            for usage in source.usages
            if query.may_want(usage.name, usage.arch)
        ]
    names = demangle(each.reading.name for each in found)
    found = [
        replace(each, reading=replace(each.reading, demangled=names[each.reading.name])) for each in found
    ]
    if selected := _select([each for each in found if query.has_arch(each.reading.arch)], query.kernel):
        require_a_fit((each.reading.demangled, each.misfit) for each in selected)
        return [_with_occupancy(each, query) for each in selected] if query.block else selected
    raise _nothing_selected(source, query)


def _with_ptx_attached(found: list[Found]) -> list[Found]:
    """PTX whose machine code is also there belongs to that kernel, and tells which stage changed it."""
    from xbackend.analysis.grades.grade import blame

    assembled = {each.reading.name for each in found if each.reading.shape.language is Language.SASS}
    ptx: dict[str, list[Found]] = {}
    for each in found:
        if each.reading.shape.language is Language.PTX:
            ptx.setdefault(each.reading.name, []).append(each)
    joined = []
    for each in found:
        reading = each.reading
        if reading.shape.language is Language.PTX:
            joined += [] if reading.name in assembled else [each]
            continue
        same_arch = (source for source in ptx.get(reading.name, ()) if source.reading.arch == reading.arch)
        if source := next(same_arch, None):
            before = source.reading
            verdict = reading.verdict and before.verdict and blame(reading.verdict, before.verdict)
            reading = replace(reading, ptx_shape=before.shape, verdict=verdict)
        joined.append(replace(each, reading=reading, ptx_code=source.code if source else None))
    return joined


def _with_resources(found: list[Found], source: Input, query: Query) -> list[Found]:
    reported = {(usage.name, arch_number(usage.arch or "")): usage for usage in source.usages}
    filled = []
    for each in found:
        reading = each.reading
        usage = reported.get((reading.name, arch_number(reading.arch or ""))) or reported.get(
            (reading.name, 0)
        )
        filled.append(_with_usage(each, usage, query) if usage else each)
    return filled


def _with_usage(found: Found, usage: Usage, query: Query) -> Found:
    from xbackend.analysis.hazards import with_ptxas_notes

    reading, used = found.reading, usage.resources
    if usage.counts_reserved:
        used = replace(used, shared_bytes=without_reserved(used.shared_bytes, reading.arch or query.arch))
    reading = replace(
        reading,
        resources=used.filled_from(reading.resources),
        hazards=with_ptxas_notes(reading.hazards, usage, found.frontend),
        ptxas_notes=usage.notes,
    )
    return replace(found, reading=reading)


def _select(found: list[Found], kernel: str | None) -> list[Found]:
    """A whole name wins over a part of one, and a kernel over a device function."""
    if kernel:
        whole = re.compile(rf"(?:^|[ :]){re.escape(kernel)}(?:$|[<(])")
        exact = [
            each for each in found if each.reading.name == kernel or whole.search(each.reading.demangled)
        ]
        found = exact or [
            each for each in found if kernel in each.reading.name or kernel in each.reading.demangled
        ]
    return [each for each in found if each.is_kernel] or found


def _nothing_selected(source: Input, query: Query) -> UsageError:
    names = list(dict.fromkeys(name for name, arch in source.seen if query.has_arch(arch)))
    if not names:
        return unknown_choice("architecture", query.arch, sorted({arch for _, arch in source.seen if arch}))
    listed = [name.partition("(")[0][:80] or name for name in demangle(names[:_NAMES_LISTED]).values()]
    more = [f"and {len(names) - _NAMES_LISTED} more"] if len(names) > _NAMES_LISTED else []
    return unknown_choice("kernel", query.kernel, [*listed, *more])
