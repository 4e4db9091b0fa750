"""Every public name of Halide 21 either works, as its line of halide_uses.txt shows, or is listed as unsupported."""

import ast
import enum
import math
import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import support
from support import computed, define, kernels, noise, refusal, x, y

import kallitype as hl

HERE = Path(__file__).parent
MEMBERS = {row[0]: row[1:] for row in map(str.split, (HERE / "halide_names.txt").read_text().splitlines()[1:])}
UNSUPPORTED = (HERE.parents[1] / "docs" / "from-halide.md").read_text().split("\n## ")[1]

# In a generator, each of these is an object of the other class.
PORTS = {"InputBuffer": "ImageParam", "InputScalar": "Param", "OutputBuffer": "Func", "OutputScalar": "Func"}


def read_uses():
    uses = {}
    for line in (HERE / "halide_uses.txt").read_text().splitlines():
        if heading := re.fullmatch(r"\[([\w ]+)\]", line):
            owners = heading[1].split()
        elif line and not line.startswith("#"):
            for owner in owners:
                uses.setdefault(owner, []).append(line)
    return uses


USES = read_uses()
ENUMERATIONS = [name for name in MEMBERS if isinstance(getattr(hl, name), enum.EnumType)]


@hl.generator("names_shift")
class Shift:
    by = hl.GeneratorParam(1)
    checks = hl.GeneratorParam(True)
    source = hl.InputBuffer(hl.Int(32), 2)
    shifted = hl.OutputBuffer(hl.Int(32), 2)

    def configure(self):
        self.add_input("more", hl.InputScalar(hl.Int(32)))
        self.add_output("total", hl.OutputScalar(hl.Int(32)))

    def generate(self):
        if self.checks:
            self.add_requirement(self.more >= 0, "negative")
        self.total[()] = self.by + self.more
        self.shifted[x, y] = self.source[x, y] + self.total[()]


def estimates(p):
    p.set_range(0, 9)
    p.set_estimate(5)
    parameter = p.parameter()
    parameter.set_default_value(3)
    return parameter.get_argument_estimates()


def autoscheduled(f):
    f.set_estimates([(0, 8), (0, 8)])
    return hl.Pipeline(f).apply_autoscheduler(hl.Target("host"), hl.AutoschedulerParams("Adams2019"))


SUBJECTS = {
    "ArgInfo": lambda s: hl.ArgInfo("a", hl.ArgInfoDirection.Input, hl.ArgInfoKind.Buffer, [hl.Int(8)], 2),
    "Argument": lambda s: hl.Argument(s.p),
    "ArgumentEstimates": lambda s: estimates(s.p),
    "AutoSchedulerResults": lambda s: autoscheduled(s.f),
    "AutoschedulerParams": lambda s: hl.AutoschedulerParams("Adams2019", {"parallelism": "2"}),
    "BoundaryConditions": lambda s: hl.BoundaryConditions,
    "Buffer": lambda s: hl.Buffer(s.pixels.copy()),
    "BufferDimension": lambda s: hl.Buffer(s.pixels).dim(1),
    "Dimension": lambda s: s.image.dim(0),
    "Expr": lambda s: s.p > 0,
    "ExternFuncArgument": lambda s: hl.ExternFuncArgument(s.g),
    "Func": lambda s: s.f,
    "FuncRef": lambda s: define("h", x, x > 0)[0],
    "FuncTupleElementRef": lambda s: define("h", x, (x, x > 0))[0][1],
    "Generator": lambda s: Shift(),
    "GeneratorContext": lambda s: hl.GeneratorContext(s.linux),
    "ImageParam": lambda s: s.image,
    "LoopLevel": lambda s: hl.LoopLevel(),
    "Module": lambda s: s.f.compile_to_module([s.image, s.p], "named", s.linux),
    "OutputImageParam": lambda s: s.f.output_buffer(),
    "Param": lambda s: s.p,
    "Parameter": lambda s: s.p.parameter(),
    "Pipeline": lambda s: hl.Pipeline(s.f),
    "RDom": lambda s: s.r,
    "RVar": lambda s: s.r.x,
    "Range": lambda s: hl.Range(1, 2),
    "Stage": lambda s: hl.Stage(s.f),
    "Target": lambda s: s.linux,
    "Type": lambda s: hl.Int(16),
    "Var": lambda s: x,
    "VarOrRVar": lambda s: hl.VarOrRVar(x),
    "hl": lambda s: hl,
}


