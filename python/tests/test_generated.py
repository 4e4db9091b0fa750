"""The files of the package that follow from Rust are as crates/xtask/bindings.py would write them now."""

import subprocess
import sys
from pathlib import Path


def test_enumerations_directives_and_stub_are_current():
    script = Path(__file__).parents[2] / "crates" / "xtask" / "bindings.py"
    result = subprocess.run([sys.executable, script, "--check"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
