"""Generators: compiled just in time, called by one another, and run from the command line."""

import enum

import numpy as np
import pytest
from support import close, computed, load_extension, noise, refusal, same, x, y

import kallitype as hl

HOST = hl.Target("host")


class Mode(enum.Enum):
    plain = 0
    negated = 1


@hl.alias(scale_and_add_five={"offset": 5})
@hl.generator("scale")
class Scale:
    offset = hl.GeneratorParam(0)
    mode = hl.GeneratorParam(Mode.plain)
    with_floor = hl.GeneratorParam(False)

    image = hl.InputBuffer(hl.UInt(8), 2)
    factor = hl.InputScalar(float)
    out = hl.OutputBuffer(hl.Float(32), 2)

    def configure(g):
        if g.with_floor:
            g.add_input("floor", hl.InputScalar(int))
            g.add_output("corner", hl.OutputScalar(hl.UInt(8)))

    def generate(g):
        value = (g.image[x, y] * g.factor + g.offset) * (-1 if g.mode is Mode.negated else 1)
        g.out[x, y] = hl.max(value, g.floor) if g.with_floor else value
        if g.with_floor:
            g.corner[()] = g.image[0, 0]
        g.factor.set_estimate(2.0)
        g.image.set_estimates([(0, 640), (0, 480)])
        g.out.set_estimates([(0, 640), (0, 480)])
        if not g.using_autoscheduler():
            g.out.vectorize(x, g.natural_vector_size(hl.Float(32)))


@hl.generator()
class Untyped:
    source = hl.InputBuffer(None, None)
    pair = hl.OutputBuffer(None, None)

    def generate(g):
        g.pair[hl._] = (g.source[hl._], hl.f32(g.source[hl._]) / 2)


@hl.generator("outer")
class Outer:
    image = hl.InputBuffer(hl.UInt(8), 2)
    factor = hl.InputScalar(float)
    out = hl.OutputBuffer(float, 2)

    def generate(g):
        inner = Scale.call(g.image, g.factor * 2, generator_params={"offset": 1})
        inner.compute_root()
        g.out[x, y] = inner[x, y] + Scale.call(factor=3, image=g.image).compute_root()[x, y]
        g.add_requirement(g.factor > 0, "the factor is", g.factor)


IMAGE = noise((5, 19), np.uint8)


def blank():
    return np.zeros(IMAGE.shape, np.float32)


def test_callable_by_class_name_and_alias():
    for function, offset in [
        (Scale().compile_to_callable(), 0),
        (Scale({"offset": 3}).compile_to_callable(), 3),
        (hl.create_callable_from_generator(HOST, "scale", {"offset": "4"}), 4),
        (hl.create_callable_from_generator(hl.GeneratorContext(HOST), "scale_and_add_five"), 5),
        (hl.create_callable_from_generator(target=HOST, name="scale_and_add_five", generator_params={"offset": 6}), 6),
    ]:
        function(IMAGE, out=(out := blank()), factor=0.5)
        same(out, IMAGE * 0.5 + offset)


def test_configure_adds_ports_after_the_declared_ones():
    out, corner = blank(), np.zeros((), np.uint8)
    Scale({"with_floor": "True", "mode": "negated"}).compile_to_callable()(IMAGE, 1.0, -100, out, corner)
    same(out, np.maximum(-1.0 * IMAGE, -100))
    assert corner == IMAGE[0, 0]


@pytest.mark.parametrize(
    "settings",
    [
        {"source.type": "uint8", "source.dim": "2", "pair.type": "uint8,float32", "pair.dim": "2"},
        {"source.type": hl.UInt(8), "source.dim": 2, "pair.type": [hl.UInt(8), float]},
        {"source.type": "uint8", "source.dim": 2},
    ],
)
def test_settings_give_types_and_dimensions(settings):
    copy, half = np.zeros_like(IMAGE), blank()
    hl.create_callable_from_generator(HOST, f"{__name__}.Untyped", settings)(IMAGE, copy, half)
    same(copy, IMAGE)
    same(half, IMAGE / 2)


