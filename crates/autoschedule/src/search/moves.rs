//! The changes that the search tries.

use super::start::shaped;
use crate::analysis::{Node, Rule};
use crate::model::{Choice, Level, Model, Place, Sites, Turn};

/// The most points or vectors in a block.
const MAX_BLOCK: i64 = 32;

/// New choices for some nodes.
pub type Changes = Vec<(usize, Choice)>;

/// A part of a choice that is varied by itself.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Knob {
    Block,
    Reduction,
    Threads,
    Row,
    Tile,
}

impl Knob {
    pub const ALL: &[Self] = &[Self::Reduction, Self::Block, Self::Threads, Self::Row, Self::Tile, Self::Reduction];
    pub const OWN: &[Self] = &[Self::Threads, Self::Reduction, Self::Block, Self::Tile];

    /// How often it is varied while that helps.
    pub fn rounds(self) -> usize {
        match self {
            Self::Tile => 6,
            Self::Block | Self::Reduction => 2,
            Self::Threads | Self::Row => 1,
        }
    }

    pub fn alternatives(self, model: &Model<'_>, sites: &Sites, at: usize, now: &Choice) -> Vec<Choice> {
        let (node, on_gpu) = (&model.graph.nodes[at], model.machine.gpu.is_some());
        let (is_root, is_innermost) =
            (sites.site(at).is_none(), sites.site(at).is_some_and(|site| site.level == Level::Block));
        let mut all = Vec::new();
        let mut with = |change: &dyn Fn(&mut Choice)| {
            let mut choice = now.clone();
            change(&mut choice);
            if choice != *now && !all.contains(&choice) {
                all.push(choice);
            }
        };
        let dims = || (0..node.args.len()).filter(|dim| node.region[*dim].extent > 1);
        match self {
            Self::Block | Self::Reduction | Self::Threads if now.is_settled => {}
            Self::Block if is_innermost => {}
            Self::Block => {
                for dim in dims() {
                    for size in block_sizes(node, dim, dim == now.vector, on_gpu) {
                        if size <= now.block[dim]
                            || now.block.iter().product::<i64>() / now.block[dim].max(1) * size <= MAX_BLOCK
                        {
                            with(&|choice| resize_block(choice, dim, size, on_gpu));
                        }
                    }
                }
            }
            Self::Reduction if reductions(node) > 0 => {
                [1, 4, 9, 16, 32].into_iter().for_each(|taps| with(&|choice| choice.taps = taps));
                with(&|choice| choice.turn = None);
                turns(node, on_gpu)
                    .filter(|_| !sites.is_private(at))
                    .for_each(|turn| with(&|choice| choice.turn = Some(turn)));
            }
            Self::Threads if on_gpu && !sites.is_private(at) => {
                with(&|choice| choice.is_flat ^= !is_root);
                with(&|choice| choice.is_atomic ^= node.stages.iter().any(|stage| stage.can_be_atomic()));
            }
            Self::Row if is_root && !on_gpu => {
                for dim in dims().filter(|dim| *dim != now.vector) {
                    with(&|choice| choice.row = dim);
                    with(&|choice| (choice.row, choice.tile[dim]) = (dim, choice.tile[dim].max(32)));
                }
            }
            Self::Tile if is_root => {
                let has_members = (0..at)
                    .any(|other| !sites.is_inlined[other] && sites.head(other) == at && !sites.is_private(other));
                for dim in dims() {
                    for count in tile_counts(model, node, now, dim, has_members) {
                        with(&|choice| choice.tile[dim] = count);
                    }
                    // Another shape of the same size.
                    for other in dims().filter(|other| {
                        *other != dim && now.tile[*other] > if on_gpu && *other == now.vector { 16 } else { 1 }
                    }) {
                        let halved = (now.tile[other].min(blocks(model, node, now, other)) + 1) / 2;
                        with(&|choice| {
                            (choice.tile[dim], choice.tile[other]) =
                                (choice.tile[dim].saturating_mul(2).min(1 << 30), halved)
                        });
                    }
                }
            }
            _ => {}
        }
        all
    }
}

fn reductions(node: &Node) -> usize {
    node.stages.iter().map(|stage| stage.reductions().count()).max().unwrap_or(0)
}

fn turns(node: &Node, on_gpu: bool) -> impl Iterator<Item = Turn> {
    let lengths: &[i64] = if on_gpu { &[1, 8, 16, 32] } else { &[1, 4, 256] };
    let is_shorter = |turn: &Turn| {
        let mut roots = node.stages.iter().filter_map(|stage| Some(stage.roots[stage.reductions().nth(turn.first)?]));
        turn.steps == 1 || roots.any(|span| span.extent >= 2 * turn.steps)
    };
    (0..reductions(node))
        .flat_map(|first| lengths.iter().map(move |steps| Turn { first, steps: *steps }))
        .filter(is_shorter)
}

fn block_sizes(node: &Node, dim: usize, is_vector: bool, on_gpu: bool) -> Vec<i64> {
    let extent = node.region[dim].extent;
    match (is_vector, on_gpu) {
        (true, false) if node.stages.len() > 1 => vec![0, 1, 2, 4],
        (true, false) => vec![1, 2, 4],
        (true, true) if extent == 3 => vec![1, 3],
        (true, true) => vec![1, 2, 4, 8],
        _ if extent <= 9 => vec![1, extent],
        (false, false) => vec![1, 2, 3, 4, 6, 8],
        (false, true) => vec![1, 2, 4, 8, 16],
    }
}

