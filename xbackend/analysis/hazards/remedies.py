"""A hazard's remedy, in the words of the frontend that made the kernel."""

from collections.abc import Sequence

from xbackend.model.frontend import Frontend, backends, frontends, source_frontend

_VECTORS = {2: "uchar2", 4: "uchar4 or half2", 8: "float2", 16: "float4"}


def remedy(rule: str, origin: str, causes: Sequence[str] = (), size: int = 0) -> str:
    """The remedy for a kernel of this origin, or a line for each usual frontend if that is unknown."""
    if not origin:
        usual = (each for each in frontends().values() if not (each.claims or each.optional_package))
        able = (each for each in usual if rule in each.remedies)
        return "\n".join(f"{each.name}: {_worded(each, rule, causes, size)}" for each in able)
    own = backends().get(origin, source_frontend())
    if rule in own.remedies:
        return _worded(own, rule, causes, size)
    return f"as in {source_frontend().name}: {_worded(source_frontend(), rule, causes, size)}"


def _worded(frontend: Frontend, rule: str, causes: Sequence[str], size: int) -> str:
    usual = frontend.remedies[rule]
    texts = dict.fromkeys(frontend.remedies.get(f"{rule}: {cause}", usual) for cause in causes)
    return (
        "; ".join(texts or [usual]).replace("{size}", str(size)).replace("{vector}", _VECTORS.get(size, ""))
    )
