"""Sharing a CUDA card with PyTorch and CuPy: streams, graphs and memory."""

import gc
import threading

import numpy as np
import pytest
from support import computed, define, refusal, same, x, xi, y

import kallitype as hl

torch = pytest.importorskip("torch")
from test_torch import DEVICE, doubling, rand, sharpen, sharpen_in_torch  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from kallitype.torch import Operator  # noqa: E402

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(DEVICE != "cuda", reason="needs CUDA"),
    pytest.mark.filterwarnings("ignore::DeprecationWarning:torch", "ignore:The CUDA Graph is empty"),
]
F64 = hl.Float(64)
GIB = 2**30
LONG = 400_000_000
"""Cycles of the GPU, for which the host is certain to run ahead."""


class Plain:
    """A tensor of a library that does not tell its stream."""

    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__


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


def two_stages(factor=2.0):
    """A callable that multiplies, and has an intermediate."""
    image = hl.ImageParam(F64, 1)
    product = define("product", x, image[x] * factor).compute_root().gpu_tile(x, xi, 256)
    return define("copy", x, product[x]).gpu_tile(x, xi, 256).compile_to_callable([image])


def ramp(factor=1):
    return define("ramp", x, x * factor).gpu_tile(x, xi, 256)


def free_bytes():
    torch.cuda.synchronize()
    return torch.cuda.mem_get_info()[0]


def test_a_tensor_that_is_freed_is_not_reused_while_it_is_read():
    function, source, result = two_stages(), rand(1 << 22).fill_(1), rand(1 << 22)
    function(source, result)
    torch.cuda.empty_cache()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(LONG)
        function(source, result)
    del source
    torch.empty_like(result).fill_(100)
    torch.cuda.synchronize()
    assert (result == 2).all()


def test_a_resized_tensor_is_noticed():
    tensor = rand(4)
    buffer = hl.Buffer(tensor)
    tensor.resize_(1 << 20)
    with refusal("has moved"):
        two_stages()(buffer, rand(4))


def test_a_training_step_can_be_captured():
    operator, image, weights = sharpen(), rand(64, 300, requires_grad=True), rand(3, requires_grad=True)

    def step(function):
        result = function(image, weights, 0.5)
        return result.detach(), *torch.autograd.grad(result.square().sum(), [image, weights])

    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(operator)
    with torch.cuda.graph(graph, stream=stream):
        results = step(operator)
    del operator
    gc.collect()
    for _ in range(3):
        image.detach().uniform_()
        graph.replay()
        two_stages()(rand(64 * 300), rand(64 * 300))
        assert_close(results, step(sharpen_in_torch))


def test_a_first_call_with_a_buffer_can_be_captured():
    image, table = hl.ImageParam(F64, 1), np.arange(8.0)
    operator, values = Operator(define("f", x, image[x] * hl.Buffer(table)[x]), [image]), rand(8)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = operator(values)
    del operator
    gc.collect()
    values += 1
    graph.replay()
    assert_close(result, values * torch.arange(8, device="cuda"))


def test_launches_in_a_parallel_loop_are_captured():
    image = hl.ImageParam(F64, 2)
    f = define("f", (x, y), image[x, y] + 1).gpu_tile(x, xi, 32).parallel(y)
    function, source, result = f.compile_to_callable([image]), rand(500, 64), rand(500, 64)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        function(source, result)
    source += 1
    graph.replay()
    assert_close(result, source + 1)


