"""Small whole programs, of the kinds that people write in Halide. Each has a schedule for the host and for a GPU."""

import numpy as np
import pytest
from scipy import ndimage, signal
from support import c, close, computed, define, noise, same, x, xi, xo, y, yi, yo, z

import kallitype as hl

pytestmark = [pytest.mark.any_target, pytest.mark.filterwarnings("ignore::RuntimeWarning")]
edge = hl.BoundaryConditions.repeat_edge


def spread(*stages, lanes=8):
    """Runs each stage on its own, over the whole machine."""
    for stage in stages:
        if isinstance(stage, hl.Func):
            stage.compute_root()
        if hl.get_jit_target_from_environment().has_gpu_feature():
            stage.gpu_tile(x, y, xi, yi, 8, 4, hl.TailStrategy.GuardWithIf)
        else:
            stage.vectorize(x, lanes, hl.TailStrategy.GuardWithIf).parallel(y)
    return stages[-1]


def test_brighten():
    photo = noise((3, 20, 30), np.uint8)
    out = define("out", (x, y, c), hl.u8(hl.min(hl.Buffer(photo)[x, y, c] * 1.5, 255.0)))
    same(computed(spread(out), 30, 20, 3), np.minimum(photo * 1.5, 255).astype(np.uint8))


def test_erode(target):
    photo = noise((3, 20, 30), np.float32)
    padded, r = edge(hl.Buffer(photo)), hl.RDom([(-2, 5)])
    across = define("across", (x, y, c), hl.minimum(padded[x + r, y, c]))
    out = spread(define("out", (x, y, c), hl.minimum(across[x, y + r, c])))
    across.compute_at(out, x).gpu_threads(x, y) if target.has_gpu_feature() else across.compute_at(out, y).vectorize(
        x, 8
    )
    same(computed(out, 30, 20, 3), ndimage.minimum_filter(photo, (1, 5, 5), mode="nearest"))


def test_median():
    photo = noise((20, 37), np.uint8)
    padded = edge(hl.Buffer(photo))

    def middle(a, b, c):
        return hl.max(hl.min(hl.max(a, b), c), hl.min(a, b))

    column = [padded[x, y + j] for j in (-1, 0, 1)]
    ranked = define("ranked", (x, y), (hl.min(*column), middle(*column), hl.max(*column)))
    low, mid, high = ([ranked[x + i, y][rank] for i in (-1, 0, 1)] for rank in range(3))
    out = define("out", (x, y), middle(hl.max(*low), middle(*mid), hl.min(*high)))
    same(computed(spread(ranked, out, lanes=16), 37, 20), ndimage.median_filter(photo, 3, mode="nearest"))


def test_convolution_with_a_kernel_of_any_size():
    image, kernel = hl.ImageParam(hl.Float(32), 2), hl.ImageParam(hl.Float(32), 2)
    r, out = hl.RDom(kernel), hl.Func("out")
    out[x, y] += kernel[r.x, r.y] * hl.BoundaryConditions.constant_exterior(image, 0)[x - r.x, y - r.y]
    call = spread(out, out.update()) and out.compile_to_callable([image, kernel])
    for shape in ((1, 1), (3, 5)):
        photo, taps = noise((9, 13), np.float32), noise(shape, np.float32)
        want = signal.convolve2d(photo, taps).astype(np.float32)
        call(photo, taps, got := np.empty_like(want))
        close(got, want)


def test_resize():
    photo, scale = noise((12, 17), np.float32), hl.Param(hl.Float(32), "scale", 0.625)
    padded = edge(hl.Buffer(photo))

    def sample(at, coordinate):
        where = (coordinate + 0.5) * scale - 0.5
        first = hl.i32(hl.floor(where))
        return hl.lerp(at(first), at(first + 1), where - first)

    wide = define("wide", (x, y), sample(lambda i: padded[i, y], x))
    out = define("out", (x, y), sample(lambda j: wide[x, j], y))
    want = ndimage.map_coordinates(photo, (np.indices((19, 27)) + 0.5) * 0.625 - 0.5, order=1, mode="nearest")
    close(computed(spread(wide, out), 27, 19), want)


def test_warp_by_a_flow_field():
    photo, flow = noise((15, 18), np.uint16), noise((2, 15, 18), np.int8) // 16
    motion = hl.Buffer(flow)
    out = define("out", (x, y), edge(hl.Buffer(photo))[x + motion[x, y, 0], y + motion[x, y, 1]])
    j, i = np.mgrid[:15, :18]
    same(computed(spread(out), 18, 15), photo[np.clip(j + flow[1], 0, 14), np.clip(i + flow[0], 0, 17)])


