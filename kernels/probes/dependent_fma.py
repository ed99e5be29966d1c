from ._chains import chain_probe

PROBE = chain_probe("Each FFMA waits for the last: latency", "FFMA", chains=1, depth=128)
