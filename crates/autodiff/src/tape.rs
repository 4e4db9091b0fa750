//! The rule for any update at all: do it again while recording what it reads of its own Func, and then go backwards.
//!
//! An update may store only to its own Func, so one Func holds both the elements, flattened over the dimensions that
//! are not pure, and after them a track for each read. Its adjoint has a track for each store.

use kallitype_arith::{add, offset, scale};
use kallitype_ir::{Expr, ExprMap, Interval, Op, Result, Rewriter, Traits};

use crate::build::{Builder, Store, is_read_of, read, read_all, redirect};
use crate::gather::Term;
use crate::index::{Loop, extent, flatten, vars};
use crate::stage::Stage;
use crate::sweep::{Adjoints, Sweep};
use crate::update::{History, adjoints_at};

struct Layout<'a> {
    stage: &'a Stage,
    /// The dimensions that are flattened, and their ranges.
    dims: Vec<usize>,
    ranges: Vec<Interval>,
    elements: Expr,
    /// The position of an iteration among all those of the reduction domain, and their number.
    turn: Expr,
    turns: Expr,
}

impl<'a> Layout<'a> {
    fn new(builder: &mut Builder, stage: &'a Stage) -> Self {
        let dims: Vec<usize> = (0..stage.touched.len()).filter(|dim| !stage.is_pure_in(*dim)).collect();
        let ranges: Vec<Interval> = dims.iter().map(|dim| stage.touched[*dim].clone()).collect();
        let corner: Vec<Expr> = ranges.iter().map(|range| range.min.clone()).collect();
        let (_, elements) = flatten(&mut builder.arith, &corner, &ranges);
        let reductions = stage.split_loops().0;
        let domain: Vec<Interval> = reductions.iter().map(|each| each.range.clone()).collect();
        let (turn, turns) = flatten(&mut builder.arith, &vars(reductions), &domain);
        Self { stage, dims, ranges, elements, turn, turns }
    }

    /// The pure dimensions come first, so that neighbours along them are side by side.
    fn at(&self, position: Expr) -> Vec<Expr> {
        vars(self.stage.split_loops().1).into_iter().chain([position]).collect()
    }

    fn element(&self, builder: &mut Builder, point: &[Expr]) -> Vec<Expr> {
        let arith = &mut builder.arith;
        let point: Vec<Expr> = self.dims.iter().map(|dim| point[*dim].clone()).collect();
        let (position, _) = flatten(arith, &point, &self.ranges);
        // Where a `where` fails, the point may be anywhere.
        let capped = arith.min(&position, &offset(&self.elements, -1));
        self.at(arith.max(&capped, &Expr::index(0)))
    }

    fn track(&self, track: usize) -> Vec<Expr> {
        self.at(add(&add(&self.elements, &scale(&self.turns, track as i64)), &self.turn))
    }

    /// Loops over the elements and some tracks, and the point of the Func that an element is.
    fn space(&self, builder: &mut Builder, tracks: usize) -> (Vec<Loop>, Vec<Expr>) {
        let end = add(&self.elements, &scale(&self.turns, tracks as i64));
        let position = Loop::pure("position", &Interval { min: Expr::index(0), max: offset(&end, -1) });
        let (mut point, mut rest) = (vars(&self.stage.space(&self.stage.touched)), position.var());
        for (dim, range) in self.dims.iter().zip(&self.ranges) {
            point[*dim] = add(&range.min, &builder.arith.rem(&rest, &extent(range)));
            rest = builder.arith.div(&rest, &extent(range));
        }
        ([self.stage.split_loops().1, &[position]].concat(), point)
    }
}

