//! The rule for any update at all: do it again while recording what it reads of its own Func, and then go backwards.
//!
//! ```text
//! for r in 0..n { f(x) = sin(f(x)) * a(r) }
//! ```
//!
//! gives
//!
//! ```text
//! for r in 0..n         { seen(x, r) = f(x);  f(x) = sin(f(x)) * a(r) }
//! for r in (0..n).rev() { saved(x, r) = d_f(x);  d_f(x) = d_f(x) * cos(seen(x, r)) * a(r) }
//! d_a(r) = sum over x of saved(x, r) * sin(seen(x, r))
//! ```
//!
//! An update may store only to its own Func, so `f` and `seen` are one Func, the *tape*. It holds the elements,
//! flattened over the dimensions that are not pure, and after them a *track* for each read, with a slot for each
//! iteration. In the same way, its adjoint holds `d_f` and then a track for each store.

use kallitype_arith::{add, offset, scale};
use kallitype_ir::{Expr, ExprMap, Interval, Result, Rewriter, Traits, deep};
use kallitype_lang::algorithm::Func;

use crate::backwards::Increment;
use crate::build::{Builder, Store, is_read_of, read, read_all, redirect, value_index};
use crate::chain::{WithAdjoint, backpropagate};
use crate::gather::Term;
use crate::history::History;
use crate::index::{Flattened, Loop, extent, flatten, post_order, ranges, vars};
use crate::ledger::{Adjoints, Ledger, adjoints_at};
use crate::stage::Stage;

/// Contributes to all that definition `index` reads, the Func's earlier values included.
pub fn differentiate_with_tape(
    ledger: &mut Ledger,
    history: &mut History,
    index: usize,
    adjoints: &Adjoints,
) -> Result<()> {
    let func = history.func;
    let stage = &history.stages[index];
    let types = func.types()?;
    let builder = &mut ledger.builder;
    let layout = Layout::new(builder, stage);
    let update = Update::new(builder, func, stage)?;
    let before = history.after(builder, index - 1)?;
    let tape = update.record(builder, &layout, &before)?;
    let playback = update.playback(builder, &layout, &tape);

    let space = layout.space(builder, playback.stored_elements.len());
    let initial = adjoints_at(adjoints, &types, &space.point)?;
    let adjoint_tape = builder.define(&format!("d_{}_tape", func.name()), &space.loops, &initial)?;
    let stored_values = playback.run_backwards(builder, &layout, &tape, &adjoint_tape)?;
    let adjoint_tape = builder.pad(adjoint_tape)?;

    for leaf in ledger.leaves(func, stage, &stored_values)? {
        if !is_read_of(&leaf.expr, &tape) {
            ledger.contribute_leaf(stage, &leaf, &Expr::bool(true));
        }
    }
    // What is left in the elements is the adjoint of the Func's earlier values.
    let mut loops = stage.loops_over(&stage.needed_before);
    for dim in &layout.dims {
        // Beyond its range, such a coordinate comes to another element, and not to a zero.
        loops[*dim].is_pure = false;
    }
    let element = layout.element(&mut ledger.builder, &vars(&loops));
    for (value, ty) in types.iter().enumerate() {
        if ty.is_float() {
            let term = Term { loops: loops.clone(), at: vars(&loops), value: read(&adjoint_tape, value, &element)? };
            ledger.contribute(func.symbol(), value, term);
        }
    }
    Ok(())
}

/// An update in which every iteration stores, and what it reads of its own Func.
struct Update<'a> {
    func: &'a Func,
    /// Where the predicate fails, these store the old values.
    stores: Vec<Store>,
    own_reads: Vec<Expr>,
    /// The distinct coordinates of `own_reads`. Each has a track.
    read_points: Vec<Vec<Expr>>,
}

impl<'a> Update<'a> {
    fn new(builder: &mut Builder, func: &'a Func, stage: &Stage) -> Result<Self> {
        let mut stores = stage.stores.clone();
        for Store { site, values } in &mut stores {
            for (value, old) in values.iter_mut().zip(read_all(func, site)?) {
                *value = builder.arith.select(&stage.predicate, value, &old);
            }
        }
        let mut own_reads = post_order(stores.iter().flat_map(Store::exprs), |node| node.has(Traits::READ));
        own_reads.retain(|node| is_read_of(node, func));
        let mut read_points = Vec::new();
        for read in &own_reads {
            let point = read.args().to_vec();
            if !read_points.contains(&point) {
                read_points.push(point);
            }
        }
        Ok(Self { func, stores, own_reads, read_points })
    }