def value(expr):
    return hl.evaluate(hl.Expr(expr))


def near(ours, theirs, *more):
    return math.isclose(value(ours(hl.f32(0.5), *more)), theirs(0.5, *more), rel_tol=1e-3)


def refuses(action, word):
    with pytest.raises(hl.HalideError, match=word):
        action()
    return True


def text(path):
    return Path(path).read_text("latin-1")


@pytest.fixture
def scene(tmp_path, monkeypatch, capfd):
    """The names that a line of halide_uses.txt can use."""
    monkeypatch.chdir(tmp_path)
    pixels = noise((16, 16))
    image = hl.ImageParam(hl.Int(32), 2, "image")
    image.set(pixels)
    p = hl.Param(hl.Int(32), "p", 1)
    g = define("g", (x, y), image[x, y] + p)
    f = define("f", (x, y), g[x, y] * 2)

    def said(*words):
        """Whether these were printed, in this order."""
        return re.search(".*".join(words), "".join(capfd.readouterr()), re.DOTALL)

    def loops(*words):
        f.print_loop_nest()
        return said(*words)

    return SimpleNamespace(
        **{name: getattr(support, name) for name in ("x", "y", "z", "xo", "xi", "yi", "computed", "define")},
        **{"hl": hl, "np": np, "math": math, "Path": Path, "Shift": Shift, "patch": monkeypatch},
        **{"pixels": pixels, "image": image, "p": p, "g": g, "f": f, "r": hl.RDom([(0, 4)], "r")},
        **{check.__name__: check for check in (value, near, refuses, text, said, loops)},
        linux=hl.Target("x86-64-linux"),
        avx2=hl.Target("x86-64-linux-avx2"),
        holds=lambda: (computed(f, 8, 8) == (pixels[:8, :8] + 1) * 2).all(),
        has_kernels=lambda: len(kernels(f, tmp_path)) > 1,
        autoscheduled=lambda: autoscheduled(f),
    )


def run(line, scene, it):
    *steps, last = ast.parse(line).body
    names = {**vars(scene), "it": it}
    exec(compile(ast.Module(steps, []), __file__, "exec"), names)
    assert eval(compile(ast.Expression(last.value), __file__, "eval"), names), line


@pytest.mark.parametrize(("owner", "line"), [(owner, line) for owner in SUBJECTS for line in USES[owner]])
def test_use(owner, line, scene):
    run(line, scene, SUBJECTS[owner](scene))


@pytest.mark.parametrize(("owner", "member"), [(owner, member) for owner in ENUMERATIONS for member in MEMBERS[owner]])
def test_member_of_an_enumeration_works_or_is_listed(owner, member, scene):
    (line,) = USES[owner]
    try:
        run(line, scene, getattr(getattr(hl, owner), member))
    except hl.HalideError as error:
        assert "not supported" in str(error) and re.search(rf"`({owner}\.)?{member}`", UNSUPPORTED), error


@pytest.mark.parametrize("name", [name for name in MEMBERS if name not in PORTS and name not in ENUMERATIONS])
def test_every_name_has_a_use(name):
    assert name in SUBJECTS or re.search(rf"\bhl\.{name}\b", "\n".join(USES["hl"]))
    used = re.findall(r"(?:\bit|\))\.(\w+)", "\n".join(USES.get(name, [])))
    assert set(MEMBERS[name]) - set(used) <= {"hexagon"}


@pytest.mark.parametrize(("port", "base"), PORTS.items())
def test_a_port_has_the_members_of_its_base(port, base):
    assert MEMBERS[port] == MEMBERS[base]
    assert all(getattr(getattr(hl, port), member) is getattr(getattr(hl, base), member) for member in MEMBERS[port])


@pytest.mark.parametrize("owner", ["Func", "Stage"])
def test_hexagon_is_refused_and_listed(owner, scene):
    with refusal("hexagon", "not supported", "no Hexagon"):
        SUBJECTS[owner](scene).hexagon("anything")
    assert "`hexagon`" in UNSUPPORTED


def test_enumerations_behave_as_halides():
    assert repr(hl.TailStrategy.Auto) == "<TailStrategy.Auto: 8>"
    assert (str(hl.MemoryType.Heap), int(hl.MemoryType.Heap), hl.MemoryType.Heap.name) == ("MemoryType.Heap", 1, "Heap")
    assert getattr(hl.DeviceAPI, "None").value == 0