/// On a processor the tile keeps its size; on a GPU, its threads.
fn resize_block(choice: &mut Choice, dim: usize, size: i64, on_gpu: bool) {
    if !on_gpu {
        choice.tile[dim] = (choice.tile[dim].saturating_mul(choice.block[dim]) / size.max(1)).clamp(1, 1 << 30);
    }
    choice.block[dim] = size;
}

/// About how many blocks cover a dimension.
fn blocks(model: &Model<'_>, node: &Node, choice: &Choice, dim: usize) -> i64 {
    let has_lanes = dim == choice.vector && model.machine.gpu.is_none();
    let lanes = if has_lanes { model.machine.vector_bytes / node.types[0].bytes() as i64 } else { 1 };
    let block = (choice.block[dim] * lanes).max(1);
    (node.region[dim].extent + block - 1) / block
}

fn tile_counts(model: &Model<'_>, node: &Node, choice: &Choice, dim: usize, has_members: bool) -> Vec<i64> {
    let whole = blocks(model, node, choice, dim);
    let now = choice.tile[dim].min(whole);
    let power = (now as u64).next_power_of_two() as i64;
    if model.machine.gpu.is_some() {
        // A few threads short of a power of two leaves room for a producer's margin.
        let near = [power / 2, power * 2, power, power - 1, power - 2];
        let least = if dim == choice.vector { whole.min(16) } else { 1 };
        return near
            .into_iter()
            .take(if has_members { 5 } else { 3 })
            .filter(|count| (least..=256).contains(count))
            .collect();
    }
    // Equal tiles, so that the last is not a sliver.
    let even = |count: i64| {
        let tiles = (whole + count - 1) / count;
        if tiles == 1 {
            1 << 30
        } else if tiles > 64 {
            count
        } else {
            (whole + tiles - 1) / tiles
        }
    };
    [1, (power / 8).max(1), (power / 2).max(1), power * 2, power * 8, whole].into_iter().map(even).collect()
}

pub fn relocations(model: &Model<'_>, choices: &[Choice], at: usize) -> Vec<Changes> {
    let (node, on_gpu) = (&model.graph.nodes[at], model.machine.gpu.is_some());
    let wraps_settled = node.copies().is_some_and(|original| choices[original].is_settled);
    if node.rule > Rule::Stored || choices[at].is_settled || wraps_settled {
        return Vec::new();
    }
    let placed = |at: usize, place| (at, Choice { place, ..choices[at].clone() });
    let places = [Place::Inline, Place::Root, Place::Tile, Place::Row, Place::Block, Place::Turn];
    // Inlining shares as much within a block as storing would.
    let is_open = |place: &Place| *place != if node.rule == Rule::Anywhere { Place::Block } else { Place::Inline };
    let mut all: Vec<Changes> = places.into_iter().filter(is_open).map(|place| vec![placed(at, place)]).collect();
    let sites = Sites::new(model, choices);
    if let Some(original) = node.copies().filter(|original| !model.graph.nodes[*original].is_input()) {
        let root = (at, Choice { place: Place::Root, ..choices[original].clone() });
        all.extend([Place::Tile, Place::Row, Place::Block].map(|place| vec![root.clone(), placed(original, place)]));
        all.extend(
            [Place::Tile, Place::Row, Place::Block]
                .map(|place| vec![placed(at, Place::Inline), placed(original, place)]),
        );
    }
    // A turn of a reduction is a place only once the reduction has turns, and room for them.
    if let Some(user) = sites.paths_of_uses(model, choices, at).last().map(|scope| scope.node)
        && choices[user].turn.is_none()
    {
        let outside = if on_gpu { Place::Tile } else { Place::Turn };
        let place = if sites.is_private(user) { outside } else { choices[user].place };
        for turn in turns(&model.graph.nodes[user], on_gpu) {
            all.push(vec![
                placed(at, Place::Turn),
                (user, Choice { place, turn: Some(turn), ..choices[user].clone() }),
            ]);
        }
    }
    all
}

pub fn revectorings(model: &Model<'_>, choices: &[Choice], at: usize) -> Vec<Changes> {
    let nodes = &model.graph.nodes;
    if matches!(choices[at].place, Place::Inline | Place::Block)
        || nodes[at].rule > Rule::Root
        || choices[at].is_settled
    {
        return Vec::new();
    }
    let turned = |(at, dim): (usize, usize)| (at, Choice { place: choices[at].place, ..shaped(model, at, dim) });
    let mut all = Vec::new();
    for dim in (0..nodes[at].args.len()).filter(|dim| *dim != choices[at].vector && nodes[at].region[*dim].extent > 1) {
        all.push(vec![turned((at, dim))]);
        let mut along: Vec<Option<usize>> = vec![None; at + 1];
        along[at] = Some(dim);
        for user in (0..=at).rev() {
            let Some(dim) = along[user] else { continue };
            for stage in &nodes[user].stages {
                let Some(root) = stage.dims.iter().position(|each| *each == Some(dim)) else { continue };
                for read in stage.work.reads.iter().filter(|read| read.source < user) {
                    along[read.source] = read.at.iter().position(|form| form.coefficient(root) != 0.0);
                }
            }
        }
        let changed = along.into_iter().enumerate().filter_map(|(at, dim)| Some((at, dim?)));
        let changes: Changes = changed
            .filter(|(at, dim)| choices[*at].vector != *dim && nodes[*at].rule <= Rule::Root)
            .map(turned)
            .collect();
        if changes.iter().filter(|(_, choice)| choice.place != Place::Inline).count() > 1 {
            all.push(changes);
        }
    }
    all
}
