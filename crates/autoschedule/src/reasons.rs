//! Says in a line why each Func is where it is.

use crate::analysis::{Graph, Rule, Stage, points};
use crate::model::{Group, Level, Member};

pub fn unscheduled(graph: &Graph, node: usize) -> String {
    match graph.nodes[node].rule {
        Rule::Kept if graph.nodes[node].is_sparse => "computed at each use, since few of its points are read",
        Rule::Kept => "left as it was scheduled",
        Rule::Inline => "inlined, as its schedule, its use in a coordinate or a value that is never read requires",
        _ => "inlined: computing it where it is used costs less than storing it",
    }
    .into()
}

pub fn stored(group: &Group<'_>, member: &Member) -> String {
    let (graph, on_gpu) = (group.model.graph, group.model.machine.gpu.is_some());
    let node = &graph.nodes[member.node];
    let size = size(points(&member.region) * node.point_bytes());
    let Some(site) = member.site else {
        let tiles = member.nests.iter().map(|nest| nest.tiles()).fold(1.0, f64::max);
        let has_too_many_buffers =
            |stage: &Stage| group.model.machine.gpu.iter().any(|gpu| stage.buffers > gpu.buffers);
        let spread = match () {
            () if node.rule == Rule::Serial => "serially on the host, because it has effects or calls C".into(),
            () if group.sites.on_host[member.node] && node.stages.iter().any(has_too_many_buffers) => {
                "on the host, because some devices cannot bind so many buffers at once".into()
            }
            () if group.sites.on_host[member.node] => "on the host, because some devices lack 64-bit types".into(),
            () if on_gpu => format!("one kernel of {tiles} blocks"),
            () if tiles > 1.0 => format!("{tiles} parallel tasks"),
            () => "on one thread".into(),
        };
        let why = match () {
            () if node.is_output => "an output",
            () if node.rule >= Rule::Root => "at the root, as it has to be",
            () => "at the root, which costs less than computing it in its consumers",
        };
        return format!("{why}: {size}, {spread}");
    };
    let host = graph.name(site.node);
    let place = match (site.level, member.slide) {
        _ if member.is_in_registers() => format!("in registers, in the innermost loop of {host}"),
        (Level::Block, _) => format!("in the innermost loop of {host}"),
        (Level::Turn, _) => format!("for each turn of the reduction in {host}"),
        (Level::Row, Some((dim, _))) => format!("slides along {} in each tile of {host}", node.args[dim]),
        (Level::Row, None) => format!("for each row of {host}"),
        (Level::Tile, _) if on_gpu => format!("shared by each block of {host}"),
        (Level::Tile, _) => format!("for each tile of {host}"),
    };
    let fresh = member
        .nests
        .first()
        .map_or(0.0, |nest| nest.free.iter().map(|root| nest.axes[*root].whole.extent as f64).product());
    let repeats = fresh * member.weight() / points(&node.region);
    let cost = if repeats < 1.05 {
        "no point is computed twice".into()
    } else {
        format!("each point is computed {repeats:.1} times")
    };
    format!("{place}: {size} at a time, and {cost}")
}

fn size(bytes: f64) -> String {
    match bytes {
        ..1024.0 => format!("{bytes} bytes"),
        ..1048576.0 => format!("{:.0} KiB", bytes / 1024.0),
        _ => format!("{:.1} MiB", bytes / 1048576.0),
    }
}
