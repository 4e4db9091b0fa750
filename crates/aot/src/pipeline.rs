//! One plan, lowered for one target and matched with the arguments of its function.

use kallitype_engine::{Lookup, lower, separate_lookups, wrapping_plan};
use kallitype_ir::{Expr, Location, Module, Result, Symbol, Target, error};
use kallitype_lang::check::Checked;

use crate::demands::evaluator;
use crate::embedded::Embedded;
use crate::function::{Argument, Function, Kind};

pub struct Pipeline {
    pub function: Function,
    /// The usual form; then any for outputs smaller than a tile, and any for parameters that overflow a coordinate.
    pub variants: Vec<Variant>,
    /// For each of the modules' scalars, its place among the arguments. The rest are looked up.
    pub scalars: Vec<usize>,
    pub lookups: Vec<(Lookup, Module)>,
    pub buffers: Vec<Origin>,
    /// For the last of the buffers, which are the outputs.
    pub output_tiles: Vec<Vec<i32>>,
}

pub struct Variant {
    pub module: Module,
    /// Gives each buffer's constraints and required region, and then each check's condition and arguments.
    pub demands: Module,
}

pub enum Origin {
    Argument(usize),
    Embedded(Embedded),
}

impl Pipeline {
    pub fn new(name: &str, arguments: Vec<Argument>, checked: &Checked, target: &Target) -> Result<Self> {
        target.check_supported()?;
        let function = Function::new(name, arguments, checked, target)?;
        let listed = |symbol: &Symbol, location: &Location| {
            let missing = || error!(Argument, "the pipeline uses {symbol}, which is not in the list of arguments");
            function.position(symbol).ok_or_else(|| missing().at(location))
        };
        let scalars = checked.plan.params.iter().map(|param| listed(&param.symbol, &param.location));
        let scalars = scalars.collect::<Result<Vec<_>>>()?;
        let mut buffers = Vec::new();
        for (buffer, entry) in checked.plan.inputs.iter().zip(&checked.arguments.inputs) {
            buffers.push(match listed(&buffer.symbol, &buffer.location) {
                Err(_) if entry.input.is_embedded() => Origin::Embedded(Embedded::new(&entry.input, buffer)?),
                position => Origin::Argument(position?),
            });
        }
        let given: Vec<_> = (0..).zip(&function.arguments).filter(|(_, each)| each.kind == Kind::Output).collect();
        let outputs = checked.plan.outputs.iter().flat_map(|output| &output.buffers);
        if !outputs.map(|out| (out.ty, out.dims.len())).eq(given.iter().map(|(_, each)| (each.ty, each.rank))) {
            return Err(error!(Argument, "the outputs in the list of arguments are not those of the pipeline"));
        }
        buffers.extend(given.into_iter().map(|(position, _)| Origin::Argument(position)));

        let (plan, lookups) = separate_lookups(&checked.plan)?;
        let mut variants = vec![Variant::new(lower(&plan, target)?)];
        for fallback in [plan.with_guarded_tails(), wrapping_plan(&plan, &variants[0].module)].into_iter().flatten() {
            variants.extend(lower(&fallback, target).ok().map(Variant::new));
        }
        let module = &variants[0].module;
        let lowered = plan.params.iter().zip(&module.scalars);
        let lowered = lowered.map(|(old, new)| (old.symbol.clone(), Expr::var(new.ty, &new.symbol))).collect();
        let locate = |lookup: Lookup| {
            let coordinates: Vec<_> = lookup.coordinates.iter().map(|at| at.substitute(&lowered)).collect();
            (lookup, evaluator(module, false, &coordinates))
        };
        let lookups = lookups.into_iter().map(locate).collect();
        Ok(Self { function, variants, scalars, lookups, buffers, output_tiles: plan.output_tiles() })
    }

    pub fn target(&self) -> &Target {
        &self.variants[0].module.target
    }

    /// The functions that back ends write, with the names that the tables give them. Several pipelines can be in one
    /// object, so each has a `number`.
    pub fn code(&self, number: usize) -> Vec<(String, &Module)> {
        let mut code = Vec::new();
        for (at, variant) in self.variants.iter().enumerate() {
            code.push((code_name("body", number, at), &variant.module));
            code.push((code_name("demand", number, at), &variant.demands));
        }
        code.extend(self.lookups.iter().enumerate().map(|(at, lookup)| (code_name("locate", number, at), &lookup.1)));
        code
    }

    /// Each embedded buffer, with its position and the name of its array of values.
    pub fn embedded(&self, number: usize) -> impl Iterator<Item = (usize, String, &Embedded)> {
        self.buffers.iter().enumerate().filter_map(move |(position, origin)| match origin {
            Origin::Embedded(embedded) => Some((position, code_name("values", number, position), embedded)),
            Origin::Argument(_) => None,
        })
    }
}

pub fn code_name(role: &str, number: usize, position: usize) -> String {
    format!("kt_{role}{number}_{position}")
}

impl Variant {
    fn new(module: Module) -> Self {
        let mut values = Vec::new();
        for buffer in &module.buffers {
            values.extend(buffer.constraints.iter().map(|constraint| constraint.value.clone()));
            values.extend(buffer.required.iter().flatten().flat_map(|range| [range.min.clone(), range.max.clone()]));
        }
        values
            .extend(module.checks.iter().flat_map(|check| [&check.condition].into_iter().chain(&check.args)).cloned());
        Self { demands: evaluator(&module, true, &values), module }
    }
}
