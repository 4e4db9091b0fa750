//! One plan, lowered for one target and matched with the arguments of its function.

use std::borrow::Cow;

use kallitype_compile::{Lookup, lower, separate_lookups, wrapping_plan};
use kallitype_ir::{Expr, Location, Module, Result, Symbol, Target, error};
use kallitype_lang::check::Checked;
use kallitype_lang::plan::Plan;

use crate::demands::evaluator;
use crate::embedded::{Embedded, ReadEmbedded};
use crate::function::{Argument, Function, Kind};

#[derive(Clone)]
pub struct Pipeline {
    pub function: Function,
    /// The usual form; then any for outputs smaller than a tile, and any for parameters that overflow a coordinate.
    pub variants: Vec<Variant>,
    /// For each of the modules' scalars, its place among the arguments. The rest are looked up.
    pub scalars: Vec<usize>,
    pub lookups: Vec<Locator>,
    pub buffers: Vec<Origin>,
    /// For the last of the buffers, which are the outputs.
    pub output_tiles: Vec<Vec<i32>>,
    /// With its lookups made into parameters.
    plan: Plan,
}

#[derive(Clone)]
pub struct Variant {
    pub module: Module,
    /// Gives each buffer's constraints and required region, and then each check's condition and arguments.
    pub demands: Module,
}

/// A lookup, and the code that gives its coordinates.
#[derive(Clone)]
pub struct Locator {
    pub lookup: Lookup,
    pub coordinates: Module,
}

/// Where a buffer comes from.
#[derive(Clone)]
pub enum Origin {
    Argument(usize),
    Embedded(Embedded),
}

pub struct EmbeddedArray<'a> {
    pub embedded: &'a Embedded,
    /// Among the pipeline's buffers.
    pub position: usize,
    /// Of the C array with its values.
    pub name: String,
}

impl Pipeline {
    pub fn new(
        name: &str,
        arguments: Vec<Argument>,
        checked: &Checked,
        target: &Target,
        read_embedded: ReadEmbedded,
    ) -> Result<Self> {
        target.check_supported()?;
        let function = Function::new(name, arguments, checked, target)?;
        let mut scalars = Vec::new();
        for param in &checked.plan.params {
            scalars.push(position_of(&param.symbol, &param.location, &function)?);
        }
        let buffers = buffer_origins(&function, checked, read_embedded)?;

        let (plan, lookups) = separate_lookups(&checked.plan)?;
        let variants = lower_variants(&plan, target)?;
        let lookups = lookups.into_iter().map(|lookup| Locator::new(lookup, &plan, &variants[0].module)).collect();
        let output_tiles = plan.output_tiles();
        Ok(Self { function, variants, scalars, lookups, buffers, output_tiles, plan: plan.into_owned() })
    }

    /// The same, lowered for C, which has no masked loads or stores and would spell them out lane by lane.
    pub fn for_c_source(&self) -> Result<Cow<'_, Self>> {
        let target = self.target();
        let bare = Target::new(target.arch, target.bits, target.os);
        let with_masks = target.features().filter(|feature| bare.with(*feature).narrowest_masked_lane().is_some());
        let without_masks = with_masks.fold(target.clone(), |rest, feature| rest.without(feature));
        if without_masks == *target {
            return Ok(Cow::Borrowed(self));
        }
        let mut variants = lower_variants(&self.plan, &without_masks)?;
        for variant in &mut variants {
            variant.module.target = target.clone();
        }
        Ok(Cow::Owned(Self { variants, ..self.clone() }))
    }

    pub fn usual(&self) -> &Module {
        &self.variants[0].module
    }

    /// The position of the first variant that expects nothing of the buffers.
    pub fn unassuming(&self) -> usize {
        usize::from(self.plan.has_expectations() && self.variants.len() > 1)
    }

    pub fn target(&self) -> &Target {
        &self.usual().target
    }

    /// The functions that back ends write, with the names that the tables give them. Several pipelines can be in one
    /// object, so each has a `number`.
    pub fn code(&self, number: usize) -> Vec<(String, &Module)> {
        let mut code = Vec::new();
        for (at, variant) in self.variants.iter().enumerate() {
            code.push((code_name("body", number, at), &variant.module));
            code.push((code_name("demand", number, at), &variant.demands));
        }
        for (at, locator) in self.lookups.iter().enumerate() {
            code.push((code_name("locate", number, at), &locator.coordinates));
        }
        code
    }

    /// The modules that are made by [`evaluator`].
    pub fn evaluators(&self) -> impl Iterator<Item = &Module> {
        let demands = self.variants.iter().map(|variant| &variant.demands);
        demands.chain(self.lookups.iter().map(|locator| &locator.coordinates))
    }

    pub fn embedded(&self, number: usize) -> Vec<EmbeddedArray<'_>> {
        let mut arrays = Vec::new();
        for (position, origin) in self.buffers.iter().enumerate() {
            if let Origin::Embedded(embedded) = origin {
                arrays.push(EmbeddedArray { embedded, position, name: code_name("values", number, position) });
            }
        }
        arrays
    }
}

