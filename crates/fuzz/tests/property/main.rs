//! Short, seeded runs of the fuzzer on the target that `HL_JIT_TARGET` names.

mod matrices;

use std::ops::Range;

use kallitype_fuzz::{Ahead, Campaign, compare_work};
use kallitype_ir::{Feature, Target};

fn campaign(target: Target, count: u64, ahead: Option<Ahead>) -> Campaign {
    Campaign {
        is_automatic: false,
        program: env!("CARGO_BIN_EXE_kallitype-fuzz").into(),
        shrink_budget: if ahead.is_some() { 0 } else { 300 },
        target,
        ahead,
        seed: 0,
        count,
        jobs: std::thread::available_parallelism().unwrap().get(),
        time_limit: std::time::Duration::MAX,
        max_failures: 1,
        // Far more than any of these cases needs, also on a busy machine.
        patience: std::time::Duration::from_secs(300),
    }
}

fn run(target: Target, seeds: Range<u64>, ahead: Option<Ahead>) {
    let report = Campaign { seed: seeds.start, ..campaign(target, seeds.end - seeds.start, ahead) }.run().unwrap();
    assert!(report.failed.is_empty() && report.slow.is_empty() && report.accepted() > 0.8, "{report}");
}

#[test]
fn random_schedules_give_the_interpreters_values() {
    let target = Target::jit_from_environment().unwrap();
    let count = if target.default_gpu_api().is_some() { 40 } else { 200 };
    run(target, 0..count, None);
}

#[test]
fn automatic_schedules_are_never_refused_and_give_the_same_values() {
    let target = Target::jit_from_environment().unwrap();
    let count = if target.default_gpu_api().is_some() { 16 } else { 60 };
    let report = Campaign { is_automatic: true, ..campaign(target, count, None) }.run().unwrap();
    assert!(report.accepted() == 1.0 && report.failed.is_empty() && report.right > 2 * report.left_out, "{report}");
}

#[test]
fn so_does_c_source_as_c_and_as_cpp() {
    let target = Target::jit_from_environment().unwrap().without(Feature::Jit);
    let sanitized = "cc -fsanitize=undefined,float-cast-overflow -fno-sanitize-recover=all";
    // A run for a GPU would only repeat the host's.
    if target.default_gpu_api().is_some() {
        return;
    }
    for (cc, seeds) in [(sanitized, 0..6), ("c++ -O1 -march=native", 2..4)] {
        let cc = format!("{cc} -pthread -Wall -Wextra -Werror");
        run(target.clone(), seeds, Some(Ahead { as_c: true, cc, runner: String::new() }));
    }
}

#[test]
fn so_does_a_library_for_aarch64_in_an_emulator() {
    let cc = "aarch64-linux-gnu-gcc";
    let runner = "qemu-aarch64";
    let is_missing = |tool| std::process::Command::new(tool).arg("--version").output().is_err();
    if std::env::var_os("CI").is_none() && [cc, runner].into_iter().any(is_missing) {
        return eprintln!("skipped: this needs {cc} and {runner}");
    }
    // A run for a GPU would only repeat the host's.
    if Target::jit_from_environment().unwrap().default_gpu_api().is_none() {
        let ahead = Ahead { as_c: false, cc: format!("{cc} -static -pthread"), runner: runner.into() };
        run("arm-64-linux".parse().unwrap(), 0..16, Some(ahead));
    }
}

#[test]
fn automatic_schedules_compute_few_more_points_than_none() {
    let report = compare_work(0..16, &Target::jit_from_environment().unwrap()).unwrap();
    assert!(report.failed.is_empty() && report.compared > 2 * report.left_out, "{report}");
}