def test_interleaved_colour_conversion():
    pixels = noise((9, 35, 3), np.uint8)
    rgb = hl.Buffer(pixels)
    red, green, blue = (hl.u16(rgb[i, x, y]) for i in range(3))
    luma = hl.u8((77 * red + 150 * green + 29 * blue + 128) >> 8)
    out = define("out", (c, x, y), hl.mux(c, [luma, hl.saturating_sub(rgb[2, x, y], luma), hl.u8(255)]))
    spread(out.bound(c, 0, 3).unroll(c), lanes=16)
    grey = (pixels.astype(int) @ [77, 150, 29] + 128) >> 8
    same(computed(out, 3, 35, 9), np.dstack([grey, np.maximum(pixels[..., 2] - grey, 0), grey * 0 + 255]))


def test_mandelbrot():
    real, imaginary, t = hl.f32(x) / 8 - 2, hl.f32(y) / 8 - 1, hl.RDom([(1, 6)])
    orbit = define("orbit", (x, y, z), (hl.f32(0), hl.f32(0)))
    a, b = orbit[x, y, t - 1][0], orbit[x, y, t - 1][1]
    orbit[x, y, t] = (hl.clamp(a * a - b * b + real, -9, 9), hl.clamp(2 * a * b + imaginary, -9, 9))
    inside = orbit[x, y, t][0] ** 2 + orbit[x, y, t][1] ** 2 < 4.001
    escape = spread(define("escape", (x, y), hl.argmin(inside)[0]))
    point, value, history = np.add.outer(np.arange(17) / 8 * 1j - 1j, np.arange(24) / 8 - 2), 0, []
    for _ in range(6):
        value = value * value + point
        history.append(abs(value) ** 2 < 4.001)
    same(computed(escape, 24, 17), np.argmin(history, 0) + 1)


def test_summed_area_table(target):
    photo = noise((11, 19), np.uint8)
    table = define("table", (x, y), hl.u32(hl.Buffer(photo)[x, y]))
    across, down = hl.RDom([(1, 18)]), hl.RDom([(1, 10)])
    table[across, y] += table[across - 1, y]
    table[x, down] += table[x, down - 1]
    spread(table)
    if target.has_gpu_feature():
        table.update(0).gpu_tile(y, yi, 4, hl.TailStrategy.GuardWithIf)
        table.update(1).gpu_tile(x, xi, 4, hl.TailStrategy.GuardWithIf)
    else:
        table.update(0).parallel(y)
        table.update(1).vectorize(x, 8, hl.TailStrategy.GuardWithIf)
    same(computed(table, 19, 11), photo.cumsum(0).cumsum(1))


def test_life_ping_pongs_between_two_buffers():
    board = hl.ImageParam(hl.UInt(8), 2)
    torus, r = hl.BoundaryConditions.repeat_image(board), hl.RDom([(-1, 3), (-1, 3)])
    crowd = hl.sum(torus[x + r.x, y + r.y])
    step = spread(define("step", (x, y), hl.u8((crowd == 3) | ((crowd == 4) & (board[x, y] == 1)))))
    want = noise((12, 20), np.uint8) % 2
    now, later = hl.Buffer(want.copy()), hl.Buffer(hl.UInt(8), [20, 12])
    for _ in range(5):
        board.set(now)
        step.realize(later)
        now, later = later, now
        count = ndimage.convolve(want, np.ones((3, 3), np.uint8), mode="wrap")
        want = np.uint8((count == 3) | ((count == 4) & (want == 1)))
    now.copy_to_host()
    same(now, want)


