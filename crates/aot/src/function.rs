//! The C function that a pipeline becomes: its name and arguments.

use kallitype_ir::{Expr, Feature, Field, Result, Symbol, Target, Type, Value, error};
use kallitype_lang::algorithm::{ForeignType, Input, Param, Shape};
use kallitype_lang::check::Checked;
use kallitype_lang::ops::USER_CONTEXT;

use crate::names::{function_name, unreserved_name};
use crate::pointers;
use crate::text::{c_type, identifier, join};

/// What follows the name of each of a pipeline's three functions, in the order of [`Prototypes`].
pub(crate) const SUFFIXES: [&str; 3] = ["", "_argv", "_metadata"];

/// In the order of Halide's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Input,
    Output,
}

/// All but the first five fields are only for the function's metadata, and can be changed freely.
#[derive(Clone, Debug)]
pub struct Argument {
    /// What the plan knows it by.
    pub symbol: Symbol,
    pub kind: Kind,
    pub ty: Type,
    pub rank: usize,
    /// That of a handle, if it is not a `void *`.
    pub pointer_type: Option<ForeignType>,
    pub name: String,
    pub default: Option<Value>,
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub estimate: Option<Value>,
    /// A min and an extent for each dimension.
    pub estimates: Vec<Option<(i64, i64)>>,
}

impl Argument {
    fn new(symbol: &Symbol, kind: Kind, ty: Type, rank: usize) -> Self {
        Self {
            symbol: symbol.clone(),
            kind,
            ty,
            rank,
            pointer_type: None,
            name: symbol.name().into(),
            default: None,
            min: None,
            max: None,
            estimate: None,
            estimates: Vec::new(),
        }
    }

    /// Its default is the value that the parameter has now, unless that is an address in this process.
    pub fn scalar(param: &Param) -> Self {
        let (min, max) = param.range();
        let plain = Self::new(param.symbol(), Kind::Scalar, param.ty(), 0);
        let default = param.value().filter(|_| param.ty() != Type::HANDLE);
        Self { default, min, max, estimate: param.estimate(), pointer_type: param.pointer_type(), ..plain }
    }

    pub fn input(input: &Input) -> Self {
        let shape = input.shape();
        Self { kind: Kind::Input, symbol: input.symbol().clone(), estimates: shape.estimates(), ..Self::output(&shape) }
    }

    pub fn output(shape: &Shape) -> Self {
        Self::new(shape.symbol(), Kind::Output, shape.ty(), shape.rank())
    }

