//! The loop nest, with how long each loop is, how large each allocation, and how often each runs.

use kallitype_ir::{LoopKind, Service};
use kallitype_lang::plan::Plan;

use crate::figures::{DefinitionId, Figures};
use crate::html::{Text, bytes, count, extents, put};
use crate::survey::{Line, What};

/// One line of the nest, such as `parallel out.y × 32`.
struct Row {
    /// In the style sheet.
    class: &'static str,
    keyword: &'static str,
    /// As HTML.
    subject: String,
    note: String,
}

pub fn nest(plan: &Plan, figures: &Figures) -> String {
    let mut html = String::from(
        "<p class=quiet>The loops that these arguments reach, each with its greatest extent.</p>\
         <div class=nest><div class=head><span>Statement</span><span>Runs</span></div>\n",
    );
    for line in figures.survey.lines.iter().filter(|line| line.runs > 0.0) {
        let Some(Row { class, keyword, subject, note }) = row(line, plan, figures) else { continue };
        put!(
            html,
            "<div><span style='--depth:{}'><b class={class}>{keyword}</b> {subject} <small>{note}</small></span>\
             <span>{}</span></div>\n",
            line.depth,
            count(line.runs)
        );
    }
    html + "</div>"
}

/// Nothing for a line that is of no interest to a reader.
fn row(line: &Line, plan: &Plan, figures: &Figures) -> Option<Row> {
    let link = |func: usize| format!("<button class=func data-func={func}>{}</button>", Text(&plan.funcs[func].symbol));
    if let Some(DefinitionId { func, index }) = figures.point(line) {
        return Some(match index.checked_sub(1) {
            None => Row { class: "compute", keyword: "compute", subject: link(func), note: String::new() },
            Some(update) => {
                Row { class: "compute", keyword: "update", subject: link(func), note: format!("update {update}") }
            }
        });
    }
    match &line.what {
        What::Loop { label, kind } => {
            let (class, keyword) = match kind {
                LoopKind::Serial => ("serial", "for"),
                LoopKind::Unrolled => ("lanes", "unrolled"),
                LoopKind::Vectorized => ("lanes", "vectorized"),
                LoopKind::Parallel => ("threads", "parallel"),
                LoopKind::GpuBlock(..) => ("threads", "gpu_block"),
                LoopKind::GpuThread(_) => ("threads", "gpu_thread"),
                LoopKind::GpuLane => ("lanes", "gpu_lane"),
            };
            Some(Row { class, keyword, subject: Text(label).to_string(), note: format!("× {}", line.extents[0]) })
        }
        What::Allocate { buffer, ty } => {
            let note = format!("{} {ty}, {}", extents(&line.extents), bytes(line.bytes_of(*ty)));
            Some(Row { class: "allocate", keyword: "allocate", subject: link(figures.outline.owners[buffer].0), note })
        }
        What::Request(Service::Extern { function, query: false, .. }) => {
            Some(Row { class: "compute", keyword: "call", subject: Text(function).to_string(), note: String::new() })
        }
        What::Request(_) => None,
    }
}
