//! The fuzzer's command line.

use std::error::Error;
use std::process::ExitCode;
use std::time::Duration;

use kallitype_fuzz::{Ahead, Campaign, compare_work, serve};
use kallitype_ir::Target;

const USAGE: &str = "Runs random pipelines under random schedules, and compares them with the interpreter.

  --seed N       the first seed (0)
  --count N      how many seeds (1000)
  --seconds N    start no more seeds after this long
  --target T     the target (HL_JIT_TARGET, or else host)
  --auto         use automatic schedules, in place of random ones
  --work         run nothing, but check that automatic schedules compute few more points than none
  --ahead FORM   compile ahead of time, to `c` source or an `object` library, and call that from C
  --cc WORDS     with --ahead, the C or C++ compiler for the target, and its options (cc -O1 -pthread)
  --runner WORDS with --ahead, what runs a program for the target, such as qemu-aarch64
  --jobs N       how many worker processes (one for each core)
  --failures N   stop after this many failures (5)
  --shrink N     how many smaller cases to try for each failure (1000)
  --patience N   how many seconds to wait for one case (60)
  --replay CASE  run and show one seed, or the choices that a failure printed";

fn main() -> ExitCode {
    // SAFETY: there is no other thread yet. Cases never recur, so caching them would only evict the user's code.
    unsafe { std::env::set_var("KALLITYPE_CACHE_MIB", "0") };
    match run() {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("{error}\n\n{USAGE}");
            ExitCode::FAILURE
        }
    }
}

/// Whether nothing failed.
fn run() -> Result<bool, Box<dyn Error>> {
    let mut args = pico_args::Arguments::from_env();
    if args.contains(["-h", "--help"]) {
        println!("{USAGE}");
        return Ok(true);
    }
    let ahead = match args.opt_value_from_str::<_, String>("--ahead")?.as_deref() {
        None => None,
        Some(form @ ("c" | "object")) => Some(Ahead {
            as_c: form == "c",
            cc: args.opt_value_from_str("--cc")?.unwrap_or("cc -O1 -pthread".into()),
            runner: args.opt_value_from_str("--runner")?.unwrap_or_default(),
        }),
        Some(other) => return Err(format!("--ahead takes c or object, not {other}").into()),
    };
    let campaign = Campaign {
        ahead,
        is_automatic: args.contains("--auto"),
        program: std::env::current_exe()?,
        target: args.opt_value_from_str("--target")?.map_or_else(Target::jit_from_environment, Ok)?,
        seed: args.opt_value_from_str("--seed")?.unwrap_or(0),
        count: args.opt_value_from_str("--count")?.unwrap_or(1000),
        jobs: args.opt_value_from_str("--jobs")?.unwrap_or(std::thread::available_parallelism()?).get(),
        time_limit: args.opt_value_from_str("--seconds")?.map_or(Duration::MAX, Duration::from_secs),
        max_failures: args.opt_value_from_str("--failures")?.unwrap_or(5),
        shrink_budget: args.opt_value_from_str("--shrink")?.unwrap_or(1000),
        patience: Duration::from_secs(args.opt_value_from_str("--patience")?.unwrap_or(60)),
    };
    let serves = args.contains("--serve");
    let replay: Option<String> = args.opt_value_from_str("--replay")?;
    let compares_work = args.contains("--work");
    if let Some(unknown) = args.finish().first() {
        return Err(format!("{} is not an option", unknown.display()).into());
    }
    if serves {
        serve(&campaign.target, campaign.ahead.as_ref(), campaign.is_automatic)?;
        return Ok(true);
    }
    if compares_work {
        let report = compare_work((0..campaign.count).map(|n| campaign.seed.wrapping_add(n)), &campaign.target)?;
        println!("{report}");
        return Ok(report.failed.is_empty() && report.compared > 0);
    }
    if let Some(request) = replay {
        let (text, failed) = campaign.replay(&request)?;
        println!("{text}");
        return Ok(!failed);
    }
    let report = campaign.run()?;
    println!("{report}");
    Ok(report.failed.is_empty() && report.right > 0)
}
