"""`jit` on PyTorch's tensors."""

import numpy as np
import pytest
from jitted import brighten, brighten_in_numpy, grid, photo, shear, shear_in, x, y

import kallitype as hl

torch = pytest.importorskip("torch")
from test_torch import DEVICE  # noqa: E402
from torch.testing import assert_close  # noqa: E402

pytestmark = [
    pytest.mark.any_target,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
]


def tensor(array, **options):
    return torch.tensor(array, device=DEVICE, **options)


def test_tensors_of_any_strides_give_tensors():
    planar = tensor(np.moveaxis(photo(), 2, 0).copy()).permute(1, 2, 0)
    expected = tensor(brighten_in_numpy(photo(), 1.5))
    assert_close(brighten(planar, 1.5), expected)
    out = torch.empty_like(planar)
    assert brighten(tensor(photo()), 1.5, out=out) is out
    assert_close(out, expected)


def test_gradients_reach_arrays_and_numbers():
    def gradients(function):
        image = tensor(grid().T.copy(), requires_grad=True)
        gain = torch.tensor(1.5, requires_grad=True)
        out = torch.empty(grid().shape, device=DEVICE)
        return torch.autograd.grad((function(image.T, gain, out) ** 2).sum(), (image, gain))

    expected = gradients(lambda image, gain, _: shear_in(torch, image, gain))
    assert_close(gradients(lambda image, gain, _: shear(image, gain)), expected, rtol=1e-4, atol=1e-5)
    assert_close(gradients(lambda image, gain, out: shear(image, gain, out=out)), expected, rtol=1e-4, atol=1e-5)


def test_transforms_and_compile():
    image = tensor(grid())
    transforms = [
        lambda function: torch.func.grad(lambda image: function(image).sum()),
        lambda function: lambda image: torch.func.jvp(function, (image,), (image + 1,))[1],
        lambda function: lambda image: torch.vmap(function)(torch.stack([image, 2 * image])),
        lambda function: torch.compile(lambda image: function(image + 1) * 2, backend="aot_eager", fullgraph=True),
    ]
    for transform in transforms:
        found = transform(lambda image: shear(image, 2.0))(image)
        assert_close(found, transform(lambda image: shear_in(torch, image, 2.0))(image))


def test_numpy_arrays_and_bfloat16_mix_in():
    weigh = hl.jit(lambda image, weights: hl.lambda_func(y, x, (image[y, x] * weights[x]).astype(image.dtype)))
    weights = np.arange(33, dtype=np.float32)[::-1]
    image = tensor(grid()).bfloat16()
    assert_close(weigh(image, weights), (image * tensor(weights.copy())).bfloat16())


def test_a_compiled_graph_follows_the_extents_that_the_function_relies_on():
    @hl.jit(shape=lambda image: image.shape[:2])
    def total(image):
        return hl.lambda_func(y, x, sum(hl.i32(image[y, x, i]) for i in range(image.shape[2])))

    compiled = torch.compile(
        lambda image: total(brighten(image, 1.0)), backend="aot_eager", fullgraph=True, dynamic=True
    )
    for size in [(20, 30, 3), (21, 33, 3), (20, 30, 4)]:
        assert_close(compiled(tensor(photo(*size))), tensor(photo(*size)).sum(2, dtype=torch.int32))
