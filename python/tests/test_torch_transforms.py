"""Operators under PyTorch's transforms, tracers and ways of saving, each against the same function in PyTorch."""

import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import define, refusal, x

import kallitype as hl

torch = pytest.importorskip("torch")
from test_torch import DEVICE, rand, sharpen, sharpen_in_torch  # noqa: E402
from torch import func  # noqa: E402
from torch.autograd import forward_ad, functional  # noqa: E402
from torch.fx.experimental.proxy_tensor import make_fx  # noqa: E402
from torch.testing import assert_close  # noqa: E402

from kallitype.torch import Operator  # noqa: E402

pytestmark = [
    pytest.mark.any_target,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]
F64 = hl.Float(64)


@pytest.fixture(scope="module")
def operator():
    return sharpen()


def arguments(**options):
    return [rand(*shape, **options) for shape in [(2, 4), (3,), ()]]


def scaling(factor):
    image = hl.ImageParam(F64, 1, "image")
    return Operator(define("out", x, factor * image[x] * image[x]), [image])


def total(function):
    return lambda *values: function(*values).square().sum()


def with_dual_numbers(function):
    def run(*values):
        with forward_ad.dual_level():
            duals = [forward_ad.make_dual(value, value.cos()) for value in values]
            return forward_ad.unpack_dual(function(*duals) + duals[0]).tangent

    return run


def dual_numbers_through_backward(function):
    return with_dual_numbers(
        lambda image, *rest: torch.autograd.grad(total(function)(image.requires_grad_(), *rest), image)[0]
    )


def over_batches(function):
    def run(image, weights, gain):
        images, gains = torch.stack([image, image.cos(), image.exp()], 1), torch.stack([gain, 1 - gain])
        return func.vmap(func.vmap(function, (1, None, None)), (None, None, 0), 2)(images, weights, gains)

    return run


ALL = (0, 1, 2)
TRANSFORMS = {
    "forward_ad": with_dual_numbers,
    "forward_ad over backward": dual_numbers_through_backward,
    "grad": lambda f: func.grad(total(f), ALL),
    "jvp": lambda f: lambda *values: func.jvp(f, values, tuple(value.cos() for value in values)),
    "linearize": lambda f: lambda image, *rest: func.linearize(lambda it: f(it, rest[0], 0.5), image)[1](image.cos()),
    "vmap": over_batches,
    "grad of vmap": lambda f: func.grad(total(over_batches(f)), ALL),
    "vmap of grad": lambda f: over_batches(func.grad(total(f))),
    "jacrev": lambda f: func.jacrev(f, ALL),
    "jacfwd": lambda f: func.jacfwd(f, ALL),
    "hessian": lambda f: func.hessian(total(f), 1),
    "jacfwd of jacfwd": lambda f: func.jacfwd(func.jacfwd(f, 1), 1),
    "jacrev of jacfwd": lambda f: func.jacrev(func.jacfwd(f, 1), 1),
    "vectorized jacobian": lambda f: lambda *values: functional.jacobian(f, values, vectorize=True),
    "vectorized hessian": lambda f: (
        lambda image, *rest: functional.hessian(
            lambda it: total(f)(it, *rest), image, vectorize=True, outer_jacobian_strategy="forward-mode"
        )
    ),
    "functionalize": func.functionalize,
    "checkpoint": lambda f: (
        lambda image, *rest: torch.autograd.grad(
            torch.utils.checkpoint.checkpoint(total(f), image.requires_grad_(), *rest, use_reentrant=False), image
        )
    ),
}


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_transform(operator, name):
    values = arguments()
    assert_close(TRANSFORMS[name](operator)(*values), TRANSFORMS[name](sharpen_in_torch)(*values))


def test_forward_mode_agrees_with_finite_differences(operator):
    values = arguments(requires_grad=True)
    assert torch.autograd.gradcheck(operator, values, check_forward_ad=True, check_backward_ad=False)


def test_tangents_of_several_results():
    image, unused = hl.ImageParam(F64, 1), hl.ImageParam(F64, 1)
    best, count = define("best", (), hl.argmax(image[hl.RDom([(0, image.width())])])), define("count", (), 3)
    operator = Operator([best, count], [image, unused], lambda *_: ())
    values, rates = rand(5), rand(5)
    assert func.jvp(lambda it: operator(it, values)[1], (values,), (rates,))[1] == rates[values.argmax()]
    assert func.jvp(lambda it: operator(values, it)[1], (values,), (rates,))[1] == 0


def test_nested_batches_of_gradients():
    values, adjoints = rand(3, requires_grad=True), rand(2, 4, 3)
    result = scaling(2)(values)

    def gradients(rows):
        return torch.autograd.grad(result, values, rows, retain_graph=True, is_grads_batched=True)[0]

    vmap = torch._vmap_internals._vmap
    assert_close(vmap(gradients)(adjoints), 4 * values * adjoints)
    assert_close(vmap(lambda row: row + gradients(adjoints[0]))(adjoints), adjoints + 4 * values * adjoints[0])


def test_an_empty_batch():
    assert func.vmap(scaling(2))(rand(0, 3)).shape == (0, 3)


@pytest.mark.parametrize("mode", ["real", "fake", "symbolic"])
def test_a_traced_graph_computes_again_and_can_be_transformed(mode):
    traced = sharpen()
    graph = make_fx(lambda image, weights: traced(image, weights, 0.5) + 1, tracing_mode=mode)(*arguments()[:2])
    traced = None
    image, weights, _ = arguments()
    assert_close(graph(image, weights), sharpen_in_torch(image, weights, 0.5) + 1)
    assert_close(func.jacfwd(graph, 1)(image, weights), func.jacfwd(sharpen_in_torch, 1)(image, weights, 0.5))


