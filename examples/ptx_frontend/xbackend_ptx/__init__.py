"""A frontend for kernels written in PTX. Every command imports this manifest, so it imports no compiler."""

from pathlib import Path

from xbackend.frontends import Frontend, Option

FRONTEND = Frontend(
    name="ptx",
    probes="xbackend_ptx.probes",
    source_suffix=".ptx",
    template=Path(__file__).with_name("template"),
    packages=("xbackend-ptx",),
    steering=("PTX_FRONTEND_FLAGS",),
    options=(Option("load_through_l1", True, "let global loads use the L1 cache"),),
    switches={"opt_level": "-O", "fma_contraction": "--fmad", "load_through_l1": "--def-load-cache"},
    remedies={"uncoalesced": "multiply %tid.x by the size of one element, and by nothing more"},
    recognise=lambda clues: 6 if clues.name.startswith("ptx_") else 0,
)
