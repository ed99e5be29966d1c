"""y[i] = table[indices[i]]. The indices are read once, and the table, which fits in L1, again and again."""

from xbackend.suite import Has, Lacks, Named, Parameter, Probe, Tensor, Variant, Work

from ._elementwise import floats, intent, mapped, size_parameter

# Each hint as SASS spells it, and then as PTX does.
_READ_ONLY = ("CONSTANT", "nc")
_STREAMING = ("EF", "cs", "L1::evict_first")
_SKIP_L1 = ("STRONG", "cg")
_UNHINTED = Lacks(
    "loads with a cache hint", "load", "global", modifiers=(*_READ_ONLY, *_STREAMING, *_SKIP_L1)
)


def _hinted(name: str, summary: str, loads: str, modifiers: tuple[str, ...]) -> Variant:
    wish = Has(loads, "load", "global", modifiers=modifiers)
    return Variant(name, summary, intent=lambda p: intent(must=(wish,)))


def _fill(p: Named, t: Named) -> None:
    t.indices.random_(p.entries)
    t.table.normal_()


PROBE = Probe(
    summary="Cache hints, on a stream of indices and on the small table that they look up",
    parameters=(
        Parameter("entries", 2**15, "floats in the table", minimum=1, maximum=2**30),
        size_parameter(2**25),
    ),
    variants=(
        Variant("default", "no hint"),
        _hinted("read_only", "the table through ld.global.nc", "read-only loads", _READ_ONLY),
        _hinted(
            "streaming",
            "the indices through ld.global.cs, to be evicted first",
            "evict-first loads",
            _STREAMING,
        ),
        _hinted(
            "skip_l1", "the table through ld.global.cg, so from L2 each time", "loads that skip L1", _SKIP_L1
        ),
    ),
    inputs=lambda p: (Tensor("indices", "int32", (p.n,)), *floats("table", p.entries)),
    outputs=lambda p: floats("y", p.n),
    fill=_fill,
    reference=lambda p, t: mapped(t.indices, lambda indices: t.table[indices]),
    intent=lambda p: intent(must=(_UNHINTED,)),
    work=lambda p: Work(bytes_moved=8 * p.n + 4 * min(p.entries, p.n)),
    group="memory",
)
