"""Halide's C ABI and the runtime behind it, as C and C++ programs meet them."""

import platform
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import define, noise, printed_by, x, xi, y, yi

import kallitype as hl

HOST = hl.Target("host")
# Valgrind lacks the newest instructions.
PLAIN = hl.Target(HOST.os, HOST.arch, HOST.bits)
CALLER = Path(__file__).parent / "c" / "caller.c"
STRICT = ["-Wall", "-Wextra", "-Werror"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*command):
    if not shutil.which(command[0]) and "/" not in command[0]:
        pytest.skip(f"there is no {command[0]} on PATH")
    return printed_by(*command)


def blur():
    photo, gain = hl.ImageParam(hl.Int(32), 2, "photo"), hl.Param(hl.Int(32), "gain", 2)
    gain.set_range(1, 9)
    photo.dim(1).set_estimate(0, 480)
    scaled = define("scaled", (x, y), photo[x, y] * gain).compute_root().parallel(y)
    across = define("across", (x, y), scaled[x, y] + scaled[x + 2, y])
    out = define("blur", (x, y), across[x, y] + across[x, y + 2])
    out.split(y, y, yi, 4).parallel(y).vectorize(x, 8)
    across.compute_at(out, y).parallel(y).store_in(hl.MemoryType.Heap)
    return out, [photo, gain]


def pair():
    source, table = hl.ImageParam(hl.Int(32), 1, "source"), hl.Buffer(np.array([11, 22, 33, 44], np.int32))
    out = define("pair", x, (source[3 - x], table[x]))
    for buffer in out.output_buffers():
        buffer.dim(0).set_stride(hl.Expr())
    return out, [source]


def outside():
    source, key = hl.ImageParam(hl.Int(32), 1, "source"), hl.Param(hl.Int(32), "key")
    before = define("before", x, source[x]).compute_root()
    doubled = hl.Func("doubled")
    doubled.define_extern("twice", [before, hl.f32(2), hl.i8(-2)], hl.Int(32), 1)
    doubled.compute_root()
    kept = define("kept", x, doubled[x]).compute_root().memoize(hl.EvictionKey(key))
    doubled.compute_at(kept, hl.Var.outermost())
    return define("outside", x, kept[x] + key), [source, key]


def counted():
    source = hl.Buffer(hl.Int(32), [4], "source")
    return define("counted", x, hl.sum(source[hl.RDom([(0, source[hl.i32(0)])]).x])), [source]


def chatty():
    n = hl.Param(hl.Int(32), "n")
    shown = [hl.f32(n) / 2, hl.f64(n) / 4, hl.cast(hl.Float(16), hl.f32(n) / -20), n < 0, hl.u8(n)]
    return define("chatty", x, hl.print(hl.require(n < 0, n, "not negative:", n), '100% "??/"', *shown)), [n]


def scalars():
    integers = [kind(bits) for bits in (8, 16, 32, 64) for kind in (hl.Int, hl.UInt)]
    types = [hl.Bool(), *integers, hl.Float(32), hl.Float(64), hl.Float(16)]
    names = ["int", "a b", "a.b", "*/", '"\\', "名前", "", "1", "\n#error", "halide_buffer_t", "kt_call", "NULL"]
    params = [hl.Param(kind, name) for kind, name in zip(types, names, strict=True)]
    return define("scalars", x, hl.mux(x, [hl.f64(param) for param in params])), params


def libraries(kind, extension, target):
    """The files of all the pipelines above. Only the first two have the runtime."""
    files = []
    for make in [blur, pair, outside, counted, chatty, scalars]:
        (out, arguments), name = make(), make.__name__
        features = {blur: "-user_context", pair: ""}.get(make, "-no_runtime")
        files.append(f"{name}.{extension}")
        outputs = {kind: files[-1], hl.OutputFileType.c_header: f"{name}.h"}
        out.compile_to(outputs, arguments, name, hl.Target(f"{target}{features}"))
    return files


def link(compiler, *files):
    run(compiler, "-std=gnu99", *STRICT, "-I.", str(CALLER), *files, "-lm", "-pthread", "-o", "caller")


def test_libraries_from_c_under_valgrind():
    link("cc", *reversed(libraries(hl.OutputFileType.static_library, "a", PLAIN)))
    assert run("./caller", "fork") == "done"
    checks = ["--error-exitcode=1", "--leak-check=full", "--errors-for-leak-kinds=all", "--fair-sched=yes"]
    assert run("valgrind", *checks, "./caller") == "done"


@pytest.mark.parametrize(("kind", "extension"), [(hl.OutputFileType.object, "o"), (hl.OutputFileType.c_source, "c")])
def test_other_forms_from_c(kind, extension):
    link("cc", *libraries(kind, extension, HOST))
    assert run("./caller") == "done"
    assert not re.search("launch|mirror|cuda|opencl|dlopen", run("nm", "caller"))


