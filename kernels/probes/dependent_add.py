from ._chains import chain_probe

PROBE = chain_probe("Each FADD waits for the last: latency", "FADD", chains=1, depth=128)
