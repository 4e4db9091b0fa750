"""Small pipelines of many kinds, with no schedules. Each takes a size, and gives its output Func and extents."""

import numpy as np

import kallitype as hl

x, y, z, c, n = (hl.Var(name) for name in "xyzcn")
KINDS = {}


def kind(build):
    KINDS[build.__name__] = build
    return build


def noise(dtype, *extents):
    values = np.random.default_rng(len(extents)).random(extents[::-1], np.float32)
    image = hl.ImageParam(hl.Buffer(np.zeros(1, dtype)).type(), len(extents))
    image.set(hl.Buffer(values if dtype == np.float32 else (values * 255).astype(dtype)))
    return image


def func(name, args, value):
    f = hl.Func(name)
    f[args] = value
    return f


@kind
def transpose(w, h):
    return func("out", (x, y), noise(np.float32, h, w)[y, x]), [w, h]


@kind
def summed_area(w, h):
    image = noise(np.uint8, w, h)
    across, down = hl.RDom([(1, image.width() - 1)]), hl.RDom([(1, image.height() - 1)])
    table = func("table", (x, y), hl.u32(image[x, y]))
    table[across.x, y] += table[across.x - 1, y]
    table[x, down.x] += table[x, down.x - 1]
    return table, [w, h]


@kind
def normalize(w, h):
    image = noise(np.float32, w, h)
    r, count = hl.RDom(image), hl.f32(image.width() * image.height())
    mean = func("mean", (), hl.sum(image[r.x, r.y]) / count)
    spread = func("spread", (), hl.sqrt(hl.sum((image[r.x, r.y] - mean[()]) ** 2) / count + 0.125))
    return func("out", (x, y), (image[x, y] - mean[()]) / spread[()]), [w, h]


@kind
def histogram(w, h):
    image = noise(np.uint8, w, h)
    r, counts = hl.RDom(image), func("counts", x, 0)
    counts[hl.i32(image[r.x, r.y])] += 1
    return counts, [256]


@kind
def brightest(w, h):
    image = noise(np.float32, w, h)
    r = hl.RDom(image)
    return func("out", (), hl.argmax(image[r.x, r.y])), []


@kind
def matrix_vector(w, h):
    matrix, vector = noise(np.float32, w, h), noise(np.float32, w)
    k = hl.RDom([(0, matrix.width())])
    return func("out", y, hl.sum(matrix[k.x, y] * vector[k.x])), [h]


@kind
def column_sums(w, h):
    image = noise(np.float32, w, h)
    r, out = hl.RDom([(0, image.height())]), func("out", x, hl.f32(0))
    out[x] += image[x, r.x]
    return out, [w]


