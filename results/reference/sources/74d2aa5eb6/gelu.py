from xbackend.suite import Launch, Named, Scalar, block_size, cdiv

_TYPES = {"float32": "float", "float16": "__half", "bfloat16": "__nv_bfloat16"}
_THREADS = 128
_VECTORS = 2


def naive(p: Named, t: Named) -> Launch:
    threads = block_size(p, 256)
    kernel = f"gelu_naive<{_TYPES[p.dtype]}>"
    return Launch(kernel, (t.x, t.y, Scalar(p.n, "int64")), grid=cdiv(p.n, threads), block=threads)


def tuned(p: Named, t: Named) -> Launch:
    threads = block_size(p, _THREADS)
    items = _VECTORS * 16 // t.x.item_bytes
    width = 16 // t.x.item_bytes if t.x.is_aligned(16) else 1
    kernel = f"gelu_tuned<{_TYPES[p.dtype]}, {width}, {items // width}, {threads}>"
    return Launch(kernel, (t.x, t.y, Scalar(p.n, "int64")), grid=cdiv(p.n, threads * items), block=threads)
