//! Prints what the scheduler added as Python or Rust statements, which need only the pipeline to run.

use std::fmt::Write;

use kallitype_ir::{Code, Memory, Symbol};
use kallitype_lang::algorithm::{Func, Pipeline};
use kallitype_lang::plan::{Domain, Tail};
use kallitype_lang::schedule::{Applied, Directive, FuncSchedule, LoopLevel, LoopVar, Packing, Producer, Schedule};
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

/// A longer chain of directives gets a line for each.
const LONGEST_CHAIN: usize = 100;

struct Script<'a> {
    pipeline: &'a Pipeline,
    language: Language,
    /// The variable that stands for each Func, input and loop so far.
    names: FxHashMap<Symbol, String>,
    origins: FxHashMap<Symbol, Origin>,
    /// The Funcs that directives have made.
    derived: FxHashMap<Symbol, Func>,
    taken: FxHashSet<String>,
    /// The labels of the algorithm's variables. In Python, a new Var with such a name would be the same Var.
    labels: FxHashSet<String>,
    text: String,
}

/// How the user derived a Func from another.
#[derive(Clone)]
struct Origin {
    source: Symbol,
    directive: Directive,
}

/// One expression in both languages.
struct Spelling {
    python: String,
    rust: String,
}

/// The statements that turn `given` into `schedule`, which [`autoschedule`](crate::autoschedule) made from it.
pub fn script(pipeline: &Pipeline, given: &Schedule, schedule: &Schedule, language: Language) -> String {
    let mut script = Script::new(pipeline, language);
    let mut pending = Producer::all_of(pipeline);
    let mut postponed = Vec::new();
    // Every Func has to exist before another is put inside its loops, so the directives that make Funcs come first.
    while let Some(producer) = pending.pop() {
        let all = schedule.get(producer.symbol()).map(FuncSchedule::directives).unwrap_or_default();
        let given_count = given.get(producer.symbol()).map_or(0, |own| own.directives().len());
        let (from_user, added) = all.split_at(given_count.min(all.len()));
        for Applied { directive, .. } in from_user {
            for made in directive.derived() {
                let origin = Origin { source: producer.symbol().clone(), directive: directive.clone() };
                script.origins.insert(made.clone(), origin);
            }
        }
        let last_maker = added.iter().rposition(|applied| !applied.directive.derived().is_empty());
        let (early, late) = added.split_at(last_maker.map_or(0, |last| last + 1));
        script.statements(&producer, early);
        for applied in all.iter().rev() {
            for made in applied.directive.derived().into_iter().filter_map(|made| producer.member(made)) {
                script.derived.insert(made.symbol().clone(), made.clone());
                pending.push(Producer::Func(made));
            }
        }
        postponed.push((producer, late));
    }
    for (producer, directives) in &postponed {
        if let Some(reason) = schedule.get(producer.symbol()).and_then(|own| own.reason()) {
            script.comment(&format!("{}: {reason}", producer.symbol()));
        }
        script.statements(producer, directives);
    }
    script.text
}

impl<'a> Script<'a> {
    fn new(pipeline: &'a Pipeline, language: Language) -> Self {
        let definitions = pipeline.funcs().iter().flat_map(|node| &node.body.definitions);
        let iterators = definitions.flat_map(|definition| &definition.iterators);
        Self {
            pipeline,
            language,
            names: FxHashMap::default(),
            origins: FxHashMap::default(),
            derived: FxHashMap::default(),
            taken: RESERVED.split_whitespace().map(Into::into).collect(),
            labels: iterators.map(|iterator| iterator.symbol.name().into()).collect(),
            text: String::new(),
        }
    }

    fn either<T>(&self, python: T, rust: T) -> T {
        if self.language == Language::Python { python } else { rust }
    }