    /// Makes the tape, which starts as a copy of `before`, and does the update while it fills the tracks.
    fn record(&self, builder: &mut Builder, layout: &Layout, before: &Func) -> Result<Func> {
        let space = layout.space(builder, self.read_points.len());
        let name = format!("{}_tape", self.func.name());
        let tape = builder.define(&name, &space.loops, &read_all(before, &space.point)?)?;

        let read_element = |node: Expr| {
            if !is_read_of(&node, self.func) {
                return node;
            }
            redirect(&node, &tape, layout.element(builder, node.args()))
        };
        let mut to_elements = Rewriter::new(|expr| expr.has(Traits::READ), read_element);
        let mut read_points: Vec<Vec<Expr>> = Vec::new();
        for point in &self.read_points {
            read_points.push(point.iter().map(|coordinate| to_elements.apply(coordinate)).collect());
        }
        let stores: Vec<Store> = self.stores.iter().map(|store| store.map(|expr| to_elements.apply(expr))).collect();
        drop(to_elements);

        let mut recording = Vec::new();
        for (track, point) in read_points.iter().enumerate() {
            let values = read_all(&tape, &layout.element(builder, point))?;
            recording.push(Store { site: layout.slot(track), values });
        }
        for Store { site, values } in stores {
            recording.push(Store { site: layout.element(builder, &site), values });
        }
        builder.update(&tape, &layout.stage.loops, &recording, &Expr::bool(true))?;
        Ok(tape)
    }

    fn playback(&self, builder: &mut Builder, layout: &Layout, tape: &Func) -> Playback {
        let mut recorded = ExprMap::default();
        for read in &self.own_reads {
            let track = self.read_points.iter().position(|point| point == read.args()).expect("each has a track");
            recorded.insert(read.clone(), redirect(read, tape, layout.slot(track)));
        }
        let mut from_tracks =
            |exprs: &[Expr]| exprs.iter().map(|expr| replace(expr, &mut recorded)).collect::<Vec<_>>();
        Playback {
            read_elements: self.read_points.iter().map(|point| layout.element(builder, &from_tracks(point))).collect(),
            stored_elements: self.stores.iter().map(|each| layout.element(builder, &from_tracks(&each.site))).collect(),
            values: self.stores.iter().flat_map(|store| from_tracks(&store.values)).collect(),
        }
    }
}

/// One iteration of an update, with each read of its own Func replaced by a read of the track that recorded it.
struct Playback {
    /// For each track of the tape, the element that it was read from.
    read_elements: Vec<Vec<Expr>>,
    stored_elements: Vec<Vec<Expr>>,
    /// Those of every store, one after another.
    values: Vec<Expr>,
}

impl Playback {
    /// Gives `adjoint_tape` the update that moves the adjoints of the stored elements to the elements that were read.
    /// Returns each stored value, with the adjoint that its track saves for it.
    fn run_backwards(
        &self,
        builder: &mut Builder,
        layout: &Layout,
        tape: &Func,
        adjoint_tape: &Func,
    ) -> Result<Vec<WithAdjoint>> {
        let mut live_adjoints = Vec::new();
        let mut saved_adjoints = Vec::new();
        let mut saves = Vec::new();
        for (track, element) in self.stored_elements.iter().enumerate() {
            // Of several stores to one element, only the last counts.
            let is_last = builder.differs_from_all(element, &self.stored_elements[track + 1..]);
            let adjoints = read_all(adjoint_tape, element)?;
            let adjoints: Vec<Expr> = adjoints.iter().map(|adjoint| builder.when(&is_last, adjoint)).collect();
            live_adjoints.extend(adjoints.clone());
            saved_adjoints.extend(read_all(adjoint_tape, &layout.slot(track))?);
            saves.push(Store { site: layout.slot(track), values: adjoints });
        }

        let mut carried = Vec::new();
        for leaf in backpropagate(&self.values_with(live_adjoints)).into_expanded_leaves() {
            if is_read_of(&leaf.expr, tape) {
                let mut tracks = 0..self.read_elements.len();
                let track = tracks.find(|track| layout.slot(*track) == leaf.expr.args()).expect("reads are of tracks");
                let at = self.read_elements[track].clone();
                carried.push(Increment { at, value: value_index(&leaf.expr), amount: leaf.adjoint });
            }
        }
        builder.update_backwards(adjoint_tape, layout.stage, &carried, &self.stored_elements, saves)?;
        Ok(self.values_with(saved_adjoints))
    }

