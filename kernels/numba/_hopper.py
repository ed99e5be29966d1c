"""Hopper's asynchronous units in inline PTX. cuda/_hopper.cuh says what each does."""

from typing import Any

from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils
from numba.cuda.extending import intrinsic
from numba.cuda.types import StarArgTuple, Tuple, int16, int32, int64, uint32, void

from ._intrinsics import inline_ptx, shared_vector_address

SUMS = 128
_LOAD_BOX = "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"


def statement(text: str, *parameters: Any) -> Any:
    return inline_ptx(text, void, *parameters, volatile=True)


def _updating_sums(text: str, constraints: str = "", *parameters: Any) -> Any:
    """A device function of PTX that changes a local array of sums in place. They are the first operands."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, values[0]).data
        places = [cgutils.gep(builder, data, index) for index in range(SUMS)]
        others = context.cast(builder, values[1], signature.args[1], Tuple(parameters))
        inputs = [*cgutils.unpack_tuple(builder, others), *map(builder.load, places)]
        kind = ir.FunctionType(ir.LiteralStructType([ir.FloatType()] * SUMS), [each.type for each in inputs])
        # A number as a constraint gives an input the register of that result.
        tied = ",".join((*["=f"] * SUMS, *constraints, *map(str, range(SUMS))))
        results = builder.asm(kind, text, tied, inputs, side_effect=True)
        for index, place in enumerate(places):
            builder.store(builder.extract_value(results, index), place)
        return context.get_dummy_value()

    @intrinsic
    def instruction(typing_context: Any, sums: Any, *given: Any) -> Any:
        return void(sums, StarArgTuple.from_types(given)), lower

    return instruction


@cuda.jit(device=True)
def dynamic_shared() -> int:
    return shared_vector_address(cuda.shared.array(0, uint32, alignment=1024), 0)


@cuda.jit(device=True)
def warp_number() -> int:
    return uint32(cuda.shfl_sync(0xFFFFFFFF, int32(uint32(cuda.threadIdx.x) // 32), 0))


is_elected = inline_ptx("{ .reg .pred p; elect.sync _|p, -1; selp.b32 $0, 1, 0, p; }", uint32, volatile=True)

make_barrier = statement("mbarrier.init.shared::cta.b64 [$0], $1;", uint32, uint32)
arrive = statement("mbarrier.arrive.shared::cta.b64 _, [$0];", uint32)
arrive_in_block = statement(
    "{ .reg .b32 there; mapa.shared::cluster.u32 there, $0, $1; "
    "mbarrier.arrive.shared::cluster.b64 _, [there]; }",
    *(uint32, uint32),
)
arrive_expecting = statement("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], $1;", uint32, uint32)
wait_for = statement(
    "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra again; }",
    *(uint32, uint32),
)
fence_for_tma = statement("fence.proxy.async.shared::cta;")
share_barriers = statement(
    "fence.mbarrier_init.release.cluster; "
    "barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;"
)

# The host has written each map to global memory, and TMA may have an older one from there in its cache.
acquire_map = statement("fence.proxy.tensormap::generic.acquire.sys [$0], 128;", int64)
# These take the destination, the map, the box's row and column, the barrier, and the mask of the blocks.
load_box = statement(f"{_LOAD_BOX} [$0], [$1, {{$3, $2}}], [$4];", uint32, int64, int32, int32, uint32)
multicast_box = statement(
    f"{_LOAD_BOX}.multicast::cluster [$0], [$1, {{$3, $2}}], [$4], $5;",
    *(uint32, int64, int32, int32, uint32, int16),
)
store_box = statement(
    "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group [$0, {$2, $1}], [$3]; cp.async.bulk.commit_group;",
    *(int64, int32, int32, uint32),
)
wait_for_stores, wait_for_earlier_stores = (statement(f"cp.async.bulk.wait_group.read {n};") for n in (0, 1))
store_matrices = statement("stmatrix.sync.aligned.m8n8.x4.shared.b16 [$0], {$1, $2, $3, $4};", *[uint32] * 5)

# Swizzled rows of 128 bytes, of which eight take 1024.
_describe = inline_ptx("mov.b64 $0, {$1, 0x40000040};", int64, uint32)


@cuda.jit(device=True)
def matrix_at(address: int, box_bytes: int) -> int:
    return _describe((box_bytes // 16 << 16) + address % (1 << 18) // 16)


# Takes the sums, the descriptions of A and B, and whether it adds.
start_product = _updating_sums(
    f"{{ .reg .pred adds; setp.ne.b32 adds, ${SUMS + 2}, 0; "
    "wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 "
    f"{{{', '.join(f'${index}' for index in range(SUMS))}}}, ${SUMS}, ${SUMS + 1}, adds, 1, 1, 0, 1; }}",
    "llr",
    *(int64, int64, uint32),
)
begin_products = statement("wgmma.fence.sync.aligned;")
commit_products = statement("wgmma.commit_group.sync.aligned;")
wait_for_products, wait_for_earlier_products = (
    _updating_sums(f"wgmma.wait_group.sync.aligned {left};") for left in (0, 1)
)
