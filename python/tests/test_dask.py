"""Chunk by chunk, a pipeline gives what it gives on one machine, and reads only what each chunk needs."""

import os
import pickle
import signal

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
from support import c, computed, define, noise, refusal, same, x, xi, xo, y, yi, yo

import kallitype as hl
import kallitype.dask
from kallitype.dask import realize

BC = hl.BoundaryConditions
PHOTO = noise((37, 50))


@pytest.fixture
def image():
    return hl.ImageParam(hl.Int(32), 2, "image")


def blur(source, radius=2):
    across = define("across", (x, y), source[x - radius, y] + 3 * source[x + 1, y])
    return across, define("out", (x, y), across[x, y - 1] - 5 * across[x, y + radius])


def check(out, image, shape=None, chunks=None, pieces=(9, 11), photo=PHOTO):
    """Compares with one machine, and gives the lazy array."""
    lazy = realize(out, {image: da.from_array(photo, pieces)}, shape=shape, chunks=chunks)
    image.set(hl.Buffer(photo))
    same(lazy.compute(scheduler="sync"), computed(out, *lazy.shape[::-1]))
    return lazy


def blocks_read(lazy, *block):
    key = (lazy.name, *block)
    return {each[1:] for each in lazy.dask.cull({key}) if str(each[0]).startswith("array")}


@pytest.mark.parametrize(
    "name", ["repeat_edge", "constant_exterior", "mirror_image", "mirror_interior", "repeat_image"]
)
def test_boundaries_see_the_whole_and_chunks_read_their_neighbours(image, name):
    arguments = [7] if name == "constant_exterior" else []
    lazy = check(blur(getattr(BC, name)(image, *arguments))[1], image)
    assert (lazy.shape, lazy.dtype, lazy.chunksize) == (PHOTO.shape, np.int32, (9, 11))
    assert blocks_read(lazy, 1, 2) == {(row, column) for row in (0, 1, 2) for column in (1, 2, 3)}
    near = (0, 1, 4) if name == "repeat_image" else (0, 1)
    assert blocks_read(lazy, 0, 0) == {(row, column) for row in near for column in near}


def test_wrapping_by_hand_and_through_an_inlined_func(image):
    w, h = image.width(), image.height()
    r = hl.RDom([(-2, 5)])
    by_hand = define("by_hand", (x, y), image[(x + 1) % w, (y - 1) % h] + hl.sum(image[(x + r) % w, y]))
    assert len(blocks_read(check(by_hand, image), 2, 2)) == 5
    doubled = define("doubled", (x, y), image[x, y] * 2)
    assert len(blocks_read(check(blur(BC.mirror_image(doubled, [(0, w), (0, h)]))[1], image), 2, 2)) == 9


def test_wrapping_with_two_chunks_a_side_does_not_count_as_the_whole(image):
    check(blur(BC.repeat_image(image))[1], image, pieces=(19, 25))


def test_a_halo_wider_than_the_chunks_and_the_image(image):
    check(blur(BC.mirror_interior(image), 60)[1], image, chunks=(20, 7))
    edge = BC.repeat_edge(image)
    check(define("far", (x, y), edge[x - 60, y - 60] + edge[x + 60, y + 60]), image)
    check(blur(BC.repeat_edge(image), 23)[1], image, pieces=((1, 0, 30, 6), (49, 1)))


def test_shapes_in_expressions_are_those_of_the_whole(image):
    out = hl.Func("out")
    out[x, y] = image[image.width() - 1 - x, y] + image.dim(1).max() * 1000 + image.dim(0).min()
    out[x, y] += out.output_buffer().width() * 100_000 + out.output_buffer().dim(1).min()
    assert blocks_read(check(out, image), 0, 0) == {(0, 3), (0, 4)}


def test_resampling_and_transposing(image):
    edge = BC.repeat_edge(image)
    check(define("down", (x, y), edge[2 * x - 1, 2 * y] + edge[2 * x + 1, 2 * y + 1]), image, (19, 25))
    check(define("up", (x, y), edge[x / 3, y / 3] + edge[x / 3 + 1, (y - 1) / 3]), image, (111, 150), (40, 64))
    check(define("scaled", (x, y), edge[hl.i32(x * 0.375), hl.i32(hl.floor(y * 1.75))]), image, (20, 130))
    check(define("turned", (x, y), image[y, x]), image, (50, 37))


