"""The speed targets of the matmul probe. Needs a GPU of sm_90. Each speed is a ratio within one run.

Usage: python -m benchmarks.matmul FOLDER. The run is left in FOLDER/matmul.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import xbackend
from benchmarks.targets import Target, report
from xbackend.isa.sass.parse import parse_sass
from xbackend.measure.device import find_device
from xbackend.measure.driver import NoGpu
from xbackend.model.runs.record import Record

SIZE = 4096
# The least share of cuBLAS's speed for a frontend's best variant.
SHARES = (("cuda", "float32", 0.80), ("triton", "float16", 0.85))
INSTRUCTIONS = (("HMMA", "HGMMA"), ("LDSM",), ("LDGSTS",), ("UTMALDG",))


def tflops(record: Record) -> float:
    return record.work.flops / record.timing.median_us / 1e6 if record.timing else 0.0


def speeds(run: xbackend.Run) -> Iterator[Target]:
    for backend, dtype, share in SHARES:
        rivals = [r for r in run.records if (r.key.backend, r.key.parameters["dtype"]) == (backend, dtype)]
        best, cublas = max(rivals, key=tflops), run.cell(f"matmul/library/cublas,dtype={dtype}")
        name = f"{backend} {dtype}, {best.key.variant}: speed / cuBLAS"
        yield Target(name, tflops(best) / tflops(cublas), low=share)


def opcodes(run: xbackend.Run, record: Record) -> set[str]:
    listings = ((run.path / artifact.files["sass"]).read_text().splitlines() for artifact in record.artifacts)
    return {each.op.opcode for lines in listings for code in parse_sass(lines) for each in code.instructions}


def instructions(run: xbackend.Run) -> Iterator[Target]:
    found = [opcodes(run, record) for record in run.records if record.key.backend != "library"]
    for wanted in INSTRUCTIONS:
        cells = sum(not each.isdisjoint(wanted) for each in found)
        yield Target(f"verified cells with {' or '.join(wanted)}", cells, low=1)


def main(folder: Path) -> int:
    if any(folder.glob("matmul/cells")):
        sys.exit(f"{folder} already holds a run; name a new folder")
    try:
        device = find_device()
    except NoGpu as reason:
        sys.exit(f"this benchmark needs a GPU: {reason}")
    run = xbackend.run("matmul", settings=dict.fromkeys("mnk", SIZE), out=folder / "matmul")
    for record in run.failed:
        sys.exit(f"{record.key} failed: {record.cause}")
    print(device, run.records[0].versions, sep="\n")
    for record in filter(tflops, run.records):
        print(f"{tflops(record):7.1f} TFLOP/s  {record.key.name} {record.key.parameters['dtype']}")
    return report([*speeds(run), *instructions(run)])


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])) if len(sys.argv) == 2 else __doc__)
