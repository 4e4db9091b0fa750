"""What `compile_to` and its relatives write, used as programs use it: from C, C++ and Python."""

import array
import subprocess

import numpy as np
import pytest
from support import define, load_extension, noise, refusal, same, x, y

import kallitype as hl

Kind = hl.OutputFileType
HOST = hl.Target("host")
BARE = HOST.with_feature(hl.TargetFeature.NoRuntime)

# Calls `add` on 1, 2, ... 9 and 10.
CALL_ADD = r"""
#include <stdio.h>
#include "add.h"

int main(void) {
    int32_t in[9] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, out[9];
    halide_dimension_t dim = {0, 9, 1};
    halide_buffer_t a = {.host = (uint8_t *)in, .type = {halide_type_int, 32, 1}, .dimensions = 1, .dim = &dim}, b = a;
    b.host = (uint8_t *)out;
    int code = add(&a, 10, &b);
    printf("%d %d %d", code, out[0], out[8]);
}
"""


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def add():
    source, amount = hl.ImageParam(hl.Int(32), 1, "source"), hl.Param(hl.Int(32), "amount")
    return define("add", x, source[x] + amount).vectorize(x, 4).parallel(x), [source, amount]


def output_of(program, *files, language="c"):
    with open(f"main.{language}", "w") as file:
        file.write(program)
    compiler = "cc" if language == "c" else "c++"
    subprocess.run([compiler, "-Wall", "-Werror", file.name, *files, "-lm", "-lpthread", "-o", "main"], check=True)
    return subprocess.run(["./main"], check=True, stdout=subprocess.PIPE, text=True, timeout=60).stdout


@pytest.mark.parametrize(
    ("method", "file"),
    [("object", "add.o"), ("assembly", "add.s"), ("c", "add.c"), ("file", "add.o"), ("static_library", "add.a")],
)
def test_each_form_links_and_runs(method, file):
    f, arguments = add()
    f.compile_to_header("add.h", arguments)
    getattr(f, f"compile_to_{method}")("add" if method in ("file", "static_library") else file, arguments, "add")
    assert output_of(CALL_ADD, file) == "0 11 19"


def test_llvm_forms_and_the_target_as_third_argument(tmp_path):
    f, arguments = add()
    f.compile_to_bitcode("add.bc", arguments, hl.Target("arm-64-linux"))
    hl.Pipeline(f).compile_to_llvm_assembly(tmp_path / "add.ll", arguments, hl.Target("arm-64-linux"))
    assert (tmp_path / "add.bc").read_bytes().startswith(b"BC\xc0\xde")
    assert all(word in (tmp_path / "add.ll").read_text() for word in ("aarch64", "@add_argv"))


def test_several_targets():
    f, arguments = add()
    targets = [HOST, hl.Target(HOST.os, HOST.arch, HOST.bits)]
    f.compile_to_multitarget_static_library("add", arguments, targets)
    assert output_of(CALL_ADD, "add.a") == "0 11 19"
    f.compile_to_multitarget_object_files("add", arguments, targets, ["new", "old"])
    assert output_of(CALL_ADD, "add-new.o", "add-old.o", "add_wrapper.o", "add_runtime.o") == "0 11 19"
    with refusal("different suffixes"):
        f.compile_to_multitarget_object_files("add", arguments, targets, ["one"])


def test_linked_modules_share_a_standalone_runtime():
    f, arguments = add()
    other = define("other", x, x).compile_to_module([], target=BARE)
    both = hl.link_modules("both", [other, f.compile_to_module(arguments, target=BARE)])
    both.compile({Kind.object: "both.o", Kind.c_header: "add.h"})
    hl.compile_standalone_runtime("runtime.o", HOST)
    program = CALL_ADD.replace("    printf(", '    code += other(&a);\n    printf("%d ", in[8]);\n    printf(')
    assert output_of(program, "both.o", "runtime.o") == "8 0 11 19"
    with refusal("two of the functions are named other"):
        hl.link_modules("twice", [other, other]).compile({Kind.object: "twice.o"})
    with refusal("one target"):
        hl.link_modules("mixed", [other, f.compile_to_module(arguments)])