@pytest.mark.parametrize("tail", ["Auto", "ShiftInwards", "RoundUp", "GuardWithIf", "PredicateStores"])
def test_chunks_smaller_than_the_tiles(image, tail):
    across, out = blur(image, 0)
    shifted = define("shifted", (x, y), out[x, y + 1])
    shifted.tile(x, y, xo, yo, xi, yi, 16, 8, getattr(hl.TailStrategy, tail)).vectorize(xi).parallel(yo)
    across.store_at(shifted, xo).compute_at(shifted, yi)
    check(shifted, image, (32, 48), ((3, 28, 1), (5, 20, 22, 1)))


def test_constraints_and_bounds_are_about_the_whole():
    image, photo = hl.ImageParam(hl.UInt(8), 3, "image"), noise((3, 24, 32), np.uint8)
    image.dim(0).set_bounds(0, 32).dim(1).set_min(0).set_stride(image.width()).dim(2).set_bounds(0, 3)
    out = define("out", (x, y, c), BC.repeat_edge(image)[x + 1, y - 1, 2 - c])
    out.bound(x, 0, image.width()).bound(c, 0, 3).reorder(c, x, y).unroll(c)
    assert len(blocks_read(check(out, image, pieces=(3, 8, 8), photo=photo), 0, 1, 1)) == 4
    with refusal("extent of dimension 0 of image is 16", "32"):
        realize(out, {image: da.from_array(photo[..., :16], 8)})


def test_a_scan_along_rows_needs_only_its_rows(image):
    r = hl.RDom([(1, image.width() - 1)])
    out = define("out", (x, y), image[x, y])
    out[r, y] += out[r - 1, y]
    assert {row for row, _ in blocks_read(check(out, image), 2, 1)} == {2}


def test_params_numpy_inputs_bound_inputs_and_tuples(image):
    table, other = hl.ImageParam(hl.Float(32), 1, "table"), hl.ImageParam(hl.Int(32), 2, "other")
    gain, bias, bound = hl.Param(hl.Int(32), "gain"), hl.Param(hl.Float(32), "bias", 0.5), hl.ImageParam(hl.Int(32), 0)
    value = image[x, y] * gain + other[x, y] + bound[()] + hl.Buffer(np.arange(50, dtype=np.int32))[x]
    out = define("out", (x, y), (value, table[hl.clamp(image[x, y], 0, table.width() - 1)] + bias))
    bound.set(hl.Buffer(np.array(4, np.int32)))
    curve = noise(200, np.float32)[::2]
    inputs = {gain: 3, image: da.from_array(PHOTO, (9, 11)), table: curve, other: da.from_array(-PHOTO, (20, 7))}
    lazy = realize(out, inputs)
    bias.set(99)
    first, second = dask.compute(*lazy, scheduler="threads")
    same(first, PHOTO * 2 + 4 + np.arange(50))
    same(second, curve[PHOTO] + np.float32(0.5))
    assert realize(out, inputs)[0].name != lazy[0].name
    bias.set(0.5)
    assert realize(out, inputs)[0].name == lazy[0].name


def test_no_dask_inputs_and_odd_shapes(image):
    ramp = define("ramp", (x, y), x + 10 * y + hl.random_int() % 3)
    same(realize(ramp, shape=(5, 6), chunks=2), computed(ramp, 6, 5))
    same(realize(define("twice", (x, y), image[x, y] * 2), {image: PHOTO}, chunks=20), PHOTO * 2)
    for swapped in (PHOTO.astype(">i4"), da.from_array(PHOTO.astype(">i4"), 20)):
        same(realize(define("row", x, image[x, 3]), {image: swapped}, shape=50, chunks=20), PHOTO[3])
    assert realize(ramp, shape=(0, 6), chunks=2).compute().shape == (0, 6)
    assert (
        realize(define("one", (), image[3, 20]), {image: da.from_array(PHOTO, 8)}, shape=()).compute() == PHOTO[20, 3]
    )