    fn values_with(&self, adjoints: Vec<Expr>) -> Vec<WithAdjoint> {
        self.values.iter().zip(adjoints).map(|(value, adjoint)| WithAdjoint { expr: value.clone(), adjoint }).collect()
    }
}

/// Where things are on a tape.
struct Layout<'a> {
    stage: &'a Stage,
    /// The dimensions that are flattened, and their ranges.
    dims: Vec<usize>,
    ranges: Vec<Interval>,
    element_count: Expr,
    /// The current iteration among all those of the reduction domain.
    iteration: Flattened,
}

/// All of a tape.
struct Space {
    loops: Vec<Loop>,
    /// The point of the original Func that the loops are at, while they are among the elements.
    point: Vec<Expr>,
}

impl<'a> Layout<'a> {
    fn new(builder: &mut Builder, stage: &'a Stage) -> Self {
        let reductions = stage.reduction_loops();
        let domain = ranges(reductions);
        let dims: Vec<usize> = (0..stage.touched.len()).filter(|dim| !stage.is_pure_in(*dim)).collect();
        let ranges: Vec<Interval> = dims.iter().map(|dim| stage.touched[*dim].clone()).collect();
        let corner: Vec<Expr> = ranges.iter().map(|range| range.min.clone()).collect();
        let element_count = flatten(&mut builder.arith, &corner, &ranges).count;
        let iteration = flatten(&mut builder.arith, &vars(reductions), &domain);
        Self { stage, dims, ranges, element_count, iteration }
    }

    /// The pure dimensions come first, so that neighbours along them are side by side.
    fn coordinates(&self, position: Expr) -> Vec<Expr> {
        let mut coordinates = vars(self.stage.pure_loops());
        coordinates.push(position);
        coordinates
    }

    /// Where a point of the original Func is.
    fn element(&self, builder: &mut Builder, point: &[Expr]) -> Vec<Expr> {
        let arith = &mut builder.arith;
        let point: Vec<Expr> = self.dims.iter().map(|dim| point[*dim].clone()).collect();
        let position = flatten(arith, &point, &self.ranges).position;
        // Where a `where` fails, the point may be anywhere.
        let capped = arith.min(&position, &offset(&self.element_count, -1));
        self.coordinates(arith.max(&capped, &Expr::index(0)))
    }

    fn track_start(&self, track: usize) -> Expr {
        add(&self.element_count, &scale(&self.iteration.count, track as i64))
    }

    /// Where the current iteration's slot of a track is.
    fn slot(&self, track: usize) -> Vec<Expr> {
        self.coordinates(add(&self.track_start(track), &self.iteration.position))
    }

    fn space(&self, builder: &mut Builder, track_count: usize) -> Space {
        let last = offset(&self.track_start(track_count), -1);
        let position = Loop::pure("position", &Interval { min: Expr::index(0), max: last });
        let mut point = vars(&self.stage.loops_over(&self.stage.touched));
        let mut rest = position.var();
        for (dim, range) in self.dims.iter().zip(&self.ranges) {
            point[*dim] = add(&range.min, &builder.arith.rem(&rest, &extent(range)));
            rest = builder.arith.div(&rest, &extent(range));
        }
        Space { loops: [self.stage.pure_loops(), &[position]].concat(), point }
    }
}

/// Replaces the outermost subexpressions that are in `done`.
fn replace(expr: &Expr, done: &mut ExprMap<Expr>) -> Expr {
    if let Some(known) = done.get(expr) {
        return known.clone();
    }
    let result = deep(|| expr.with_args(expr.args().iter().map(|arg| replace(arg, done))));
    done.insert(expr.clone(), result.clone());
    result
}
