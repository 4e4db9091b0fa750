//! A short, seeded run of the fuzzer on the target that `HL_JIT_TARGET` names, and cases that it once found.

use kallitype_fuzz::Campaign;
use kallitype_ir::Target;

#[test]
fn random_schedules_give_the_interpreters_values() {
    let target = Target::jit_from_environment().unwrap();
    let campaign = Campaign {
        program: env!("CARGO_BIN_EXE_kallitype-fuzz").into(),
        count: if target.default_gpu_api().is_some() { 40 } else { 200 },
        target,
        seed: 0,
        jobs: std::thread::available_parallelism().unwrap().get(),
        max_failures: 1,
        shrink_budget: 300,
        // Far more than any of these cases needs, also on a busy machine.
        patience: std::time::Duration::from_secs(300),
    };
    let report = campaign.run().unwrap();
    assert!(report.failed.is_empty() && report.slow.is_empty() && report.accepted() > 0.8, "{report}");
}
