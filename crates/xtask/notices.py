"""Writes LICENSE-CRATES, the notices of the crates that the wheel links. With `--check`, only says if it is stale."""

import json
import re
import subprocess
import sys
from pathlib import Path

NOTICES = Path("LICENSE-CRATES")
PLATFORM = "x86_64-unknown-linux-gnu"
RULE = "=" * 120
HEADING = """\
Kallitype's wheel links Rust's standard library, under the terms in LICENSE-APACHE, and the crates below. Where a crate
offers the MIT licence among others, that is the one shown. `python3 crates/xtask/notices.py` writes this file.
"""


def main() -> None:
    crates_by_notice: dict[str, set[str]] = {}
    for crate in linked_crates():
        for notice in notices_of(crate):
            crates_by_notice.setdefault(notice, set()).add(crate["name"])
    text = HEADING
    for notice, names in crates_by_notice.items():
        text += "\n".join(["", RULE, *sorted(names), RULE, "", notice, ""])
    if sys.argv[1:] != ["--check"]:
        NOTICES.write_text(text, encoding="utf-8")
    elif NOTICES.read_text(encoding="utf-8") != text:
        sys.exit(f"{NOTICES} is out of date; run `python3 crates/xtask/notices.py`")


def cargo(arguments: str) -> str:
    return subprocess.run(["cargo", *arguments.split()], check=True, stdout=subprocess.PIPE, text=True).stdout


def linked_crates() -> list[dict]:
    """Cargo's descriptions, in the order of their names. Macros and build scripts leave no code of their own."""
    package = f"--package kallitype-python --features wgpu --target {PLATFORM}"
    lines = cargo(f"tree {package} --edges normal,no-proc-macro --prefix none").splitlines()
    linked = {tuple(line.split()[:2]) for line in lines}
    crates = json.loads(cargo(f"metadata --format-version 1 --all-features --filter-platform {PLATFORM}"))["packages"]
    foreign = [crate for crate in crates if crate["source"] and (crate["name"], f"v{crate['version']}") in linked]
    return sorted(foreign, key=lambda crate: (crate["name"], crate["version"]))


def notices_of(crate: dict) -> list[str]:
    folder = Path(crate["manifest_path"]).parent
    files = sorted(path for path in folder.iterdir() if re.match("licen[cs]e|copyright|notice", path.name, re.I))
    if any("mit" in path.name.lower() for path in files) and re.search(" OR |/", crate["license"]):
        files = [path for path in files if not re.search("apache|zlib|bsd", path.name, re.I)]
    if files:
        return [path.read_text(encoding="utf-8").strip("\n") for path in files]
    if "Apache-2.0" not in crate["license"]:
        authors = ", ".join(crate["authors"])
        return [f"By {authors}. Used under the licence {crate['license']}, whose terms are in this file."]
    return ["These have no notice of their own, and are used under the terms in LICENSE-APACHE."]


main()
