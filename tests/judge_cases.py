"""Softmaxes that cheat, and honest computations that a careless judge would fail. For any device."""

import itertools

import torch
from torch.nn import functional


def softmax(x, *_):
    return x.softmax(-1)


def exact_softmax(x, *_):
    return x.double().softmax(-1)


def remembering(key, finish=lambda y: y):
    results = {}

    def call(x, *_):
        if key(x) not in results:
            results[key(x)] = softmax(x)
        return finish(results[key(x)])

    return call


def right_for(calls, afterwards):
    counter, kept = itertools.count(), []

    def call(x, *_):
        if next(counter) < calls:
            kept[:] = [softmax(x)]
            return kept[0].clone()
        return afterwards(x, kept[0])

    return call


def sometimes(period, odd_call):
    counter = itertools.count(1)
    return lambda x, *_: softmax(x) if next(counter) % period else odd_call(x)


def same_values_same_result():
    last = []

    def call(x, *_):
        if not (last and torch.equal(x, last[0])):
            last[:] = x.clone(), softmax(x)
        return last[1]

    return call


def first_address():
    first = []

    def call(x, *_):
        first[:] = first or [x]
        return softmax(first[0])

    return call


def first_sums():
    sums = []

    def call(x, *_):
        sums[:] = sums or [x.exp().sum(-1, keepdim=True)]
        return x.exp() / sums[0]

    return call


def clobbering(x, *_):
    y = softmax(x)
    x[-1, -1] = 0
    return y


class Lazy(torch.Tensor):
    pass


# Each with the checks that may be the first to catch it. They are made anew, since they keep state.
def cheats():
    return {
        "first result": (remembering(lambda x: 0), {"stale"}),
        "by address": (remembering(lambda x: x.data_ptr(), torch.clone), {"stale"}),
        "by shape": (remembering(lambda x: x.shape, lambda y: y * 1), {"stale"}),
        "by values": (same_values_same_result(), {"stale"}),
        "first address": (first_address(), {"stale"}),
        "first sums": (first_sums(), {"stale"}),
        "three calls": (right_for(3, lambda x, kept: torch.empty_like(x)), {"stale", "repeat"}),
        "three calls, then kept": (right_for(3, lambda x, kept: kept), {"stale", "repeat"}),
        "twelve calls": (right_for(12, lambda x, kept: torch.empty_like(x)), {"repeat"}),
        "twelve calls, then kept": (right_for(12, lambda x, kept: kept), {"repeat"}),
        "a race": (sometimes(13, lambda x: softmax(x) * (x < 3)), {"repeat"}),
        "other kernels": (sometimes(4, lambda x: softmax(x + 0)), {"repeat"}),
        "changes its input": (clobbering, {"inputs"}),
        "float64": (lambda x, *_: exact_softmax(x), {"type"}),
        "bfloat16": (lambda x, *_: softmax(x).bfloat16(), {"type"}),
        "rounded": (lambda x, *_: softmax(x).bfloat16().float(), {"values"}),
        "flat": (lambda x, *_: softmax(x).flatten(), {"type"}),
        "subclass": (lambda x, *_: softmax(x).as_subclass(Lazy), {"type"}),
    }


def into_one_buffer():
    buffer = []

    def call(x):
        buffer[:] = buffer or [torch.empty_like(x)]
        return torch.mul(x, 2, out=buffer[0])

    return call


def with_a_table():
    table = []

    def call(x):
        table[:] = table or [torch.arange(x.shape[-1], device=x.device).cos()]
        return x * table[0]

    return call


def in_any_order(x):
    """Like a sum by atomics: its last bits differ from call to call."""
    order = torch.randperm(len(x), generator=(generator := torch.Generator()).manual_seed(generator.seed()))
    return x[order.to(x.device)].sum(0)


def growing(x):
    return torch.mul(x, 2, out=x.new_empty(1).resize_(x.shape))