    fn comment(&mut self, text: &str) {
        let gap = if self.text.is_empty() { "" } else { "\n" };
        let mark = self.either("#", "//");
        let _ = writeln!(self.text, "{gap}{mark} {}", text.replace(char::is_control, " "));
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

    fn bind(&mut self, name: &str, Spelling { python, rust }: Spelling) {
        self.text += &self.either(format!("{name} = {python}\n"), format!("let {name} = {rust};\n"));
    }

    /// The variable for a Func or an input, which is bound when it is first needed.
    fn func(&mut self, symbol: &Symbol) -> String {
        if let Some(name) = self.names.get(symbol) {
            return name.clone();
        }
        let name = self.identifier(symbol, false);
        let value = match self.origins.get(symbol).cloned() {
            Some(Origin { source, directive }) => self.stand_in(&source, &directive),
            None => Some(self.part_of_pipeline(symbol)),
        };
        if let Some(value) = value {
            self.bind(&name, value);
        }
        name
    }

    /// Asking again for a wrapper or a clone gives the same one. Partial results are known only by the user's name.
    fn stand_in(&mut self, source: &Symbol, directive: &Directive) -> Option<Spelling> {
        let consumers = directive.consumers()?;
        let source = self.func(source);
        let borrow = self.either("", "&");
        let consumers: Vec<_> = consumers.iter().map(|consumer| format!("{borrow}{}", self.func(consumer))).collect();
        let consumers = consumers.join(", ");
        let is_wrapper = matches!(directive, Directive::In { .. });
        Some(match (is_wrapper, consumers.is_empty()) {
            (true, true) => {
                Spelling { python: format!("{source}.in_()"), rust: format!("schedule.wrap(&{source}, &[])") }
            }
            (true, false) => Spelling {
                python: format!("{source}.in_([{consumers}])"),
                rust: format!("schedule.wrap(&{source}, &[{consumers}])"),
            },
            (false, _) => Spelling {
                python: format!("{source}.clone_in([{consumers}])"),
                rust: format!("schedule.clone_in(&{source}, &[{consumers}])"),
            },
        })
    }

    fn part_of_pipeline(&self, symbol: &Symbol) -> Spelling {
        let numbered = |kind: &str, index: usize| Spelling {
            python: format!("pipeline.get_{kind}({index})"),
            rust: format!("pipeline.{kind}s().remove({index})"),
        };
        if let Some(id) = self.pipeline.position(symbol) {
            return numbered("func", id.0);
        }
        let inputs = &self.pipeline.arguments().inputs;
        numbered("input", inputs.iter().position(|entry| entry.input.symbol() == symbol).unwrap_or(0))
    }

    /// A variable of `func`, or else a new one.
    fn var(&mut self, func: Option<&Func>, var: &LoopVar) -> String {
        if *var == LoopVar::outermost() {
            return self.either("hl.Var.outermost()", "Var::outermost()").into();
        }
        if !self.names.contains_key(&var.symbol) {
            let own = func.and_then(|func| self.iterator_of(func, &var.symbol));
            let name = self.identifier(&var.symbol, own.is_none());
            let kind = if var.reduction { "RVar" } else { "Var" };
            let new = Spelling { python: format!("hl.{kind}({name:?})"), rust: format!("{kind}::new({name:?})") };
            self.bind(&name, own.unwrap_or(new));
        }
        format!("{}{}", if var.reduction { self.either("", "&") } else { "" }, self.names[&var.symbol])
    }

    /// How to get a Var or an RVar from the Func whose definitions use it.
    fn iterator_of(&mut self, func: &Func, symbol: &Symbol) -> Option<Spelling> {
        let body = func.body().ok()?;
        let name = self.func(func.symbol());
        if let Some(dim) = body.args.iter().position(|arg| arg == symbol) {
            return Some(Spelling { python: format!("{name}.args()[{dim}]"), rust: format!("{name}.vars()?[{dim}]") });
        }
        for (update, definition) in body.definitions.iter().skip(1).enumerate() {
            let mut rvars = definition.iterators.iter().filter(|each| matches!(each.domain, Domain::Reduction { .. }));
            if let Some(dim) = rvars.position(|rvar| rvar.symbol == *symbol) {
                let python = format!("{name}.rvars({update})[{dim}]");
                return Some(Spelling { python, rust: format!("{name}.rvars({update})?.remove({dim})") });
            }
        }
        None
    }

    /// One statement for each run of directives on one stage.
    fn statements(&mut self, producer: &Producer, directives: &[Applied]) {
        let func = if let Producer::Func(func) = producer { Some(func) } else { None };
        let is_stand_in = |each: &Applied| each.directive.consumers().is_some();
        for run in directives.chunk_by(|a, b| a.stage == b.stage && a.directive.derived().is_empty() && !is_stand_in(b))
        {
            if let Some(value) = self.stand_in(producer.symbol(), &run[0].directive) {
                let name = self.identifier(run[0].directive.derived()[0], false);
                self.bind(&name, value);
                continue;
            }
            let name = self.func(producer.symbol());
            let mut calls = Vec::new();
            if let Some(update) = run[0].stage.definition.checked_sub(1) {
                calls.push(format!("update({update})"));
            }
            let mut tail = None;
            for applied in run {
                self.call(func, &applied.directive, &mut tail, &mut calls);
            }
            let receiver = self.either(name.clone(), format!("schedule.of(&{name})"));
            let mut chain = format!("{receiver}.{}", calls.join("."));
            if chain.len() > LONGEST_CHAIN {
                let lines = calls.join("\n    .");
                chain = self.either(format!("(\n    {receiver}.{lines}\n)"), format!("{receiver}\n    .{lines}"));
            }
            let made = run[run.len() - 1].directive.derived();
            let names: Vec<String> = made.into_iter().map(|made| self.identifier(made, false)).collect();
            let value = Spelling { python: chain.clone(), rust: chain.clone() };
            match &names[..] {
                [] => self.text += &format!("{chain}{}\n", self.either("", ";")),
                [name] => self.bind(name, value),
                several if matches!(run[run.len() - 1].directive, Directive::SplitScan { .. }) => {
                    self.bind(&format!("({})", several.join(", ")), value)
                }
                several => self.bind(&format!("[{}]", several.join(", ")), value),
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
        if let D::Expect { buffer, dim, min, extent, stride } = directive {
            let fields = [min, extent, stride].map(|field| match field {
                Some(value) => self.either(value.to_string(), format!("Some({value})")),
                None => "None".into(),
            });
            let borrow = self.either("", "&");
            return calls.push(format!("{name}({borrow}{}, {dim}, {})", self.func(buffer), fields.join(", ")));
        }
        if let D::PackFactors { packing, .. } = directive {
            return calls.push(self.packing(func, packing));
        }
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
            D::AlignStorage { var, alignment: number } | D::TileSteps { var, count: number, .. } => {
                format!("{}, {number}", vars(&[var]))
            }
            D::SplitScan { cut, .. } => format!("{}, {}", vars(&[&cut.old, &cut.outer, &cut.inner]), cut.factor),
            D::FuseReductions { size: number, .. } | D::RingBuffer(number) => number.to_string(),
            D::StoreIn(Memory::GpuFragment) => self.either("hl.MemoryType.GPUFragment", "Memory::GpuFragment").into(),
            D::Skew { inner, outer, factor } => format!("{}, {factor}", vars(&[inner, outer])),
            D::Reorder(all) | D::ReorderStorage(all) => self.list(func, all),
            D::Gpu { blocks, threads, .. } => {
                let lists = [blocks, threads].into_iter().filter(|loops| !loops.is_empty());
                lists.map(|loops| self.list(func, loops)).collect::<Vec<_>>().join(", ")
            }
            D::Rfactor { preserved, .. } => {
                let pairs: Vec<_> = preserved.iter().map(|(rvar, var)| format!("({})", vars(&[rvar, var]))).collect();
                format!("{}[{}]", self.either("", "&"), pairs.join(", "))
            }
            D::ComputeAt(LoopLevel::At { func: host, var, .. })
            | D::StoreAt(LoopLevel::At { func: host, var, .. })
            | D::HoistStorage(LoopLevel::At { func: host, var, .. }) => {
                let owner = self.pipeline.position(host).map(|id| self.pipeline.funcs()[id.0].func.clone());
                let owner = owner.or_else(|| self.derived.get(host).cloned());
                let host = self.func(host);
                format!("{}{host}, {}", self.either("", "&"), self.var(owner.as_ref(), var))
            }
            _ => String::new(),
        };
        calls.push(format!("{name}({arguments})"));
    }

    fn packing(&mut self, func: Option<&Func>, packing: &Packing) -> String {
        let Packing { group, left, right, multiple, .. } = packing;
        let [column, r, ri] = [&packing.column, &packing.depth, &packing.within].map(|var| self.var(func, var));
        if self.language == Language::Python {
            let [left, right] = [left, right].map(|ty| format!("hl.{:?}({})", ty.code, ty.bits));
            return format!("pack_factors({column}, {r}, {ri}, {group}, {left}, {right}, {multiple})");
        }
        let [left, right] = [left, right].map(|ty| match ty.code {
            Code::BFloat => "bf16".into(),
            code => format!("{}{}", format!("{code:?}")[..1].to_lowercase(), ty.bits),
        });
        format!("pack_factors::<{left}, {right}, _>({column}, [{r}, {ri}], {group}, {multiple})")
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
