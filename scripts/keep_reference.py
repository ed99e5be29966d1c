"""Make a run the committed reference: its records, sources, PTX and SASS, without IR and cubins.

Usage: python scripts/keep_reference.py RUN
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

import xbackend
from xbackend.model.key import LIBRARY
from xbackend.runner.store import Store
from xbackend.toolchain.files import write_atomically

REFERENCE = Path(__file__).resolve().parents[1] / "results/reference"


def main(folder: str) -> None:
    run = xbackend.open_run(folder)
    if run.path.resolve() == REFERENCE or not run.records or not all(record.timing for record in run.records):
        sys.exit("the reference must come from another run, in which every cell was timed")
    shutil.rmtree(REFERENCE, ignore_errors=True)
    store = Store.create(REFERENCE)
    for record in run.records:
        # A library's machine code is not ours to publish, so only its shape stays.
        kept = () if record.key.backend == LIBRARY else ("generated", "ptx", "sass")
        artifacts = tuple(
            replace(each, files={stage: name for stage, name in each.files.items() if stage in kept})
            for each in record.artifacts
        )
        for name in (*record.sources, *(name for each in artifacts for name in each.files.values())):
            write_atomically(REFERENCE / name, (run.path / name).read_bytes())
        store.save(replace(record, artifacts=artifacts))


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
