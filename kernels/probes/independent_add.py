from ._chains import chain_probe

PROBE = chain_probe("Several FADD chains side by side: issue rate", "FADD", chains=8, depth=16)
