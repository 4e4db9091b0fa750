"""Every public name of Halide 21 exists, and either works or is refused with a reason."""

from pathlib import Path

import pytest
from support import define, refusal, x

import kallitype as hl

ROWS = [line.split() for line in (Path(__file__).parent / "halide_names.txt").read_text().splitlines()[1:]]

REFUSED = {
    "no Hexagon": ["Func.hexagon", "Stage.hexagon"],
}
REASONS = {name: reason for reason, names in REFUSED.items() for name in names}

# Classes whose members are set on each instance.
INSTANCES = {
    "ArgInfo": hl.ArgInfo,
    "Argument": hl.Argument,
    "ArgumentEstimates": hl.ArgumentEstimates,
    "AutoschedulerParams": hl.AutoschedulerParams,
    "AutoSchedulerResults": hl.AutoSchedulerResults,
}


@pytest.mark.parametrize("row", [row for row in ROWS if row[0] not in REASONS], ids=lambda row: row[0])
def test_name_and_members_exist(row):
    name, *members = row
    found = INSTANCES[name]() if name in INSTANCES else getattr(hl, name)
    assert [member for member in members if not hasattr(found, member)] == []
    for path, each in [(name, found), *((f"{name}.{member}", getattr(found, member)) for member in members)]:
        assert path in REASONS or not (each.__doc__ or "").startswith("Not supported"), path


@pytest.mark.parametrize("name", REASONS)
def test_refused_name_says_why(name):
    f = define("f", x, x)
    owner, _, member = name.rpartition(".")
    owners = {"": hl, "Func": f, "Stage": hl.Stage(f), "Pipeline": hl.Pipeline(f)}
    with refusal(member, "not supported", REASONS[name]):
        getattr(owners[owner], member)("anything")


def test_enumerations_behave_as_halides():
    assert repr(hl.TailStrategy.Auto) == "<TailStrategy.Auto: 8>"
    assert (str(hl.MemoryType.Heap), int(hl.MemoryType.Heap), hl.MemoryType.Heap.name) == ("MemoryType.Heap", 1, "Heap")
    assert getattr(hl.DeviceAPI, "None").value == 0
