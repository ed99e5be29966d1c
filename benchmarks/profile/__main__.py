"""The targets of `xbackend profile` on GPT-2, BERT, ViT, ResNet-50 and a Llama, eager and compiled.

`measure` keeps timelines, torch.profiler's traces and plain times in DIR. It alone needs a GPU, with 80 GB.
`predict` adds the stand-in's timelines, and `compare` prints each target. Both of the first go on where they
stopped, and they need transformers and torchvision.
"""

import argparse
import math
import sys
from pathlib import Path

from benchmarks.profile.results import MODELS
from benchmarks.profile.running import TRIED_FINDINGS, measure, predict
from benchmarks.profile.scores import compare
from xbackend.api.machine import required_gpu
from xbackend.errors import XbackendError
from xbackend.profiling.tracer import tracer_library


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.profile", description=__doc__)
    add = parser.add_argument
    add("steps", nargs="+", choices=["measure", "predict", "compare"])
    add("folder", type=Path, metavar="DIR")
    add("--model", action="append", choices=MODELS, help="only these")
    add("--findings", type=int, default=TRIED_FINDINGS, help="measure: try so many of each model's findings")
    add("--seconds", type=float, default=math.inf, help="measure, predict: stop each after this long")
    given = parser.parse_args()
    models = given.model or MODELS
    given.folder.mkdir(parents=True, exist_ok=True)
    if "measure" in given.steps:
        required_gpu("measuring")
        tracer_library()
        measure(given.folder, models, given.seconds, given.findings)
    if "predict" in given.steps:
        predict(given.folder, models, given.seconds)
    return compare(given.folder, models) if "compare" in given.steps else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except XbackendError as error:
        sys.exit(f"error: {error}")