def test_call_takes_buffers_arrays_params_and_numbers():
    image, factor = hl.ImageParam(hl.UInt(8), 2), hl.Param(hl.Float(32), 2.0)
    image.set(IMAGE)
    for arguments in [(hl.Buffer(IMAGE), 2.0), (IMAGE, np.float32(2)), (image, factor), (image, 2)]:
        same(computed(Scale.call(*arguments), 19, 5), IMAGE * 2.0)
    out, corner = Scale.call(IMAGE, 1, floor=300, generator_params={"with_floor": True})
    assert (out.realize([19, 5]).all_equal(300), corner.realize()[()]) == (True, IMAGE[0, 0])
    same(computed(Untyped.call(IMAGE), 19, 5)[1], IMAGE / 2)


def test_one_generator_calls_another():
    function, out = Outer().compile_to_callable(), blank()
    function(IMAGE, 1.5, out)
    same(out, IMAGE * 6.0 + 1)
    with refusal("the factor is", "-1"):
        function(IMAGE, -1.0, out)


def test_contexts_nest():
    wide, narrow = hl.Target("x86-64-linux-avx2"), hl.Target("x86-64-linux-sse41")
    with hl.GeneratorContext(wide):
        with hl.GeneratorContext(narrow, hl.AutoschedulerParams("Kallitype")) as inner:
            assert hl.active_generator_context() is inner
            made = Scale({"autoscheduler.parallelism": 3})
        assert (Scale().target(), Scale().using_autoscheduler()) == (wide, False)
    assert (made.natural_vector_size(hl.Float(32)), made.autoscheduler().extra) == (4, {"parallelism": "3"})
    with refusal("no GeneratorContext"):
        hl.active_generator_context()


def test_autoscheduler_setting():
    hl.create_callable_from_generator(HOST, "scale", {"autoscheduler": "Mullapudi2016"})(IMAGE, 0.1, out := blank())
    close(out, IMAGE * 0.1)


@pytest.mark.parametrize(
    ("attempt", "words"),
    [
        (lambda: Scale.call(IMAGE), "factor of the generator scale was not given"),
        (lambda: Scale.call(IMAGE, 1, 2), "was given 3 positional"),
        (lambda: Scale.call(IMAGE, 1, factor=2), "more than once"),
        (lambda: Scale.call(IMAGE, 1, offset=2), "generator_params"),
        (lambda: Scale.call(1.5, 1), "takes an ImageParam"),
        (lambda: Scale.call(IMAGE, IMAGE), "takes a Param"),
        (lambda: Scale.call(blank(), 1), "has type uint8, but was given float32"),
        (lambda: Scale.call(IMAGE[0], 1), "has 2 dimensions, but was given 1"),
        (lambda: Scale.call(IMAGE, hl.Param(hl.Int(32))), "has type float32, but was given int32"),
        (lambda: Outer.call(IMAGE, 1), "add_requirement"),
        (lambda: Scale({"offset": "many"}), "offset has type int"),
        (lambda: Scale({"mode": "odd"}), "plain, negated"),
        (lambda: Scale({"ofset": 1}).compile_to_callable(), "no GeneratorParam named ofset; it has offset"),
        (lambda: Scale({"image.type": "int8"}).compile_to_callable(), "image.type cannot be set"),
        (lambda: Scale({"autoscheduler.parallelism": 2}), "no autoscheduler"),
        (lambda: Scale([1]), "is a dict"),
        (lambda: Untyped({"source.dim": 1}).compile_to_callable(), "set source.type"),
        (lambda: Untyped({"source.type": "byte"}).compile_to_callable(), "'byte' is not a type"),
        (lambda: setattr(Scale(), "offset", 1), "cannot be replaced"),
        (lambda: Scale().add_input("late", hl.InputScalar(int)), "only in configure"),
        (lambda: hl.create_callable_from_generator(HOST, "missing"), "scale_and_add_five"),
        (lambda: hl.generator("scale")(Untyped), "already belongs"),
        (lambda: hl.generator(Scale), "must be called"),
        (lambda: hl.Func(hl.Int(32), 1, "out").set_estimates([(0, 9)]), "define it before"),
        (lambda: hl.GeneratorParam([1]), "holds a bool"),
    ],
)
def test_misuse_is_refused(attempt, words):
    with refusal(words):
        attempt()


