"""An image far larger than the workers' memory, from one Zarr store to another on a local Dask cluster."""

import argparse
import math
import os
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from .harness import Failed, Table, memory_mib, seconds

SHAPE, CHUNK, WORKERS = (50_000, 100_000), 4096, 2


def cluster(args: argparse.Namespace) -> None:
    """Blurs a 10 GB Zarr image on two Dask workers, and gives their peak resident memory. Needs Linux."""
    import dask.array as da
    import distributed
    import zarr

    import kallitype as hl
    from kallitype.dask import realize

    x, y = hl.vars("x y")
    pattern, across, blur = hl.Func("pattern"), hl.Func("across"), hl.Func("blur")
    pattern[x, y] = hl.u16((x * 37 & 255) + y % 1000 + x / 1024 * 9)
    pattern.vectorize(x, 16)
    image = hl.ImageParam(hl.UInt(16), 2, "image")
    mirrored = hl.BoundaryConditions.mirror_image(image)
    across[x, y] = mirrored[x - 1, y] + 2 * mirrored[x, y] + mirrored[x + 1, y]
    blur[x, y] = (across[x, y - 1] + 2 * across[x, y] + across[x, y + 1]) / 16
    blur.vectorize(x, 16)

    with tempfile.TemporaryDirectory() as folder:
        codec = zarr.codecs.BloscCodec(cname="lz4", clevel=1, shuffle="noshuffle")
        source, result = (
            zarr.create_array(Path(folder, name), shape=SHAPE, chunks=(CHUNK, CHUNK), dtype="u2", compressors=codec)
            for name in ("source", "result")
        )
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": folder}
        with distributed.Client(n_workers=WORKERS, threads_per_worker=1, memory_limit="2GB", **options) as client:
            workers = client.run(os.getpid)
            da.store(realize(pattern, shape=SHAPE, chunks=CHUNK), source, lock=False)
            took = seconds(lambda: da.store(realize(blur, {image: da.from_zarr(source)}), result, lock=False))
            if client.run(os.getpid) != workers:
                raise Failed("a worker was restarted")
            peaks = client.run(memory_mib, "VmHWM")
            spilled = client.run(lambda dask_worker: dask_worker.data.cumulative_metrics["disk-write", "bytes"])

        # The corners of the image, and places where four chunks meet.
        for top, left in [
            (0, 0),
            (SHAPE[0] - 64, SHAPE[1] - 64),
            (CHUNK - 32, CHUNK - 32),
            (7 * CHUNK - 32, 20 * CHUNK - 32),
        ]:
            above, before = min(top, 1), min(left, 1)
            around = source[top - above : top + 65, left - before : left + 65]
            want = ndimage.correlate(around, np.outer([1, 2, 1], [1, 2, 1]), mode="reflect") // 16
            if not np.array_equal(
                result[top : top + 64, left : left + 64], want[above : above + 64, before : before + 64]
            ):
                raise Failed(f"the result is wrong near row {top}, column {left}")

    table = Table("Image, GB", "Time, s", "Greatest peak of a worker, MiB", "Spilled to disk, MiB")
    table.row(2 * math.prod(SHAPE) / 1e9, took, max(peaks.values()), f"{sum(spilled.values()) / 2**20:.0f}")
