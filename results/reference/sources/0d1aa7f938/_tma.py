"""The tensor memory accelerator in inline PTX: tensor maps made on the device, box loads and barriers."""

from typing import Any

from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils
from numba.cuda.extending import intrinsic
from numba.cuda.types import boolean, int32, int64, uint32, void

from ._intrinsics import inline_ptx

# A tensor map is 128 bytes, and as well aligned.
MAP_VECTORS = 8
_FLOAT16 = 6
_SWIZZLE_FOR_ROW_BYTES = {32: 1, 64: 2, 128: 3}


def _statement(text: str, *parameters: Any) -> Any:
    return inline_ptx(text, void, *parameters, volatile=True)


make_barrier = _statement("mbarrier.init.shared::cta.b64 [$0], 1;", uint32)
# The fence orders earlier uses of the barrier and of the tile before the accelerator's.
expect_bytes = _statement(
    "fence.proxy.async.shared::cta; mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", uint32, uint32
)
# Takes the destination, the map, the box's row and column, and the barrier.
load_box = _statement(
    "cp.async.bulk.tensor.2d.shared::cta.global.mbarrier::complete_tx::bytes [$0], [$1, {$3, $2}], [$4];",
    *(uint32, int64, int32, int32, uint32),
)
# Takes the barrier, and the parity of the phase to wait for.
wait = _statement(
    "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra again; }",
    *(uint32, uint32),
)
_zero_word = _statement("st.shared.b32 [$0], 0;", uint32)
_publish = _statement(
    "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [$0], [$1], 128;"
    "fence.proxy.tensormap::generic.acquire.gpu [$0], 128;"
    "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;",
    *(int64, uint32),
)


@intrinsic
def is_available(typing_context: Any) -> Any:
    """Whether the target is sm_90 or later. NVVM folds this, and drops the other branch."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name = context.insert_string_const_addrspace(builder, "__CUDA_ARCH")
        kind = ir.FunctionType(ir.IntType(32), [name.type])
        arch = builder.call(cgutils.get_or_insert_function(builder.module, kind, "__nvvm_reflect"), [name])
        return builder.icmp_signed(">=", arch, ir.IntType(32)(900))

    return boolean(), lower


def map_maker(shape: tuple[int, int], box: tuple[int, int]) -> Any:
    """A device function with which a block's first warp describes a row-major float16 matrix.

    It takes the global address for the map, a shared one to draft it at, and the matrix's.
    """
    fields = [("global_address", "b64", "$1"), ("rank", "b32", "1")]
    for axis in range(2):
        sizes = {"box_dim": box[1 - axis], "global_dim": shape[1 - axis], "element_stride": 1}
        fields += [(name, "b32", f"{axis}, {size}") for name, size in sizes.items()]
    fields += [
        ("global_stride", "b64", f"0, {2 * shape[1]}"),
        ("elemtype", "b32", str(_FLOAT16)),
        ("interleave_layout", "b32", "0"),
        ("swizzle_mode", "b32", str(_SWIZZLE_FOR_ROW_BYTES[2 * box[1]])),
        ("fill_mode", "b32", "0"),
    ]
    line = "tensormap.replace.tile.{}.shared::cta.b1024.{} [$0], {};"
    describe = _statement("".join(line.format(*field) for field in fields), uint32, int64)

    @cuda.jit(device=True)
    def make(to: int, draft: int, matrix: int) -> None:
        _zero_word(draft + 4 * cuda.threadIdx.x)
        cuda.syncwarp()
        if cuda.threadIdx.x == 0:
            describe(draft, matrix)
        cuda.syncwarp()
        _publish(to, draft)

    return make