def test_an_automatic_schedule_made_for_the_whole(image):
    pipeline = hl.Pipeline(blur(BC.mirror_image(image))[1])
    image.set_estimates([(0, 4096), (0, 4096)])
    pipeline.autoschedule(hl.Target("host"), [4096, 4096])
    assert len(blocks_read(check(pipeline, image), 2, 2)) == 9


def test_needing_the_whole_input_is_refused(image):
    r = hl.RDom([(0, image.width()), (0, image.height())])
    out = define("out", (x, y), image[x, y] - hl.maximum(image[r.x, r.y]))
    with refusal("every chunk", "whole of the input image", "rechunk(-1)"):
        realize(out, {image: da.from_array(PHOTO, 10)})
    check(out, image, chunks=20, pieces=-1)


def test_bad_arguments(image):
    gain, lazy = hl.Param(hl.Int(32), "gain"), da.from_array(PHOTO, 10)
    out = define("out", (x, y), image[x + 1, y] * gain)
    for words, inputs, options in [
        (["image is read from 1 to 50 in dimension 0", "boundary condition"], {image: lazy, gain: 1}, {}),
        (["gain has no value"], {image: lazy}, {}),
        (["image has no value"], {gain: 1}, {"shape": (2, 2)}),
        (["2 dimensions of int32", "2 of float32"], {image: lazy.astype(np.float32)}, {}),
        (["does not use image"], {hl.ImageParam(hl.Int(32), 2, "image"): lazy}, {}),
        (["out needs a shape of 2"], {image: lazy, gain: 1}, {"shape": (2,)}),
        (["compute_chunk_sizes"], {image: lazy[lazy[:, 0] > 5]}, {}),
    ]:
        with refusal(*words):
            realize(out, inputs, **options)


def test_the_graph_has_the_pipeline_once(image):
    table = hl.Buffer(noise(100_000))
    out = blur(define("looked_up", (x, y), table[hl.clamp(BC.repeat_edge(image)[x, y], 0, 99_999)]))[1]
    lazy = realize(out, {image: da.ones((30 * 4096, 30 * 4096), dtype=np.int32, chunks=4096)})
    own = lazy.dask.layers[lazy.name]
    assert len(own) <= 1 + 9 * lazy.npartitions
    assert len(pickle.dumps(dict(own))) < 400_000 + 2000 * lazy.npartitions


@pytest.mark.gpu
def test_chunks_on_a_gpu(image):
    across, out = blur(BC.mirror_image(image))
    across.compute_at(out.gpu_tile(x, y, xi, yi, 8, 8), x).gpu_threads(x, y)
    check(out, image)


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_cluster_compiles_once_a_worker_and_survives_the_loss_of_one(image, tmp_path):
    def die_once(block, block_id):
        if block_id == (2, 2) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    out = blur(BC.repeat_image(image))[1].vectorize(x, 8).parallel(y)
    lazy = realize(out, {image: da.from_array(PHOTO, (9, 11))})
    image.set(hl.Buffer(PHOTO))
    want = computed(out, 50, 37)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path, "silence_logs": 50}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        same(lazy.compute(), want)
        assert max(client.run(lambda: kallitype.dask._load.cache_info().misses).values()) == 1
        same(lazy.map_blocks(die_once, meta=lazy._meta).compute(), want)
    assert (tmp_path / "died").exists()


def test_masks_and_false_dtypes_are_refused():
    image = hl.ImageParam(hl.Int(32), 1, "image")
    f, values = define("f", x, image[x]), da.arange(8, chunks=4, dtype=np.int32)
    for masked in (da.ma.masked_equal(values, 3), np.ma.masked_equal(values.compute(), 3)):
        with refusal("masked", "fill"):
            realize(f, {image: masked})
    same(realize(f, {image: da.ma.filled(da.ma.masked_equal(values, 3), 0)}), [0, 1, 2, 0, 4, 5, 6, 7])
    for change, words in [(lambda block: np.ma.masked_equal(block, 3), "fill"), (lambda block: block / 2, "float64")]:
        with pytest.raises(hl.HalideError, match=words):
            realize(f, {image: values.map_blocks(change, meta=np.empty(0, np.int32))}).compute()
