from xbackend.suite import Launch, Named

from ..library.relu_scale import expression


def compiled(p: Named, t: Named) -> Launch:
    return Launch(expression, (t.x,))