def test_module_is_a_snapshot_and_is_reproducible(tmp_path, monkeypatch):
    monkeypatch.setenv("KALLITYPE_CACHE_MIB", "0")
    table = hl.Buffer(noise(8), "table")
    f = define("f", x, table[x % 8])
    module = f.compile_to_module([], "look_up", BARE)
    f.compile_to_object("before.o", [], "look_up", BARE)
    f.unroll(x, 2)
    assert np.asarray(module.compile_to_buffer()).tobytes() == (tmp_path / "before.o").read_bytes()
    assert (module.name(), module.target(), [it.name() for it in module.buffers()]) == ("look_up", BARE, ["table"])
    assert f.compile_to_module([table]).buffers() == []

    holder = hl.Module("holder", BARE)
    holder.append(module)
    resolved = holder.resolve_submodules()
    assert (holder.submodules(), resolved.submodules(), resolved.buffers()[0].name()) == ([module], [], "look_up")


def test_failure_writes_nothing(tmp_path):
    f, arguments = add()
    with refusal("amount", "not in the list"):
        f.compile_to_file("add", arguments[:1])
    with refusal("cpp_stub is not supported"):
        f.compile_to({Kind.c_header: "add.h", Kind.cpp_stub: "add.stub.h"}, arguments, "add")
    with refusal("missing/add.h cannot be written"):
        f.compile_to_header("missing/add.h", arguments)
    assert not list(tmp_path.iterdir())


def test_metadata_has_an_outputs_estimates_however_they_were_given():
    f = define("f", (x, y), (x, y))
    f.set_estimate(x, 3, 640)
    f.output_buffers()[0].dim(1).set_estimate(5, 480)
    f.compile_to_file("f", [], "f")
    program = r"""
    #include <stdio.h>
    #include "f.h"

    int main(void) {
        for (int at = 0; at < 8; at++) printf("%d ", (int)*f_metadata()->arguments[at / 4].buffer_estimates[at % 4]);
    }
    """
    assert output_of(program, "f.o").split() == ["3", "640", "5", "480"] * 2


def test_metadata_registration_and_user_context_from_cpp():
    source, amount = hl.ImageParam(hl.UInt(8), 2, "source"), hl.Param(hl.Float(32), "amount", 1.5)
    source.set_estimates([(0, 640), (0, 480)])
    amount.set_range(0.0, 4.0)
    f = define("f", (), (hl.reinterpret(hl.UInt(64), hl.user_context_value()), amount))
    assert (f.realize()[0][()], [each.name for each in f.infer_arguments()]) == (0, ["amount"])
    f.compile_to_callable([amount])(1.0, context := np.ones((), np.uint64), np.ones((), np.float32))
    assert context == 0

    module = f.compile_to_module([source, amount], "lib::f", hl.Target("host-user_context-c_plus_plus_name_mangling"))
    module.remap_metadata_name("source", "picture")
    module.compile({Kind.object: "f.o", Kind.registration: "f.cpp", Kind.function_info_header: "f.h"})
    program = r"""
    #include <stdio.h>
    #include "f.h"

    static_assert(lib::f_argument_info()[1].dimensions == 2 && lib::f_argument_info()[2].name == "amount");

    void halide_register_argv_and_metadata(int (*)(void **), const halide_filter_metadata_t *f, const char *const *) {
        auto all = f->arguments;
        for (int at = 0; at < f->num_arguments; at++) printf("%s ", all[at].name);
        printf("%d %g %g ", int(*all[1].buffer_estimates[3]), all[2].scalar_def->u.f32, all[2].scalar_max->u.f32);
    }

    int main() {
        uint64_t context = 0;
        float amount;
        halide_dimension_t dims[2] = {{0, 1, 1}, {0, 1, 1}};
        halide_buffer_t source = {0, nullptr, (uint8_t *)dims, 0, halide_type_of<uint8_t>(), 2, dims};
        halide_buffer_t first = {0, nullptr, (uint8_t *)&context, 0, halide_type_of<uint64_t>()};
        halide_buffer_t second = {0, nullptr, (uint8_t *)&amount, 0, halide_type_of<float>()};
        int code = lib::f(dims, &source, 2, &first, &second);
        printf("%d %d", code, context == (uintptr_t)dims);
    }
    """
    got = output_of(program, "f.cpp", "f.o", "-std=c++17", language="cpp")
    assert got == "__user_context picture amount f.0 f.1 480 1.5 4 0 1"


