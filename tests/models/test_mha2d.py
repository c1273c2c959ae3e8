import copy
import inspect
import os

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torch import nn
from torch.jit._script import script  # newer versions of torch.jit export neither name
from torch.jit._trace import trace

from literal_mha2d import literal
from vitlib import Mha2d
from vitlib.models import attention, simd, threads

pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.*` is deprecated")


def pairs(low, high):
    one = st.integers(low, high)
    return one | st.tuples(one, one)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Using padding='same'")
@given(
    geometry=st.tuples(
        pairs(1, 4), pairs(1, 3), pairs(0, 2) | st.sampled_from(["same", "valid"]), pairs(1, 2)
    ),
    heads=st.sampled_from([1, 3, 6]),
    parts=st.tuples(st.booleans(), st.booleans(), st.booleans()),
    channels=st.sampled_from([2, 6]),
    bias=st.booleans(),
    mode=st.sampled_from(["zeros", "reflect", "replicate", "circular"]),
    batch=st.sampled_from([(), (2,)]),
    window=st.sampled_from([None, None, 1, 3, 7]),
)
def test_matches_conv2d_in_shape_and_the_literal_layer_in_value(
    geometry, heads, parts, channels, bias, mode, batch, window
):
    assume(geometry[2] != "same" or geometry[1] in (1, (1, 1)))
    torch.manual_seed(0)
    keywords = {"bias": bias, "padding_mode": mode, "pos_grid": 3, "window": window}
    layer = Mha2d(channels, 6, *geometry, heads, *parts, **keywords)
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.3)
    exact = copy.deepcopy(layer).double()
    x = torch.randn(*batch, channels, 9, 11, requires_grad=True)
    wide = x.detach().double().requires_grad_()
    ours, theirs = layer(x), literal(exact, wide)
    assert ours.shape == nn.Conv2d(channels, 6, *geometry)(x).shape and ours.is_contiguous()
    push = torch.randn_like(theirs)
    got = (ours, *torch.autograd.grad(ours, [x, *layer.parameters()], push.float()))
    wanted = (theirs, *torch.autograd.grad(theirs, [wide, *exact.parameters()], push))
    for a, b in zip(got, wanted, strict=True):
        torch.testing.assert_close(a.double(), b, atol=5e-4, rtol=1e-3)


@pytest.mark.parametrize("tokens", [1, 7, 16, 34, 257, 784])
@pytest.mark.parametrize("size", [1, 30])
@pytest.mark.parametrize("width", [6, 11, 16])  # one group; two, padded; four
def test_kernel_is_as_accurate_as_torch(tokens, size, width):
    torch.manual_seed(tokens)
    qkv = torch.randn(3, tokens, 3, 2, width)
    qkv[:, :, :2] *= size  # at 30, scores reach thousands
    push = torch.randn(3, tokens, 2, width)
    push[1] *= torch.rand(tokens, 2, width) < 0.1  # as after pooling: many queries get no gradient
    push[2, :, 0] = 0

    def results(function, x):
        x = x.clone().requires_grad_()
        out = function(x)
        return out, torch.autograd.grad(out, x, push.to(x.dtype))[0]

    inner = attention.attend(qkv.clone().requires_grad_()).grad_fn.next_functions[0][0]
    assert "Kernel" in inner.name()
    exact = results(lambda x: attention.with_weights(x)[0], qkv.double())
    stock, ours = results(attention.fused, qkv), results(attention.attend, qkv)
    for a, b, truth in zip(ours, stock, exact, strict=True):
        assert (a - truth).abs().max() <= 10 * (b - truth).abs().max() + 1e-5 * size**2


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 20), (9, 1), (5, 17), (28, 28)])
@pytest.mark.parametrize(("window", "width"), [(1, 6), (3, 6), (7, 11), (41, 6)])
@pytest.mark.parametrize("size", [1, 30])
def test_window_kernel_is_as_accurate_as_masked_attention(rows, columns, window, width, size):
    torch.manual_seed(rows)
    qkv, push = (
        torch.randn(2, rows * columns, 3, 2, width),
        torch.randn(2, rows * columns, 2, width),
    )
    qkv[:, :, :2] *= size

    def results(function, x):
        out = function(x := x.clone().requires_grad_())
        return out, torch.autograd.grad(out, x, push.to(x.dtype))[0]

    def masked(x):
        return attention.fused(x, attention.within(x, columns, window))

    ours = results(lambda x: attention.attend(x, columns, window), qkv)
    assert "WindowKernel" in ours[0].grad_fn.next_functions[0][0].name()
    for a, b, truth in zip(ours, results(masked, qkv), results(masked, qkv.double()), strict=True):
        assert (a - truth).abs().max() <= 10 * (b - truth).abs().max() + 1e-5 * size**2


@pytest.mark.parametrize("width", [1, 6, 9])
def test_padded_heads_change_no_value_or_gradient(width):
    qkv = torch.randn(2, 11, 3, 2, width, dtype=torch.float64, requires_grad=True)
    ours, theirs = attention.padded(qkv), attention.with_weights(qkv)[0]
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(
        *(torch.autograd.grad(x.square().sum(), qkv) for x in (ours, theirs))
    )


@pytest.mark.parametrize("window", [1, 3, 7, 21])
def test_every_route_of_a_window_gives_the_masked_softmax(window):
    layer, x = Mha2d(3, 6, 3, num_head=2, window=window), torch.randn(2, 3, 7, 10)
    out, weights = layer(x, return_attention=True)
    torch.testing.assert_close(out, literal(layer, x))
    torch.testing.assert_close(out, layer(x))
    reach = window // 2 + 1  # from a corner
    assert weights[0, 0, 0].count_nonzero() == min(reach, 5) * min(reach, 8)
    assert layer(x[:0]).shape == (0, 6, 5, 8)
    torch.testing.assert_close(out, copy.deepcopy(layer).double()(x.double()).float())  # no kernel
    qkv = torch.randn(2, 40, 3, 2, 3)
    as_on_cuda = attention.padded(qkv, attention.within(qkv, 8, window))
    torch.testing.assert_close(as_on_cuda, attention.with_weights(qkv, 8, window)[0])


@pytest.mark.parametrize("window", [0, 2, -1, 3.0, (3, 3), True])
def test_a_window_must_be_odd(window):
    with pytest.raises(ValueError, match="Use an odd number"):
        Mha2d(3, 6, 3, window=window)


@pytest.mark.parametrize("which", [0, 1, 2])
def test_nan_in_a_window_stays_in_its_image(which):
    qkv = torch.randn(40, 20, 3, 1, 6)  # so many, that one call of the kernel takes several
    qkv[0, 4, which, 0, 2] = torch.nan
    out = attention.attend(qkv.requires_grad_(), 5, 3)
    out.sum().backward()
    assert out[0].isnan().any() and out[1:].isfinite().all() and qkv.grad[1:].isfinite().all()


@pytest.mark.parametrize("which", [0, 1, 2])
def test_nan_is_passed_on_and_stays_in_its_image(which):
    qkv = torch.randn(2, 19, 3, 1, 6)
    qkv[0, 4, which, 0, 2] = torch.nan
    out = attention.attend(qkv.requires_grad_())
    assert torch.equal(out.isnan(), attention.with_weights(qkv)[0].isnan())
    out.sum().backward()
    assert qkv.grad[0].isnan().any() and qkv.grad[1].isfinite().all()


def test_scores_far_below_zero_still_share_the_weight():
    qkv = torch.full((1, 5, 3, 1, 6), 100.0)
    qkv[:, :, 1] *= -1
    qkv[0, :, 2] = torch.arange(5.0)[:, None, None]
    out = attention.attend(qkv.requires_grad_())
    out.sum().backward()
    torch.testing.assert_close(out, torch.full_like(out, 2))
    torch.testing.assert_close(qkv.grad[:, :, 2], torch.ones_like(out))


@pytest.mark.parametrize("window", [None, 3])
def test_nothing_quadratic_is_saved(window):
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: sizes.append(t.numel()) or t, lambda t: t
    ):
        Mha2d(3, 6, 5, window=window)(torch.randn(1, 3, 32, 32))
    assert max(sizes) <= 784 * 18


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_weights_and_fallbacks_agree_with_the_kernel():
    layer, x = Mha2d(3, 6, 3, num_head=3, pos_encoding=True, residual=True), torch.randn(2, 3, 8, 7)
    out, weights = layer(x, return_attention=True)
    assert weights.shape == (2, 3, 30, 30)
    torch.testing.assert_close(weights.sum(-1), torch.ones(2, 3, 30))
    torch.testing.assert_close(out, layer(x))
    assert torch.autograd.grad(out.sum(), weights)[0].any()
    torch.testing.assert_close(out[0], torch.vmap(layer)(x)[0])
    torch.testing.assert_close(out, copy.deepcopy(layer).double()(x.double()).float())
    assert layer(x[:0]).shape == (0, 6, 6, 5)


def through_onnx(model, x):
    runtime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    program = torch.onnx.export(model, (x,), dynamic_shapes=[{0: "images"}], verbose=False)
    session = runtime.InferenceSession(program.model_proto.SerializeToString())
    return lambda x: torch.tensor(session.run(None, {"input": x.numpy()})[0])


@pytest.mark.slow
@pytest.mark.parametrize(
    "convert",
    [
        lambda model, _: script(model),
        trace,
        lambda model, _: torch.fx.symbolic_trace(model),
        lambda model, _: torch.compile(model, backend="aot_eager", fullgraph=True, dynamic=False),
        through_onnx,
    ],
    ids=["script", "trace", "fx", "compile", "onnx"],
)
def test_a_converted_model_gives_the_same_result_on_another_batch(convert):
    torch.manual_seed(0)
    whole = Mha2d(3, 6, 3, 2, 1, 1, 3, True, True, True, padding_mode="reflect")
    plain, local = Mha2d(6, 6, 3, padding="same", bias=False), Mha2d(6, 4, 1, num_head=2, window=3)
    model = nn.Sequential(whole, nn.ReLU(), plain, local).eval()
    x = torch.randn(3, 3, 9, 8)
    torch.testing.assert_close(convert(model, x[:2])(x), model(x))


@pytest.mark.parametrize("convert", [script, torch.fx.symbolic_trace])
def test_a_converted_layer_takes_one_image_and_refuses_to_give_weights(convert):
    layer, x = Mha2d(3, 6, 3, residual=True), torch.randn(3, 7, 6)
    converted = convert(layer)
    torch.testing.assert_close(converted(x), layer(x))
    with pytest.raises((ValueError, torch.jit.Error), match="cannot return_attention"):
        converted(x, return_attention=True)


def test_takes_every_keyword_of_conv2d_but_only_one_group():
    conv = nn.Conv2d(4, 6, 3, 2, 1)
    keywords = inspect.signature(nn.Conv2d).parameters
    settings = {name: getattr(conv, name, None) for name in keywords} | {"bias": False}
    layer, x = Mha2d(**settings), torch.randn(1, 4, 7, 7)
    assert layer(x).shape == conv(x).shape and layer.groups == 1
    with pytest.raises(ValueError, match="groups=2 cannot be used"):
        Mha2d(**settings | {"groups": 2})


@pytest.mark.parametrize(("width", "window"), [(6, None), (32, None), (6, 3)])
def test_second_derivatives(width, window):
    torch.manual_seed(0)
    layer, x = Mha2d(3, width, 3, window=window), torch.randn(1, 3, 6, 6, requires_grad=True)

    def curvature(function):
        slope = torch.autograd.grad(function(x).square().sum(), x, create_graph=True)[0]
        return torch.autograd.grad(slope.square().sum(), x)[0]

    torch.testing.assert_close(
        curvature(layer), curvature(lambda x: literal(layer, x)), atol=1e-4, rtol=1e-3
    )


def test_a_kernel_compiles_where_numba_has_no_folder_for_its_cache():
    nowhere = eval("lambda x: x + 1")  # without a file, as in a read-only install, it finds none
    assert simd.compiled(nowhere)(1) == 2


def test_all_parameters_exist_at_construction():
    def make():
        return Mha2d(
            3, 6, 3, pos_encoding=True, layer_norm=True, residual=True, dtype=torch.float64
        )

    used, fresh, x = make(), make(), torch.randn(1, 3, 9, 9, dtype=torch.float64)
    out = used(x)
    fresh.load_state_dict(used.state_dict())
    assert torch.equal(fresh(x), out)


def test_heads_must_divide_the_channels():
    with pytest.raises(
        ValueError, match=r"num_head=4 does not divide out_channels=6. Use 1, 2, 3, 6"
    ):
        Mha2d(3, 6, 5, num_head=4)


@pytest.fixture
def with_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("forked", [False, True])
@pytest.mark.parametrize("window", [None, 3])
def test_any_number_of_threads_gives_the_same_result(window, forked, with_threads, monkeypatch):
    monkeypatch.setattr(threads, "_HOME", os.getpid() + forked)
    qkv, found = torch.randn(7, 50, 3, 2, 6, requires_grad=True), []
    for count in (1, 2, 5):
        with_threads(count)
        out = attention.attend(qkv, 10, window)
        found.append(torch.cat([out.flatten(), torch.autograd.grad(out, qkv, out)[0].flatten()]))
    assert all(torch.equal(other, found[0]) for other in found[1:])


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_error_in_a_thread_is_not_lost(with_threads):
    with_threads(2)
    with pytest.raises((RuntimeError, ZeroDivisionError)):
        threads.share(divmod, [(1, 1), (1, 0), (2, 1)])