impl Sweep {
    pub fn taped(&mut self, history: &mut History, at: usize, adjoints: &Adjoints) -> Result<()> {
        let (func, stage) = (history.func, &history.stages[at]);
        let (layout, types) = (Layout::new(&mut self.builder, stage), func.types()?);
        let mut stores = stage.stores.clone();
        for Store { site, values } in &mut stores {
            let old = read_all(func, site)?;
            *values = values
                .iter()
                .zip(&old)
                .map(|(new, old)| self.builder.arith.select(&stage.predicate, new, old))
                .collect();
        }
        let exprs = || stores.iter().flat_map(|store| store.site.iter().chain(&store.values));
        let reads: Vec<Expr> = crate::index::ordered(exprs(), |node| node.has(Traits::READ))
            .into_iter()
            .filter(|node| is_read_of(node, func))
            .collect();
        let mut places: Vec<&[Expr]> = Vec::new();
        for read in &reads {
            places.extend((!places.contains(&read.args())).then_some(read.args()));
        }

        let earlier = history.after(&mut self.builder, at - 1)?;
        let (space, point) = layout.space(&mut self.builder, places.len());
        let tape = self.builder.define(&format!("{}_tape", func.name()), &space, &read_all(&earlier, &point)?)?;
        let builder = &mut self.builder;
        let live = |node: Expr| {
            if is_read_of(&node, func) { redirect(&node, &tape, layout.element(builder, node.args())) } else { node }
        };
        let mut live = Rewriter::new(|expr| expr.has(Traits::READ), live);
        let mut all_live = |exprs: &[Expr]| exprs.iter().map(|expr| live.apply(expr)).collect::<Vec<_>>();
        let live_places: Vec<_> = places.iter().map(|place| all_live(place)).collect();
        let live_stores: Vec<_> = stores.iter().map(|store| (all_live(&store.site), all_live(&store.values))).collect();
        drop(live);
        let mut recording = Vec::new();
        for (track, place) in live_places.iter().enumerate() {
            recording
                .push(Store { site: layout.track(track), values: read_all(&tape, &layout.element(builder, place))? });
        }
        recording.extend(
            live_stores.into_iter().map(|(site, values)| Store { site: layout.element(builder, &site), values }),
        );
        builder.update(&tape, &stage.loops, &recording, &Expr::bool(true))?;

        // From here on, each read of the Func is a read of its track.
        let mut recorded = ExprMap::default();
        for read in &reads {
            let track = places.iter().position(|place| *place == read.args()).expect("every place has a track");
            recorded.insert(read.clone(), redirect(read, &tape, layout.track(track)));
        }
        let mut replay = |exprs: &[Expr]| exprs.iter().map(|expr| replace(expr, &mut recorded)).collect::<Vec<_>>();
        let places: Vec<_> = places.iter().map(|place| layout.element(builder, &replay(place))).collect();
        let sites: Vec<_> = stores.iter().map(|store| layout.element(builder, &replay(&store.site))).collect();
        let values: Vec<Expr> = stores.iter().flat_map(|store| replay(&store.values)).collect();

        let (space, point) = layout.space(builder, sites.len());
        let total =
            builder.define(&format!("d_{}_tape", func.name()), &space, &adjoints_at(adjoints, &types, &point)?)?;
        let (mut current, mut kept, mut saves) = (Vec::new(), Vec::new(), Vec::new());
        for (track, site) in sites.iter().enumerate() {
            let lasts = builder.differs_from_all(site, &sites[track + 1..]);
            let seeds: Vec<Expr> = read_all(&total, site)?.iter().map(|seed| builder.when(&lasts, seed)).collect();
            current.extend(seeds.clone());
            kept.extend(read_all(&total, &layout.track(track))?);
            saves.push(Store { site: layout.track(track), values: seeds });
        }
        let paired = |seeds: Vec<Expr>| values.iter().cloned().zip(seeds).collect::<Vec<_>>();
        let mut carried = Vec::new();
        for (leaf, adjoint) in crate::chain::chain(&paired(current)).expanded() {
            if let (Op::Call { value, .. }, true) = (leaf.op(), is_read_of(&leaf, &tape)) {
                let track =
                    (0..places.len()).find(|track| layout.track(*track) == leaf.args()).expect("reads are of tracks");
                carried.push((places[track].clone(), *value as usize, adjoint));
            }
        }
        builder.add_backwards(&total, stage, &carried, &sites, saves)?;
        let total = builder.pad(total)?;

        for leaf in self.leaves(func, stage, &paired(kept))? {
            if !is_read_of(&leaf.0, &tape) {
                self.owe_leaf(stage, &leaf, &Expr::bool(true), None);
            }
        }
        let loops = stage.space(&stage.before);
        let element = layout.element(&mut self.builder, &vars(&loops));
        for value in (0..types.len()).filter(|value| types[*value].is_float()) {
            let term = Term { loops: loops.clone(), at: vars(&loops), value: read(&total, value, &element)? };
            self.owe(func.symbol(), value, term);
        }
        Ok(())
    }
}

/// Replaces the outermost subexpressions that are in `done`.
fn replace(expr: &Expr, done: &mut ExprMap<Expr>) -> Expr {
    if let Some(known) = done.get(expr) {
        return known.clone();
    }
    let result = kallitype_ir::deep(|| expr.with_args(expr.args().iter().map(|arg| replace(arg, done))));
    done.insert(expr.clone(), result.clone());
    result
}
