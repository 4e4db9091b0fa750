//! Lowers a plan, and shows the steps that the user asked to see.

use kallitype_ir::{Fault, Module, Result, Service, Stmt, Target};
use kallitype_lang::plan::{Parameters, Plan};

use crate::dump::{Dump, Topic, timed};
use crate::lookup::separate_lookups;

/// Lowers a plan for any target, and compiles nothing.
pub fn lower(plan: &Plan, target: &Target) -> Result<Module> {
    let dump = Dump::from_environment()?;
    let (plan, _) = separate_lookups(plan)?;
    let mut show_pass = |pass: &str, body: &[Stmt]| {
        if dump.wants_pass(pass) {
            eprintln!("after {pass}:\n{}", Stmt::show(body));
        }
    };
    let module = timed("lowering", || kallitype_lower::lower_observed(&plan, target, &mut show_pass))?;
    if dump.wants(Topic::Statement) {
        eprintln!("{module}");
    }
    Ok(module)
}

/// The plan for calls whose parameters overflow a coordinate of `usual`, which is `plan` lowered; nothing if none can.
pub fn wrapping_plan(plan: &Plan, usual: &Module) -> Option<Plan> {
    let reports_overflow = |service: &Service| matches!(service, Service::Fail { fault: Fault::Overflow, .. });
    if !usual.services.iter().any(reports_overflow) {
        return None;
    }
    let guarded = plan.general().unwrap_or_else(|| plan.clone());
    Some(Plan { parameters: Parameters::Data, ..guarded })
}
