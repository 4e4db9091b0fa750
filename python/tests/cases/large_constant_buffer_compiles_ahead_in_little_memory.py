"""A 20 MB table of weights that is compiled into an object file costs a small multiple of its size."""

import re
import tempfile
from pathlib import Path

import halide as hl
import numpy as np

x, f = hl.Var("x"), hl.Func("f")
f[x] = hl.Buffer(np.random.default_rng(0).random(5 << 20, np.float32), "weights")[x]
with tempfile.TemporaryDirectory() as folder:
    f.compile_to_object(f"{folder}/table.o", [], "table")
# `ru_maxrss` would count the process that started this one.
peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) >> 10
assert peak < 600, f"the process peaked at {peak} MB"
