"""The example in examples/cmake, built as its first lines say."""

import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "cmake"


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_an_object_and_c_source_share_a_program(tmp_path):
    strict = "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"
    run("cmake", "-S", EXAMPLE, "-B", tmp_path, f"-DPython3_EXECUTABLE={sys.executable}", strict)
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "demo") == "0 9 9 9 9 9 0\n0 0 25 25 25 0 0\n"
