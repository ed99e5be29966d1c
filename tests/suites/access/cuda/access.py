from xbackend.suite import Launch

from ..probes.access import GLOBAL, SHARED, N

for name in (*GLOBAL, *SHARED):
    globals()[name] = lambda p, t, name=name: Launch(name, (t.x, t.y), grid=N // 256, block=256)
