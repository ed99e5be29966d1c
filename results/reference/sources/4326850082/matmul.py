from xbackend.suite import Launch, Named, Unsupported

_TYPES = {"float32": "float", "float16": "__half"}


def _launch(name: str, p: Named, t: Named, tile: tuple[int, int], block: int) -> Launch:
    rows, columns = tile
    kernel = f"{name}<{_TYPES[p.dtype]}, {p.n}, {p.k}>"
    return Launch(kernel, (t.a, t.b, t.c), grid=(p.n // columns, p.m // rows), block=block)


def naive(p: Named, t: Named) -> Launch:
    return _launch("matmul_naive", p, t, (1, 256), block=256)


def shared(p: Named, t: Named) -> Launch:
    return _launch("matmul_shared", p, t, (32, 32), block=1024)


def registers(p: Named, t: Named) -> Launch:
    return _launch("matmul_registers", p, t, (64, 128), block=128)


def pipelined(p: Named, t: Named) -> Launch:
    return _launch("matmul_pipelined", p, t, (64, 128), block=128)


def tensor(p: Named, t: Named) -> Launch:
    return _launch("matmul_tensor", p, t, (128, 128), block=128)


def tma(p: Named, t: Named) -> Launch:
    raise Unsupported(
        "a Launch cannot pass a tensor map from the host, and this kernel makes none on the device"
    )
