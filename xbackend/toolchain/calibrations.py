"""Where calibrations are kept. A user's own comes before the one that xbackend ships."""

import os
import warnings
from functools import lru_cache
from pathlib import Path

from xbackend.model import codec
from xbackend.model.arch import arch_number
from xbackend.model.code.calibration import Calibration
from xbackend.toolchain.outputs import CALIBRATION, check_folder, checked_target, write_into

_SHIPPED = Path(__file__).parents[1] / "calibrations"


def own_folder() -> Path:
    if chosen := os.environ.get("XBACKEND_CALIBRATIONS"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share", "xbackend/calibrations")


def calibration_files() -> list[Path]:
    return [
        path
        for folder in (own_folder(), _SHIPPED)
        for path in sorted(folder.glob("sm_*.json"))
        if os.access(path, os.R_OK) and path.is_file()
    ]


def calibration_for(arch: str | None) -> Calibration | None:
    for folder in (own_folder(), _SHIPPED):
        path = folder / f"sm_{arch_number(arch)}.json"
        try:
            found = _load(path, path.stat().st_mtime_ns)
        except OSError:
            continue
        if found:
            return found
    return None


@lru_cache(maxsize=16)
def _load(path: Path, modified: int) -> Calibration | None:
    try:
        calibration = codec.loads(Calibration, path.read_bytes())
        if calibration.arch != path.stem or not calibration.costs:
            raise ValueError(f"it holds no costs for {path.stem}")
    except ValueError as error:
        warnings.warn(f"skipped the calibration {path}: {error}", stacklevel=2)
        return None
    return calibration


def check_calibration_target(arch: str, folder: Path | None) -> None:
    check_folder(folder := folder or own_folder())
    if folder.is_dir():
        checked_target(folder / f"{arch}.json", CALIBRATION)


def save_calibration(calibration: Calibration, folder: Path | None) -> Path:
    text = codec.dumps(calibration, indent=1)
    return write_into(folder or own_folder(), {f"{calibration.arch}.json": (text, CALIBRATION)})[0]