pub fn code_name(role: &str, number: usize, position: usize) -> String {
    format!("kt_{role}{number}_{position}")
}

fn position_of(symbol: &Symbol, location: &Location, function: &Function) -> Result<usize> {
    let missing = || error!(Argument, "the pipeline uses {symbol}, which is not in the list of arguments").at(location);
    function.position(symbol).ok_or_else(missing)
}

/// Of the inputs, and then of each value of each output.
fn buffer_origins(function: &Function, checked: &Checked, read_embedded: ReadEmbedded) -> Result<Vec<Origin>> {
    let mut origins = Vec::new();
    for (buffer, entry) in checked.plan.inputs.iter().zip(&checked.arguments.inputs) {
        origins.push(match position_of(&buffer.symbol, &buffer.location, function) {
            Err(_) if entry.input.is_embedded() => {
                Origin::Embedded(Embedded::new(read_embedded(&entry.input)?, buffer))
            }
            position => Origin::Argument(position?),
        });
    }
    let mut listed_outputs = Vec::new();
    for (position, argument) in function.arguments.iter().enumerate() {
        if argument.kind == Kind::Output {
            listed_outputs.push((argument.ty, argument.rank));
            origins.push(Origin::Argument(position));
        }
    }
    let outputs = checked.plan.outputs.iter().flat_map(|output| &output.buffers);
    if !outputs.map(|buffer| (buffer.ty, buffer.dims.len())).eq(listed_outputs) {
        return Err(error!(Argument, "the outputs in the list of arguments are not those of the pipeline"));
    }
    Ok(origins)
}

fn lower_variants(plan: &Plan, target: &Target) -> Result<Vec<Variant>> {
    let mut variants = vec![Variant::new(lower(plan, target)?)];
    let fallbacks = [plan.general(), wrapping_plan(plan, &variants[0].module)];
    for fallback in fallbacks.into_iter().flatten() {
        // If it cannot be lowered, the calls that would need it are refused.
        if let Ok(module) = lower(&fallback, target) {
            variants.push(Variant::new(module));
        }
    }
    Ok(variants)
}

impl Variant {
    fn new(module: Module) -> Self {
        let mut values = Vec::new();
        for buffer in &module.buffers {
            values.extend(buffer.constraints.iter().map(|constraint| constraint.value.clone()));
            values.extend(buffer.required.iter().flatten().flat_map(|range| [range.min.clone(), range.max.clone()]));
        }
        for check in &module.checks {
            values.push(check.condition.clone());
            values.extend_from_slice(&check.args);
        }
        Self { demands: evaluator(&module, &module.queries, &values), module }
    }
}

impl Locator {
    /// `module` is `plan` lowered.
    fn new(lookup: Lookup, plan: &Plan, module: &Module) -> Self {
        let scalars = plan.params.iter().zip(&module.scalars);
        let renamed = scalars.map(|(old, new)| (old.symbol.clone(), Expr::var(new.ty, &new.symbol))).collect();
        let coordinates: Vec<_> = lookup.coordinates.iter().map(|at| at.substitute(&renamed)).collect();
        Self { coordinates: evaluator(module, &[], &coordinates), lookup }
    }
}