def test_aarch64_from_c():
    link(
        "aarch64-linux-gnu-gcc",
        "-static",
        *reversed(libraries(hl.OutputFileType.static_library, "a", hl.Target("arm-64-linux"))),
    )
    assert run("qemu-aarch64", "./caller") == "done"


def ramp(name="ramp"):
    start = hl.Param(hl.Int(32), "start")
    doubled = define("doubled", x, 2 * x).compute_root()
    return define(name, x, doubled[x] + start).parallel(x), [start]


def output_of(program, *files, source="main.cpp"):
    Path(source).write_text(program)
    run("cc" if source.endswith(".c") else "c++", *STRICT, source, *files, "-lm", "-pthread", "-o", "main")
    return run("./main")


CALL_RAMP = """
    int32_t out[3];
    halide_dimension_t dim = {0, 3, 1, 0};
    halide_buffer_t buffer = {0, 0, (uint8_t *)out, 0, {halide_type_int, 32, 1}, 1, &dim, 0};
    int code = ramp(10, &buffer);
"""


@pytest.mark.parametrize("method", ["static_library", "file"])
def test_a_programs_own_definitions_replace_the_runtimes(method):
    out, arguments = ramp()
    getattr(out, f"compile_to_{method}")("ramp", arguments, "ramp")
    program = r"""
        #include <stdio.h>
        #include <stdlib.h>
        #include "ramp.h"
        void *halide_malloc(void *, size_t bytes) { return printf("malloc "), malloc(bytes); }
        void halide_free(void *, void *block) { printf("free "), free(block); }
        void halide_error(void *, const char *) { printf("error "); }
        int halide_do_par_for(void *, halide_task_t, int min, int count, uint8_t *) {
            return printf("%d+%d ", min, count), 7;
        }
        int main() { CALL_RAMP printf("%d", code); }
    """
    file = "ramp.o" if method == "file" else "ramp.a"
    assert output_of(program.replace("CALL_RAMP", CALL_RAMP), file) == "malloc 0+3 error free 7"


def test_an_error_handler_can_throw():
    out, arguments = ramp()
    out.compile_to_static_library("ramp", arguments, "ramp")
    program = """
        #include <cstdio>
        #include "ramp.h"
        int main() {
            halide_set_error_handler([](void *, const char *) { throw 7; });
            try { ramp(1, nullptr); } catch (int thrown) { printf("%d", thrown); }
        }
    """
    assert output_of(program, "ramp.a") == "7"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the features are x86's")
def test_the_first_target_that_the_processor_has_is_used():
    out, arguments = ramp()
    names = ["avx512_knl", "avx2", "sse41"]
    out.compile_to_multitarget_static_library(
        "ramp", arguments, [hl.Target(f"{PLAIN}-{name}") for name in names] + [PLAIN]
    )
    program = """
        #include <stdio.h>
        #include "ramp.h"
        int main() { CALL_RAMP printf("%d %d %s", code, out[2], ramp_metadata()->target); }
    """
    output_of(program.replace("CALL_RAMP", CALL_RAMP), "ramp.a")
    for processor, features in [
        ("Haswell", "-avx2"),
        ("Haswell,-xsave", "-sse41"),
        ("Nehalem", "-sse41"),
        ("qemu64", ""),
    ]:
        assert run("qemu-x86_64", "-cpu", processor, "./main") == f"0 14 {PLAIN}{features}"


@pytest.mark.parametrize(("kind", "file"), [(hl.OutputFileType.object, "f.o"), (hl.OutputFileType.c_source, "f.cpp")])
def test_namespaces_and_cpp_linkage(kind, file):
    out, arguments = scalars()
    arguments += [hl.ImageParam(hl.UInt(8), 1, "unused"), hl.Param(hl.Handle(), "p"), hl.Param(hl.Handle(), "q")]
    target = hl.Target("host-c_plus_plus_name_mangling-user_context")
    out.compile_to({kind: file, hl.OutputFileType.c_header: "f.h"}, arguments, "a::b::f", target)
    program = r"""
        #include <cstdio>
        #include "f.h"
        int main() {
            double out[2];
            halide_dimension_t dim(0, 2, 1);
            halide_buffer_t buffer{0, nullptr, (uint8_t *)out, 0, halide_type_of<double>(), 1, &dim, nullptr};
            int code = a::b::f(nullptr, 1, -2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, nullptr, nullptr, nullptr, &buffer);
            int (*volatile argv)(void **) = a::b::f_argv;
            printf("%d %g %d %zu %s", code + !argv, out[1], buffer.host_dirty(), buffer.size_in_bytes(),
                   a::b::f_metadata()->name);
        }
    """
    assert output_of(program, file) == "0 -2 1 16 f"


