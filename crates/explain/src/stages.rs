//! All that is known of each Func and input, and the table that shows it.

use kallitype_engine::{FuncProfile, Profile};
use kallitype_ir::{ExprSet, Location, Op, Symbol, Traits, deep};
use kallitype_lang::plan::{Definition, ExternalArg, Func, Level, Node, Plan};
use rustc_hash::FxHashMap;

use crate::Subject;
use crate::figures::{Figures, FuncFigures};
use crate::html::{Text, bar, bytes, count, duration, extents, joined, put, shortened, times};

/// From here on, recomputation is pointed out.
const MUCH_RECOMPUTATION: f64 = 1.5;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    Inlined,
    Fused,
    Root,
    Output,
}

pub struct Stage<'a> {
    pub symbol: &'a Symbol,
    /// Nothing for an input.
    pub func: Option<&'a Func>,
    pub role: Role,
    /// Positions in [`Stages::all`].
    pub producers: Vec<usize>,
    pub figures: FuncFigures,
    /// With its share of the whole time.
    pub profile: Option<(&'a FuncProfile, f64)>,
    types: String,
    location: &'a Location,
    computed_at: Vec<String>,
    stored_at: Vec<String>,
}

pub struct Stages<'a> {
    subject: Subject<'a>,
    /// The Funcs in the plan's order, and then the inputs.
    pub all: Vec<Stage<'a>>,
}

impl Role {
    pub const ALL: [Self; 5] = [Self::Input, Self::Inlined, Self::Fused, Self::Root, Self::Output];

    /// Its class in the style sheet, and what the legend says.
    pub fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Input => ("input", "input"),
            Self::Inlined => ("inlined", "inlined"),
            Self::Fused => ("fused", "in a consumer's loop"),
            Self::Root => ("root", "at the root"),
            Self::Output => ("output", "output"),
        }
    }
}

impl<'a> Stages<'a> {
    pub fn of(subject: Subject<'a>, figures: Option<&Figures>, profile: Option<&'a Profile>) -> Self {
        let plan = &subject.checked.plan;
        let symbols = plan.funcs.iter().map(|func| &func.symbol).chain(plan.inputs.iter().map(|input| &input.symbol));
        let positions: FxHashMap<&Symbol, usize> = symbols.zip(0..).collect();
        let share = |whole: &Profile, func: &FuncProfile| func.time.as_secs_f64() / whole.time.as_secs_f64().max(1e-12);
        let mut measured =
            profile.into_iter().flat_map(|whole| whole.funcs.iter().map(move |it| (it, share(whole, it))));
        let stage = |symbol, location, types: String| Stage {
            symbol,
            func: None,
            role: Role::Input,
            producers: Vec::new(),
            figures: FuncFigures::default(),
            profile: None,
            types,
            location,
            computed_at: Vec::new(),
            stored_at: Vec::new(),
        };
        let mut all = Vec::new();
        for (id, func) in plan.funcs.iter().enumerate() {
            let role = match func.inlined {
                true => Role::Inlined,
                _ if plan.outputs.iter().any(|output| output.func.0 == id) => Role::Output,
                _ if plan.root.computed.iter().any(|computed| computed.0 == id) => Role::Root,
                _ => Role::Fused,
            };
            all.push(Stage {
                func: Some(func),
                role,
                producers: callees(func).iter().filter_map(|callee| positions.get(callee).copied()).collect(),
                figures: figures.map(|figures| figures.funcs[id].clone()).unwrap_or_default(),
                profile: if func.inlined { None } else { measured.next() },
                ..stage(&func.symbol, &func.location, joined(&func.types, ", "))
            });
        }
        for (position, input) in plan.inputs.iter().enumerate() {
            let dims = figures.map(|figures| &figures.outline.shapes[position]);
            let extents = dims.map(|dims| dims.iter().map(|dim| dim.extent.into()).collect());
            let figures = FuncFigures { extents, ..FuncFigures::default() };
            all.push(Stage { figures, ..stage(&input.symbol, &input.location, input.ty.to_string()) });
        }
        note_places(plan, &plan.root, "root", &mut all);
        Self { subject, all }
    }

    /// Producers before their consumers.
    fn in_order(&self) -> impl Iterator<Item = (usize, &Stage<'a>)> {
        let (all, funcs) = (self.all.iter().enumerate(), self.subject.checked.plan.funcs.len());
        all.clone().skip(funcs).chain(all.take(funcs))
    }