def test_what_a_graph_cannot_hold_is_refused_and_spoils_nothing():
    image, source, result, gain = hl.ImageParam(F64, 1), rand(8), rand(8), rand()
    on_host = define("on_host", x, hl.f64(x)).compute_root()
    f = define("f", x, image[x] + on_host[x]).gpu_tile(x, xi, 8)
    function, operator, photo = f.compile_to_callable([image]), sharpen(), rand(4, 4)
    image.set(source)
    counter = torch.zeros((), device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        with refusal("CUDA graph", "stage on the host"):
            function(source, result)
        with refusal("CUDA graph", "compile_to_callable"):
            f.realize(result)
        with refusal("CUDA graph", "overlap"):
            function(source, source)
        with refusal("CUDA graph", "gain"):
            operator(photo, source[:3], gain)
        counter += 1
    graph.replay()
    assert counter == 1


def test_another_threads_capture_is_left_alone():
    gc.collect()  # PyTorch spoils a capture itself if it frees an earlier test's graph during one.
    doomed, results = [ramp(5)], []
    with torch.cuda.stream(torch.cuda.Stream()):
        doomed.append(torch.from_dlpack(doomed[0].realize([256])))

    def work():
        results.append(computed(ramp(3), 1 << 24))
        doomed.clear()
        gc.collect()

    counter = torch.zeros((), device="cuda")
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        counter += 1
        (thread := threading.Thread(target=work)).start()
        thread.join()
        counter += 1
    graph.replay()
    assert counter == 2
    same(results[0], 3 * np.arange(1 << 24))


@pytest.mark.parametrize("non_blocking", [False, True])
def test_cupy_can_capture_a_call(non_blocking):
    cupy = pytest.importorskip("cupy")
    function, source, result = two_stages(), cupy.ones(1024), cupy.zeros(1024)
    source += 1
    cupy.cuda.Device().synchronize()
    with cupy.cuda.Stream(non_blocking=non_blocking) as stream:
        stream.begin_capture()
        source += 1
        function(source, result)
        graph = stream.end_capture()
        graph.launch()
        graph.launch()
        same(result.get(), np.full(1024, 8))


@pytest.mark.parametrize("name", ["null", "ptds"])
def test_cupys_default_streams(name):
    cupy = pytest.importorskip("cupy")
    function = two_stages()
    with getattr(cupy.cuda.Stream, name):
        source, result = cupy.zeros(1 << 25), cupy.zeros(1 << 25)
        for _ in range(20):
            source += 1
            function(source, result)
            function(result, source)
            source /= 4
        assert (source == 20).all()
        assert (cupy.from_dlpack(ramp().realize([1 << 25])) == cupy.arange(1 << 25)).all()


def test_memory_that_is_only_cached_goes_to_whoever_needs_it():
    function = two_stages()
    torch.cuda.empty_cache()
    # The intermediate is as large as each of these, and small enough to be kept.
    size = free_bytes() // 16
    source, result = rand(size // 8), rand(size // 8)
    wanted = free_bytes() - size // 2
    function(source, result)
    torch.empty(wanted, dtype=torch.uint8, device="cuda")
    assert free_bytes() < size
    function(source, result.zero_())
    assert_close(result[-5:], 2 * source[-5:])


@pytest.mark.parametrize("length", [1000, 8000])
def test_a_large_array_for_each_thread_reserves_no_memory(length):
    r = hl.RDom([(1, length - 1)])
    scan = define("scan", (y, x), x)
    scan[r, x] = scan[r - 1, x] + 1
    f = define("f", x, hl.sum(scan[r, x])).gpu_tile(x, xi, 64)
    scan.compute_at(f, xi)
    before = free_bytes()
    same(computed(f, 256), (length - 1) * (np.arange(256) + length // 2))
    assert before - free_bytes() < GIB // 4


@pytest.mark.parametrize("bins", [64, 100_000])
def test_deterministic_algorithms_give_the_same_bits(bins):
    table, index = hl.ImageParam(hl.Float(32), 1), hl.ImageParam(hl.Int(32), 1)
    lookup = Operator(define("f", x, table[hl.clamp(index[x], 0, table.width() - 1)]), [index, table])
    values, adjoint = rand(bins).float().requires_grad_(), rand(1 << 20).float() - 0.5
    indices = torch.randint(bins, adjoint.shape, device="cuda", dtype=torch.int32)
    usual = torch.autograd.grad(lookup(indices, values), values, adjoint)[0]
    torch.use_deterministic_algorithms(True)
    try:
        first, *rest = [torch.autograd.grad(lookup(indices, values), values, adjoint)[0] for _ in range(4)]
    finally:
        torch.use_deterministic_algorithms(False)
    assert all(torch.equal(each, first) for each in rest)
    assert_close(first, usual, atol=1e-2, rtol=1e-3)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_torch_compile_with_cuda_graphs():
    operator, weights = sharpen(), rand(3)
    compiled = torch.compile(lambda image: operator(image.sin(), weights, 0.5).cos(), mode="reduce-overhead")
    for _ in range(4):
        image = rand(8, 8)
        assert_close(compiled(image), sharpen_in_torch(image.sin(), weights, 0.5).cos())


def test_a_tensor_of_a_buffer_is_one_memory_with_it():
    image, f = doubling(hl.Float(64))
    source = rand(40, 8)
    image.set(source)
    whole = hl.Buffer(hl.Float(64), [1000, 40])
    strip = whole.cropped(0, 0, 8)
    f.realize(strip)
    shared = torch.from_dlpack(strip)
    for added in (1, 2):
        shared += 1
        assert strip[3, 5] == shared[5, 3].item()
        torch.testing.assert_close(torch.tensor(np.array(strip)), (2 * source + added).cpu())
    with refusal("shares its memory", "tensor"):
        strip.fill(0)
    whole.cropped(0, 8, 992).fill(1)
    f.realize(strip)
    assert torch.equal(shared, 2 * source)
    shared.zero_()
    del shared
    assert np.array(whole).sum() == 992 * 40
    same(hl.Buffer(source[::2, 1:3]).copy(), source[::2, 1:3].cpu())


def test_tf32_is_used_only_once_pytorch_allows_it(monkeypatch):
    a, b = hl.ImageParam(hl.Float(32), 2), hl.ImageParam(hl.Float(32), 2)
    k = hl.RDom([(0, a.width())])
    product = Operator(define("product", (x, y), hl.sum(a[k.x, y] * b[k.x, x])), [a, b])
    fine, identity = torch.full((256, 256), 1 + 2**-14, device="cuda"), torch.eye(256, device="cuda")
    assert torch.equal(product(fine, identity), fine)
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    assert torch.equal(product(fine, identity), fine.round()) or torch.cuda.get_device_capability() < (8, 0)
