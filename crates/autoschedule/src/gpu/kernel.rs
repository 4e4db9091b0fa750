//! The threads and shared memory of one kernel: a stage of a root Func, and all that is computed inside it.

use smallvec::SmallVec;

use crate::analysis::{Access, Form, points};
use crate::model::{Group, Level, Member, Nest, WARP};

/// How far each root moves from one thread of a warp to the next, along the block's x and y axes.
pub type Steps = SmallVec<[[f64; 2]; 6]>;

pub struct Kernel<'a> {
    pub group: &'a Group<'a>,
    pub outer: &'a Nest,
    /// Consumers first.
    pub nests: Vec<(&'a Member, &'a Nest)>,
    /// The size of a block.
    pub threads: [i64; 3],
}

impl<'a> Kernel<'a> {
    pub fn new(group: &'a Group<'a>, outer: &'a Nest) -> Self {
        let inside =
            group.members[1..].iter().filter(|member| group.sites.paths[member.node][0] == outer.scope(Level::Tile));
        let inner = inside.flat_map(|member| member.nests.iter().map(move |nest| (member, nest)));
        let nests: Vec<_> = [(&group.members[0], outer)].into_iter().chain(inner).collect();
        let mut threads = [if outer.threaded.is_empty() { WARP } else { 1 }, 1, 1];
        for (_, nest) in nests.iter().filter(|(_, nest)| !nest.is_flat) {
            threads.iter_mut().zip(own_threads(nest)).for_each(|(most, own)| *most = own.max(*most));
        }
        Self { group, outer, nests, threads }
    }

    /// The kernel that a nest is in.
    pub fn around(group: &'a Group<'a>, nest: &'a Nest) -> Self {
        Self::new(group, group.sites.paths[nest.node].first().map_or(nest, |tile| group.nest(*tile)))
    }

    pub fn size(&self) -> i64 {
        self.threads.iter().fold(1, |size, count| size.saturating_mul(*count))
    }

    /// The bytes of shared memory that a block needs, at most.
    pub fn shared_total(&self) -> f64 {
        let firsts = self.nests[1..].iter().filter(|(member, nest)| std::ptr::eq(*nest, &member.nests[0]));
        let is_shared = |member: &&Member| !self.group.sites.is_private(member.node) && !self.is_owned(member);
        firsts.map(|(member, _)| *member).filter(is_shared).map(|member| self.shared_bytes(member)).sum()
    }

    fn shared_bytes(&self, member: &Member) -> f64 {
        let least = self.group.model.machine.gpu.as_ref().map_or(1.0, |gpu| gpu.shared_element);
        let types = self.group.model.graph.nodes[member.node].types.iter();
        let row = self.group.innermost(member.node).map_or(1, |dim| member.region[dim].extent);
        let padding = padded_row(self.group, member).map_or(1.0, |padded| padded as f64 / row as f64);
        types.map(|ty| (points(&member.region) * padding * least.max(ty.bytes() as f64) / 16.0).ceil() * 16.0).sum()
    }

    /// Whether each thread reads only the part of a member that it wrote, so that the compiler keeps it in registers.
    pub fn is_owned(&self, member: &Member) -> bool {
        if self.group.sites.is_private(member.node) {
            return member.is_in_registers();
        }
        let nodes = &self.group.model.graph.nodes;
        // For each thread axis, the member's dimension that runs along it, with its threads and block.
        let layout = |nest: &Nest, access: &Access| {
            let dim = |root: usize| access.at.iter().position(|form| *form == Form::root(root, 0));
            let axis = |root: &usize| Some((dim(*root)?, nest.axes[*root].steps(), nest.axes[*root].block));
            nest.threaded
                .iter()
                .map(axis)
                .collect::<Option<SmallVec<[_; 3]>>>()
                .filter(|_| !nest.is_flat && !nest.is_atomic)
        };
        let own = member.nests.first().and_then(|nest| layout(nest, &nest.point.stores[0]));
        let agrees = |nest: &Nest| {
            let mut accesses =
                nest.point.reads.iter().chain(&nest.point.stores).filter(|each| each.source == member.node);
            accesses.all(|access| access.irregular == 0 && layout(nest, access) == own)
        };
        let fills =
            |nest: &Nest| nest.free.iter().all(|root| nest.threaded.contains(root) || nest.axes[*root].is_one_block());
        let is_small = |nest: &Nest| nest.block.stores.len() <= 128 && nest.free.len() == nodes[nest.node].args.len();
        member.site.is_some_and(|site| site.level == Level::Tile)
            && own.as_ref().is_some_and(|own| !own.is_empty())
            && member.nests.iter().all(|nest| fills(nest) && is_small(nest))
            && self.nests.iter().all(|(_, nest)| agrees(nest))
    }

