"""Facts about PTX opcodes, and the SASS operations that they stand for."""

import re

from xbackend.isa.instruction import Family, Space, Transfer
from xbackend.isa.sass.opcodes import by_word, words

TYPE_BITS = {f"{kind}{bits}": bits for kind in "bsuf" for bits in (8, 16, 32, 64, 128)} | {
    "bf16": 16,
    "f16x2": 32,
    "bf16x2": 32,
    "f32x2": 64,
    "tf32": 32,
    "pred": 1,
}

FLOAT_FAMILIES = by_word({Family.FP32: "f32 f32x2", Family.FP64: "f64", Family.FP16: "f16 f16x2 bf16 bf16x2"})

# Opcodes whose family follows from their type.
ARITHMETIC = words(
    """abs add addc and bfe bfi bfind bmsk brev clz cnot copysign div dp2a dp4a fma fns lop3 mad mad24 madc
    max min mul mul24 neg not or popc prmt rem sad selp set setp shf shl shr slct sub subc szext testp xor
    vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vset
    vset2 vset4 vshl vshr vsub vsub2 vsub4"""
)

FAMILIES = by_word(
    {
        Family.MOVE: "mov cvta",
        Family.CONVERT: "cvt",
        Family.SPECIAL: "cos ex2 lg2 rcp rsqrt sin sqrt tanh",
        Family.TENSOR: "mma wgmma wmma tcgen05",
        Family.LOAD: "ld ldu ldmatrix",
        Family.STORE: "st stmatrix",
        Family.ATOMIC: "atom red multimem",
        Family.ASYNC_COPY: "cp",
        Family.TEXTURE: "istypep suld suq sured sust tex tld4 txq",
        Family.WARP: "activemask elect match movmatrix redux shfl vote",
        Family.FENCE: "fence membar",
        Family.SYNC: "bar barrier griddepcontrol mbarrier nanosleep",
        Family.CONTROL: "bra brkpt brx call exit ret trap",
        Family.SYSTEM: """alloca applypriority clusterlaunchcontrol createpolicy discard getctarank isspacep
            mapa pmevent prefetch prefetchu setmaxnreg stackrestore stacksave tensormap""",
    }
)

NAMES = {
    (opcode, family): name
    for family, names in {
        Family.FP32: {"add sub": "FADD", "mul": "FMUL", "fma mad": "FFMA", "min max": "FMNMX"},
        Family.FP64: {"add sub": "DADD", "mul": "DMUL", "fma mad": "DFMA"},
        Family.FP16: {"add sub": "HADD2", "mul": "HMUL2", "fma": "HFMA2", "min max": "HMNMX2"},
        Family.INTEGER: {
            "add sub addc subc": "IADD3",
            "mul mad madc": "IMAD",
            "and or xor not lop3": "LOP3",
            "shl shr shf": "SHF",
            "min max": "IMNMX",
        },
        Family.SPECIAL: {"cos ex2 lg2 rcp rsqrt sin sqrt tanh": "MUFU"},
        Family.MOVE: {"mov cvta": "MOV"},
        Family.SYSTEM: {"setmaxnreg": "USETMAXREG"},
    }.items()
    for opcodes, name in names.items()
    for opcode in opcodes.split()
}

# One opcode makes every asynchronous copy, and its leading modifiers tell which.
COPY_NAMES = {
    "LDGSTS": re.compile(r"cp\.async\.c[ag]\."),
    "UTMALDG": re.compile(r"cp\.async\.bulk\.tensor\.\dd\.shared"),
    "UTMASTG": re.compile(r"cp\.async\.bulk\.tensor\.\dd\.global"),
}

SPACES = {
    "global": Space.GLOBAL,
    "shared": Space.SHARED,
    "local": Space.LOCAL,
    "const": Space.CONSTANT,
    "param": Space.CONSTANT,
}

TRANSFERS = {
    "bra": Transfer.BRANCH,
    "brx": Transfer.INDIRECT,
    "call": Transfer.CALL,
    "ret": Transfer.RETURN,
    "exit": Transfer.EXIT,
    "trap": Transfer.EXIT,
}

# The first operand is the result, unless it is an address or the opcode is one of these.
NO_RESULT = words("bar barrier bra brx call nanosleep pmevent setmaxnreg stackrestore")
