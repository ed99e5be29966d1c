"""C = A B for row-major matrices, summed in float32. Every kernel is compiled for its sizes."""

from collections.abc import Iterator

from xbackend.suite import (
    Expected,
    Has,
    Intent,
    Lacks,
    Named,
    Parameter,
    PerSM,
    Probe,
    Tensor,
    Tolerance,
    Variant,
    Work,
)

# Every variant's tile divides these, so no kernel tests its bounds.
_MULTIPLES = {"m": 256, "n": 256, "k": 64}
# An element's index then fits in 32 bits.
_LARGEST = 2**14
_CHUNK = 2**24
_DTYPES = ("float32", "float16")


def persistent_grid(p: Named) -> PerSM:
    """A grid for tiles of 128 x 256. Blocks that save no round would only spread the tiles in flight."""
    return PerSM(1, p.m // 128 * (p.n // 256), balanced=True)


def _objection(p: Named) -> str | None:
    for name, multiple in _MULTIPLES.items():
        if (size := getattr(p, name)) % multiple:
            above = size + -size % multiple
            return (
                f"the kernels take whole tiles, so {name} must be a multiple of {multiple}, such as {above}"
            )
    return None


def _inputs(p: Named) -> tuple[Tensor, ...]:
    return Tensor("a", p.dtype, (p.m, p.k)), Tensor("b", p.dtype, (p.k, p.n))


def _outputs(p: Named) -> tuple[Tensor, ...]:
    return (Tensor("c", p.dtype, (p.m, p.n)),)


def _fill(p: Named, t: Named) -> None:
    t.a.normal_()
    t.b.normal_()


def _reference(p: Named, t: Named) -> Iterator[Expected]:
    b, rows = t.b.double(), _CHUNK // max(p.n, p.k)
    for row in range(0, p.m, rows):
        yield Expected("c", t.a[row : row + rows].double() @ b, row * p.n)


def _tolerance(p: Named) -> Tolerance:
    # k roundings of sums near sqrt(k) add up to about k units of 2^-24. TF32 is off by sqrt(k) units of
    # 2^-11, which is more at any k allowed here.
    if p.dtype == "float32":
        return Tolerance(absolute=p.k * 2**-20)
    # Tensor cores truncate as they sum, and the result is rounded to float16.
    return Tolerance(absolute=p.k * 2**-18, relative=2**-10)


def _work(p: Named) -> Work:
    moved = sum(tensor.size * tensor.item_bytes for tensor in (*_inputs(p), *_outputs(p)))
    return Work(bytes_moved=moved, flops=2 * p.m * p.n * p.k)


_SCALAR_MATH = (
    Has("float32 multiply-adds", opcode="FFMA"),
    Lacks("tensor-core instructions", family="tensor"),
    Lacks("FP64 arithmetic", family="fp64"),
)
_TENSOR_MATH = Has("tensor-core instructions", family="tensor")
_SHARED_LOADS = Has("shared-memory loads", family="load", space="shared")
_WIDE_SHARED_LOADS = Has("128-bit shared-memory loads", family="load", space="shared", min_bits=128)
_ASYNC_COPIES = Has("asynchronous copies", family="async_copy")
_NO_ASYNC_COPIES = Lacks("asynchronous copies", family="async_copy")
_NO_LOCAL = Lacks("local memory traffic", space="local")

_NAIVE = Intent(must=_SCALAR_MATH, should=(Lacks("shared memory traffic", space="shared"), _NO_LOCAL))
_SHARED = Intent(must=(*_SCALAR_MATH, _SHARED_LOADS), should=(_NO_ASYNC_COPIES, _NO_LOCAL))
_REGISTERS = Intent(must=_SHARED.must, should=(_WIDE_SHARED_LOADS, *_SHARED.should))
_PIPELINED = Intent(must=(*_SHARED.must, _ASYNC_COPIES), should=(_WIDE_SHARED_LOADS, _NO_LOCAL))
_TENSOR = Intent(must=(_TENSOR_MATH,), should=(_ASYNC_COPIES, _NO_LOCAL))
_TMA = Intent(must=(_TENSOR_MATH, Has("tensor-map loads", opcode="UTMALDG")), should=(_NO_LOCAL,))
_SPECIALIZED = Intent(
    must=(*_TMA.must, Has("registers moved between warps", opcode="USETMAXREG")), should=_TMA.should
)
_OVERLAPPED = Intent(must=(*_TMA.must, Has("tensor-map stores", opcode="UTMASTG")), should=_TMA.should)
_MULTICAST = Has("multicast loads", opcode="UTMALDG", modifiers=("MULTICAST", "multicast::cluster"))
_CLUSTERED = Intent(must=_OVERLAPPED.must, should=(_MULTICAST, _NO_LOCAL))


def _step(name: str, summary: str, intent: Intent, dtype: str) -> Variant:
    return Variant(name, summary, intent=lambda p: intent, applies=lambda p: p.dtype == dtype)


PROBE = Probe(
    summary="A matrix product, from one element a thread to tensor cores",
    group="tiling",
    parameters=(
        Parameter("dtype", _DTYPES, "element type", choices=_DTYPES),
        Parameter("m", 4096, "rows of A and C", minimum=1, maximum=_LARGEST, small=256),
        # At its small size, a persistent block still takes a second tile.
        Parameter("n", 4096, "columns of B and C", minimum=1, maximum=_LARGEST, small=512),
        # At its small size, the stages of every pipeline still wrap around.
        Parameter("k", 4096, "terms in each sum", minimum=1, maximum=_LARGEST, small=320),
    ),
    variants=(
        Variant("naive", "one element a thread, straight from global memory"),
        _step("shared", "one element a thread, from tiles in shared memory", _SHARED, "float32"),
        _step("registers", "each thread keeps a tile of sums in registers", _REGISTERS, "float32"),
        _step("pipelined", "the next tiles are copied while these are multiplied", _PIPELINED, "float32"),
        _step(
            "transposed", "A's tile is turned, and the sums suit the register banks", _PIPELINED, "float32"
        ),
        _step("tensor", "tensor cores, fed by asynchronous copies", _TENSOR, "float16"),
        _step("tma", "products by warpgroups, fed by the tensor memory accelerator", _TMA, "float16"),
        _step("specialized", "one warp fetches while the others multiply", _SPECIALIZED, "float16"),
        _step("persistent", "a block for each multiprocessor takes tile after tile", _TMA, "float16"),
        _step("overlapped", "a tile's results leave while the next is multiplied", _OVERLAPPED, "float16"),
        _step("clustered", "two blocks share each load of B by multicast", _CLUSTERED, "float16"),
    ),
    baselines=(Variant("cublas", "torch.matmul, with TF32 and reduced-precision sums off"),),
    inputs=_inputs,
    outputs=_outputs,
    fill=_fill,
    reference=_reference,
    tolerance=_tolerance,
    intent=lambda p: _NAIVE,
    work=_work,
    objection=_objection,
)
