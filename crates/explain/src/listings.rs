//! The sections that list things: the profile, the schedule, and the code at each step.

use kallitype_engine::Profile;
use kallitype_ir::{DeviceApi, Kernel, Module, Result, Target};
use kallitype_llvm::{self as llvm, Dump};

use crate::Subject;
use crate::html::{Text, bar, bytes, count, duration, put};
use crate::stages::Stages;

const KEYWORDS: [&str; 14] = [
    "allocate", "barrier", "check", "else:", "for", "free", "if", "input", "let", "output", "parallel", "param",
    "prefetch", "request",
];

pub fn profile(stages: &Stages<'_>, profile: Option<&Profile>) -> String {
    let Some(profile) = profile else {
        return "<p class=empty>No run of this schedule with these sizes has been profiled.<br>Call <code>profile</code>, \
                or run with the target feature <code>profile</code>, and then <code>explain</code> again.</p>"
            .into();
    };
    let mut html = format!(
        "<p class=quiet>One run of {}, with {} samples. An inlined Func counts toward its consumers, and a GPU \
         kernel toward its last Func.</p><div class=scroll><table class=profile><tr><th>Func\
         <th colspan=2>Share<th>Time<th>Threads<th>Peak memory<th>Allocations<th>Stack\n",
        duration(profile.time),
        profile.samples
    );
    let mut rows: Vec<_> = stages.all.iter().enumerate().filter_map(|(id, stage)| Some((id, stage.profile?))).collect();
    rows.sort_by_key(|(_, (func, _))| std::cmp::Reverse(func.time));
    let begin = |name: &str, share: f64| format!("<tr><th>{name}<td>{}<td>{:.1}%", bar(share), 100.0 * share);
    let unless_zero = |value: u64, show: fn(f64) -> String| if value > 0 { show(value as f64) } else { String::new() };
    for (id, (func, share)) in rows {
        let threads = if func.time.is_zero() { String::new() } else { format!("{:.1}", func.threads) };
        let [peak, stack] = [func.peak_bytes, func.stack_bytes].map(|size| unless_zero(size, bytes));
        let (start, time, allocations) =
            (begin(&stages.link(id), share), duration(func.time), unless_zero(func.allocations, count));
        put!(html, "{start}<td>{time}<td>{threads}<td>{peak}<td>{allocations}<td>{stack}\n");
    }
    if !profile.copy_time.is_zero() {
        let share = profile.copy_time.div_duration_f64(profile.time);
        put!(html, "{}<td>{}<td colspan=4>", begin("device copies", share), duration(profile.copy_time));
    }
    html + "</table></div>"
}

pub fn code(subject: Subject<'_>, module: &Module) -> Vec<(&'static str, String)> {
    let plan = &subject.checked.plan;
    let symbols = plan.inputs.iter().map(|input| &input.symbol).chain(plan.funcs.iter().map(|func| &func.symbol));
    let schedule: String =
        symbols.rev().filter_map(|symbol| Some(subject.schedule.get(symbol)?.source(symbol))).collect();
    let schedule = match schedule.is_empty() {
        true => "<p class=empty>Nothing is scheduled.</p>".into(),
        false => format!("<pre>{}</pre>", Text(schedule)),
    };
    let mut sections = vec![("Schedule", schedule), ("Lowered", listing(Ok(module.to_string())))];
    if !module.kernels.is_empty() {
        sections.push(("Kernels", module.kernels.iter().map(|kernel| kernel_source(kernel, &module.target)).collect()));
    }
    sections.push(("Assembly", listing(llvm::dump(module, Dump::Assembly))));
    sections
}

fn kernel_source(kernel: &Kernel, target: &Target) -> String {
    let name = llvm::kernel_name(0);
    let source = match kernel.api {
        DeviceApi::Cuda => llvm::emit_ptx(&[kernel], target.cuda_capability().unwrap_or(80), target),
        DeviceApi::OpenCl => kallitype_source::opencl(&[&name], &[kernel], &[]),
        _ => kallitype_source::wgsl(&name, kernel, &[]),
    };
    format!("<h3>{}</h3>{}", Text(&kernel.label), listing(source))
}

/// Code, with its keywords and labels stressed and what is only for the assembler dimmed.
fn listing(code: Result<String>) -> String {
    let code = match code {
        Ok(code) => code,
        Err(error) => return format!("<p class=warning>{}</p>", Text(error)),
    };
    let mut html = String::from("<pre>");
    for line in code.lines() {
        let (indent, rest) = line.split_at(line.len() - line.trim_start().len());
        let (word, after) = rest.split_at(rest.find(char::is_whitespace).unwrap_or(rest.len()));
        if KEYWORDS.contains(&word) || (indent.is_empty() && word.ends_with(':')) {
            put!(html, "{indent}<b>{}</b>{}\n", Text(word), Text(after));
        } else if word.starts_with(['.', '#', '/']) {
            put!(html, "{indent}<i>{}</i>\n", Text(rest));
        } else {
            put!(html, "{}\n", Text(line));
        }
    }
    html + "</pre>"
}
