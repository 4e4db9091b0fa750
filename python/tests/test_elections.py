"""`argmin` and `argmax` run in parallel under `atomic`, and keep the very term that a serial loop would."""

import numpy as np
import pytest
from support import define, kernels, x

import kallitype as hl

pytestmark = [pytest.mark.any_target, pytest.mark.filterwarnings("error")]

CONTESTS = {
    "first least": lambda new, old: new < old,
    "last least": lambda new, old: new <= old,
    "first greatest": lambda new, old: new > old,
    "last greatest": lambda new, old: new >= old,
}


def keys_of(dtype):
    """Few distinct keys, so that most contests are ties."""
    if np.dtype(dtype).kind == "f":
        choices = [np.nan, -np.inf, -2.5, -0.0, 0.0, 1.0, np.inf]
    else:
        choices = [np.iinfo(dtype).min, 0, 1, np.iinfo(dtype).max]
    rng = np.random.default_rng(5)
    rows = [rng.choice(np.array(choices, dtype)[rng.permutation(len(choices))[:3]], 77) for _ in range(60)]
    return np.stack(rows)


def in_parallel(update, r, target):
    if target.has_gpu_feature():
        if not (target.has_feature(hl.TargetFeature.CUDA) or target.has_feature(hl.TargetFeature.OpenCL)):
            pytest.skip("a ballot needs 64-bit atomics")
        update.atomic().gpu_tile(r, hl.RVar("block"), hl.RVar("thread"), 32)
    else:
        update.atomic().split(r, r, lanes := hl.RVar("lanes"), 8).vectorize(lanes).parallel(r)


def results(func, size):
    return [np.array(each).tobytes() for each in func.realize([size])]


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.float16, np.float32])
@pytest.mark.parametrize("contest", CONTESTS)
def test_ties_and_nans_go_as_in_a_serial_loop(contest, dtype, target):
    keys = hl.Buffer(keys_of(dtype))
    r = hl.RDom([(1, 76)]).x
    best = define("best", x, (0, keys[0, x]))
    wins = CONTESTS[contest](keys[r, x], best[x][1])
    best[x] = (hl.select(wins, r, best[x][0]), hl.select(wins, keys[r, x], best[x][1]))
    serial = results(best, 60)
    in_parallel(best.update(), r, target)
    assert results(best, 60) == serial


def nearest_in_each_bin():
    rng = np.random.default_rng(3)
    bins, depths = rng.integers(0, 256, (2, 50, 300), np.uint8)
    r = hl.RDom([(0, 300), (0, 50)])
    r.where(r.x != r.y)
    site, depth = hl.i32(hl.Buffer(bins)[r.x, r.y]), hl.Buffer(depths // 16)[r.x, r.y]
    nearest = define("nearest", x, (-1, -1, hl.u8(3)))
    nearest[site] = hl.select(depth < nearest[site][2], hl.Tuple((r.x, r.y, depth)), hl.Tuple(nearest[site]))
    return nearest, r


def test_a_scatter_over_two_variables(target):
    nearest, r = nearest_in_each_bin()
    serial = results(nearest, 256)
    in_parallel(nearest.update(), r.x, target)
    assert results(nearest, 256) == serial


def test_on_cuda_it_is_one_atomic_instruction(tmp_path):
    nearest, r = nearest_in_each_bin()
    nearest.update().atomic().gpu_tile(r.x, hl.RVar("block"), hl.RVar("thread"), 32)
    _, vote, *_, update = kernels(nearest, tmp_path)
    assert vote.count("atomic min=") == 1 and "atomic" not in update
