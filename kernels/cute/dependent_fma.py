from cutlass import Float32, cute

from ..probes._chains import step_scale, step_shift
from ._chains import variants


def expression_link(x: Float32, scale: Float32, shift: Float32, step: int, depth: int) -> Float32:
    return x * step_scale(step, depth) + step_shift(step)


def controlled_link(x: Float32, scale: Float32, shift: Float32, step: int, depth: int) -> Float32:
    return x * scale + shift


def asm_link(x: Float32, scale: Float32, shift: Float32, step: int, depth: int) -> Float32:
    return cute.arch.inline_ptx(
        "fma.rn.f32 {$w0}, {$r0}, {$r1}, {$r2};", write_only_types=[Float32], read_only_args=[x, scale, shift]
    )


expression, controlled, asm, unguarded = variants(expression_link, controlled_link, asm_link)