def test_any_name_gives_valid_source():
    for name, symbol in [("2 fast*/\n", "_2_fast___"), ("class", "class_")]:
        out, arguments = ramp(name)
        out.compile_to_header("f.h", arguments, name)
        out.compile_to_c("f.c", arguments, name, hl.Target("host-no_runtime"))
        Path("main.c").write_text(f'#include "f.h"\nint (*f)(void **) = {symbol}_argv;\n')
        run("cc", "-std=c99", "-pedantic", *STRICT, "-fsyntax-only", "main.c")
        run("c++", *STRICT, "-fsyntax-only", "main.c", "f.c")
    with pytest.raises(hl.HalideError, match="malloc is a name that the runtime uses"):
        out.compile_to_header("f.h", arguments, "malloc")


@pytest.mark.parametrize(
    ("name", "symbol"),
    [
        ("select", "select"),
        ("gamma", "gamma"),
        ("timeval", "timeval"),
        ("index", "index_"),
        ("expf", "expf_"),
        ("int8_t", "int8_t_"),
    ],
)
def test_names_from_the_c_library(name, symbol):
    out, arguments = ramp(name)
    kinds = {"c_source": "f.c", "c_header": "f.h", "object": "f.o", "registration": "announce.cpp"}
    out.compile_to({getattr(hl.OutputFileType, kind): file for kind, file in kinds.items()}, arguments, name)
    program = f'#include "f.h"\nint main(void) {{ {CALL_RAMP} return code + out[2] - 14; }}'.replace(
        "ramp(", f"{symbol}("
    )
    for file in ("f.o", "f.c"):
        output_of(program, file, source="main.c")
    run("c++", *STRICT, "-fsyntax-only", "f.c", "announce.cpp")


def test_an_extern_stage_with_a_name_from_the_c_library():
    stage = hl.Func("stage")
    stage.define_extern("select", [], hl.Int(32), 1)
    define("ramp", x, stage.compute_root()[x]).compile_to_c("f.c", [], "ramp")
    run("cc", *STRICT, "-c", "f.c")
    assert "U select" in run("nm", "f.o")


def test_functions_for_devices_in_a_library_for_the_host():
    out, arguments = ramp()
    out.compile_to_static_library("ramp", arguments, "ramp")
    run("cc", *STRICT, "-I.", str(CALLER.with_name("pretend_device.c")), "ramp.a", "-lm", "-pthread", "-o", "main")
    assert run("./main") == "done"


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float64])
def test_a_constant_of_several_megabytes(dtype):
    table = noise((3 << 20) // np.dtype(dtype).itemsize + 1, dtype)
    start = hl.Param(hl.Int(32), "start")
    last = hl.Buffer(table)[table.size - 1 - x * start]
    out = define("ramp", x, hl.i32(hl.f64(last) * 1000))
    show = 'printf("%d %d %d", code, out[0], out[2]);'
    program = f'#include <stdio.h>\n#include "ramp.h"\nint main(void) {{ {CALL_RAMP} {show} }}'
    out.compile_to_file("ramp", [start], "ramp")
    wanted = [0, *(int(float(value) * 1000) for value in table[[-1, -21]])]
    assert list(map(int, output_of(program, "ramp.o").split())) == wanted


ELF, MACH_O = b"\x7fELF", b"\xcf\xfa\xed\xfe"
FORMATS = {
    "x86-32-linux": ELF,
    "arm-32-android": ELF,
    "riscv-64-linux": ELF,
    "powerpc-64-linux": ELF,
    "mips-32-linux": ELF,
    "arm-64-osx": MACH_O,
    "arm-64-ios": MACH_O,
    "x86-64-windows": b"\x64\x86",
    "x86-32-windows": b"\x4c\x01",
    "wasm-32-wasmrt": b"\0asm",
}


@pytest.mark.parametrize("target", FORMATS)
def test_each_system_gets_its_own_format(target):
    out, arguments = ramp()
    out.vectorize(x, 4).split(x, x, xi, 2).compile_to_object("f.o", arguments, "ramp", hl.Target(target))
    assert Path("f.o").read_bytes().startswith(FORMATS[target])


@pytest.mark.parametrize(("target", "order"), [("powerpc-32-linux", ">"), ("arm-32-linux", "<")])
def test_32_bit_objects_have_their_own_byte_order_and_need_no_helpers(target, order):
    table = noise(64, np.uint32)
    define("f", x, hl.Buffer(table)[x & 63]).compile_to_object("f.o", [], "f", hl.Target(target))
    assert table.astype(f"{order}u4").tobytes() in Path("f.o").read_bytes()
    assert " __" not in run("nm", "--undefined-only", "f.o")


def test_what_a_target_lacks_is_refused():
    r, total = hl.RDom([(0, 9)]), define("total", x, hl.i64(0))
    total[r.x % 2] += 1
    total.update().atomic().parallel(r.x)
    with pytest.raises(hl.HalideError, match="no atomic operations on int64"):
        total.compile_to_object("f.o", [], "f", hl.Target("mips-32-linux"))
    with pytest.raises(hl.HalideError, match="cannot compile for hexagon-32-qurt"):
        total.compile_to_object("f.o", [], "f", hl.Target("hexagon-32-qurt"))
