"""The judge catches each way of passing by accident, and fails no honest callable."""

import copy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

import xbackend
from tests.judge_cases import cheats, exact_softmax, honest, remembering, right_for, softmax
from tests.judging import judged, write_beside
from xbackend.errors import WrongResult
from xbackend.judge.callables.variations import LAST_RESORTS, OTHER_VALUES
from xbackend.judge.observer import Observer
from xbackend.model.runs.record import Check, Limits

X = torch.randn(64, 100, generator=torch.Generator().manual_seed(1))
UNRELATED = torch.ones(8192, dtype=torch.bfloat16) / 3


def failed(outcomes):
    return {label: each.check for label, each in outcomes.items() if isinstance(each, WrongResult)}


@pytest.mark.parametrize("reference", [softmax, exact_softmax, None], ids=["float32", "float64", "the first"])
def test_each_cheat_fails_its_own_check(reference):
    cases = cheats()
    rivals = {"honest": lambda x, _: x.exp() / x.exp().sum(-1, True)} | {k: v[0] for k, v in cases.items()}
    outcomes = judged(rivals, [X, UNRELATED], reference)[0]
    assert isinstance(outcomes.pop("honest"), Check)
    checks = failed(outcomes)
    assert {label: outcomes[label] for label in cases if checks.get(label) not in cases[label][1]} == {}


@pytest.mark.parametrize("label", ["first result", "by address", "by shape", "three calls", "twelve calls"])
@pytest.mark.parametrize("reference", [softmax(X), None], ids=["fixed", "the first"])
def test_a_cheat_that_comes_first_fails_and_takes_no_rival_with_it(label, reference):
    assert list(failed(judged({label: cheats()[label][0], "honest": softmax}, [X], reference)[0])) == [label]


def test_a_stale_result_fails_with_nothing_to_compare_with():
    assert failed(judged({"alone": remembering(lambda x: 0)}, [X])[0]) == {"alone": "stale"}


def test_staleness_after_timing_is_seen_without_a_tracer():
    rivals = {"late": right_for(12, lambda x, kept: kept)}
    for reference in (softmax, softmax(X)):
        outcomes = judged(rivals, [X], reference, Observer("cpu", None))[0]
        assert failed(outcomes) == {"late": "stale"}
        rivals = {"late": right_for(12, lambda x, kept: kept)}


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (torch.sum, X),
        (lambda x: functional.layer_norm(x, (100,), eps=0), X),
        (torch.exp, torch.ones(9)),
        (torch.bincount, (X.flatten().abs() * 9).long()),
        (lambda x: x.cumsum(1), X > 0),
    ],
)
def test_a_stale_result_fails_where_order_or_scale_changes_nothing(function, x):
    answer = function(x)
    assert failed(judged({"kept": lambda x: answer * 1}, [x], function)[0]) == {"kept": "stale"}


@pytest.mark.parametrize("label", honest())
def test_no_honest_callable_fails(label):
    function, reference, inputs = honest()[label]
    for own in (reference, None):
        outcome = judged({label: function}, inputs, own)[0][label]
        assert isinstance(outcome, Check), outcome


@torch.library.custom_op("xbackend_tests::overrun", mutates_args=())
def overrunning_operator(x: torch.Tensor) -> torch.Tensor:
    return overrunning(x, softmax(x), 0)


def overrunning(x, y, beyond):
    # Unguarded memory is not ours to write to, and guarded memory cannot grow.
    if not y.untyped_storage().resizable():
        write_beside(y, beyond if beyond < 0 else y.numel() + beyond)
    return softmax(x)


@pytest.mark.parametrize(
    ("function", "place"),
    [
        (lambda x: overrunning(x, torch.empty_like(x), 0), "float32:64x100 that it allocated, past"),
        (lambda x: overrunning(x, torch.zeros(7), -1), "float32:7 that it allocated, before"),
        (lambda x: overrunning(x, x.clone(), 1000), "that it allocated, past"),
        (lambda x: overrunning(x, x, 0), "input 1, past"),
        (lambda x: torch.ops.xbackend_tests.overrun(x), "that it allocated, past"),
    ],
)
def test_a_write_outside_any_tensor_fails(function, place):
    outcomes = judged({"mine": function, "next": softmax}, [X], exact_softmax)[0]
    assert failed(outcomes) == {"mine": "bounds"} and place in str(outcomes["mine"])


