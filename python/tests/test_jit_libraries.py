"""`jit` on the arrays of JAX, Dask and CuPy."""

import numpy as np
import pytest
from jitted import brighten, brighten_in_numpy, c, form_count, grid, halve, halve_in_numpy, photo, shear, shear_in, x, y
from numpy.testing import assert_allclose, assert_array_equal

import kallitype as hl

pytestmark = pytest.mark.any_target


@pytest.fixture
def jax():
    return pytest.importorskip("jax")


@pytest.fixture
def da():
    return pytest.importorskip("dask.array")


def test_jax_gets_its_own_arrays(jax):
    image = jax.numpy.asarray(photo())
    for function in (brighten, jax.jit(brighten)):
        result = function(image, 1.5)
        assert isinstance(result, jax.Array) and result.devices() == image.devices()
        assert_array_equal(result, brighten_in_numpy(photo(), 1.5), strict=True)
    assert_array_equal(jax.jit(lambda image: halve(image + 1) - 1)(image), halve_in_numpy(photo() + 1) - 1)
    assert "an output" in str(halve.schedule(image)) and "70" in halve.explain(image)
    with pytest.raises(hl.HalideError, match="cannot be written"):
        halve(image, out=halve(image))


def test_jax_differentiates_and_maps(jax):
    jnp = jax.numpy
    image = jnp.asarray(grid())

    def ours(image, gain):
        return (shear(image, gain) ** 2).sum()

    def theirs(image, gain):
        return (shear_in(jnp, image, gain) ** 2).sum()

    transforms = [
        lambda loss: jax.grad(loss),
        lambda loss: jax.jit(jax.grad(loss, 1)),
        lambda loss: jax.grad(lambda image, gain: jax.grad(loss)(image, gain).sum()),
        lambda loss: lambda image, gain: jax.vmap(jax.grad(loss), (0, None))(jnp.stack([image, 2 * image]), gain),
    ]
    for transform in transforms:
        assert_allclose(transform(ours)(image, 1.5), transform(theirs)(image, 1.5), 1e-4)


def test_jax_has_bfloat16(jax):
    double = hl.jit(lambda values: hl.lambda_func(x, (hl.f32(values[x]) * 2).astype(values.dtype)))
    values = jax.numpy.arange(40, dtype=jax.numpy.bfloat16)
    assert_array_equal(double(values), values + values, strict=True)


@pytest.mark.parametrize("chunks", [(32, 25, 3), (16, -1, 1), -1])
def test_dask_is_lazy(da, chunks):
    image = da.from_array(photo(), chunks)
    result = brighten(image, 1.5)
    assert isinstance(result, da.Array) and result.chunks == image.chunks
    assert_array_equal(result.compute(), brighten_in_numpy(photo(), 1.5), strict=True)
    assert_array_equal(halve(image).compute(), halve_in_numpy(photo()), strict=True)


def test_dask_reads_across_chunks_and_mixes_with_numpy(da):
    assert_allclose(shear(da.from_array(grid(), (7, 10)), 2.0).compute(), shear_in(np, grid(), 2), 1e-6)

    @hl.jit
    def mix(image, matrix, unused):
        wrapped = hl.BoundaryConditions.repeat_image(image)
        return hl.lambda_func(y, x, c, sum(wrapped[y - 3, x, i] * matrix[c, i] for i in range(image.shape[2])))

    matrix = np.arange(9, dtype=np.int32).reshape(3, 3)
    result = mix(da.from_array(photo(), (20, 40, 3)), matrix, 1)
    assert form_count(mix) == 0
    assert_array_equal(result.compute(), np.roll(photo(), 3, 0) @ matrix.T)
    with pytest.raises(hl.HalideError, match="read from 1 to 33 in dimension 1"):
        hl.jit(lambda image: hl.lambda_func(y, x, image[y, x + 1]))(da.from_array(grid(), 8))


def test_two_libraries_do_not_mix(jax, da):
    with pytest.raises(hl.HalideError, match="arrays of Dask and JAX"):
        shear(da.from_array(grid()), jax.numpy.float32(2))


@pytest.mark.gpu
def test_cupy_stays_on_its_gpu():
    cupy = pytest.importorskip("cupy")
    image = cupy.asarray(photo())
    for view in (lambda array: array, lambda array: array[::-1, ::2]):
        with cupy.cuda.Stream():
            result = brighten(view(image), 1.5)
            assert isinstance(result, cupy.ndarray)
            assert_array_equal(result.get(), brighten_in_numpy(view(photo()), 1.5))
