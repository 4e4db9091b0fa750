//! Compiling many times, on many threads, and at great size.

use kallitype_ir::*;
use kallitype_llvm::{compile_host, object};

use crate::harness::{Array, *};

fn adds(constant: i64) {
    let mut array = Array::of_ints(Type::I32, [1, 2]);
    let task = |i: &Expr| vec![array.store(i, with(Op::Add, &array.load(i, 1), constant))];
    let body = vec![repeat(LoopKind::Parallel, at(2), task)];
    let code = compile_host(&module(&Target::host(), [&array], body)).unwrap();
    std::thread::scope(|scope| drop(scope.spawn(|| call(&code, &mut [&mut array]).status)));
    assert_eq!(array.ints(), [1 + constant, 2 + constant]);
}

#[test]
fn threads_compile_at_once() {
    std::thread::scope(|scope| {
        for thread in 0..8 {
            scope.spawn(move || {
                for round in 0..5 {
                    adds(10 * thread + round);
                }
            });
        }
    });
}

/// Runs in a process of its own, where no other test allocates.
#[test]
#[cfg(target_os = "linux")]
fn dropped_code_is_freed_and_a_forked_child_compiles() {
    unsafe extern "C" {
        fn fork() -> i32;
        fn waitpid(child: i32, status: *mut i32, options: i32) -> i32;
        fn _exit(status: i32) -> !;
    }
    const ALONE: &str = "KALLITYPE_TEST_ALONE";
    if std::env::var_os(ALONE).is_none() {
        let mut child = std::process::Command::new(std::env::current_exe().unwrap());
        let output = child.args(["--exact", std::thread::current().name().unwrap()]).env(ALONE, "1").output().unwrap();
        return assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
    let pages_after = |rounds: i64| {
        for round in 0..rounds {
            adds(round);
        }
        std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse::<i64>().unwrap()
    };
    let before = pages_after(100);
    let after = pages_after(400);
    assert!(after - before < 250, "{before} pages became {after}");

    let mut status = -1;
    // SAFETY: the only other thread is the idle test runner, and the child leaves without unwinding.
    unsafe {
        match fork() {
            0 => _exit(std::panic::catch_unwind(|| adds(1)).is_err().into()),
            child => waitpid(child, &mut status, 0),
        };
    }
    assert_eq!(status, 0);
}

#[test]
fn a_long_sum_overflows_no_stack() {
    let mut array = Array::of_ints(Type::I32, [3, 0]);
    let x = array.load(&at(0), 1);
    let sum = (0..20_000).fold(x.clone(), |sum, term| add(&sum, &with(Op::Xor, &x, term)));
    let body = vec![array.store(&at(1), sum)];
    run(&Target::host(), &mut [&mut array], body);
    assert_eq!(array.ints()[1], 3 + (0..20_000).map(|term| 3 ^ term).sum::<i64>());
}

#[test]
fn objects_are_reproducible_and_can_be_for_other_machines() {
    let build = |target: &str| {
        let array = Array::zeros(Type::F32, 8);
        let value =
            Expr::unary(Op::Math(MathFn::Sin), &array.load(&at(0), 8)).cast(Type::U8).cast(Type::F16).cast(Type::F32);
        object(&module(&target.parse().unwrap(), [&array], vec![array.store(&at(0), value)]))
    };
    for target in ["x86-64-linux-avx512_sapphirerapids", "x86-64-windows-avx2", "arm-64-linux", "arm-64-osx"] {
        assert_eq!(build(target).unwrap(), build(target).unwrap());
    }
    assert_eq!(build("hexagon-32-qurt").unwrap_err().kind, ErrorKind::Target);
}
