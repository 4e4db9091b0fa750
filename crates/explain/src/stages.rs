//! All that is known of each Func and input, and the table that shows it.

use kallitype_engine::{FuncProfile, Profile};
use kallitype_ir::{ExprSet, Location, Op, Symbol, Traits, deep};
use kallitype_lang::plan::{Definition, ExternalArg, Func, Level, Node, Plan};
use rustc_hash::FxHashMap;

use crate::figures::{Figures, FuncFigures};
use crate::html::{Text, bar, bytes, count, duration, extents, joined, put, shortened, times};
use crate::subject::Subject;

/// From here on, recomputation is pointed out.
const MUCH_RECOMPUTATION: f64 = 1.5;
/// From here on, it shows as more than 1.00.
const ANY_RECOMPUTATION: f64 = 1.005;
const MOST_LETTERS_IN_DEFINITION: usize = 1500;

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
    pub measured: Option<Measured<'a>>,
    types: String,
    location: &'a Location,
    computed_at: Vec<String>,
    stored_at: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Measured<'a> {
    pub func: &'a FuncProfile,
    /// Of the whole time.
    pub share: f64,
}

pub struct Stages<'a> {
    subject: Subject<'a>,
    /// The Funcs in the plan's order, and then the inputs.
    pub all: Vec<Stage<'a>>,
}

impl Role {
    pub const ALL: [Self; 5] = [Self::Input, Self::Inlined, Self::Fused, Self::Root, Self::Output];

    fn of(plan: &Plan, func: usize) -> Self {
        if plan.funcs[func].inlined {
            Self::Inlined
        } else if plan.outputs.iter().any(|output| output.func.0 == func) {
            Self::Output
        } else if plan.root.computed.iter().any(|computed| computed.0 == func) {
            Self::Root
        } else {
            Self::Fused
        }
    }

    /// In the style sheet.
    pub fn class(self) -> &'static str {
        match self {
            Self::Input => "input",
            Self::Inlined => "inlined",
            Self::Fused => "fused",
            Self::Root => "root",
            Self::Output => "output",
        }
    }

    /// What the legend says.
    pub fn meaning(self) -> &'static str {
        match self {
            Self::Fused => "in a consumer's loop",
            Self::Root => "at the root",
            _ => self.class(),
        }
    }
}

impl<'a> Stages<'a> {
    pub fn of(subject: Subject<'a>, figures: Option<&Figures>, profile: Option<&'a Profile>) -> Self {
        let plan = &subject.checked.plan;
        let symbols = plan.funcs.iter().map(|func| &func.symbol).chain(plan.inputs.iter().map(|input| &input.symbol));
        let positions: FxHashMap<&Symbol, usize> = symbols.zip(0..).collect();
        let mut measured = profile.into_iter().flat_map(|whole| {
            let seconds = whole.time.as_secs_f64().max(1e-12);
            whole.funcs.iter().map(move |func| Measured { func, share: func.time.as_secs_f64() / seconds })
        });
        let stage = |symbol, location, types: String| Stage {
            symbol,
            func: None,
            role: Role::Input,
            producers: Vec::new(),
            figures: FuncFigures::default(),
            measured: None,
            types,
            location,
            computed_at: Vec::new(),
            stored_at: Vec::new(),
        };
        let mut all = Vec::new();
        for (id, func) in plan.funcs.iter().enumerate() {
            all.push(Stage {
                func: Some(func),
                role: Role::of(plan, id),
                producers: callees(func).iter().filter_map(|callee| positions.get(callee).copied()).collect(),
                figures: figures.map(|figures| figures.funcs[id].clone()).unwrap_or_default(),
                measured: if func.inlined { None } else { measured.next() },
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
        let all = self.all.iter().enumerate();
        let funcs = self.subject.checked.plan.funcs.len();
        all.clone().skip(funcs).chain(all.take(funcs))
    }

    pub fn table(&self) -> String {
        let is_timed = self.all.iter().any(|stage| stage.measured.is_some());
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
            let role = stage.role.class();
            let name = Text(stage.symbol);
            put!(html, "<details id=f{id}><summary class=row><span class='name {role}'>{name}</span>");
            put!(html, "<span class=place>{}</span>", stage.place());
            let mut cell = |label: &str, class: &str, value: Option<String>| {
                put!(html, "<span class='number {class}' data-label={label}>{}</span>", value.unwrap_or_default());
            };
            let ratio = (needed > 0.0).then(|| computed / needed);
            let emphasis = match ratio.unwrap_or(0.0) {
                MUCH_RECOMPUTATION.. => "notable",
                ANY_RECOMPUTATION.. => "",
                _ => "quiet",
            };
            cell("Size", "", stage.figures.extents.as_deref().map(extents));
            cell("Recomputed", emphasis, ratio.map(times));
            cell("Storage", "", (stored > 0.0).then(|| bytes(stored)));
            if is_timed {
                cell("Time", "time", stage.measured.map(|own| bar(own.share) + &duration(own.func.time)));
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
            let definitions = func
                .definitions
                .iter()
                .map(|each| shortened(&definition(&func.symbol, each), MOST_LETTERS_IN_DEFINITION));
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
            role => role.meaning().into(),
        }
    }
}

fn definition(func: &Symbol, Definition { site, values, predicate, .. }: &Definition) -> String {
    let condition = predicate.as_ref().map(|predicate| format!(" if {predicate}")).unwrap_or_default();
    format!("{func}({}) = {}{condition}", joined(site, ", "), joined(values, ", "))
}

/// The Funcs and inputs that `func` reads, other than itself.
fn callees(func: &Func) -> Vec<Symbol> {
    let mut found = Vec::new();
    for arg in func.external.iter().flat_map(|external| &external.args) {
        if let ExternalArg::Buffer(symbol) = arg {
            found.push(symbol.clone());
        }
    }
    let mut seen = ExprSet::default();
    for expr in func.definitions.iter().flat_map(Definition::exprs) {
        expr.visit_unseen(&mut seen, |node| {
            if let Op::Call { callee, .. } = node.op()
                && *callee != func.symbol
                && !found.contains(callee)
            {
                found.push(callee.clone());
            }
            node.has(Traits::READ)
        });
    }
    found
}

/// Notes the label of each loop in which a Func is computed or stored.
fn note_places(plan: &Plan, level: &Level, label: &str, stages: &mut [Stage<'_>]) {
    let note = |places: &mut Vec<String>| {
        if !places.iter().any(|place| place == label) {
            places.push(label.to_owned());
        }
    };
    for func in &level.computed {
        note(&mut stages[func.0].computed_at);
    }
    for func in &level.stored {
        note(&mut stages[func.0].stored_at);
    }
    let mut pending: Vec<&Node> = level.body.iter().collect();
    while let Some(node) = pending.pop() {
        match node {
            Node::Loop(nest) => {
                let (stage, axis) = nest.axes[0];
                let stage = &plan.stages[stage.0];
                let label = format!("{}.{}", plan.funcs[stage.func.0].symbol, stage.axes[axis.0]);
                deep(|| note_places(plan, &nest.inside, &label, stages));
            }
            Node::Branch { then, otherwise, .. } => pending.extend(then.iter().chain(otherwise)),
            _ => {}
        }
    }
}
