from xbackend.suite import Launch, Named, Scalar, cdiv

_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
_THREADS = 128
_VECTORS = 2


def naive(p: Named, t: Named) -> Launch:
    kernel = f"gelu_naive<{_TYPES[p.dtype]}>"
    return Launch(kernel, (t.x, t.y, Scalar(p.n, "int64")), grid=cdiv(p.n, 256), block=256)


def tuned(p: Named, t: Named) -> Launch:
    items = _VECTORS * 16 // t.x.item_bytes
    width = 16 // t.x.item_bytes if t.x.is_aligned(16) else 1
    kernel = f"gelu_tuned<{_TYPES[p.dtype]}, {width}, {items // width}, {_THREADS}>"
    return Launch(kernel, (t.x, t.y, Scalar(p.n, "int64")), grid=cdiv(p.n, _THREADS * items), block=_THREADS)
