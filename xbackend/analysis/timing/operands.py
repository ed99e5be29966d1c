"""When an instruction can read its operands from the two register banks."""

from collections.abc import Sequence

from xbackend.isa.sass.costs import Read

# An instruction has this many cycles for its reads. It uses the first only for a third read from one bank.
_READ_CYCLES = 3


class RegisterBanks:
    """Each bank gives one operand a cycle."""

    def __init__(self, forwarding: int) -> None:
        self._forwarding = forwarding
        self._free = [0, 0]
        self._reuse_cache: dict[tuple[int, int], int] = {}
        # A wait for a bank holds the whole pipeline, so results do not age during it.
        self._waited = 0
        self._issued: dict[str, int] = {}

    def issue(self, reads: Sequence[Read], defs: Sequence[str], now: int) -> int:
        """The first cycle from `now` on at which an instruction with these operands can issue."""
        clock = now - self._waited
        ages = [clock - self._issued[name] for each in reads if (name := f"R{each.register}") in self._issued]
        forwarded = [age for age in ages if age <= self._forwarding]
        ready = now + (len(forwarded) > 1 and self._forwarding in forwarded)
        for bank, registers in enumerate(self._uncached(reads)):
            if registers:
                first = max(self._free[bank], now + (len(registers) < _READ_CYCLES))
                self._free[bank] = first + len(registers)
                ready = max(ready, self._free[bank] - _READ_CYCLES)
        self._issued.update(dict.fromkeys(defs, clock))
        self._waited += ready - now
        return ready

    def _uncached(self, reads: Sequence[Read]) -> tuple[list[int], list[int]]:
        """The even and the odd registers that the reuse cache does not hold. It is updated."""
        cache = self._reuse_cache
        wanted: tuple[list[int], list[int]] = ([], [])
        for place, register, kept in reads:
            key = (place, bank := register & 1)
            if cache.get(key) != register:
                if register not in wanted[bank]:
                    wanted[bank].append(register)
            elif not kept:
                del cache[key]
            if kept:
                cache[key] = register
        return wanted