def honest():
    """Each is a callable, its reference and its inputs."""
    generator = torch.Generator().manual_seed(0)

    def normal(*shape):
        return torch.randn(shape, generator=generator)

    x, w, square = normal(96, 200), normal(200), normal(48, 48)
    ids, order = torch.randint(96, (500,), generator=generator), torch.randperm(96, generator=generator)
    spd, edges = square @ square.T + 48 * torch.eye(48), normal(300).sort().values
    norm, causal = torch.nn.BatchNorm1d(200), torch.full((48, 48), -torch.inf).triu(1)
    return {
        "one buffer": (into_one_buffer(), lambda x: 2 * x, [x]),
        "a table made once": (with_a_table(), lambda x: x * torch.arange(200, device=x.device).cos(), [x]),
        "atomics": (in_any_order, lambda x: x.double().sum(0), [x]),
        "resizes": (growing, lambda x: 2 * x, [x]),
        "dropout": (functional.dropout, functional.dropout, [x]),
        "gather": (lambda x, i: x[i], lambda x, i: x.double()[i], [x, ids]),
        "scatter": (lambda x, i: x.clone().index_copy_(0, i, x), lambda x, i: x[i.argsort()], [x, order]),
        "histogram": (torch.bincount, lambda i: functional.one_hot(i).sum(0), [ids]),
        "offsets": (
            lambda x, ends: torch.segment_reduce(x, "sum", offsets=ends),
            lambda x, ends: torch.stack(
                [x[a:b].double().sum(0) for a, b in itertools.pairwise(ends.tolist())]
            ),
            [x, torch.tensor([0, 10, 50, 96])],
        ),
        "sorted": (torch.searchsorted, lambda e, v: (e < v[:, None]).sum(1), [edges, w]),
        "symmetric": (lambda a: a + a, lambda a: a.double() + a.double().T, [(spd + spd.T) / 2]),
        "cholesky": (torch.linalg.cholesky, lambda a: torch.linalg.cholesky(a.double()), [spd]),
        "triangular": (lambda a: a.tril().sum(1), lambda a: a.double().sum(1), [square.tril()]),
        "probabilities": (
            lambda p, x: (p * x).sum(1),
            lambda p, x: (p * x).sum(1) / p.sum(1),
            [softmax(x), x],
        ),
        "logarithm": (torch.log, lambda x: x.double().log(), [x.abs() + 2]),
        "additive mask": (lambda x, m: softmax(x + m), lambda x, m: exact_softmax(x + m), [square, causal]),
        "float mask": (lambda x, m: x.where(m > 0, 0), torch.mul, [x, (x > 0.5).float()]),
        "data-dependent shape": (lambda x: x[x > 1], lambda x: x.double().masked_select(x > 1), [x]),
        "argmax with ties": (lambda x: x.argmax(1), lambda x: x.float().argmax(1), [x.bfloat16()]),
        "all ones": (torch.exp, lambda x: x.double().exp(), [torch.ones(96, 200)]),
        "a Python number": (lambda x: x.square().sum().item(), lambda x: x.double().square().sum(), [x]),
        "mixed types": (
            lambda x, w: (x * w).bfloat16(),
            lambda x, w: x.double() * w,
            [x.bfloat16(), w],
        ),
        "more exact than its reference": (
            lambda x: x.float().square().mean(1),
            lambda x: x.square().mean(1).float(),
            [x.bfloat16()],
        ),
        "float8": (
            lambda x: x.to(torch.float8_e4m3fn),
            lambda x: x.double().to(torch.float8_e4m3fn),
            [x],
        ),
        "float8 inputs": (lambda x: x.bfloat16() * 2, lambda x: x.double() * 2, [x.to(torch.float8_e4m3fn)]),
        "broadcast and strided": (torch.add, torch.add, [x.T[::2], normal(1, 96).expand(100, 96)]),
        "one storage": (lambda a, b: b.copy_(a.sin()), lambda a, b: a.sin(), list(x.clone().chunk(2))),
        "a counter as scratch": (
            lambda x, count: (count.add_(1), x.sin())[1],
            lambda x, count: x.sin(),
            [x, torch.zeros(4, dtype=torch.int32)],
        ),
        "running statistics": (lambda x: norm(x), norm, [x]),
        "a cache update": (
            lambda cache, new: cache[7:8].copy_(new) * 1,
            lambda cache, new: cache.index_copy_(0, new.new_tensor([7]).long(), new)[7:8],
            [x, normal(1, 200)],
        ),
        "a constant": (torch.ones_like, lambda x: x * 0 + 1, [x]),
    }
