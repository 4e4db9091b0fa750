//! Memory, threads and processes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};

use kallitype_engine::release_cached_memory;
use kallitype_lang::algorithm::Param;
use kallitype_lang::ops::{self, Shown};
use kallitype_runtime::Element;

use crate::*;

struct Counting;

static ALLOCATIONS: AtomicIsize = AtomicIsize::new(0);
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call is passed on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on.
        count(unsafe { System.alloc(layout) }, layout)
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on.
        count(unsafe { System.alloc_zeroed(layout) }, layout)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: passed on.
        unsafe { System.dealloc(memory, layout) }
    }
}

fn count(memory: *mut u8, layout: Layout) -> *mut u8 {
    if !memory.is_null() {
        ALLOCATIONS.fetch_add(1, Relaxed);
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
    }
    memory
}

/// `out(x, y) = x * y + y`, with heap memory at the root and in each parallel task. It fails on the row `bad_row`.
fn staged(bad_row: Expr) -> Func {
    let product = define("product", "xy", &[mul(var("x"), var("y"))]);
    let sum = add(at(&product, &[var("x"), var("y")]), var("y"));
    let allowed = ops::ne(var("y"), bad_row).unwrap();
    let row = define("row", "xy", &[ops::require(allowed, sum, &[Shown::Value(var("y"))]).unwrap()]);
    let out = define("out", "xy", &[at(&row, &[var("x"), var("y")])]);
    schedule(&product, [root()]);
    schedule(&row, [Directive::ComputeAt(level(&out, "y"))]);
    schedule(&out, [parallel("y")]);
    out
}

fn is_right(program: &Program, width: i32) -> bool {
    realize(program, &[width, 9]).into_iter().eq((0..9).flat_map(|y| (0..width).map(move |x| x * y + y)))
}

#[test]
fn repeated_calls_allocate_nothing() {
    alone(&[("HL_NUM_THREADS", "1")], || {
        let program = compile(&staged(int(-1)));
        let target = ramp(&[20, 5]);
        program.run([target.clone()]).unwrap();
        let before = ALLOCATIONS.load(Relaxed);
        for _ in 0..10_000 {
            program.run([target.clone()]).unwrap();
        }
        assert_eq!(ALLOCATIONS.load(Relaxed), before);
    });
}

#[test]
fn failed_calls_leak_nothing() {
    alone(&[("HL_NUM_THREADS", "3")], || {
        let bad_row = Param::new("bad_row", Type::I32, Location::caller()).unwrap();
        let program = compile(&staged(bad_row.expr()));
        let live_after = |calls| {
            bad_row.set(int(4)).unwrap();
            for _ in 0..calls {
                assert_refused(program.realize(&[100, 9]), &["Requirement Failed: 4"]);
            }
            release_cached_memory();
            LIVE_BYTES.load(Relaxed)
        };
        let before = live_after(100);
        assert!(live_after(10_000) - before < 10_000);
        bad_row.set(int(-1)).unwrap();
        assert!(is_right(&program, 100));
    });
}

#[test]
fn compiling_and_dropping_leaks_nothing() {
    alone(&[], || {
        let live_after = |cycles| {
            for cycle in 0..cycles {
                assert_eq!(realize(&compile(&define("out", "", &[int(cycle)])), &[]), [cycle]);
            }
            let mappings = std::fs::read_to_string("/proc/self/maps").map_or(0, |maps| maps.lines().count());
            (LIVE_BYTES.load(Relaxed), mappings)
        };
        let ((bytes, mappings), (later_bytes, later_mappings)) = (live_after(20), live_after(1000));
        assert!(later_bytes - bytes < 4000 && later_mappings < mappings + 50, "{bytes}, then {later_bytes} bytes");
    });
}

#[test]
fn a_failed_allocation_is_an_error() {
    let step = Param::new("step", Type::I32, Location::caller()).unwrap();
    let vast = define("vast", "xyz", &[var("x")]);
    let out = define("out", "x", &[at(&vast, &[(); 3].map(|()| mul(var("x"), step.expr())))]);
    schedule(&vast, [root()]);
    let program = compile(&out);
    for far in [1 << 18, 1 << 30] {
        step.set(int(far)).unwrap();
        assert_refused(program.realize(&[2]), &["vast", "out of memory"]);
    }
    step.set(int(3)).unwrap();
    assert_eq!(realize(&program, &[2]), [0, 3]);
}

#[test]
fn many_threads_compile_and_run_at_once() {
    let shared = &compile(&staged(int(-1)));
    std::thread::scope(|scope| {
        for width in 1..=8 {
            scope.spawn(move || {
                assert!(is_right(&compile(&staged(int(-1))), width) && (0..200).all(|_| is_right(shared, width)))
            });
        }
    });
}

#[test]
#[cfg(unix)]
fn a_child_of_fork_runs_and_compiles() {
    alone(&[("HL_NUM_THREADS", "3")], || {
        let program = compile(&staged(int(-1)));
        let mut status = -1;
        assert!(is_right(&program, 7));
        // SAFETY: the child exits without returning, and the parent waits for that child.
        unsafe {
            match libc::fork() {
                0 => {
                    libc::alarm(300);
                    libc::_exit(i32::from(!(is_right(&program, 7) && is_right(&compile(&staged(int(-2))), 5))))
                }
                child => libc::waitpid(child, &mut status, 0),
            };
        }
        assert_eq!(status, 0);
    });
}

#[test]
fn buffers_may_have_three_gibibytes() {
    let width = 3 << 26;
    let height = 16;
    let source = Input::new("source", Type::U8, 2, Location::caller()).unwrap();
    let read = source.call(&[var("x"), var("y")]).unwrap();
    let out = define("out", "xy", &[ops::add(read, var("y").cast(Type::U8)).unwrap()]);
    // Only the last columns are computed.
    let [from, to] = [(); 2].map(|()| Buffer::new(u8::TYPE, &[width, height]).unwrap().view());
    from.set(&[width - 1, height - 1], 7u8).unwrap();
    bind(&source, &from);
    compile(&out).run([to.cropped(0, width - 4, 4).unwrap().into()]).unwrap();
    assert_eq!([1, 2].map(|back| to.get::<u8>(&[width - back, height - 1]).unwrap()), [22, 15]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_host_pipeline_loads_no_gpu_library() {
    alone(&[], || {
        assert!(is_right(&compile(&staged(int(-1))), 3));
        let maps = std::fs::read_to_string("/proc/self/maps").unwrap();
        assert!(["libcuda", "libOpenCL", "libvulkan", "libEGL"].iter().all(|library| !maps.contains(library)));
    });
}

#[test]
fn checking_catches_a_broken_promise() {
    alone(&[("KALLITYPE_CHECK", "1")], || {
        for (lanes, stored) in [(1, false), (4, false), (4, true)] {
            let source = input("source", 1);
            let table = define("table", "x", &[source.call(&[var("x")]).unwrap()]);
            let promised = ops::unsafe_promise_clamped(source.call(&[var("x")]).unwrap(), int(0), int(7)).unwrap();
            let out = define("out", "x", &[at(&table, &[promised])]);
            schedule(&table, stored.then(root));
            schedule(&out, [vectorize(lanes, Some(Tail::GuardWithIf))]);
            let program = compile(&out);
            let indices = ramp(&[8]);
            bind(&source, &indices);
            assert_eq!(realize(&program, &[7]), [0, 1, 2, 3, 4, 5, 6]);
            indices.set(&[5], 1 << 28).unwrap();
            assert_refused(program.realize(&[7]), &[if stored { "table" } else { "source" }, "268435456"]);
        }
    });
}
