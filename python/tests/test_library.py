"""The standard library, against NumPy, SciPy and OpenCV, borders included."""

import cv2
import numpy as np
import pytest
from scipy import ndimage
from support import autoscheduled, close, computed, define, image_of, noise, refusal, same, x, y

import kallitype as hl
from kallitype import fft, image

Method = image.Interpolation
PICTURE = noise((23, 38), np.float32)
BYTES = noise((23, 38), np.uint8)
SPECIAL = [0.0, -0.0, 1.0, -1.0, 8.0, 1e-30, -1e-9, 1e30, np.inf, -np.inf, np.nan, 1e-40]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["log1p", "expm1", "log2", "log10", "exp2", "cbrt", "sign"])
def test_maths(name, dtype):
    values = np.concatenate([SPECIAL, np.linspace(-20, 20, 400), np.geomspace(1e-12, 1e12, 400)]).astype(dtype)
    with np.errstate(all="ignore"):
        want = getattr(np, name)(values)
    got = computed(define("f", x, getattr(hl, name)(image_of(values)[x])).vectorize(x, 8), len(values))
    np.testing.assert_allclose(got, want, rtol=4 * np.finfo(dtype).eps, atol=np.finfo(dtype).smallest_subnormal)


def test_signs():
    values = np.array(SPECIAL, np.float32)
    same(computed(define("f", x, hl.copysign(3, image_of(values)[x])), len(values)), np.copysign(3, values))
    for dtype in (np.int8, np.uint16):
        values = np.array([0, 5, -7]).astype(dtype)
        same(computed(define("f", x, hl.sign(image_of(values)[x])), 3), np.sign(values))


def test_powers_of_two_are_exact():
    same(computed(define("f", x, hl.exp2(x - 60)), 120), 2.0 ** np.arange(-60, 60))
    same(computed(define("f", x, hl.log2(hl.exp2(x - 60))), 120), np.arange(-60, 60))


def test_statistics(run):
    a, r = image_of(BYTES), hl.RDom([(0, 38)])
    values = (hl.mean(a[r, y]), hl.variance(a[r, y] + 1e4), hl.any(a[r, y] > 250), hl.all(a[r, y] > 5))
    mean, variance, some, every = run(define("f", y, values), 23)
    close(mean, BYTES.mean(1))
    close(variance, BYTES.var(1), 1e-4)
    same(some, (BYTES > 250).any(1))
    same(every, (BYTES > 5).all(1))


def test_a_mean_counts_only_the_points_of_its_domain():
    r = hl.RDom([(0, 38)])
    r.where(r.x % 3 == 0)
    close(computed(define("f", y, hl.mean(image_of(PICTURE)[r, y])), 23), PICTURE[:, ::3].mean(1))


@pytest.mark.parametrize("dim", [0, 1])
def test_cumsum(run, dim):
    same(run(hl.cumsum(image_of(BYTES), dim), 38, 23), BYTES.cumsum(1 - dim))


@pytest.mark.parametrize("count", [1, 2, 3, 5, 9, 14, 25])
def test_sorting(count):
    values = noise((count, 300))
    a = image_of(values)
    same(
        computed(define("f", (x, y), hl.mux(y, hl.sort(a[x, i] for i in range(count)))), 300, count), np.sort(values, 0)
    )
    if count % 2:
        same(computed(define("f", x, hl.median(a[x, i] for i in range(count))), 300), np.median(values, 0))


def test_complex_numbers():
    a, b = (noise(20, np.float32, seed) - 0.5 + 1j * noise(20, np.float32, seed + 1) for seed in (0, 2))
    u, v = (hl.Complex(hl.Buffer(each.real.copy())[x], hl.Buffer(each.imag.copy())[x]) for each in (a, b))
    stored = define("stored", x, (u * v.conjugate() - 2j) / (1 + v) + (-u).exp())
    z = hl.Complex(stored[x])
    real, imag, size, angle = computed(define("f", x, (*z, abs(z), z.angle())), 20)
    want = (a * b.conj() - 2j) / (1 + b) + np.exp(-a)
    close([real + 1j * imag, size, angle], [want, abs(want), np.angle(want)])