def test_outputs_must_be_defined_as_declared():
    @hl.generator("careless")
    class Careless:
        defines = hl.GeneratorParam(True)
        out = hl.OutputBuffer(hl.UInt(8), 1)

        def generate(g):
            if g.defines:
                g.out[x] = x

    with refusal("uint8", "int32"):
        Careless.call()
    with refusal("did not define its output out"):
        Careless.call(generator_params={"defines": False})


SCRIPT = """
import halide as hl

x = hl.Var("x")

@hl.generator()
class Add:
    amount = hl.GeneratorParam(1)
    source = hl.InputBuffer(None, 1)
    out = hl.OutputBuffer(hl.Float(32), 1)

    def generate(g):
        g.out[x] = hl.f32(g.source[x]) * g.source[x] + g.amount
        g.source.set_estimates([(0, 1000)])
        g.out.set_estimates([(0, 1000)])

if __name__ == "__main__":
    hl.main()
"""


@pytest.fixture
def generate(tmp_path, kallitype_command):
    """Runs the script, and gives the process and the names of the files that it wrote."""
    (tmp_path / "add.py").write_text(SCRIPT)
    (tmp_path / "out").mkdir()

    def run(line):
        done = kallitype_command(tmp_path / "add.py", "-o", tmp_path / "out", *line.split())
        return done, " ".join(sorted(path.name for path in (tmp_path / "out").iterdir()))

    return run


@pytest.mark.parametrize(
    ("line", "files"),
    [
        ("-g Add source.type=uint8 target=host", "Add.a Add.h Add.registration.cpp"),
        ("target=x86-64-windows -g Add -f ns::add source.type=int8 -e o,static_library -t 300", "add.lib add.obj"),
        (
            "-g Add -f add -n file -d 0 source.type=int8 target=host-no_runtime -e assembly,bitcode,cpp,py.c,stmt,html",
            "file.bc file.halide_generated.cpp file.py.cpp file.s file.stmt file.stmt.html",
        ),
        (
            "-g Add source.type=uint8 target=x86-64-linux-avx2,x86-64-linux -e object,h,stmt",
            "Add-x86-64-linux-avx2.o Add-x86-64-linux-avx2.stmt Add-x86-64-linux.o Add-x86-64-linux.stmt Add.h "
            "Add_runtime.o Add_wrapper.o",
        ),
        ("-r runtime target=x86-64-linux-avx2,x86-64-linux", "runtime.a"),
        (
            "-g Add source.type=uint8 -e schedule,hlpipe -p libautoschedule_adams2019.so target=host "
            "autoscheduler=Adams2019 autoscheduler.parallelism=2",
            "Add.hlpipe Add.schedule.h",
        ),
    ],
)
def test_command_line_names_files_as_halide_does(generate, line, files):
    done, written = generate(line + " -v 1")
    assert (done.returncode, written) == (0, files), done.stderr
    assert done.stdout.count("Generated file: ") == len(files.split())


def test_gradient_library(generate, tmp_path):
    done, _ = generate("-g Add -d 1 -e object,python_extension source.type=float32 target=host autoscheduler=Li2018")
    assert done.returncode == 0, done.stderr
    gradient = load_extension(tmp_path / "Add.so", *(tmp_path / "out").iterdir()).Add
    source, adjoint, result = noise(37, np.float32), noise(37, np.float32, seed=1), np.zeros(37, np.float32)
    gradient(source, _grad_loss_for_out=adjoint, _grad_loss_out_wrt_source=result)
    close(result, 2 * source * adjoint)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("target=host", "Generators: Add"),
        ("-g Add", "give a target"),
        ("-g Sub target=host", "no generator is named Sub"),
        ("-g Add target=host amount", "NAME=VALUE"),
        ("-g Add target=host -e elf", "elf is not one of"),
        ("-g Add target=host source.type=uint8 -e h,pytorch_wrapper", "pytorch_wrapper is not supported"),
        ("-g Add target=x86-64-linux,arm-64-linux source.type=uint8", "differ in architecture"),
    ],
)
def test_bad_command_line_writes_nothing(generate, line, words):
    done, written = generate(line)
    assert done.returncode != 0 and words in done.stderr and "Traceback" not in done.stderr, done.stderr
    assert not written
