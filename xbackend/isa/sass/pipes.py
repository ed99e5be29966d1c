"""The execution pipe that a SASS opcode usually issues to. Some architectures can also use a second one."""

from functools import lru_cache

from xbackend.isa.instruction import Family
from xbackend.isa.sass import opcodes as sass_opcodes

_BY_FAMILY = {
    Family.FP32: "alu",
    Family.FP64: "fp64",
    Family.FP16: "fp16",
    Family.INTEGER: "alu",
    Family.MOVE: "alu",
    Family.PREDICATE: "alu",
    Family.CONVERT: "xu",
    Family.SPECIAL: "xu",
    Family.TENSOR: "tensor",
    Family.LOAD: "lsu",
    Family.STORE: "lsu",
    Family.ATOMIC: "lsu",
    Family.ASYNC_COPY: "tma",
    Family.TEXTURE: "texture",
    Family.WARP: "lsu",
    Family.CONTROL: "branch",
    Family.NOP: "none",
    Family.UNKNOWN: "unknown",
}
_EXCEPTIONS = sass_opcodes.by_word(
    {
        "fma": "FADD FADD2 FADD32I FFMA FFMA2 FFMA32I FMUL FMUL2 FMUL32I FSWZADD IDP IDP4A IMAD IMUL IMUL32I",
        "alu": "F2FP F2IP I2FP I2I I2IP VOTE HMNMX2",
        "xu": "BREV FLO POPC",
        "lsu": "LDGSTS",
        "constant": "LDC",
        "uniform": "LDCU R2UR S2UR VOTEU",
    }
)


@lru_cache(maxsize=1 << 10)
def pipe_of(opcode: str) -> str:
    if opcode in sass_opcodes.UNIFORM:
        return "uniform"
    family = sass_opcodes.FAMILIES.get(opcode, Family.UNKNOWN)
    return _EXCEPTIONS.get(opcode) or _BY_FAMILY.get(family, "other")
