//! Takes the reads of buffers out of the bounds of reduction domains, so that lowering and the checks of arguments
//! know nothing of them. Each read becomes one more parameter, which the caller looks up before every call.
//!
//! ```text
//! r in 0..counts[n]    becomes    r in 0..p, with the lookup p = counts[n]
//! ```

use std::borrow::Cow;

use kallitype_ir::{Error, Expr, ExprMap, Location, Op, Result, Symbol, Tape, Traits, Type, Value, error};
use kallitype_lang::plan::{Buffer, Definition, Domain, Param, Plan};

/// A parameter whose value is one element of an input.
#[derive(Clone)]
pub struct Lookup {
    /// A position in [`Plan::inputs`].
    pub input: usize,
    /// From the parameters before this one.
    pub coordinates: Vec<Expr>,
    pub ty: Type,
    /// How a message about it starts.
    pub description: String,
    pub location: Location,
    tape: Tape,
}

/// The plan with no read in any bound, and a lookup for each parameter that was added to its end.
pub fn separate_lookups(plan: &Plan) -> Result<(Cow<'_, Plan>, Vec<Lookup>)> {
    if !plan.funcs.iter().flat_map(|func| &func.definitions).any(reads_in_bounds) {
        return Ok((Cow::Borrowed(plan), Vec::new()));
    }
    let mut plan = plan.clone();
    let mut separator =
        Separator { inputs: &plan.inputs, params: &mut plan.params, replaced: ExprMap::default(), lookups: Vec::new() };
    for Definition { iterators, location, .. } in plan.funcs.iter_mut().flat_map(|func| &mut func.definitions) {
        for iterator in iterators {
            if let Domain::Reduction { min, extent } = &mut iterator.domain {
                *min = min.rewrite(|node| separator.replace_read(node, location));
                *extent = extent.rewrite(|node| separator.replace_read(node, location));
            }
        }
    }
    let lookups = separator.lookups.into_iter().collect::<Result<_>>()?;
    Ok((Cow::Owned(plan), lookups))
}

fn reads_in_bounds(definition: &Definition) -> bool {
    definition.iterators.iter().any(|iterator| match &iterator.domain {
        Domain::Reduction { min, extent } => min.has(Traits::READ) || extent.has(Traits::READ),
        Domain::Pure(_) => false,
    })
}

struct Separator<'a> {
    inputs: &'a [Buffer],
    params: &'a mut Vec<Param>,
    /// Equal reads share a parameter, so that they are known to be equal.
    replaced: ExprMap<Expr>,
    lookups: Vec<Result<Lookup>>,
}

impl Separator<'_> {
    /// The parameter that stands for `node` if that reads an input, and otherwise `node`.
    fn replace_read(&mut self, node: Expr, location: &Location) -> Expr {
        let (Op::Call { callee, .. }, coordinates) = node.parts() else { return node };
        let Some(input) = self.inputs.iter().position(|input| input.symbol == *callee) else { return node };
        if let Some(parameter) = self.replaced.get(&node) {
            return parameter.clone();
        }
        let ty = node.ty();
        let earlier: Vec<_> = self.params.iter().map(|param| (param.symbol.clone(), param.ty)).collect();
        self.lookups.push(Tape::new(&earlier, coordinates).map(|tape| Lookup {
            input,
            coordinates: coordinates.to_vec(),
            ty,
            description: format!("the bounds of a reduction domain read {callee}"),
            location: location.clone(),
            tape,
        }));
        let symbol = Symbol::unique(callee.name());
        let parameter = Expr::var(ty, &symbol);
        self.params.push(Param { symbol, ty, min: None, max: None, expected: None, location: location.clone() });
        self.replaced.insert(node, parameter.clone());
        parameter
    }
}

impl Lookup {
    /// The coordinates of the element, given the values of the parameters before this one.
    pub fn locate(&self, scalars: &[Value]) -> Result<Vec<i32>> {
        let slots: Vec<u64> = scalars.iter().map(|value| value.to_slot()).collect();
        let mut registers = Vec::new();
        self.tape.run(&slots, &mut registers).map_err(|_| self.overflow())?;
        let mut coordinates = Vec::new();
        for dim in 0..self.coordinates.len() {
            let coordinate = self.tape.result(&registers, dim).as_int();
            coordinates.push(i32::try_from(coordinate).map_err(|_| self.overflow())?);
        }
        Ok(coordinates)
    }

    fn overflow(&self) -> Error {
        error!(Argument, "{} at coordinates that overflow", self.description).at(&self.location)
    }
}
