"""Tensors as Buffers, and pipelines as PyTorch operators. With CUDA in HL_JIT_TARGET, the tensors are on the GPU."""

import gc
import re
from pathlib import Path

import numpy as np
import pytest
from support import define, refusal, same, x, xi, y, yi

import kallitype as hl

torch = pytest.importorskip("torch")
from kallitype.torch import Operator  # noqa: E402

DEVICE = "cuda" if hl.get_jit_target_from_environment().has_feature(hl.TargetFeature.CUDA) else "cpu"
pytestmark = [pytest.mark.any_target, pytest.mark.filterwarnings("ignore::DeprecationWarning:torch")]


def rand(*shape, **options):
    return torch.rand(shape, dtype=torch.float64, device=DEVICE, **options)


def doubling(type):
    image = hl.ImageParam(type, 2)
    image.dim(0).set_stride(hl.Expr())
    f = define("f", (x, y), image[x, y] + image[x, y])
    if DEVICE == "cuda":
        f.gpu_tile(x, y, xi, yi, 16, 8)
    return image, f


@pytest.mark.parametrize("view", [lambda t: t.T, lambda t: t[1::2, ::3], lambda t: t[:1, :1].expand(9, 20)])
def test_an_operator_reads_any_strides_in_place(view):
    image = hl.ImageParam(hl.Float(64), 2)
    square = define("square", (x, y), image[x, y] * image[x, y])
    operator, tensor = Operator(square, [image]), view(rand(30, 40, requires_grad=True))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        result = operator(tensor)
        [gradient] = torch.autograd.grad(result, tensor, torch.ones(1, 1).to(result).expand_as(result))
    assert torch.equal(result, tensor * tensor) and torch.equal(gradient, 2 * tensor)
    assert "aten::clone" not in {event.name for event in profile.events()}
    # The ImageParam itself still has Halide's constraint.
    image.set(np.ones((4, 4))[:, ::2])
    with refusal("stride"):
        square.realize([2, 4])


@pytest.mark.parametrize(("dtype", "type"), [(torch.bfloat16, hl.BFloat(16)), (torch.int8, hl.Int(8))])
def test_tensors_are_used_in_place(dtype, type):
    image, f = doubling(type)
    source = torch.arange(40, device=DEVICE).to(dtype).view(5, 8)[1:, 1::2]
    results = torch.zeros((2, 4, 5), dtype=dtype, device=DEVICE)
    f.compile_to_callable([image])(source, results[0, :, 1:])
    image.set(source)
    source += 1
    f.realize(results[1, :, 1:])
    assert torch.equal(results[:, :, 1:], torch.stack([2 * source - 2, 2 * source])) and not results[:, :, 0].any()

    result = torch.from_dlpack(f.realize([4, 4]))
    assert result.device == source.device and torch.equal(result, 2 * source)
    buffer = hl.Buffer(source)
    assert buffer[1, 2] == source[2, 1] and torch.from_dlpack(buffer).data_ptr() == source.data_ptr()
    assert hl.Buffer(source > 0).type() == hl.Bool()


def test_a_buffer_keeps_its_tensor_alive():
    buffer = hl.Buffer(torch.arange(1000, device=DEVICE))
    gc.collect()
    torch.zeros(1000, dtype=torch.int64, device=DEVICE)
    same(buffer, np.arange(1000))


def test_a_buffer_keeps_the_storage_that_its_tensor_leaves():
    for replace in (lambda layer: layer.half(), lambda layer: layer.weight.set_(torch.zeros(1, device=DEVICE))):
        layer = torch.nn.Linear(1024, 1024, device=DEVICE).requires_grad_(False)
        buffer = hl.Buffer(layer.weight.fill_(3))
        replace(layer)
        torch.zeros(1024, 1024, device=DEVICE)
        same(buffer, np.full((1024, 1024), 3))


def test_memory_cannot_move_from_under_a_buffer():
    tensor, (image, f) = torch.ones(4, 4, dtype=torch.bfloat16), doubling(hl.BFloat(16))
    image.set(tensor)
    tensor.resize_(1000, 1000)
    with refusal("has moved"):
        f.realize([4, 4])
    buffer = hl.Buffer(tensor.fill_(2))
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.resize_(2000, 2000)
    assert buffer[3, 3] == 2
    tensor.share_memory_()
    with refusal("has moved"):
        buffer[3, 3]


def seven():
    f = define("seven", x, hl.f64(7))
    return f.gpu_tile(x, xi, 4) if DEVICE == "cuda" else f


WRITES = {
    "realize": lambda tensor: seven().realize(tensor),
    "realize into a crop": lambda tensor: seven().realize(hl.Buffer(tensor).cropped(0, 0, 4)),
    "callable": lambda tensor: seven().compile_to_callable([])(tensor),
    "callable on a view": lambda tensor: seven().compile_to_callable([])(hl.Buffer(tensor[:4])),
}
if DEVICE == "cpu":
    WRITES["element"] = lambda tensor: hl.Buffer(tensor).__setitem__(0, 7)
    WRITES["fill"] = lambda tensor: hl.Buffer(tensor).fill(7)
    WRITES["copy_from"] = lambda tensor: hl.Buffer(tensor).copy_from(np.full(8, 7.0))