    /// How many warps run a threaded nest, and how many of its blocks each takes in turn.
    pub fn warps(&self, nest: &Nest) -> (f64, f64) {
        let warps = |threads: i64| ((threads + WARP - 1) / WARP) as f64;
        if nest.is_flat {
            let blocks = nest
                .threaded
                .iter()
                .fold(1i64, |blocks, root| blocks.saturating_mul(nest.axes[*root].steps()))
                .min(1 << 40);
            let rounds = (blocks + self.size() - 1) / self.size();
            return (warps(blocks) / rounds as f64, rounds as f64);
        }
        let [x, y, z] = own_threads(nest);
        (if self.threads[0] % WARP == 0 { warps(x) * (y * z) as f64 } else { warps(self.threads[0] * y * z) }, 1.0)
    }

    /// How many threads of a warp differ along the x axis of a threaded nest.
    pub fn width(&self, nest: &Nest) -> f64 {
        let own = nest.threaded.first().map_or(1, |root| nest.axes[*root].steps());
        own.min(WARP) as f64
    }

    /// The nest whose threads run this one.
    pub fn threaded(&self, nest: &'a Nest) -> &'a Nest {
        let block = self.group.sites.paths[nest.node].iter().find(|scope| scope.level == Level::Block);
        block.map_or(nest, |scope| self.group.nest(*scope))
    }

    /// The steps of each nest, in the order of `nests`.
    pub fn steps(&self) -> Vec<Steps> {
        let mut all: Vec<Steps> = Vec::new();
        for (member, nest) in &self.nests {
            let mut steps: Steps = SmallVec::from_elem([0.0; 2], nest.axes.len());
            for (axis, root) in nest.threaded.iter().take(2).enumerate() {
                steps[*root][axis] = nest.axes[*root].block as f64;
            }
            let read_by = |((_, user), steps): (&(&Member, &'a Nest), &Steps)| {
                let read =
                    user.point.reads.iter().find(|read| read.source == member.node && user.node != member.node)?;
                Some((read, steps.clone()))
            };
            if let Some((read, outer)) =
                self.nests.iter().zip(&all).find_map(read_by).filter(|_| self.group.sites.is_private(nest.node))
            {
                let dims = &self.group.model.graph.nodes[nest.node].stages[nest.stage].dims;
                for (step, form) in steps.iter_mut().zip(dims).filter_map(|(step, dim)| Some((step, &read.at[(*dim)?])))
                {
                    *step = [0, 1].map(|axis| {
                        form.terms.iter().map(|(root, factor)| factor * outer[usize::from(*root)][axis]).sum()
                    });
                }
            }
            all.push(steps);
        }
        all
    }
}

fn own_threads(nest: &Nest) -> [i64; 3] {
    let count =
        |root: &usize| nest.axes[*root].cut.map_or(nest.axes[*root].steps(), |length| length / nest.axes[*root].block);
    [0, 1, 2].map(|axis| nest.threaded.get(axis).map_or(1, count))
}

/// Whether a thread's neighbouring points along the vector root are loaded and stored as one.
pub fn has_vectors(nest: &Nest) -> bool {
    nest.vector.is_some_and(|root| {
        let block = nest.axes[root].block;
        let divides = nest.point.loads.iter().any(|load| load.coarse >> root & 1 == 1);
        // The compiler overlaps the loads of a scan only in scalar code.
        let scans = nest.ordered.iter().any(|root| nest.point.stores.iter().any(|store| store.varies >> root & 1 == 1));
        block.count_ones() == 1 && (2..=16).contains(&block) && !divides && !scans
    })
}

/// The length that the rows of a member in shared memory are padded to: an odd one if a warp reads down its
/// columns, and otherwise one that aligns its vectors.
pub fn padded_row(group: &Group<'_>, member: &Member) -> Option<i64> {
    let is_shared = group.model.machine.gpu.is_some() && member.site.is_some() && !group.sites.is_private(member.node);
    let innermost = group.innermost(member.node).filter(|_| is_shared)?;
    let reads_down = |nest: &Nest| {
        let down = |read: &Access, root: usize| {
            read.at[innermost].coefficient(root) == 0.0 && read.at.iter().any(|form| form.coefficient(root) != 0.0)
        };
        nest.threaded
            .first()
            .is_some_and(|root| nest.point.reads.iter().any(|read| read.source == member.node && down(read, *root)))
    };
    let length = member.region[innermost].extent;
    let lanes =
        member.nests.iter().filter(|nest| has_vectors(nest)).filter_map(|nest| Some(nest.axes[nest.vector?].block));
    let whole = (length as u64).next_multiple_of(lanes.max().unwrap_or(1) as u64) as i64;
    let padded = if group.members.iter().flat_map(|user| &user.nests).any(reads_down) { whole | 1 } else { whole };
    (padded != length).then_some(padded)
}
