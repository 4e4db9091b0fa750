"""Random chains of layers, softmaxes and norms, in random spellings and layouts, under automatic schedules."""

import os

import ml_dtypes
import numpy as np
import pytest
from support import autoscheduled, define, image_of, x, y

import kallitype as hl

n = hl.Var("n")
SEEDS = range(*map(int, os.environ.get("KALLITYPE_TENSOR_SEEDS", "0:8").split(":")))
WIDTHS = [16, 24, 33, 64, 72, 128, 200]
# As a share of the largest value. A rounding to 16 bits can go either way, and later layers spread the difference.
TOLERANCES = {np.float32: 2e-4, np.float16: 4e-3, ml_dtypes.bfloat16: 3e-2}


class Program:
    """`func[x, y, n]` is to equal `want[n, y, x]`. Each layer replaces both."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.dtype = self.pick(list(TOLERANCES))
        # Then the first product is too large to store.
        is_large = self.rng.random() < 0.15
        rows = self.pick([2048, 3000] if is_large else [1, 7, 64, 70, 130, 256])
        read, self.want = self.new_input(self.pick([1, 2, 3]), rows, self.pick(WIDTHS))
        self.func = define("given", (x, y, n), read(x, y, n))
        self.narrow_type = self.func.type()
        if is_large:
            self.product(self.pick([4096, 5000]))
        layers = 3 * [self.product] + 2 * [self.softmax] + [self.norm, self.group_norm, self.centre_columns, self.mask]
        for _ in range(self.rng.integers(2, 7)):
            self.pick(layers)()

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def new_input(self, *shape, scale=1):
        """A function that reads it, and its values. Its axes may be in any order."""
        values = (scale * self.rng.standard_normal(shape)).astype(self.dtype)
        order = self.rng.permutation(len(shape)) if self.rng.random() < 0.3 else range(len(shape))
        image = image_of(np.ascontiguousarray(values.transpose(order)), f"input{self.rng.integers(1 << 30)}")
        return lambda *at: image[tuple(at[::-1][axis] for axis in order)[::-1]], values.astype(np.float64)

    def at(self, column, row=y):
        return hl.f32(self.func[column, row, n])

    def become(self, name, value, want):
        self.func, self.want = define(name, (x, y, n), value), want

    def reduced(self, inline, term, args=(y, n)):
        """With `hl.sum` or `hl.maximum`, or with the update that it stands for."""
        if self.rng.random() < 0.5:
            return define("inline", args, inline(term))
        func = define("updated", args, hl.f32(0 if inline is hl.sum else float("-inf")))
        func[args] = func[args] + term if inline is hl.sum else hl.max(func[args], term)
        return func

    def product(self, columns=None):
        batch, _, depth = self.want.shape
        if self.rng.random() < 0.8:
            rounded = self.want.astype(np.float32).astype(self.dtype).astype(np.float64)
            self.become("rounded", hl.cast(self.narrow_type, self.func[x, y, n]), rounded)
        leading = self.pick([(), (batch,)])
        read, weights = self.new_input(*leading, columns or self.pick(WIDTHS), depth, scale=depth**-0.5)
        r = hl.RDom([(0, depth)]).x
        term = self.at(r) * hl.f32(read(r, x, n) if leading else read(r, x))
        self.func, self.want = self.reduced(hl.sum, term, (x, y, n)), self.want @ weights.mT

    def softmax(self):
        _, rows, width = self.want.shape
        form = self.pick(["plain", "plain", "logarithm", "where", "ragged"])
        r = hl.RDom([(0, hl.min(y + 1, width) if form == "ragged" else width)])
        if form == "where":
            r.where(r.x <= y)
        peak = self.reduced(hl.maximum, self.at(r.x))
        weight = define("weight", (x, y, n), hl.exp(self.at(x) - peak[y, n]))
        total = self.reduced(hl.sum, weight[r.x, y, n])
        share, scores = weight[x, y, n] / total[y, n], self.want
        if form == "logarithm":
            share = hl.exp(self.at(x) - define("logarithm", (y, n), peak[y, n] + hl.log(total[y, n]))[y, n])
        elif form != "plain":
            share, scores = hl.select(x <= y, share, 0), np.where(np.tri(rows, width, dtype=bool), scores, -np.inf)
        weights = np.exp(scores - scores.max(-1, keepdims=True))
        self.become("softmax", share, weights / weights.sum(-1, keepdims=True))

    def norm(self):
        width = self.want.shape[2]
        r = hl.RDom([(0, width)]).x
        mean = self.reduced(hl.sum, self.at(r))[y, n] / width
        variance = self.reduced(hl.sum, (self.at(r) - mean) * (self.at(r) - mean))[y, n] / width
        want = (self.want - self.want.mean(-1, keepdims=True)) / np.sqrt(self.want.var(-1, keepdims=True) + 0.1)
        self.become("norm", (self.at(x) - mean) / hl.sqrt(variance + 0.1), want)

    def group_norm(self):
        batch, rows, width = self.want.shape
        group = self.pick([size for size in (1, 2, 4, 7, 10) if rows % size == 0])
        r = hl.RDom([(0, width), (0, group)])
        term = self.at(r.x, group * y + r.y)
        power = self.reduced(hl.sum, term * term)[y / group, n] / (width * group)
        groups = self.want.reshape(batch, rows // group, -1)
        want = groups / np.sqrt((groups**2).mean(-1, keepdims=True) + 0.1)
        self.become("group_norm", self.at(x) / hl.sqrt(power + 0.1), want.reshape(self.want.shape))

    def centre_columns(self):
        rows = self.want.shape[1]
        mean = self.reduced(hl.sum, self.at(x, hl.RDom([(0, rows)]).x), (x, n))[x, n] / rows
        self.become("centred", self.at(x) - mean, self.want - self.want.mean(1, keepdims=True))

    def mask(self):
        is_shown = np.tri(*self.want.shape[1:], 3, dtype=bool)
        self.become("masked", hl.select(x <= y + 3, self.at(x), -3), np.where(is_shown, self.want, -3))


@pytest.mark.any_target
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_gives_numpys_values(seed, target):
    if target.has_gpu_feature() and not target.has_feature(hl.TargetFeature.CUDA):
        pytest.skip("only CUDA and the host have rules for them")
    program = Program(seed)
    got = autoscheduled(program.func, *program.want.shape[::-1])
    assert abs(got - program.want).max() <= TOLERANCES[program.dtype] * max(abs(program.want).max(), 0.01)


@pytest.mark.parametrize("seed", SEEDS)
def test_its_schedule_for_hopper_is_never_refused(seed, tmp_path):
    program, hopper = Program(seed), hl.Target("host-cuda-cuda_capability_90a")
    pipeline = hl.Pipeline(program.func)
    pipeline.autoschedule(hopper, sizes=program.want.shape[::-1])
    pipeline.compile_to_lowered_stmt(
        str(tmp_path / "text"), pipeline.infer_arguments(), hl.StmtOutputFormat.Text, hopper
    )
    assert "kernel" in (tmp_path / "text").read_text()