def test_what_a_tracer_would_miss_is_refused():
    function = define("f", x, hl.f64(x)).compile_to_callable([])
    with pytest.raises(RuntimeError, match="would leave out"):
        make_fx(lambda values: function(values))(torch.zeros(3, dtype=torch.float64))
    with refusal("torch.jit.trace", "torch.export"):
        torch.jit.trace(lambda values: scaling(2)(values), rand(3))


def test_opcheck(operator):
    image, weights, _ = arguments(requires_grad=True)
    graph = make_fx(lambda image, weights: operator(image, weights, 2))(image, weights).graph
    (node,) = graph.find_nodes(op="call_function", target=torch.ops.kallitype.run.default)
    torch.library.opcheck(node.target, (*node.args[:2], [image, weights], *map(list, node.args[3:])))


def test_autocast_gives_the_pipeline_the_types_that_it_declares():
    image = hl.ImageParam(hl.Float(32), 1)
    square, matrix = Operator(define("f", x, image[x] * image[x]), [image]), rand(4, 4).float().requires_grad_()
    with torch.autocast(DEVICE, torch.bfloat16):
        row = (matrix @ matrix)[0]
        got, want = square(row), row.float().square()
    assert_close(got, want)
    assert_close(*(torch.autograd.grad(each.sum(), matrix, retain_graph=True) for each in (got, want)))


def test_lazy_tensors_and_inference_mode():
    negated = torch.complex(rand(3), rand(3)).conj().imag
    assert_close(scaling(2)(negated), 2 * negated * negated)
    with torch.inference_mode():
        assert_close(scaling(2)(negated.clone()), 2 * negated * negated)


def test_compiled_transforms_and_operators_that_look_alike():
    compiled = torch.compile(
        lambda f, it: (func.grad(total(f))(it), func.jvp(f, (it,), (it,))[1], func.vmap(f)(it.expand(2, 3))[1]),
        fullgraph=True,
        backend="aot_eager",
    )
    values = rand(3)
    for k in (2, 3):
        assert_close(compiled(scaling(k), values), (4 * k * k * values**3, 2 * k * values**2, k * values**2))


def test_operators_that_differ_only_in_their_buffers_stay_apart():
    image, arrays = hl.ImageParam(F64, 1), [np.ones(3), np.ones(3)]
    first, second = [Operator(define("f", x, image[x] * hl.Buffer(array, "b")[x]), [image]) for array in arrays]
    values = rand(1, 3)
    assert_close(func.vmap(first)(values), func.vmap(second)(values))
    arrays[1] += 1
    assert_close(2 * func.vmap(first)(values), func.vmap(second)(values))


def whole_row(values, *_):
    return values.shape


class Model(torch.nn.Module):
    """Its operators have no Param, Params of one name and of each kind, a Buffer, a schedule and an unused argument."""

    def __init__(self):
        super().__init__()
        image, unused = hl.ImageParam(F64, 1, "image"), hl.Param(hl.Int(8), "unused")
        gain, shift, flag = hl.Param(F64, "p"), hl.Param(hl.Int(32), "p"), hl.Param(hl.Bool(), "p")
        inner = define("inner", x, image[x] * hl.Buffer(np.array([1.0, 2.0]))[x % 2])
        out = define("out", x, hl.select(flag, inner[x] * gain + shift, 0))
        inner.compute_at(define("elsewhere", x, inner[x]), x)
        self.plain, self.mixed = scaling(3), Operator(out, [image, unused, shift, flag, gain], whole_row)

    def forward(self, values):
        return self.mixed(self.plain(values), 0, 7, True, 0.5)


def model_in_torch(values):
    return 1.5 * values**2 * (1 + torch.arange(len(values), device=values.device) % 2) + 7


def test_a_module_can_be_copied_and_pickled():
    model, values = Model(), rand(5, requires_grad=True)
    for twin in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin(values), model_in_torch(values))
    assert_close(func.jacrev(twin)(values), func.jacrev(model_in_torch)(values))


LOADER = """
import sys, torch, kallitype as hl
from kallitype.torch import Operator
image, x, other = hl.ImageParam(hl.Float(64), 1, "image"), hl.Var("x"), hl.Func("out")
other[x] = -image[x]
decoy = Operator(other, [image])
values, want, gradient = torch.load(sys.argv[1])
torch.func.vmap(decoy)(values[None])
for path in sys.argv[2:]:
    got = torch.export.load(path).module()(values)
    torch.testing.assert_close((got, *torch.autograd.grad(got.sum(), values)), (want, gradient))
"""


def test_an_exported_program_is_right_in_a_new_process(tmp_path):
    values, paths = rand(9, requires_grad=True), [tmp_path / name for name in ("values", "a.pt2", "b.pt2")]
    want = model_in_torch(values)
    torch.save((values, want, *torch.autograd.grad(want.sum(), values)), paths[0])
    for path, strict in zip(paths[1:], (False, True)):
        exported = torch.export.export(Model(), (rand(5),), dynamic_shapes=[{0: torch.export.Dim("n")}], strict=strict)
        torch.export.save(exported.run_decompositions() if strict else exported, path)
    done = subprocess.run([sys.executable, "-c", LOADER, *paths], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


def test_a_key_of_another_process_is_refused():
    with refusal("another process", "torch.export"):
        torch.ops.kallitype.run("0:00", "T", [rand(3)], [], [], [3], [])


def test_an_old_pytorch_is_refused(monkeypatch):
    monkeypatch.setattr(torch, "__version__", "2.9.1+cu128")
    monkeypatch.delitem(sys.modules, "kallitype.torch")
    with pytest.raises(ImportError, match=r"2\.11 or later, but this is 2\.9\.1"):
        __import__("kallitype.torch")
