from xbackend.suite import Launch, Named

from ._elementwise import each


def branch(p: Named, t: Named) -> Launch:
    return each(f"by_sign<branch<{p.depth}>>", p, t)


def select_result(p: Named, t: Named) -> Launch:
    return each(f"by_sign<select_result<{p.depth}>>", p, t)


def select_operands(p: Named, t: Named) -> Launch:
    return each(f"by_sign<select_operands<{p.depth}>>", p, t)
