//! Prints what the scheduler added as Python or Rust statements, which need only the pipeline to run.

use std::fmt::Write;

use kallitype_ir::Symbol;
use kallitype_lang::algorithm::{Func, Pipeline};
use kallitype_lang::plan::{Domain, Tail};
use kallitype_lang::schedule::{Applied, Directive, LoopLevel, LoopVar, Producer, Schedule};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    /// Statements that use `hl` and `pipeline`.
    Python,
    /// Statements that use `pipeline` and a mutable `schedule`, in a function that returns a `Result`.
    Rust,
}

/// The words of either language that cannot name a variable, the names that the statements rely on, and the builtins
/// of Python that the code around them may.
const RESERVED: &str = "abstract and as assert async await become box break class const continue crate def del do dyn \
    elif else enum except extern false final finally fn for from gen global if impl import in is lambda let loop macro \
    match mod move mut nonlocal not or override pass priv pub raise ref return self static struct super trait true try \
    type typeof unsafe unsized use virtual where while with yield hl pipeline schedule abs all any filter float input int len \
    list map max min pow print range round sum";

struct Script<'a> {
    pipeline: &'a Pipeline,
    language: Language,
    names: FxHashMap<Symbol, String>,
    /// For each Func that the user derived from another, that one and the directive.
    origins: FxHashMap<Symbol, (Symbol, Directive)>,
    taken: FxHashSet<String>,
    /// The labels of the algorithm's variables. In Python, a new Var with such a name would be the same Var.
    labels: FxHashSet<String>,
    text: String,
}

/// The statements that turn `given` into `schedule`, which [`autoschedule`](crate::autoschedule) made from it.
pub fn script(pipeline: &Pipeline, given: &Schedule, schedule: &Schedule, language: Language) -> String {
    let roots =
        pipeline.funcs().iter().flat_map(|node| &node.body.definitions).flat_map(|definition| &definition.roots);
    let (labels, taken) =
        (roots.map(|root| root.symbol.name().into()).collect(), RESERVED.split_whitespace().map(Into::into).collect());
    let mut script = Script {
        pipeline,
        language,
        names: FxHashMap::default(),
        origins: FxHashMap::default(),
        taken,
        labels,
        text: String::new(),
    };
    let mut producers = Producer::all_of(pipeline);
    producers.reverse();
    let mut rests = Vec::new();
    // Every Func has to exist before another is put inside its loops.
    while let Some(producer) = producers.get(rests.len()).cloned() {
        let all = schedule.get(producer.symbol()).map(|own| own.in_force()).unwrap_or_default();
        let (old, new) =
            all.split_at(given.get(producer.symbol()).map_or(0, |own| own.in_force().len()).min(all.len()));
        let (makers, rest) =
            new.split_at(new.iter().rposition(|each| each.directive.derived().is_some()).map_or(0, |last| last + 1));
        let made = |applied: &Applied| producer.member(applied.directive.derived()?).map(Producer::Func);
        let origin = |applied: &Applied| {
            Some((applied.directive.derived()?.clone(), (producer.symbol().clone(), applied.directive.clone())))
        };
        script.origins.extend(old.iter().filter_map(origin));
        script.statements(&producer, makers);
        producers.splice(rests.len() + 1..rests.len() + 1, all.iter().filter_map(made));
        rests.push(rest);
    }
    for (producer, rest) in producers.iter().zip(rests) {
        if let Some(reason) = schedule.get(producer.symbol()).and_then(|own| own.reason()) {
            let (mark, gap) = (script.either("#", "//"), if script.text.is_empty() { "" } else { "\n" });
            let line = format!("{}: {reason}", producer.symbol()).replace(char::is_control, " ");
            let _ = writeln!(script.text, "{gap}{mark} {line}");
        }
        script.statements(producer, rest);
    }
    script.text
}

