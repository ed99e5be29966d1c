"""What torch would say of a GPU that is not there."""

from types import SimpleNamespace

from xbackend.model.arch import ARCHITECTURES, arch_number


def device_properties(arch: str) -> SimpleNamespace:
    facts = ARCHITECTURES[arch]
    major, minor = divmod(arch_number(arch), 10)
    unit = facts.multiprocessor
    return SimpleNamespace(
        name=f"NVIDIA {facts.gpu}",
        gcnArchName=facts.gpu,
        major=major,
        minor=minor,
        multi_processor_count=facts.multiprocessors,
        regs_per_multiprocessor=unit.registers,
        max_threads_per_multi_processor=unit.threads,
        max_threads_per_block=1024,
        warp_size=32,
        L2_cache_size=facts.l2_bytes,
        shared_memory_per_block=48 << 10,
        shared_memory_per_block_optin=unit.shared_bytes - unit.reserved_shared_bytes,
        shared_memory_per_multiprocessor=unit.shared_bytes,
        total_memory=80 << 30,
    )