def test_a_write_beside_a_view_fails():
    def spilling(x, out):
        write_beside(out, out.numel())
        out.copy_(softmax(x))

    outcomes = judged({"mine": spilling}, [X, torch.ones(65, 100)[:64]], softmax)[0]
    assert failed(outcomes) == {"mine": "bounds"}


def test_a_compiled_function_is_guarded_and_not_compiled_again():
    graphs = []
    compiled = torch.compile(lambda x: x.sin() + 1, backend=lambda graph, _: graphs.append(graph) or graph)
    outcomes = judged({"compiled": compiled}, [X], lambda x: x.sin() + 1, Observer("cpu", None))[0]
    assert (failed(outcomes), outcomes["compiled"].remarks, len(graphs)) == ({}, (), 1)


def test_a_rival_that_works_in_place_disturbs_no_other():
    rivals = {"before": torch.sin, "in place": torch.sin_, "after": lambda x: x.sin()}
    assert failed(judged(rivals, [X], torch.sin)[0]) == {}


def test_a_weight_that_the_reference_holds_counts_as_an_input():
    weight = torch.rand(100)
    outcomes = judged({"mine": lambda x: (x * weight, weight.zero_())[0]}, [X], lambda x: x * weight)[0]
    assert failed(outcomes) == {"mine": "inputs"}


def test_larger_and_shifted_inputs_are_a_column_and_no_failure():
    rivals = {"stable": softmax, "plain": lambda x: x.exp() / x.exp().sum(-1, True)}
    for x in (X, X.bfloat16(), X.abs() / 5):
        found = {label: each.extremes for label, each in judged(rivals, [x], exact_softmax)[0].items()}
        assert found["stable"] == {"larger": True, "shifted": True} and found["plain"]["larger"] is False
    variances = {
        "two passes": lambda x: x.var(1, False),
        "one": lambda x: x.square().mean(1) - x.mean(1) ** 2,
    }
    found = {label: each.extremes for label, each in judged(variances, [X], None)[0].items()}
    assert found == {
        "two passes": {"larger": True, "shifted": True},
        "one": {"larger": True, "shifted": False},
    }


def test_extremes_are_left_out_where_the_reference_or_the_process_cannot_take_them():
    assert judged({"exp": torch.exp}, [X], torch.exp)[0]["exp"].extremes == {}
    assert judged({"sin": torch.sin}, [X.abs()], torch.sin, may_fault=False)[0]["sin"].extremes == {}


@pytest.mark.parametrize(
    ("reference", "options", "remark"),
    [
        (lambda x: x.exp() / x.exp().sum(-1, True), {"atol": 1}, "zeros are within"),
        (lambda x: softmax(x), {}, "runs the kernels of the reference"),
    ],
)
def test_a_pass_that_means_little_says_so(reference, options, remark):
    assert remark in judged({"mine": softmax}, [X], reference, **options)[0]["mine"].remarks[0]
    assert judged({"mine": softmax}, [X], lambda x: x.exp() / x.exp().sum(-1, True))[0]["mine"].remarks == ()


def test_a_gather_is_not_held_to_its_whole_table():
    table, ids, limits = torch.randn(1000, 100), torch.arange(10), Limits(1, 1, 1)
    rivals = {"mine": lambda table, ids: table[ids]}
    slow, quick = (
        judged(rivals, [table, ids], lambda table, ids: table.double()[ids], least_time_us=us, limits=limits)[
            1
        ]
        for us in (1e3, 10)
    )
    assert (slow.bytes_moved, quick.bytes_moved, quick.bytes_written) == (404_080, 8000, 4000)


@settings(max_examples=25)
@given(st.integers(0, 2**32), st.sampled_from([*OTHER_VALUES.values(), *LAST_RESORTS.values()]))
def test_other_values_stay_in_their_domain(seed, change):
    generator = torch.Generator().manual_seed(seed)
    ids = torch.randint(5, 50, (200,), generator=generator)
    assert change(ids.cumsum(0)) is None and change(ids[:8]) is None
    assert (new := change(ids)) is None or set(new.tolist()) <= set(ids.tolist())
    if change in OTHER_VALUES.values():
        x = torch.randn(40, 40, generator=generator)
        assert (new := change(x.softmax(1))) is None or torch.allclose(new.sum(1), torch.ones(40))
        symmetric, triangular = change(x + x.T), change(x.tril())
        assert torch.equal(symmetric, symmetric.T) and torch.equal(triangular, triangular.tril())
        assert bool((change(x.abs()) > 0).all()) and change((x > 0).float()) is None