    /// Gives each dimension that has no estimate the min and extent that it must have, if those are constants.
    fn estimate_by<'a>(&mut self, bounds_of: impl Fn(usize) -> [Option<&'a Expr>; 2]) {
        self.estimates.resize(self.rank, None);
        for (dim, estimate) in self.estimates.iter_mut().enumerate() {
            let [min, extent] = bounds_of(dim).map(|bound| bound?.as_i64());
            *estimate = estimate.or(min.zip(extent));
        }
    }

    pub fn is_user_context(&self) -> bool {
        self.kind == Kind::Scalar && self.ty == Type::HANDLE && self.symbol.name() == USER_CONTEXT
    }

    pub fn c_type(&self) -> String {
        match self.kind {
            Kind::Scalar if self.is_user_context() => "const void *".into(),
            Kind::Scalar => self.pointer_type.as_ref().map_or_else(|| c_type(self.ty), pointers::spelling),
            _ => "struct halide_buffer_t *".into(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Function {
    /// Outermost first. C does not see them.
    pub namespaces: Vec<String>,
    /// An identifier.
    pub name: String,
    /// Whether it has C++ linkage.
    pub is_mangled: bool,
    /// The user context if there is one, the inputs, and then each value of each output.
    pub arguments: Vec<Argument>,
}

/// Without their semicolons.
pub(crate) struct Prototypes {
    pub plain: String,
    pub argv: String,
    pub metadata: String,
}

impl Function {
    pub(crate) fn new(name: &str, mut arguments: Vec<Argument>, checked: &Checked, target: &Target) -> Result<Self> {
        let mut path = name.trim_start_matches("::").rsplit("::");
        let name = function_name(path.next().expect("a split has a part"))?;
        let mut namespaces: Vec<_> = path.map(identifier).collect();
        namespaces.reverse();
        if let Some(outermost) = namespaces.first() {
            unreserved_name(outermost)?;
        }
        if target.has(Feature::UserContext) && !arguments.iter().any(Argument::is_user_context) {
            arguments.insert(0, Argument::new(&Symbol::unique(USER_CONTEXT), Kind::Scalar, Type::HANDLE, 0));
        }
        if arguments.iter().all(|argument| argument.kind != Kind::Output) {
            let outputs = checked.plan.outputs.iter().flat_map(|output| &output.buffers);
            arguments.extend(outputs.map(|out| Argument::new(&out.symbol, Kind::Output, out.ty, out.dims.len())));
        }
        for (output, estimates) in checked.plan.outputs.iter().zip(&checked.estimates) {
            for argument in &mut arguments {
                if output.buffers.iter().any(|buffer| buffer.symbol == argument.symbol) {
                    argument.estimates.clone_from(estimates);
                    let bounds = &checked.plan.funcs[output.func.0].bounds;
                    argument.estimate_by(|dim| [bounds[dim].min.as_ref(), bounds[dim].extent.as_ref()]);
                }
            }
        }
        for buffer in checked.plan.buffers() {
            let constraint = |dim: usize, field: Field| {
                buffer.constraints.iter().find(|each| each.dim == dim && each.field == field).map(|each| &each.value)
            };
            for argument in arguments.iter_mut().filter(|argument| argument.symbol == buffer.symbol) {
                argument.estimate_by(|dim| [constraint(dim, Field::Min), constraint(dim, Field::Extent)]);
            }
        }
        let function = Self { namespaces, name, is_mangled: target.has(Feature::CPlusPlusMangling), arguments };
        for (at, argument) in function.arguments.iter().enumerate() {
            if function.position(&argument.symbol) != Some(at) {
                return Err(error!(Argument, "{} is in the list of arguments twice", argument.name));
            }
        }
        Ok(function)
    }

    pub(crate) fn position(&self, symbol: &Symbol) -> Option<usize> {
        self.arguments.iter().position(|argument| argument.symbol == *symbol)
    }

    /// The name as C++ spells it.
    pub fn qualified_name(&self) -> String {
        self.namespaces.iter().map(|namespace| format!("{namespace}::")).collect::<String>() + &self.name
    }

    /// The function, its `_argv` and its `_metadata`, under `name`.
    pub(crate) fn prototypes(&self, name: &str, argument_names: &[String]) -> Prototypes {
        let mut parameters = Vec::new();
        for (argument, name) in self.arguments.iter().zip(argument_names) {
            parameters.push(format!("{} {name}", argument.c_type()).replace("* ", "*"));
        }
        Prototypes {
            plain: format!("int {name}({})", join(parameters)),
            argv: format!("int {name}_argv(void **kt_arguments)"),
            metadata: format!("const struct halide_filter_metadata_t *{name}_metadata(void)"),
        }
    }

    /// Declares what its handles point to.
    pub(crate) fn record_declarations(&self) -> String {
        let records = self.arguments.iter().filter_map(|argument| argument.pointer_type.as_ref()?.record());
        records.map(pointers::declaration).collect()
    }

    /// Puts declarations or definitions in the function's namespaces, with its linkage.
    pub fn enclose(&self, text: &str) -> String {
        let mut open: String = self.namespaces.iter().map(|namespace| format!("namespace {namespace} {{\n")).collect();
        let mut close = "}\n".repeat(self.namespaces.len());
        if self.is_mangled {
            open += "#elif !defined(KALLITYPE_FRONT_END)\n#error \"With c_plus_plus_name_mangling this needs C++\"\n";
        } else {
            open += "extern \"C\" {\n";
            close += "}\n";
        }
        format!("#ifdef __cplusplus\n{open}#endif\n\n{text}\n#ifdef __cplusplus\n{close}#endif\n")
    }
}
