//! The loop nest, with how long each loop is, how large each allocation, and how often each runs.

use kallitype_ir::{LoopKind, Service};
use kallitype_lang::plan::Plan;

use crate::figures::Figures;
use crate::html::{Text, bytes, count, extents, put};
use crate::survey::What;

pub fn nest(plan: &Plan, figures: &Figures) -> String {
    let mut html = String::from(
        "<p class=quiet>The loops that these arguments reach, each with its greatest extent.</p>\
         <div class=nest><div class=head><span>Statement</span><span>Runs</span></div>\n",
    );
    let link = |func: usize| format!("<button class=func data-func={func}>{}</button>", Text(&plan.funcs[func].symbol));
    for line in figures.survey.lines.iter().filter(|line| line.runs > 0.0) {
        let (class, word, subject, note) = match (&line.what, figures.point(line)) {
            (_, Some((func, 0))) => ("compute", "compute", link(func), String::new()),
            (_, Some((func, update))) => ("compute", "update", link(func), format!("update {}", update - 1)),
            (What::Loop { label, kind }, _) => {
                let (class, word) = match kind {
                    LoopKind::Serial => ("serial", "for"),
                    LoopKind::Unrolled => ("lanes", "unrolled"),
                    LoopKind::Vectorized => ("lanes", "vectorized"),
                    LoopKind::Parallel => ("threads", "parallel"),
                    LoopKind::GpuBlock(..) => ("threads", "gpu_block"),
                    LoopKind::GpuThread(_) => ("threads", "gpu_thread"),
                    LoopKind::GpuLane => ("lanes", "gpu_lane"),
                };
                (class, word, Text(label).to_string(), format!("× {}", line.extents[0]))
            }
            (What::Allocate { buffer, ty }, _) => {
                let size = bytes(line.extents.iter().fold(ty.bytes() as f64, |size, extent| size * *extent as f64));
                let note = format!("{} {ty}, {size}", extents(&line.extents));
                ("allocate", "allocate", link(figures.outline.owners[buffer].0), note)
            }
            (What::Request(Service::Extern { function, query: false, .. }), _) => {
                ("compute", "call", Text(function).to_string(), String::new())
            }
            (What::Request(_), _) => continue,
        };
        put!(
            html,
            "<div><span style='--depth:{}'><b class={class}>{word}</b> {subject} <small>{note}</small></span>\
             <span>{}</span></div>\n",
            line.depth,
            count(line.runs)
        );
    }
    html + "</div>"
}
