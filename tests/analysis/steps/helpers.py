"""What the tests of findings share."""

from tests.traces import tensor
from xbackend.toolchain.cards import card_named

CARD = card_named("h100")
# 64 MiB, which a kernel at the roof reads and writes in 44 us.
X = tensor(8192, 4096)
SQUARE = tensor(4096, 4096)
FAST, NARROW = "nvjet_tst_128x256_64x4", "cutlass_75_tensorop_bf16_s1688gemm_bf16_256x128_tn_align1"


def good_product(trace):
    trace.run("aten::mm", X, SQUARE, kernel=FAST, time_us=362)


def savings(profile):
    return {each.rule: each.saves_us for each in profile.findings}