@kind
def gram_matrix(w, h):
    side, depth = -(-w // 4), -(-h // 2)
    a, b = noise(np.float32, depth, side), noise(np.float32, depth, side)
    k, out = hl.RDom([(0, a.width())]), func("out", (x, y), hl.f32(0))
    out[x, y] += a[k.x, x] * b[k.x, y]
    return out, [side, side]


@kind
def byte_product(w, h):
    side, depth = -(-w // 4), -(-h // 2)
    a, b = noise(np.uint8, depth, side), noise(np.int16, depth, side)
    k = hl.RDom([(0, a.width())])
    return func("out", (x, y), hl.sum(hl.i32(a[k.x, x]) * b[k.x, y])), [side, side]


@kind
def squared_error(w, h):
    a, b = noise(np.uint8, w, h), noise(np.uint8, w, h, 2)
    r = hl.RDom(a)
    difference = hl.i32(a[r.x, r.y]) - b[r.x, r.y, 1]
    return func("out", (), hl.sum(difference * difference)), []


@kind
def convolution(w, h):
    image, taps = hl.BoundaryConditions.mirror_interior(noise(np.float32, w + 1, h + 1)), noise(np.float32, 7, 7)
    r = hl.RDom([(0, 7), (0, 7)])
    return func("out", (x, y), hl.sum(taps[r.x, r.y] * image[x + r.x - 3, y + r.y - 3])), [w, h]


@kind
def dilation(w, h):
    image, radius = hl.BoundaryConditions.repeat_edge(noise(np.uint8, w, h)), hl.Param(hl.Int(32), "radius", 6)
    r = hl.RDom([(-radius, 2 * radius + 1)])
    tall = func("tall", (x, y), hl.maximum(image[x, y + r.x]))
    return func("out", (x, y), hl.maximum(tall[x + r.x, y])), [w, h]


@kind
def depthwise(w, h):
    w, h = -(-w // 16), -(-h // 16)
    image = hl.BoundaryConditions.constant_exterior(noise(np.float32, 32, w, h, 2), 0)
    each, mix = noise(np.float32, 32, 3, 3), noise(np.float32, 32, 32)
    r, k = hl.RDom([(0, 3), (0, 3)]), hl.RDom([(0, 32)])
    deep = func("deep", (c, x, y, n), hl.sum(each[c, r.x, r.y] * image[c, x + r.x - 1, y + r.y - 1, n]))
    return func("out", (c, x, y, n), hl.max(hl.sum(mix[c, k.x] * deep[k.x, x, y, n]) - 9, 0)), [32, w, h, 2]


@kind
def enlarge_rgb(w, h):
    small = noise(np.uint8, 3, -(-w // 2), -(-h // 2))
    small.dim(0).set_bounds(0, 3).dim(1).set_stride(3)
    image = hl.BoundaryConditions.repeat_edge(small)
    wide = func("wide", (c, x, y), 3 * hl.u16(image[c, x // 2, y]) + image[c, x // 2 - 1 + 2 * (x % 2), y])
    out = func("out", (c, x, y), hl.u8((3 * wide[c, x, y // 2] + wide[c, x, y // 2 - 1 + 2 * (y % 2)] + 8) >> 4))
    out.output_buffer().dim(0).set_bounds(0, 3).dim(1).set_stride(3)
    return out, [3, w, h]


@kind
def pyramid(w, h):
    levels = [hl.BoundaryConditions.repeat_edge(noise(np.float32, w, h, 4))]
    for level in range(5):
        f = levels[-1]
        thin = func(f"thin{level}", (x, y, c), f[2 * x - 1, y, c] + 2 * f[2 * x, y, c] + f[2 * x + 1, y, c])
        halved = (thin[x, 2 * y - 1, c] + 2 * thin[x, 2 * y, c] + thin[x, 2 * y + 1, c]) / 16
        levels.append(func(f"down{level}", (x, y, c), halved))
    up = levels.pop()
    for level, f in enumerate(reversed(levels)):
        wide = func(f"wide{level}", (x, y, c), (up[x // 2, y, c] + up[(x + 1) // 2, y, c]) / 2)
        tall = func(f"tall{level}", (x, y, c), (wide[x, y // 2, c] + wide[x, (y + 1) // 2, c]) / 2)
        up = func(f"up{level}", (x, y, c), f[x, y, c] + (1 - f[x, y, 3]) * tall[x, y, c])
    return func("out", (x, y, c), up[x, y, c] / (up[x, y, 3] + 0.125)), [w, h, 3]


@kind
def nearest_colour(w, h):
    image, palette = noise(np.float32, w, h, 3), noise(np.float32, 3, 16)
    k = hl.RDom([(0, 16)])
    best = func("best", (x, y), hl.argmin(sum((image[x, y, i] - palette[i, k.x]) ** 2 for i in range(3)))[0])
    return func("out", (x, y, c), palette[c, hl.clamp(best[x, y], 0, 15)]), [w, h, 3]


@kind
def volume_blur(w, h):
    w, h, depth = -(-w // 8), -(-h // 8), -(-h // 12)
    f = hl.BoundaryConditions.repeat_edge(noise(np.float32, w, h, depth))
    for axis, (i, j, k) in enumerate(np.eye(3, dtype=int).tolist()):
        f = func(f"blur{axis}", (x, y, z), sum(f[x + t * i, y + t * j, z + t * k] * (3 - abs(t)) for t in range(-2, 3)))
    return f, [w, h, depth]


@kind
def splat(w, h):
    image, flow = noise(np.float32, w, h), noise(np.float32, w, h, 2)
    r, out = hl.RDom(image), func("out", (x, y), hl.f32(0))
    to = [hl.clamp(r[i] + hl.i32(flow[r.x, r.y, i] * 8) - 4, 0, image.dim(i).max()) for i in range(2)]
    out[to] += image[r.x, r.y]
    return out, [w, h]
