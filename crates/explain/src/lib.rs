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
mod survey;

use kallitype_engine::{Profile, Run, unprofiled};
use kallitype_ir::{Result, Target};
use kallitype_lang::check::Checked;
use kallitype_lang::schedule::Schedule;

use crate::arguments::Arguments;
use crate::figures::Figures;
use crate::html::{Text, bytes, duration, put, times};
use crate::stages::Stages;

/// What a page is about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub checked: &'a Checked,
    pub schedule: &'a Schedule,
    pub target: &'a Target,
    /// Of each output. Without them, those of the run, or else estimates, or else a guess.
    pub sizes: Option<&'a [i32]>,
    /// A profiled run of this plan. It is left out if it had other sizes.
    pub run: Option<&'a Run>,
}

pub fn page(subject: Subject<'_>) -> Result<String> {
    let (plan, target) = (&subject.checked.plan, unprofiled(subject.target));
    let module = kallitype_engine::lower(plan, &target)?;
    let (arguments, profile) = Arguments::choose(subject)?;
    // The bounds of an extern stage, for one, are known only where its function is.
    let figures = Figures::of(plan, &target, &arguments);
    let stages = Stages::of(subject, figures.as_ref().ok(), profile);
    let outputs: Vec<_> = plan.outputs.iter().map(|output| plan.funcs[output.func.0].symbol.name()).collect();
    let (title, style, script) = (Text(outputs.join(", ")), include_str!("page.css"), include_str!("page.js"));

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
    let (passed, nest) = match &figures {
        Ok(figures) => (arguments.table(figures), loops::nest(plan, figures)),
        Err(error) => {
            put!(page, "<p class=warning>Sizes could not be worked out: {}</p>", Text(error));
            (String::new(), format!("<pre>{}</pre>", Text(plan.loop_nest())))
        }
    };
    let overview = [graph::draw(&stages), stages.table(), passed].concat();
    let mut sections = vec![("Stages", overview), ("Loops", nest), ("Profile", listings::profile(&stages, profile))];
    sections.extend(listings::code(subject, &module));
    page += "<nav role=tablist hidden>";
    sections.iter().for_each(|(name, _)| put!(page, "<button role=tab>{name}</button>"));
    page += "</nav>\n<main>";
    for (name, body) in sections {
        put!(page, "<section role=tabpanel aria-label='{name}'><h2>{name}</h2>\n{body}</section>\n");
    }
    put!(page, "</main>\n<script>\n{script}</script></html>\n");
    Ok(page)
}

/// How many points of all Funcs, inlined ones too, a call computes. The outputs have the sizes of their estimates.
pub fn points_computed(checked: &Checked, target: &Target) -> Result<f64> {
    let subject = Subject { checked, schedule: &Schedule::default(), target, sizes: None, run: None };
    let (arguments, _) = Arguments::choose(subject)?;
    let figures = Figures::as_scheduled(&checked.plan, target, &arguments)?;
    Ok(figures.funcs.iter().map(|func| func.computed).sum())
}

fn summary(stages: &Stages<'_>, figures: Option<&Figures>, profile: Option<&Profile>) -> String {
    let funcs = stages.all.iter().filter_map(|stage| stage.func);
    let (count, inlined) = (funcs.clone().count(), funcs.filter(|func| func.inlined).count());
    let mut tiles = vec![("Funcs", count.to_string(), format!("{inlined} inlined"))];
    if let Some(work) = figures.and_then(Figures::recomputation) {
        tiles.push(("Work", times(work), "of the points needed".into()));
    }
    match (profile, figures) {
        (Some(profile), _) => {
            tiles.push(("Peak memory", bytes(profile.peak_bytes as f64), "measured".into()));
            tiles.push(("Time", duration(profile.time), format!("on {:.1} threads", profile.threads)));
        }
        (None, Some(figures)) => tiles.push(("Peak memory", bytes(figures.survey.peak_bytes), "on one thread".into())),
        (None, None) => {}
    }
    let tile = |(name, value, note)| format!("<div><dt>{name}</dt><dd><b>{value}</b> <small>{note}</small></dd></div>");
    format!("<dl class=tiles>{}</dl>\n", tiles.into_iter().map(tile).collect::<String>())
}
