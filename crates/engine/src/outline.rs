//! A plan's loops before any is transformed, with arguments that suit them, for working out sizes without running.

use std::collections::HashMap;
use std::sync::Arc;

use kallitype_compile::separate_lookups;
use kallitype_ir::{Module, Result, Symbol, Target, Type, Value};
use kallitype_lang::plan::{FuncId, Plan};
use kallitype_runtime::Dims;

use crate::query;
use crate::signature::{Signature, slots};

pub struct Outline {
    pub module: Arc<Module>,
    /// The Func of each buffer that is not an input.
    pub owners: HashMap<Symbol, FuncId>,
    /// One for each of the module's buffers.
    pub shapes: Vec<Dims>,
    /// The values of [`Module::slots`], with no addresses.
    pub slots: Vec<u64>,
}

impl Outline {
    /// The shapes for which `is_open` holds are changed as by a bounds query. Bounds that are read from an input are
    /// taken to be one, unless they follow the parameters in `scalars`.
    pub fn of(
        plan: &Plan,
        target: &Target,
        mut scalars: Vec<Value>,
        mut shapes: Vec<Dims>,
        is_open: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let (plan, _) = separate_lookups(plan)?;
        let (module, owners) = kallitype_lower::outline(&plan, target)?;
        scalars.extend(module.scalars[scalars.len()..].iter().map(|each| Value::int(Type::I32, 1).cast(each.ty)));
        let signature = Signature::new(Arc::new(module))?;
        query::solve(&signature, &scalars, &mut shapes, is_open, &[])?;
        let slots = slots(&scalars, shapes.iter().map(|dims| &dims[..])).to_vec();
        Ok(Self { module: signature.module, owners: owners.into_iter().collect(), shapes, slots })
    }
}