def test_pyramid_blending():
    photo = noise((24, 32), np.float32)
    levels = [edge(hl.Buffer(photo))]
    for n in range(3):
        levels.append(
            define(f"down{n}", (x, y), sum(levels[n][2 * x + i, 2 * y + j] for i in (0, 1) for j in (0, 1)) / 4)
        )
    ups = [levels[-1]]
    for level in reversed(levels[:-1]):
        ups.append(define("up", (x, y), (level[x, y] + ups[-1][x // 2, y // 2]) / 2))
    want = 0
    for n, weight in enumerate([1 / 2, 1 / 4, 1 / 8, 1 / 8]):
        want += weight * np.kron(photo.reshape(24 >> n, 1 << n, 32 >> n, 1 << n).mean((1, 3)), np.ones((1 << n,) * 2))
    close(computed(spread(*levels[1:], *ups[1:]), 32, 24), want)


def test_bitonic_sort():
    data = noise((3, 16))
    stages = [hl.lambda_func(x, y, hl.Buffer(data)[x, y])]
    for size in (2, 4, 8, 16):
        for gap in (g for g in (8, 4, 2, 1) if g < size):
            mine, other = stages[-1][x, y], stages[-1][hl.clamp(x ^ gap, 0, 15), y]
            ascends = ((x & size) == 0) == ((x & gap) == 0)
            stages.append(define("pass", (x, y), hl.select(ascends, hl.min(mine, other), hl.max(mine, other))))
    same(computed(spread(*stages[1:]), 16, 3), np.sort(data))


def test_fourier_transform():
    data = noise((2, 16), np.float32)
    reverse = hl.Buffer(np.array([int(f"{i:04b}"[::-1], 2) for i in range(16)], np.uint8))
    stages = [define("shuffled", (x, y), (hl.Buffer(data)[hl.min(reverse[x], 15), y], 0.0))]
    for half in (1, 2, 4, 8):
        start = x / (2 * half) * (2 * half) + x % half
        even, odd = stages[-1][start, y], stages[-1][start + half, y]
        angle = -np.pi * (x % (2 * half)) / half
        cos, sin = hl.cos(angle), hl.sin(angle)
        stages.append(
            define("pass", (x, y), (even[0] + cos * odd[0] - sin * odd[1], even[1] + cos * odd[1] + sin * odd[0]))
        )
    real, imaginary = computed(spread(*stages), 16, 2)
    close(real + 1j * imaginary, np.fft.fft(data), 1e-4)


def test_softmax(target):
    data = noise((5, 40), np.float32) * 30
    logits, r = hl.Buffer(data), hl.RDom([(0, 40)])
    peak = define("peak", y, hl.maximum(logits[r, y])).compute_root()
    raised = define("raised", (x, y), hl.exp(logits[x, y] - peak[y]))
    total = define("total", y, hl.sum(raised[r, y])).compute_root()
    want = np.exp(data - data.max(1, keepdims=True))
    close(
        computed(spread(raised, define("out", (x, y), raised[x, y] / total[y])), 40, 5),
        want / want.sum(1, keepdims=True),
    )


def test_stereo_matching():
    left = noise((10, 30), np.uint8)
    a, b = edge(hl.Buffer(left)), edge(hl.Buffer(np.roll(left, -2, 1)))
    window, shift = hl.RDom([(-1, 3), (-1, 3)]), hl.RDom([(0, 5)])
    error = define("error", (x, y, z), hl.u16(hl.absd(a[x, y], b[x - z, y])))
    cost = define("cost", (x, y, z), hl.sum(error[x + window.x, y + window.y, z]))
    same(computed(spread(cost, define("out", (x, y), hl.argmin(cost[x, y, shift])[0])), 30, 10)[:, 4:-4], 2)


def test_heat_in_three_dimensions():
    volume = noise((6, 9, 14), np.float32)
    u = hl.BoundaryConditions.mirror_interior(hl.Buffer(volume))
    around = sum(u[x + s, y, z] + u[x, y + s, z] + u[x, y, z + s] for s in (-1, 1))
    out = define("out", (x, y, z), u[x, y, z] + (around - 6 * u[x, y, z]) / 8)
    close(computed(spread(out), 14, 9, 6), volume + ndimage.laplace(volume, mode="mirror") / 8)


def test_edit_distance():
    first, second = (hl.Buffer(np.array(list(word), np.uint8)) for word in (b"kitten", b"sitting"))
    cost, r = define("cost", (x, y), x + y), hl.RDom([(1, 6), (1, 7)])
    swap = hl.i32(first[r.x - 1] != second[r.y - 1])
    cost[r.x, r.y] = hl.min(cost[r.x - 1, r.y] + 1, cost[r.x, r.y - 1] + 1, cost[r.x - 1, r.y - 1] + swap)
    assert hl.evaluate_may_gpu(cost[6, 7]) == 3


def test_triangular_solve():
    matrix, rhs = np.tril(noise((6, 6), np.float32)) + np.eye(6, dtype=np.float32), noise((6, 9), np.float32)
    lower, r = hl.Buffer(matrix), hl.RDom([(0, 6), (0, 6)])
    r.where(r.x <= r.y)
    out = define("out", (x, y), hl.Buffer(rhs)[x, y])
    out[x, r.y] = hl.select(r.x < r.y, out[x, r.y] - lower[r.x, r.y] * out[x, r.x], out[x, r.y] / lower[r.y, r.y])
    spread(out).update().reorder(x, r.x, r.y).vectorize(x, 4, hl.TailStrategy.GuardWithIf)
    close(computed(out, 9, 6), np.linalg.solve(matrix, rhs), 1e-4)


def test_transpose_through_registers(target):
    data = noise((24, 16), np.uint16)
    source = hl.ImageParam(hl.UInt(16), 2)
    source.set(hl.Buffer(data))
    out, block = define("out", (x, y), source[y, x]), source.in_()
    if target.has_gpu_feature():
        out.gpu_tile(x, y, xo, yo, xi, yi, 8, 8)
        block.compute_at(out, xo).gpu_threads(hl._0, hl._1)
    else:
        out.tile(x, y, xo, yo, xi, yi, 8, 8).vectorize(xi).unroll(yi)
        block.compute_at(out, xo).vectorize(hl._0).unroll(hl._1)
    same(computed(out, 24, 16), data.T)
