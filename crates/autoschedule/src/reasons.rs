//! Says in a line why each Func is where it is.

use crate::analysis::{Node, Rule, ceil_div, points};
use crate::machine::{KIB, MIB};
use crate::model::{Axis, Group, Level, Member, Scope};

/// Less repetition than this would be printed as 1.0 times.
const VISIBLE_REPETITION: f64 = 1.05;

/// For a Func that the scheduler gave no loops.
pub fn unscheduled(node: &Node) -> String {
    match node.rule {
        Rule::Kept if node.is_sparse => "computed at each use, since few of its points are read",
        Rule::Kept => "left as it was scheduled",
        Rule::Inline => "inlined, as its schedule, its coordinates or a value that is never read requires",
        _ => "inlined: computing it where it is used costs less than storing it",
    }
    .into()
}

pub fn stored(group: &Group<'_>, member: &Member) -> String {
    let node = group.node(member.node);
    let size = size(points(&member.region) * node.point_bytes());
    match member.site {
        None => format!("{}: {size}, {}", why_at_root(node), parallelism(group, member)),
        Some(site) => format!("{}: {size} at a time, and {}", place(group, member, site), repetition(node, member)),
    }
}

fn why_at_root(node: &Node) -> &'static str {
    if node.is_output {
        "an output"
    } else if node.rule >= Rule::Root {
        "at the root, as it has to be"
    } else {
        "at the root, which costs less than computing it in its consumers"
    }
}

fn parallelism(group: &Group<'_>, member: &Member) -> String {
    let node = group.node(member.node);
    if node.rule == Rule::Serial {
        return "serially on the host, because it has effects or calls C".into();
    }
    let tiles = member.nests.iter().map(|nest| nest.tile_count()).fold(1.0, f64::max);
    match &group.model.machine.gpu {
        None if tiles > 1.0 => format!("{tiles} parallel tasks"),
        None => "on one thread".into(),
        Some(_) if !group.placement.on_host[member.node] => format!("one kernel of {tiles} blocks"),
        Some(gpu) if node.stages.iter().any(|stage| stage.buffer_count > gpu.buffers_per_kernel) => {
            "on the host, because some devices cannot bind so many buffers at once".into()
        }
        Some(_) => "on the host, because some devices lack 64-bit types".into(),
    }
}

fn place(group: &Group<'_>, member: &Member, site: Scope) -> String {
    let host = group.model.graph.name(site.stage.node);
    match site.level {
        Level::Block if member.is_in_registers() => format!("in registers, in the innermost loop of {host}"),
        Level::Block => format!("in the innermost loop of {host}"),
        Level::Chunk => format!("for each turn of the reduction in {host}"),
        Level::Row => match member.sliding {
            Some(sliding) => {
                format!("slides along {} in each tile of {host}", group.node(member.node).args[sliding.dim])
            }
            None => format!("for each row of {host}"),
        },
        Level::Tile if group.model.machine.has_gpu() => format!("shared by each block of {host}"),
        Level::Tile => format!("for each tile of {host}"),
    }
}

/// Counts the points of each run, with what its blocks overlap or overrun.
fn repetition(node: &Node, member: &Member) -> String {
    let padded = |axis: &Axis| (ceil_div(axis.whole.extent, axis.block) * axis.block) as f64;
    let points_per_run = member.nests.first().map_or(0.0, |nest| nest.axes.iter().map(padded).product());
    let times = points_per_run * member.repetitions() / points(&node.region);
    if times < VISIBLE_REPETITION {
        "few points if any are computed twice".into()
    } else {
        format!("each point is computed about {times:.1} times")
    }
}

fn size(bytes: f64) -> String {
    if bytes < KIB {
        format!("{bytes} bytes")
    } else if bytes < MIB {
        format!("{:.0} KiB", bytes / KIB)
    } else {
        format!("{:.1} MiB", bytes / MIB)
    }
}
