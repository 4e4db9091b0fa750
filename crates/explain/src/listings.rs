//! The sections that list things: the profile, the remarks, the schedule, and the code at each step.

use kallitype_compile::{Capabilities, kernel_source};
use kallitype_engine::Profile;
use kallitype_ir::{Kernel, Module, Remark, Result, Target};
use kallitype_llvm::{self as llvm, Dump};

use crate::html::{Section, Text, bar, bytes, count, duration, put};
use crate::stages::{Measured, Stages};
use crate::subject::Subject;

/// PTX is shown for this, unless the target names another.
const CUDA_CAPABILITY: u32 = 80;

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
    let mut rows: Vec<_> =
        stages.all.iter().enumerate().filter_map(|(id, stage)| Some((id, stage.measured?))).collect();
    rows.sort_by_key(|(_, measured)| std::cmp::Reverse(measured.func.time));
    let row_start = |name: &str, share: f64| format!("<tr><th>{name}<td>{}<td>{:.1}%", bar(share), 100.0 * share);
    let unless_zero = |value: u64, show: fn(f64) -> String| if value > 0 { show(value as f64) } else { String::new() };
    for (id, Measured { func, share }) in rows {
        let start = row_start(&stages.link(id), share);
        let time = duration(func.time);
        let threads = if func.time.is_zero() { String::new() } else { format!("{:.1}", func.threads) };
        let peak = unless_zero(func.peak_bytes, bytes);
        let allocations = unless_zero(func.allocations, count);
        let stack = unless_zero(func.stack_bytes, bytes);
        put!(html, "{start}<td>{time}<td>{threads}<td>{peak}<td>{allocations}<td>{stack}\n");
    }
    if !profile.copy_time.is_zero() {
        let share = profile.copy_time.div_duration_f64(profile.time);
        put!(html, "{}<td>{}<td colspan=4>", row_start("device copies", share), duration(profile.copy_time));
    }
    html + "</table></div>"
}

pub fn remarks(remarks: &[Remark]) -> String {
    let mut html = String::from(
        "<p class=quiet>Where the compiler gave up an optimisation. The results are the same either way.</p>\
         <ul class=remarks>\n",
    );
    for Remark { kind, func, location, reason, advice } in remarks {
        put!(html, "<li><code>{}</code> <span class=notable>{}</span>", Text(func), kind.name());
        put!(html, " <small>{}</small>", Text(location.without_folder()));
        put!(html, "<p>{}; {}.</p>\n", Text(reason), Text(advice));
    }
    html + "</ul>"
}

pub fn code(subject: Subject<'_>, module: &Module) -> Vec<Section> {
    let mut sections = vec![
        Section { name: "Schedule", body: schedule(subject) },
        Section { name: "Lowered", body: listing(Ok(module.to_string())) },
    ];
    if !module.kernels.is_empty() {
        let body = module.kernels.iter().map(|kernel| kernel_listing(kernel, &module.target)).collect();
        sections.push(Section { name: "Kernels", body });
    }
    sections.push(Section { name: "Assembly", body: listing(llvm::dump(module, Dump::Assembly)) });
    sections
}

/// The directives, consumers first.
fn schedule(subject: Subject<'_>) -> String {
    let plan = &subject.checked.plan;
    let symbols = plan.inputs.iter().map(|input| &input.symbol).chain(plan.funcs.iter().map(|func| &func.symbol));
    let mut source = String::new();
    for symbol in symbols.rev() {
        if let Some(own) = subject.schedule.get(symbol) {
            source += &own.source(symbol);
        }
    }
    if source.is_empty() {
        "<p class=empty>Nothing is scheduled.</p>".into()
    } else {
        format!("<pre>{}</pre>", Text(source))
    }
}

fn kernel_listing(kernel: &Kernel, target: &Target) -> String {
    let cuda_capability = target.cuda_capability().unwrap_or(CUDA_CAPABILITY);
    let source = kernel_source(&[kernel], target, Capabilities { cuda_capability, ..Default::default() });
    format!("<h3>{}</h3>{}", Text(&kernel.label), listing(source.map(|source| source.text)))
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
