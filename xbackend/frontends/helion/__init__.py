"""Helion, which generates Triton. Its kernels are followed from the callable that launches them."""

from xbackend.frontends.helion.remedies import REMEDIES
from xbackend.model.frontend import Frontend

_PREFIX = "_helion_"

FRONTEND = Frontend(
    name="helion",
    probes="",
    user_kernels=f"{__name__}.user_kernels",
    stand_in=f"{__name__}.stand_in",
    launches_through="helion",
    position=8,
    install_hint="run `pip install helion`",
    optional_package="helion",
    packages=("helion",),
    modules=("helion",),
    remedies=REMEDIES,
    recognise=lambda clues: 5 if clues.name.startswith(_PREFIX) else 0,
)