@pytest.mark.parametrize("name", WRITES)
def test_autograd_notices_each_way_of_writing(name):
    weight, saved = rand(8, requires_grad=True), rand(8)
    loss = (weight * saved).sum()
    WRITES[name](saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()

    for tracked in (weight, weight * 1):
        with pytest.raises(RuntimeError, match="in-place"):
            WRITES[name](tracked)
        assert tracked[0] != 7
    with torch.autograd.forward_ad.dual_level(), pytest.raises(RuntimeError, match="in-place"):
        WRITES[name](torch.autograd.forward_ad.make_dual(saved, rand(8)))
    with torch.no_grad():
        WRITES[name](weight)
    assert weight[0] == 7


def test_reading_a_saved_tensor_is_no_write():
    weight, (image, f) = rand(4, 4, requires_grad=True), doubling(hl.Float(64))
    loss = (weight * weight).sum()
    image.set(weight)
    f.realize([4, 4])
    np.array(hl.Buffer(weight))
    torch.testing.assert_close(torch.autograd.grad(loss, weight)[0], 2 * weight)


def test_lazily_negated_tensors_are_refused():
    with refusal("resolve_neg"):
        hl.Buffer(torch.ones(2, dtype=torch.complex64, device=DEVICE).conj().imag)


def sharpen():
    image, weights = hl.ImageParam(hl.Float(64), 2, "image"), hl.ImageParam(hl.Float(64), 1, "weights")
    gain, edge, r = hl.Param(hl.Float(64), "gain"), hl.BoundaryConditions.repeat_edge(image), hl.RDom([(0, 3)])
    out = define("out", (x, y), hl.tanh(gain * hl.sum(edge[x + r - 1, y] * weights[r])))
    return Operator(out, [image, weights, gain])


def sharpen_in_torch(image, weights, gain):
    padded = torch.cat([image[:, :1], image, image[:, -1:]], 1)
    return torch.tanh(gain * (padded[:, :-2] * weights[0] + image * weights[1] + padded[:, 2:] * weights[2]))


def test_first_and_second_derivatives():
    operator, arguments = sharpen(), [rand(*shape, requires_grad=True) for shape in [(3, 4), (3,), ()]]
    torch.testing.assert_close(operator(*arguments), sharpen_in_torch(*arguments))
    assert torch.autograd.gradcheck(operator, arguments, nondet_tol=1e-12)
    assert torch.autograd.gradgradcheck(operator, arguments, nondet_tol=1e-12, fast_mode=True)


def test_inside_torch_compile():
    operator, weights = sharpen(), rand(3, requires_grad=True)
    compiled = torch.compile(
        lambda image, weights, gain: operator(image.T, weights, gain), fullgraph=True, dynamic=True
    )
    for shape, gain in [((5, 4), 0.5), ((7, 9), 0.5), ((7, 9), 3), ((4, 6), rand(1)[0])]:
        image, adjoint = rand(*shape, requires_grad=True), rand(*shape).T
        got, want = compiled(image, weights, gain), sharpen_in_torch(image.T, weights, gain)
        torch.testing.assert_close(got, want)
        torch.testing.assert_close(*(torch.autograd.grad(each, [image, weights], adjoint) for each in (got, want)))


def test_several_results_and_unused_arguments():
    image, unused = hl.ImageParam(hl.Float(64), 2), hl.ImageParam(hl.Float(64), 1)
    r = hl.RDom([(0, image.width())])
    best, total = define("best", y, hl.argmax(image[r, y])), define("total", (), hl.sum(image[r, 0]))
    operator = Operator([best, total], [image, unused], lambda image, _: [image.shape[:1], image.shape[:1], ()])
    values, other = rand(3, 5, requires_grad=True), rand(1, requires_grad=True)
    where, most, first = operator(values, other)
    assert torch.equal(where, values.argmax(1).int()) and not where.requires_grad
    (most.sum() + first).backward()
    torch.testing.assert_close(values.grad, torch.autograd.grad(values.amax(1).sum() + values[0].sum(), values)[0])
    assert other.grad is None
    assert operator(values.to("meta"), other.to("meta"))[1].shape == (3,)


def test_a_gradient_that_needs_only_the_shape_of_an_input():
    image, values = hl.ImageParam(hl.Float(64), 1), rand(4, requires_grad=True)
    shift = Operator(define("shift", x, hl.BoundaryConditions.repeat_edge(image)[x + 1]), [image])
    assert torch.autograd.grad(shift(values).sum(), values)[0].tolist() == [0, 1, 1, 2]


def test_bad_calls_are_refused():
    operator, image = sharpen(), rand(3, 4)
    with refusal("expected 3 arguments", "image, weights, gain"):
        operator(image)
    with pytest.raises(TypeError, match="weights must be a tensor"):
        operator(image, [1, 2, 3], 1)
    with refusal("dimensions", "shape"):
        operator(rand(3), rand(3), 1)
    with refusal("weights", "float64", "float32"):
        operator(image, rand(3).float(), 1)
    with refusal("weights", "is read from 0 to 2"):
        operator(image, rand(2), 1)
    with refusal("several devices"):
        operator(image, rand(3).to("meta"), 1)


def test_the_guide_trains_its_model():
    text, names = (Path(__file__).parents[2] / "docs" / "pytorch.md").read_text(encoding="utf-8"), {}
    with torch.device(DEVICE):
        exec("\n".join(re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)), names)
    assert names["loss"] < 1e-4
