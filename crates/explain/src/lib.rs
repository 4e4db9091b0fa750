//! One self-contained HTML page about a scheduled pipeline: its stages, loops, sizes, profile and code.
//!
//! Nothing is run. Sizes and counts come from evaluating the bounds of the loop nest for one set of arguments.

mod arguments;
mod figures;
mod graph;
mod html;
mod listings;
mod loops;
mod stages;
mod subject;
mod survey;
mod work;

use kallitype_engine::{Profile, unprofiled};
use kallitype_ir::Result;

use crate::arguments::Arguments;
use crate::figures::Figures;
use crate::html::{Section, Text, bytes, duration, put, times};
use crate::stages::Stages;
pub use crate::subject::Subject;
pub use crate::work::Waste;

pub fn page(subject: Subject<'_>) -> Result<String> {
    let plan = &subject.checked.plan;
    let target = unprofiled(subject.target);
    let module = kallitype_compile::lower(plan, &target)?;
    let (arguments, profile) = Arguments::choose(subject)?;
    // The bounds of an extern stage, for one, are known only where its function is.
    let figures = Figures::of(plan, &target, &arguments);
    let stages = Stages::of(subject, figures.as_ref().ok(), profile);
    let outputs: Vec<_> = plan.outputs.iter().map(|output| plan.funcs[output.func.0].symbol.name()).collect();
    let title = Text(outputs.join(", "));
    let style = include_str!("page.css");
    let script = include_str!("page.js");

    let mut page = format!(
        "<!DOCTYPE html>\n<html lang=en><meta charset=utf-8>\
         <meta name=viewport content='width=device-width,initial-scale=1'>\
         <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'; \
         script-src 'unsafe-inline'\">\n<title>{title} · Kallitype</title>\n<style>\n{style}</style>\n\
         <header><div><h1>{title}</h1><p class=target>{}</p></div>{}</header>\n",
        Text(&target),
        summary(&stages, figures.as_ref().ok(), profile)
    );
    for warning in &plan.warnings {
        put!(page, "<p class=warning>{}: {}</p>", Text(warning.location.without_folder()), Text(&warning.message));
    }
    let mut overview = graph::draw(&stages) + &stages.table();
    let nest = match &figures {
        Ok(figures) => {
            overview += &arguments.table(&figures.outline);
            loops::nest(plan, figures)
        }
        Err(error) => {
            put!(page, "<p class=warning>Sizes could not be worked out: {}</p>", Text(error));
            format!("<pre>{}</pre>", Text(plan.loop_nest()))
        }
    };
    let mut sections = vec![
        Section { name: "Stages", body: overview },
        Section { name: "Loops", body: nest },
        Section { name: "Profile", body: listings::profile(&stages, profile) },
    ];
    if !module.remarks.is_empty() {
        sections.push(Section { name: "Remarks", body: listings::remarks(&module.remarks) });
    }
    sections.extend(listings::code(subject, &module));
    page += &html::tabs(&sections);
    put!(page, "<script>\n{script}</script></html>\n");
    Ok(page)
}

/// The tiles at the top of the page.
fn summary(stages: &Stages<'_>, figures: Option<&Figures>, profile: Option<&Profile>) -> String {
    let mut html = String::from("<dl class=tiles>");
    let mut tile = |name: &str, value: String, note: &str| {
        put!(html, "<div><dt>{name}</dt><dd><b>{value}</b> <small>{note}</small></dd></div>");
    };
    let funcs: Vec<_> = stages.all.iter().filter_map(|stage| stage.func).collect();
    let inlined = funcs.iter().filter(|func| func.inlined).count();
    tile("Funcs", funcs.len().to_string(), &format!("{inlined} inlined"));
    if let Some(work) = figures.and_then(Figures::recomputation) {
        tile("Work", times(work), "of the points needed");
    }
    if let Some(profile) = profile {
        tile("Peak memory", bytes(profile.peak_bytes as f64), "measured");
        tile("Time", duration(profile.time), &format!("on {:.1} threads", profile.threads));
    } else if let Some(figures) = figures {
        tile("Peak memory", bytes(figures.survey.peak_bytes), "on one thread");
    }
    html + "</dl>\n"
}