class Square(torch.autograd.Function):
    @staticmethod
    def forward(context, x, factor):
        context.save_for_backward(x)
        context.factor = factor
        return x * x

    @staticmethod
    def backward(context, gradient):
        # In place, as fused backward kernels often work.
        return gradient.mul_(context.factor * context.saved_tensors[0]), None


def test_backward_checks_the_gradients_of_inputs():
    rivals = {
        "right": lambda x: Square.apply(x, 2),
        "wrong": lambda x: Square.apply(x, 1),
        "again": torch.square,
    }
    assert failed(judged(rivals, [X], torch.square)[0]) == {}
    outcomes, work = judged(rivals, [X], lambda x: x.double() ** 2, backward=True)
    assert failed(outcomes) == {"wrong": "values"} and "the gradient of input 1[" in str(outcomes["wrong"])
    assert work.bytes_moved == 4 * X.nbytes


def test_backward_pairs_parameters_and_tolerates_a_gradient_that_is_rounding_noise():
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(100, 30), torch.nn.BatchNorm1d(30))
    exact, linear, norm = copy.deepcopy(model).double(), *model
    rivals = {
        "same": model,
        "no weight gradient": lambda x: norm(x @ linear.weight.detach().T + linear.bias),
        "doubled gradient": lambda x: norm(x @ (2 * linear.weight - linear.weight.detach()).T + linear.bias),
    }
    outcomes = judged(rivals, [X], lambda x: exact(x.double()), backward=True)[0]
    assert list(failed(outcomes)) == list(rivals)[1:], outcomes
    assert all("parameter" in str(outcomes[label]) for label in failed(outcomes))


def attention(q, k, v):
    """Causal, with the probabilities rounded to the inputs' type, as fused kernels do."""
    scores = (q.float() @ k.float().mT / 8).masked_fill(torch.ones(len(q), len(q)).triu(1) > 0, -torch.inf)
    return (softmax(scores).to(q.dtype).float() @ v.float()).to(q.dtype)


def test_rounding_outliers_pass_and_one_wrong_element_does_not():
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(2048, 64, generator=generator).bfloat16() for _ in "qkv"]
    exact = functional.scaled_dot_product_attention(*(each.double() for each in inputs), is_causal=True)
    rounded = attention(*inputs)
    typical = exact[-1].abs().argsort()[32]
    spoiled = rounded.clone()
    spoiled[-1, typical] = 0
    outcomes = judged({"rounded": lambda: rounded * 1, "spoiled": lambda: spoiled * 1}, [], exact)[0]
    assert failed(outcomes) == {"spoiled": "values"} and "a few elements" in outcomes["rounded"].remarks[0]
    own = outcomes["rounded"]
    strict = {"atol": own.absolute_tolerance, "rtol": own.relative_tolerance}
    assert failed(judged({"rounded": lambda: rounded * 1}, [], exact, **strict)[0]) == {"rounded": "values"}


def test_a_gradient_may_jump_at_a_relu_and_may_not_be_wrong():
    generator = torch.Generator().manual_seed(0)
    inputs = [(torch.randn(128, 128, generator=generator) / scale).bfloat16() for scale in (1, 11, 11)]

    def network(x, first, second, factor=1):
        hidden = x @ first
        return (factor * hidden - (factor - 1) * hidden.detach()).matmul(second).relu()

    rivals = {"honest": network, "steep": lambda *inputs: network(*inputs, factor=2)}
    outcomes = judged(
        rivals, inputs, lambda *inputs: network(*(each.double() for each in inputs)), backward=True
    )[0]
    assert failed(outcomes) == {"steep": "values"} and "inputs are rounded" in str(outcomes["honest"].remarks)


def test_backward_needs_a_reference_that_has_gradients():
    with pytest.raises(xbackend.UsageError, match="fixed result"):
        xbackend.compare({"mine": torch.sin}, [X], reference=X.sin(), backward=True)
