"""What else happens on the GPU, from NVML. It only ever reads."""

from contextlib import suppress
from typing import Any

import pynvml

# nvmlClocksEventReason bits that lower the clock under load.
_THROTTLES = {
    0x4: "power cap",
    0x8: "hardware slowdown",
    0x20: "temperature",
    0x40: "temperature",
    0x80: "power brake",
}


class Monitor:
    """Where NVML cannot tell, nothing counts as throttled, and counts and clocks are None."""

    def __init__(self, uuid: str) -> None:
        self._handle = None
        self.reasons: dict[str, None] = {}
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            self._handle = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")

    def _ask(self, question: str, *arguments: int) -> Any:
        with suppress(pynvml.NVMLError):
            return None if self._handle is None else getattr(pynvml, question)(self._handle, *arguments)

    def is_throttled(self) -> bool:
        bits = self._ask("nvmlDeviceGetCurrentClocksEventReasons") or 0
        self.reasons |= {reason: None for bit, reason in _THROTTLES.items() if bits & bit}
        return any(bits & bit for bit in _THROTTLES)

    def clock_mhz(self) -> int | None:
        clock: int | None = self._ask("nvmlDeviceGetClockInfo", pynvml.NVML_CLOCK_SM)
        return clock

    def other_processes(self) -> int | None:
        """In a container, NVML numbers processes differently, so this one is only counted off."""
        processes = self._ask("nvmlDeviceGetComputeRunningProcesses")
        return len(processes) - 1 if processes else None