@pytest.mark.parametrize("length", [1, 2, 3, 7, 16, 30, 49, 64, 210, 1024])
def test_fft_of_rows(run, length):
    values = noise((5, length), np.float32) - 0.5
    real, imag = run(fft.fft(image_of(values), length), length, 5)
    close(real + 1j * imag, np.fft.fft(values), 1e-4)
    real, imag = run(fft.rfft(image_of(values), length), length // 2 + 1, 5)
    close(real + 1j * imag, np.fft.rfft(values), 1e-4)


@pytest.mark.parametrize("shape", [(6, 10), (35, 9), (64, 48)])
@pytest.mark.any_target
def test_fft_of_a_plane(shape):
    values, (height, width) = noise(shape, np.float32) - 0.5, shape
    real, imag = autoscheduled(fft.rfft(image_of(values), (width, height)), width // 2 + 1, height)
    close(real + 1j * imag, np.fft.rfft2(values), 1e-4)
    close(autoscheduled(fft.irfft(fft.rfft(image_of(values), (width, height)), (width, height)), width, height), values)
    real, imag = autoscheduled(fft.ifft(fft.fft(image_of(values), (width, height)), (width, height)), width, height)
    close(real + 1j * imag, values)


def test_a_length_with_a_large_factor_is_refused():
    with refusal("22", "pad to 24"):
        fft.fft(image_of(PICTURE), 22)


KERNEL = noise((4, 5), np.float32, 3)
WEIGHTS = [0.1, 0.5, 0.3, -0.2]
FILTERS = {
    "gaussian": (lambda a: image.gaussian(a, 1.7), lambda a: ndimage.gaussian_filter(a, 1.7)),
    "wide gaussian": (lambda a: image.gaussian(a, 9), lambda a: ndimage.gaussian_filter(a, 9)),
    "gaussian by a Param": (
        lambda a: image.gaussian(a, hl.Param(hl.Float(32), "sigma", 2.5)),
        lambda a: ndimage.gaussian_filter(a, 2.5),
    ),
    "box": (lambda a: image.box_blur(a, 2), lambda a: ndimage.uniform_filter(a, 5)),
    "wide box": (lambda a: image.box_blur(a, 20), lambda a: ndimage.uniform_filter(a, 41)),
    "erode": (lambda a: image.erode(a, 1), lambda a: ndimage.minimum_filter(a, 3)),
    "dilate": (lambda a: image.dilate(a, 6), lambda a: ndimage.maximum_filter(a, 13)),
    "dilate by a Param": (
        lambda a: image.dilate(a, hl.Param(hl.Int(32), "radius", 3)),
        lambda a: ndimage.maximum_filter(a, 7),
    ),
    "median": (lambda a: image.median_filter(a, 2), lambda a: ndimage.median_filter(a, 5)),
    "separable": (lambda a: image.separable(a, WEIGHTS, [0]), lambda a: ndimage.convolve1d(a, WEIGHTS)),
    "convolve": (lambda a: image.convolve(a, hl.Buffer(KERNEL)), lambda a: ndimage.convolve(a, KERNEL)),
}


@pytest.mark.parametrize("name", FILTERS)
def test_filters(run, name):
    ours, theirs = FILTERS[name]
    close(run(ours(image_of(PICTURE)), 38, 23), theirs(PICTURE))


def test_a_filter_takes_bytes_and_any_border():
    extended = hl.BoundaryConditions.constant_exterior(image_of(BYTES), 9)
    want = ndimage.gaussian_filter(BYTES.astype(float), 1.2, mode="constant", cval=9)
    close(computed(image.gaussian(extended, 1.2), 38, 23), want, 1e-4)


@pytest.mark.parametrize("size", [(19, 11), (76, 61), (30, 7)])
@pytest.mark.parametrize(
    ("method", "flag"),
    [(Method.Nearest, cv2.INTER_NEAREST_EXACT), (Method.Linear, cv2.INTER_LINEAR), (Method.Cubic, cv2.INTER_CUBIC)],
)
def test_resize(run, size, method, flag):
    close(
        run(image.resize(image_of(PICTURE), size, method), *size), cv2.resize(PICTURE, size, interpolation=flag), 1e-4
    )


def test_resize_by_area(run):
    want = cv2.resize(PICTURE, (11, 9), interpolation=cv2.INTER_AREA)
    close(run(image.resize(image_of(PICTURE), (11, 9), Method.Area), 11, 9), want, 1e-4)


def test_warps(run):
    want = ndimage.affine_transform(PICTURE, [[1.1, -0.3], [0.2, 0.9]], [2.5, -4], order=1, mode="reflect")
    close(run(image.warp_affine(image_of(PICTURE), [[0.9, 0.2, -4], [-0.3, 1.1, 2.5]]), 38, 23), want, 1e-4)
    flow = (noise((23, 38), np.float32, 1) - 0.5) * 30
    rows, columns = np.indices(PICTURE.shape)
    warped = define("warped", (x, y), image.interpolate(image_of(PICTURE), (x + image_of(flow, "flow")[x, y], y)))
    close(run(warped, 38, 23), ndimage.map_coordinates(PICTURE, [rows, columns + flow], order=1, mode="reflect"), 1e-4)


def test_pyramids(run):
    extended = hl.BoundaryConditions.mirror_interior(image_of(PICTURE))
    close(run(image.downsample(extended), 19, 12), cv2.pyrDown(PICTURE))
    extended = hl.BoundaryConditions.mirror_interior(image_of(PICTURE))
    close(run(image.upsample(extended), 74, 44), cv2.pyrUp(PICTURE)[:44, :74])
    close(run(image.collapse(image.laplacian_pyramid(image_of(PICTURE), 3)), 38, 23), PICTURE)


@pytest.mark.parametrize(
    ("there", "back", "code", "order"),
    [
        (image.rgb_to_hsv, image.hsv_to_rgb, cv2.COLOR_RGB2HSV, [0, 1, 2]),
        (image.rgb_to_ycbcr, image.ycbcr_to_rgb, cv2.COLOR_RGB2YCrCb, [0, 2, 1]),
    ],
)
def test_colour_spaces(there, back, code, order):
    colours = np.vstack([noise((200, 3), np.float32), np.float32([[0, 0, 0], [1, 1, 1], [0.5, 0.5, 0], [1, 0, 1]])])
    a = image_of(colours)
    rgb = [a[c, x] for c in range(3)]
    close(
        np.transpose(computed(define("f", x, there(*rgb)), 204)), cv2.cvtColor(colours[None], code)[0][:, order], 1e-3
    )
    close(np.transpose(computed(define("f", x, back(*there(*rgb))), 204)), colours)
    close(computed(define("f", x, image.rgb_to_gray(*rgb)), 204), cv2.cvtColor(colours[None], cv2.COLOR_RGB2GRAY)[0])


def test_srgb():
    light = image.srgb_to_linear(x / 255.0)
    linear, again = computed(define("f", x, (light, image.linear_to_srgb(light))), 256)
    close(linear[[0, 10, 128, 255]], [0, 0.00303527, 0.2158605, 1])
    close(again, np.arange(256) / 255)
