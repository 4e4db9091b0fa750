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
    return torch.tanh(gain * (padded.unfold(1, 3, 1) * weights).sum(-1))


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


class Plain:
    """A tensor of a library that does not tell its stream."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__


@pytest.mark.gpu
@pytest.mark.parametrize("wrap", [lambda tensor: tensor, Plain])
@pytest.mark.parametrize("make_stream", [torch.cuda.default_stream, torch.cuda.Stream])
def test_work_is_ordered_with_the_callers_stream(wrap, make_stream):
    image, f = doubling(hl.Float(64))
    function, stream = f.compile_to_callable([image]), make_stream()
    source, result = rand(4096, 4096), rand(4096, 4096)
    kept = hl.Buffer(wrap(source))
    # The first use of a kernel loads it, which may wait for the GPU.
    source.fill_(1)
    function(kept, wrap(result))
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(400_000_000)
        source.fill_(3)
        function(kept, wrap(result))
        assert wrap is Plain or not stream.query(), "the host waited"
        source.fill_(0)
        assert (result == 6).all()
    assert kept._view.copies == (0, 0)


@pytest.mark.gpu
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_cuda_memory_goes_only_where_it_can():
    image, f = doubling(hl.Float(64))
    source = rand(4, 4)
    image.set(source)
    with refusal("tensor in the memory of", "the host"):
        define("on_host", (x, y), image[x, y]).realize([4, 4])
    with refusal("tensor in the memory of"):
        hl.Buffer(source).fill(0)
    result = f.realize([4, 4])
    shared = torch.from_dlpack(result)
    with refusal("shares its device memory"):
        result.device_free()
    shared += 1
    same(np.from_dlpack(result, device="cpu"), (2 * source + 1).cpu())

    expected, function = 2 * source, f.compile_to_callable([image])
    function(source, source)
    assert torch.equal(source, expected)
    with refusal("CUDA graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        function(source, expected)