    pub fn table(&self) -> String {
        let is_timed = self.all.iter().any(|stage| stage.profile.is_some());
        let mut html = format!(
            "<div class='stages{}'><div class=row aria-hidden=true><span>Func</span><span>Computed</span>\
             <span class=number>Size</span>\
             <span class=number title='Points computed for each that is needed'>Recomputed</span>\
             <span class=number title='Its largest allocation'>Storage</span>{}</div>\n",
            if is_timed { " timed" } else { "" },
            if is_timed { "<span class=number>Time</span>" } else { "" },
        );
        for (id, stage) in self.in_order() {
            let FuncFigures { needed, computed, bytes: stored, .. } = stage.figures;
            let (role, name) = (stage.role.names().0, Text(stage.symbol));
            put!(html, "<details id=f{id}><summary class=row><span class='name {role}'>{name}</span>");
            put!(html, "<span class=place>{}</span>", stage.place());
            let mut cell = |label: &str, class: &str, value: Option<String>| {
                put!(html, "<span class='number {class}' data-label={label}>{}</span>", value.unwrap_or_default());
            };
            let ratio = (needed > 0.0).then(|| computed / needed);
            let emphasis = match ratio.unwrap_or(0.0) {
                MUCH_RECOMPUTATION.. => "notable",
                1.005.. => "",
                _ => "quiet",
            };
            cell("Size", "", stage.figures.extents.as_deref().map(extents));
            cell("Recomputed", emphasis, ratio.map(times));
            cell("Storage", "", (stored > 0.0).then(|| bytes(stored)));
            if is_timed {
                cell("Time", "time", stage.profile.map(|(own, share)| bar(share) + &duration(own.time)));
            }
            if let Some(reason) = self.subject.schedule.get(stage.symbol).and_then(|own| own.reason()) {
                put!(html, "<span class=reason>{}</span>", Text(reason));
            }
            put!(html, "</summary>{}</details>\n", self.details(id, stage));
        }
        html + "</div>"
    }

    /// A button that opens a stage's row.
    pub fn link(&self, id: usize) -> String {
        format!("<button class=func data-func={id}>{}</button>", Text(self.all[id].symbol))
    }

    fn details(&self, id: usize, stage: &Stage<'_>) -> String {
        let mut html = String::from("<dl>");
        let mut item = |name: &str, value: String| {
            if !value.is_empty() {
                put!(html, "<dt>{name}</dt><dd>{value}</dd>");
            }
        };
        let code = |text: &str| if text.is_empty() { String::new() } else { format!("<pre>{}</pre>", Text(text)) };
        if let Some(func) = stage.func {
            let external = func.external.iter().map(|external| format!("extern {}", external.name));
            let definitions = func.definitions.iter().map(|each| shortened(&definition(&func.symbol, each), 1500));
            item("Definition", code(&joined(external.chain(definitions), "\n")));
        }
        item(
            "Schedule",
            code(&self.subject.schedule.get(stage.symbol).map(|own| own.source(stage.symbol)).unwrap_or_default()),
        );
        item("Type", stage.types.clone());
        if stage.figures.needed > 0.0 {
            item(
                "Points",
                format!("{} computed, {} needed", count(stage.figures.computed), count(stage.figures.needed)),
            );
        }
        let consumers = (0..self.all.len()).filter(|other| self.all[*other].producers.contains(&id));
        item("Reads", joined(stage.producers.iter().map(|other| self.link(*other)), ", "));
        item("Read by", joined(consumers.map(|other| self.link(other)), ", "));
        item("Declared", Text(stage.location.without_folder()).to_string());
        html + "</dl>"
    }
}

impl Stage<'_> {
    fn place(&self) -> String {
        let at = |loops: &[String]| joined(loops.iter().map(|label| format!("<code>{}</code>", Text(label))), ", ");
        match self.role {
            Role::Fused if self.stored_at == self.computed_at => format!("at {}", at(&self.computed_at)),
            Role::Fused => format!("at {}, stored at {}", at(&self.computed_at), at(&self.stored_at)),
            role => role.names().1.into(),
        }
    }
}

fn definition(func: &Symbol, Definition { site, values, predicate, .. }: &Definition) -> String {
    let condition = predicate.as_ref().map(|predicate| format!(" if {predicate}")).unwrap_or_default();
    format!("{func}({}) = {}{condition}", joined(site, ", "), joined(values, ", "))
}

/// The Funcs and inputs that `func` reads, other than itself.
fn callees(func: &Func) -> Vec<Symbol> {
    let arguments = func.external.iter().flat_map(|external| &external.args);
    let buffers = arguments.filter_map(|arg| if let ExternalArg::Buffer(symbol) = arg { Some(symbol) } else { None });
    let (mut found, mut seen) = (buffers.cloned().collect::<Vec<_>>(), ExprSet::default());
    for expr in func.definitions.iter().flat_map(Definition::exprs) {
        expr.visit_unseen(&mut seen, |node| {
            match node.op() {
                Op::Call { callee, .. } if *callee != func.symbol && !found.contains(callee) => {
                    found.push(callee.clone())
                }
                _ => {}
            }
            node.has(Traits::READ)
        });
    }
    found
}

/// Notes the label of each loop in which a Func is computed or stored.
fn note_places(plan: &Plan, level: &Level, label: &str, stages: &mut [Stage<'_>]) {
    let note = |places: &mut Vec<String>| places.extend(places.iter().all(|it| it != label).then(|| label.to_owned()));
    level.computed.iter().for_each(|func| note(&mut stages[func.0].computed_at));
    level.stored.iter().for_each(|func| note(&mut stages[func.0].stored_at));
    let mut pending: Vec<&Node> = level.body.iter().collect();
    while let Some(node) = pending.pop() {
        match node {
            Node::Loop(nest) => {
                let (stage, axis) = (&plan.stages[nest.axes[0].0.0], nest.axes[0].1);
                let label = format!("{}.{}", plan.funcs[stage.func.0].symbol, stage.axes[axis.0]);
                deep(|| note_places(plan, &nest.inside, &label, stages));
            }
            Node::Branch { then, otherwise, .. } => pending.extend(then.iter().chain(otherwise)),
            _ => {}
        }
    }
}
