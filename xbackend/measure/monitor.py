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
    """One GPU's throttling, clock and processes. What NVML cannot tell is None, or counts as unthrottled."""

    def __init__(self, uuid: str) -> None:
        # The part of the GPU that this process has, and the whole card. They differ under MIG.
        self._instance = self._card = None
        self.reasons: dict[str, None] = {}
        with suppress(pynvml.NVMLError):
            pynvml.nvmlInit()
            try:
                self._instance = self._card = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}")
            except pynvml.NVMLError:
                self._instance = pynvml.nvmlDeviceGetHandleByUUID(f"MIG-{uuid}")
                self._card = pynvml.nvmlDeviceGetDeviceHandleFromMigDeviceHandle(self._instance)

    def is_throttled(self) -> bool:
        bits = _ask(self._card, "nvmlDeviceGetCurrentClocksEventReasons") or 0
        self.reasons |= {reason: None for bit, reason in _THROTTLES.items() if bits & bit}
        return any(bits & bit for bit in _THROTTLES)

    def clock_mhz(self) -> int | None:
        clock: int | None = _ask(self._card, "nvmlDeviceGetClockInfo", pynvml.NVML_CLOCK_SM)
        return clock

    def other_processes(self) -> int | None:
        """The number of processes on the GPU, less one. In a container, process IDs cannot be compared."""
        processes = _ask(self._instance, "nvmlDeviceGetComputeRunningProcesses")
        return len(processes) - 1 if processes else None


def _ask(handle: Any, question: str, *arguments: int) -> Any:
    with suppress(pynvml.NVMLError):
        return None if handle is None else getattr(pynvml, question)(handle, *arguments)
