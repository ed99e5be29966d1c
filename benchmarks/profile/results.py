"""The files that the benchmark keeps in its folder. A file is there whole or not at all."""

import gzip
import json
import pickle
import sys
import traceback
from dataclasses import asdict, dataclass
from pathlib import Path

from xbackend.analysis.steps.profile import profile_of
from xbackend.model.card import Card
from xbackend.model.steps.profile import ProfileFindings
from xbackend.model.steps.timeline import Timeline

MODELS = ("gpt2", "bert", "vit", "resnet50", "llama")
# Those whose eager steps torch.profiler also records with shapes and stacks, which takes seconds.
TRACED_MODELS = ("gpt2",)
# `xbackend profile` on the GPU and on the stand-in, and the script with no xbackend.
MEASURED, PREDICTED, PLAIN = "measured", "predicted", "plain"


@dataclass(frozen=True)
class PlainSteps:
    step_us: float
    # The time in one step of each kernel, copy and memset, by its name, from torch.profiler.
    kernels_us: dict[str, float]
    # The times of which `step_us` is the median.
    steps_us: tuple[float, ...] = ()

    @property
    def device_us(self) -> float:
        return sum(self.kernels_us.values())


@dataclass(frozen=True)
class BenchmarkRun:
    """One run of train.py."""

    folder: Path
    kind: str
    model: str
    switches: tuple[str, ...] = ()

    def file(self, suffix: str) -> Path:
        name = "-".join(each.lstrip("-") for each in (self.model, *self.switches))
        return self.folder / f"{name}.{self.kind}.{suffix}"

    @property
    def result(self) -> Path:
        return self.file("json" if self.kind == PLAIN else "pickle.gz")

    def save_timeline(self, timeline: Timeline, card: Card | None) -> None:
        if timeline.exit_status:
            sys.exit(f"train.py exited with status {timeline.exit_status}, so its steps are not kept")
        self._save(gzip.compress(pickle.dumps((timeline, card)), 1))

    def save_plain(self, steps: PlainSteps) -> None:
        self._save(json.dumps(asdict(steps)).encode())

    def _save(self, data: bytes) -> None:
        self.file("part").write_bytes(data)
        self.file("part").rename(self.result)

    def recorded(self) -> tuple[Timeline, Card | None] | None:
        return pickle.loads(gzip.decompress(self.result.read_bytes())) if self.result.exists() else None

    def profile(self) -> ProfileFindings | None:
        """Its timeline as today's analysis sees it."""
        try:
            return profile_of(*recorded, self.model) if (recorded := self.recorded()) else None
        # One model's fault must not cost the others their time on the GPU.
        except Exception:
            print(f"{self.result.name} cannot be analysed:\n{traceback.format_exc()}", file=sys.stderr)
            return None

    def plain(self) -> PlainSteps | None:
        return PlainSteps(**json.loads(self.result.read_text())) if self.result.exists() else None