impl Script<'_> {
    fn either<T>(&self, python: T, rust: T) -> T {
        if self.language == Language::Python { python } else { rust }
    }

    fn identifier(&mut self, symbol: &Symbol, is_new_var: bool) -> String {
        let plain = |letter: char| if letter.is_ascii_alphanumeric() { letter.to_ascii_lowercase() } else { '_' };
        let mut stem: String = symbol.name().chars().map(plain).collect();
        if !stem.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
            stem = format!("v{}", stem.trim_start_matches('_'));
        }
        let mut names = (1..).map(|count| if count == 1 { stem.clone() } else { format!("{stem}_{count}") });
        let is_free = |name: &String| !(self.taken.contains(name) || is_new_var && self.labels.contains(name));
        let name = names.find(is_free).unwrap_or_default();
        self.taken.insert(name.clone());
        self.names.insert(symbol.clone(), name.clone());
        name
    }

    fn bind(&mut self, name: &str, python: String, rust: String) {
        self.text += &self.either(format!("{name} = {python}\n"), format!("let {name} = {rust};\n"));
    }

    fn func(&mut self, symbol: &Symbol) -> String {
        if self.names.contains_key(symbol) {
            return self.names[symbol].clone();
        }
        let name = self.identifier(symbol, false);
        match self.origins.get(symbol).cloned() {
            // Asking again for a stand-in gives the same one. Partial results are known only by the user's name.
            Some((origin, directive)) => {
                let Some(consumers) = directive.consumers() else { return name };
                let (origin, prefix) = (self.func(&origin), self.either("", "&"));
                let list =
                    consumers.iter().map(|each| format!("{prefix}{}", self.func(each))).collect::<Vec<_>>().join(", ");
                let (python, rust) =
                    if matches!(directive, Directive::In { .. }) { ("in_", "wrap") } else { ("clone_in", "clone_in") };
                let given = if list.is_empty() { String::new() } else { format!("[{list}]") };
                self.bind(
                    &name,
                    format!("{origin}.{python}({given})"),
                    format!("schedule.{rust}(&{origin}, &[{list}])"),
                );
            }
            None => {
                let input = self.pipeline.arguments().inputs.iter().position(|entry| entry.input.symbol() == symbol);
                let (kind, index) =
                    self.pipeline.position(symbol).map_or(("input", input.unwrap_or(0)), |id| ("func", id.0));
                self.bind(
                    &name,
                    format!("pipeline.get_{kind}({index})"),
                    format!("pipeline.{kind}s().remove({index})"),
                );
            }
        }
        name
    }

    /// A variable of `func`, or else a new one.
    fn var(&mut self, func: Option<&Func>, var: &LoopVar) -> String {
        if *var == LoopVar::outermost() {
            return self.either("hl.Var.outermost()", "Var::outermost()").into();
        }
        if !self.names.contains_key(&var.symbol) {
            let own = func.and_then(|func| self.root_of(func, &var.symbol));
            let (name, kind) =
                (self.identifier(&var.symbol, own.is_none()), if var.reduction { "RVar" } else { "Var" });
            let (python, rust) =
                own.unwrap_or_else(|| (format!("hl.{kind}({name:?})"), format!("{kind}::new({name:?})")));
            self.bind(&name, python, rust);
        }
        format!("{}{}", if var.reduction { self.either("", "&") } else { "" }, self.names[&var.symbol])
    }

    fn root_of(&mut self, func: &Func, symbol: &Symbol) -> Option<(String, String)> {
        let (body, name) = (func.body().ok()?, self.func(func.symbol()));
        if let Some(dim) = body.args.iter().position(|arg| arg == symbol) {
            return Some((format!("{name}.args()[{dim}]"), format!("{name}.vars()?[{dim}]")));
        }
        body.definitions.iter().skip(1).enumerate().find_map(|(update, definition)| {
            let mut rvars = definition.roots.iter().filter(|root| matches!(root.domain, Domain::Reduction { .. }));
            let dim = rvars.position(|root| root.symbol == *symbol)?;
            Some((format!("{name}.rvars({update})[{dim}]"), format!("{name}.rvars({update})?.remove({dim})")))
        })
    }

    /// One statement for each run of directives on one stage.
    fn statements(&mut self, producer: &Producer, directives: &[Applied]) {
        let func = if let Producer::Func(func) = producer { Some(func) } else { None };
        let is_wrap = |each: &Applied| matches!(each.directive, Directive::In { .. });
        for run in directives.chunk_by(|a, b| a.stage == b.stage && a.directive.derived().is_none() && !is_wrap(b)) {
            let name = self.func(producer.symbol());
            let mut calls: Vec<String> =
                run[0].stage.definition.checked_sub(1).map(|index| format!("update({index})")).into_iter().collect();
            let mut tail = None;
            run.iter().for_each(|applied| self.call(func, &applied.directive, &mut tail, &mut calls));
            let receiver = match self.language {
                Language::Python => name,
                Language::Rust if is_wrap(&run[0]) => {
                    calls = vec![format!("wrap(&{name}, &[])")];
                    "schedule".into()
                }
                Language::Rust => format!("schedule.of(&{name})"),
            };
            let mut chain = format!("{receiver}.{}", calls.join("."));
            if chain.len() > 100 {
                let lines = calls.join("\n    .");
                chain = self.either(format!("(\n    {receiver}.{lines}\n)"), format!("{receiver}\n    .{lines}"));
            }
            match run.last().and_then(|last| last.directive.derived()) {
                Some(made) => {
                    let name = self.identifier(made, false);
                    self.bind(&name, chain.clone(), chain);
                }
                None => self.text += &format!("{chain}{}\n", self.either("", ";")),
            }
        }
    }

    /// In Rust a tail holds for the rest of a chain, and `current` is the one in force.
    fn call(
        &mut self,
        func: Option<&Func>,
        directive: &Directive,
        current: &mut Option<Tail>,
        calls: &mut Vec<String>,
    ) {
        use Directive as D;
        let name = directive.to_string().split('(').next().unwrap_or_default().to_owned();
        let mut vars = |vars: &[&LoopVar]| vars.iter().map(|var| self.var(func, var)).collect::<Vec<_>>().join(", ");
        let arguments = match directive {
            D::Split { cut, tail } => {
                let plain = format!("{}, {}", vars(&[&cut.old, &cut.outer, &cut.inner]), cut.factor);
                if self.language == Language::Rust && std::mem::replace(current, *tail) != *tail {
                    calls.push(format!("tail(Tail::{})", tail.map_or("Auto".into(), |tail| format!("{tail:?}"))));
                }
                self.either(*tail, None).map_or(plain.clone(), |tail| format!("{plain}, hl.TailStrategy.{tail:?}"))
            }
            D::Fuse { inner, outer, fused } => vars(&[inner, outer, fused]),
            D::Parallel { var, .. } | D::Vectorize { var, .. } | D::Unroll { var, .. } => vars(&[var]),
            D::AlignStorage { var, alignment } => format!("{}, {alignment}", vars(&[var])),
            D::Reorder(all) | D::ReorderStorage(all) => self.list(func, all),
            D::Gpu { blocks, threads, .. } => self.list(func, if blocks.is_empty() { threads } else { blocks }),
            D::Rfactor { preserved, .. } => {
                let pairs: Vec<_> = preserved.iter().map(|(rvar, var)| format!("({})", vars(&[rvar, var]))).collect();
                format!("{}[{}]", self.either("", "&"), pairs.join(", "))
            }
            D::ComputeAt(LoopLevel::At { func: host, var, .. })
            | D::StoreAt(LoopLevel::At { func: host, var, .. })
            | D::HoistStorage(LoopLevel::At { func: host, var, .. }) => {
                let owner = self.pipeline.position(host).map(|id| &self.pipeline.funcs()[id.0].func);
                let host = self.func(host);
                format!("{}{host}, {}", self.either("", "&"), self.var(owner, var))
            }
            _ => String::new(),
        };
        calls.push(format!("{name}({arguments})"));
    }

    fn list(&mut self, func: Option<&Func>, vars: &[LoopVar]) -> String {
        let names = vars.iter().map(|var| self.var(func, var)).collect::<Vec<_>>();
        let as_loops = || names.iter().map(|name| format!("Loop::from({name})")).collect::<Vec<_>>().join(", ");
        match (self.language, vars.iter().filter(|var| var.reduction).count()) {
            (Language::Python, _) => names.join(", "),
            (Language::Rust, 0) => format!("[{}]", names.join(", ")),
            (Language::Rust, _) => format!("[{}]", as_loops()),
        }
    }
}