def test_python_extension(capsys):
    image = hl.ImageParam(hl.Int(16), 2, "image")
    types = {"flag": hl.Bool(), "small": hl.Int(8), "large": hl.UInt(64), "real": hl.Float(64)}
    flag, small, large, real = scalars = [hl.Param(type, name) for name, type in types.items()]
    value = hl.f64(image[x, y]) + 100 * x + hl.select(flag, small, 0) + hl.f64(large >> 60) + real
    f = define("out", (x, y), hl.print_when(real > 9, value, "is large"))
    f.compile_to({Kind.object: "mix.o", Kind.python_extension: "mix.cpp"}, [image, *scalars], "mix")
    mix = load_extension("mix.so", "mix.cpp", "mix.o").mix

    source, out, given = noise((3, 4), np.int16), np.zeros((3, 4)), (True, -128, 2**64 - 1, 0.5)
    mix(source, *given, out)
    same(out, source + 100.0 * np.arange(4) - 112.5)
    mix(source[::-1], out=out, real=0, large=0, small=1, flag=False)
    same(out, source[::-1] + 100.0 * np.arange(4))
    # As in Halide, an array in Fortran's order keeps its axes.
    mix(np.asfortranarray(source), *given, columns := np.zeros((3, 4), order="F"))
    same(columns, source + 100.0 * np.arange(3)[:, None] - 112.5)
    mix(source[:1], *given, row := np.zeros((1, 4)))
    same(row, source[:1] + 100.0 * np.arange(4) - 112.5)

    corner = hl.Buffer(hl.Float(64), [1, 1])
    corner.set_min([2, 1])
    mix(hl.Buffer(source), False, 0, 0, 10, corner)
    assert corner[2, 1] == source[1, 2] + 210.0 and "is large" in capsys.readouterr().out

    with pytest.raises(RuntimeError) as caught:
        mix(source[:2], *given, out)
    assert str(caught.value) == "Halide Runtime Error: -4" and "image" in caught.value.__notes__[0]
    for arguments, kind, words in [
        ((source, *given), TypeError, "takes 6 arguments"),
        ((source, True, 128, 0, 0, out), OverflowError, "small"),
        ((source, True, 0, -1, 0, out), OverflowError, "large"),
        ((source, True, 0.5, 0, 0, out), TypeError, "small"),
        ((source, True, 0, 0, "x", out), TypeError, "real"),
        ((None, *given, out), ValueError, "image"),
        ((source[0], *given, out), ValueError, "2 dimensions"),
        ((source.astype(">i2"), *given, out), ValueError, "machine's order"),
        ((source, *given, np.broadcast_to(out, (3, 4))), ValueError, "writable"),
        ((source.astype(np.int8), *given, out), RuntimeError, "-3"),
    ]:
        with pytest.raises(kind, match=words):
            mix(*arguments)


def test_python_extension_of_several_libraries():
    f, arguments = add()
    f.compile_to({Kind.static_library: "add.a", Kind.python_extension: "add.cpp"}, arguments, "add", BARE)
    define("ramp", x, x).compile_to({Kind.object: "ramp.o", Kind.python_extension: "ramp.cpp"}, [], "ns::ramp", BARE)
    outputs = {Kind.static_library: "runtime.a", Kind.python_extension: "module.cpp"}
    assert hl.compile_standalone_runtime(outputs, HOST) == outputs
    macros = ["OMIT_MODULE_DEFINITION", "MODULE_NAME=both", "FUNCTIONS=X(add) X(ramp)"]
    files = ["add.cpp", "ramp.cpp", "module.cpp", "ramp.o", "add.a", "runtime.a"]
    both = load_extension("both.so", *(f"-DHALIDE_PYTHON_EXTENSION_{macro}" for macro in macros), *files)
    first, second = array.array("i", [0] * 5), array.array("i", [0] * 5)
    both.ramp(first)
    both.add(first, 2, second)
    assert list(second) == [2, 3, 4, 5, 6]
