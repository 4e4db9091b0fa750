"""Checks an installed wheel: it is abi3 and manylinux, runs on its own LLVM, and has its licences, types and extras."""

import os
import re
import sys
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

import kallitype as hl

os.environ["KALLITYPE_CACHE_MIB"] = "0"
x, squares = hl.Var("x"), hl.Func("squares")
squares[x] = x * x
assert np.asarray(squares.vectorize(x, 4).realize([5])).tolist() == [0, 1, 4, 9, 16]

loaded = {
    Path(line.split(maxsplit=5)[5]) for line in Path("/proc/self/maps").read_text().splitlines() if "LLVM" in line
}
assert {path.parent for path in loaded} == {Path(hl.__file__).parent.resolve()}, loaded

wheel = distribution("kallitype")
assert "Tag: cp311-abi3-manylinux_" in wheel.read_text("WHEEL")
licences = {f"LICENSE-{name}" for name in ("APACHE", "CRATES", "LLVM", "MIT")}
missing = {"py.typed", "_native.pyi", *licences} - {it.name for it in wheel.files}
assert not missing, missing

relative_links = re.findall(r"\]\((?!https://)[^)]*\)", wheel.metadata["Description"])
assert not relative_links, relative_links

extras = {"dask", "imageio", "jax", "torch"}
assert set(wheel.metadata.get_all("Provides-Extra")) == extras
assert [each for each in wheel.requires if "extra" not in each] == ["numpy"]
assert not extras & set(sys.modules)
print(f"kallitype {hl.__version__} is installed whole, and runs on {loaded.pop().name}")
