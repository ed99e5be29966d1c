"""The speed targets of the matmul probe. Needs a GPU of sm_90. Each speed is a ratio within one run.

Usage: python -m benchmarks.matmul FOLDER. The runs are left in FOLDER/4096 and FOLDER/8192.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import xbackend
from benchmarks.targets import Target, report
from xbackend.isa.sass.parse import parse_sass
from xbackend.measure.device import find_device
from xbackend.measure.driver import NoGpu
from xbackend.model.runs.record import Record

# The variants at each size. The lowest rungs would only heat the GPU; `xbackend run matmul` times them too.
_TOP = ("pipelined", "transposed", "overlapped", "clustered", "cublas")
VARIANTS = {4096: ("tensor", "tma", "specialized", "persistent", *_TOP), 8192: _TOP}
# The least share of cuBLAS's speed for a frontend's best variant.
SHARES = {
    "float16": {"cuda": 1.02, "triton": 0.98, "gluon": 0.98, "numba": 0.90},
    "float32": {"cuda": 0.97, "triton": 0.90, "numba": 0.90},
}
INSTRUCTIONS = ("HMMA", "HGMMA", "LDSM", "LDGSTS", "UTMALDG", "UTMASTG", "USETMAXREG")


def tflops(record: Record) -> float:
    return record.work.flops / record.timing.median_us / 1e6 if record.timing else 0.0


def speeds(records: Sequence[Record]) -> Iterator[Target]:
    """The targets at one size. A frontend with no timed cell misses its own."""
    size = records[0].key.parameters["m"]
    for dtype, shares in SHARES.items():
        rivals = [each for each in records if each.key.parameters["dtype"] == dtype and each.timing]
        (cublas,) = (each for each in rivals if each.key.variant == "cublas")
        for backend, share in shares.items():
            best = max((each for each in rivals if each.key.backend == backend), key=tflops, default=None)
            name = f"{size}^3 {dtype}, {backend} {best.key.variant if best else 'untimed'}: speed / cuBLAS"
            yield Target(name, tflops(best) / tflops(cublas) if best else 0, low=share)


def opcodes(run: xbackend.Run, record: Record) -> set[str]:
    listings = ((run.path / artifact.files["sass"]).read_text().splitlines() for artifact in record.artifacts)
    return {each.op.opcode for lines in listings for code in parse_sass(lines) for each in code.instructions}


def instructions(run: xbackend.Run) -> Iterator[Target]:
    found = [opcodes(run, record) for record in run.records if record.key.backend != "library"]
    for wanted in INSTRUCTIONS:
        yield Target(f"verified cells with {wanted}", sum(wanted in each for each in found), low=1)


def timed_run(size: int, folder: Path) -> xbackend.Run:
    sizes = dict.fromkeys("mnk", size)
    run = xbackend.run("matmul", variants=VARIANTS[size], settings=sizes, predict=False, out=folder)
    for record in run.failed:
        sys.exit(f"{record.key} failed: {record.cause}")
    for record in filter(tflops, run.records):
        print(f"{tflops(record):7.1f} TFLOP/s  {record.key.name} {record.key.parameters['dtype']} {size}^3")
    return run


def main(folder: Path) -> int:
    if any(folder.glob("*/cells")):
        sys.exit(f"{folder} already holds a run; name a new folder")
    try:
        device = find_device()
    except NoGpu as reason:
        sys.exit(f"this benchmark needs a GPU: {reason}")
    runs = [timed_run(size, folder / str(size)) for size in VARIANTS]
    print(device, runs[0].records[0].versions, sep="\n")
    return report([*(target for run in runs for target in speeds(run.records)), *instructions(runs[0])])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
