"""The example in examples/cmake, built as its first lines say."""

import sys
from pathlib import Path

from support import printed_by

EXAMPLE = Path(__file__).parents[2] / "examples" / "cmake"


def test_an_object_and_c_source_share_a_program(tmp_path):
    strict = "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"
    printed_by("cmake", "-S", EXAMPLE, "-B", tmp_path, f"-DPython3_EXECUTABLE={sys.executable}", strict)
    printed_by("cmake", "--build", tmp_path)
    assert printed_by(tmp_path / "demo") == "0 9 9 9 9 9 0\n0 0 25 25 25 0 0\n"
