from ._chains import chain_probe

PROBE = chain_probe("Several FFMA chains side by side: issue rate", "FFMA", chains=8, depth=16)
