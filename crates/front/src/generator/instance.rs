//! One use of a generator: from settings, through inputs and outputs, to a pipeline.

use kallitype_autoschedule::Language;
use kallitype_ir::{Expr, Result, Target, Type, error};
use kallitype_lang::algorithm::{self, Input, Param};
use kallitype_lang::ops::{Operand, Shown, check_type};
use kallitype_lang::plan::Requirement;

use super::gradients::gradients;
use super::setting::{Setting, SettingKind, Settings, whole_number};
use crate::ahead::Module;
use crate::automatic::AutoschedulerParams;
use crate::enums::LinkageType;
use crate::parameter::{new_input, new_param};
use crate::pipeline::requirement;
use crate::{Callable, Caller, Func, Parameter, Pipeline, literal, types};

#[derive(Clone)]
pub struct Generator {
    name: String,
    target: Target,
    autoscheduler: AutoschedulerParams,
    /// The settings that nothing has taken yet.
    unused: Settings,
    /// The names of the `GeneratorParam`s.
    params: Vec<String>,
    /// With their names, which an input from another pipeline does not have itself.
    inputs: Vec<(String, Parameter)>,
    /// Likewise, since a Func of any name can be made an output.
    outputs: Vec<(String, Func)>,
    requirements: Vec<Requirement>,
    is_traced: bool,
    phase: Phase,
    /// Only if another pipeline supplies the inputs.
    call: Option<Call>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    New,
    Declaring,
    Configuring,
    Generating,
}

/// The arguments of a call. The inputs take them as they are opened, since `configure` can add more.
#[derive(Clone)]
struct Call {
    positional: usize,
    keywords: Vec<String>,
    /// Whether each has been taken: the positional ones, and then the keywords.
    is_taken: Vec<bool>,
}

/// An input or output as declared. What is missing comes from a setting, or else from its use.
#[derive(Clone, Debug)]
pub struct Port {
    pub types: Option<Vec<Type>>,
    pub rank: Option<usize>,
}

pub struct ScalarInput {
    pub param: Param,
    /// What another pipeline supplies, which the algorithm is to use in place of `param`.
    pub value: Option<Expr>,
}

/// Settings.
impl Generator {
    /// `autoscheduler` is that of the context, which `settings` may change.
    pub fn new(name: &str, target: Target, mut autoscheduler: AutoschedulerParams, settings: Settings) -> Result<Self> {
        let mut unused = Settings::new();
        for (key, value) in settings {
            // The plain key sorts before those that extend it.
            match key.strip_prefix("autoscheduler.") {
                None if key == "autoscheduler" => autoscheduler.name = value,
                None => {
                    unused.insert(key, value);
                }
                Some(_) if autoscheduler.name.is_empty() => {
                    return Err(error!(Argument, "{key} is set, but no autoscheduler is; add autoscheduler=Kallitype"));
                }
                Some(own) => {
                    autoscheduler.extra.insert(own.into(), value);
                }
            }
        }
        Ok(Self {
            name: name.into(),
            target,
            autoscheduler,
            unused,
            params: Vec::new(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            requirements: Vec::new(),
            is_traced: false,
            phase: Phase::New,
            call: None,
        })
    }

    pub fn autoscheduler(&self) -> &AutoschedulerParams {
        &self.autoscheduler
    }

    /// Declares a `GeneratorParam`, and gives its value unless it keeps its default.
    pub fn setting(&mut self, name: &str, kind: &SettingKind) -> Result<Option<Setting>> {
        self.check_name(name)?;
        self.params.push(name.into());
        self.unused.remove(name).map(|text| kind.parse(name, &text)).transpose()
    }

    fn check_name(&self, name: &str) -> Result<()> {
        let is_word = name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        if !is_word || !name.starts_with(|letter: char| letter.is_ascii_alphabetic()) || name.contains("__") {
            return Err(error!(
                Argument,
                "'{name}' cannot name a part of the generator {}; use letters, digits and single underscores, and \
                 start with a letter",
                self.name
            ));
        }
        if self.params.iter().any(|param| param == name) || self.has_port(name) {
            return Err(error!(Argument, "the generator {} already has something named {name}", self.name));
        }
        Ok(())
    }

    /// `port`, with what it leaves open taken from the settings `NAME.type` and `NAME.dim`.
    pub fn completed(&mut self, name: &str, mut port: Port) -> Result<Port> {
        self.check_name(name)?;
        if let Some(text) = self.port_setting(&format!("{name}.type"), port.types.is_some())? {
            port.types = Some(types::parse_list(&text)?);
        }
        if let Some(text) = self.port_setting(&format!("{name}.dim"), port.rank.is_some())? {
            let rank = whole_number(&text).and_then(|number| number.try_into().ok());
            port.rank = Some(
                rank.ok_or_else(|| error!(Argument, "{name}.dim is a number of dimensions, so cannot be '{text}'"))?,
            );
        }
        Ok(port)
    }

    /// How many elements an array of inputs or outputs has: as `declared`, or else as the setting `NAME.size` says.
    pub fn array_length(&mut self, name: &str, declared: Option<usize>) -> Result<Option<usize>> {
        let Some(text) = self.port_setting(&format!("{name}.size"), declared.is_some())? else { return Ok(declared) };
        let length = whole_number(&text).and_then(|number| number.try_into().ok());
        length.map(Some).ok_or_else(|| error!(Argument, "{name}.size is a number of elements, so cannot be '{text}'"))
    }

    fn port_setting(&mut self, key: &str, is_declared: bool) -> Result<Option<String>> {
        let text = self.unused.remove(key);
        if text.is_some() && is_declared {
            let name = &self.name;
            return Err(error!(
                Argument,
                "{key} cannot be set, since the generator {name} declares it; leave it open there"
            ));
        }
        Ok(text)
    }
}

/// The phases.
impl Generator {
    /// Says that another pipeline supplies the inputs: so many by position, and then these by name.
    pub fn expect_call(&mut self, positional: usize, keywords: Vec<String>) {
        self.call = Some(Call { is_taken: vec![false; positional + keywords.len()], positional, keywords });
    }

    pub fn begin(&mut self) -> Result<()> {
        if self.phase != Phase::New {
            return Err(error!(Argument, "this instance of the generator {} has been used; make another", self.name));
        }
        self.phase = Phase::Declaring;
        Ok(())
    }

    pub fn begin_configure(&mut self) {
        self.phase = Phase::Configuring;
    }

    /// Refuses `method`, which adds an input or an output, at any other time.
    pub fn check_configuring(&self, method: &str) -> Result<()> {
        if self.phase != Phase::Configuring {
            return Err(error!(Argument, "{method} can be called only in configure"));
        }
        Ok(())
    }

    /// By now every setting and argument must have been taken.
    pub fn end_configure(&mut self) -> Result<()> {
        self.phase = Phase::Generating;
        let name = &self.name;
        if !self.unused.is_empty() {
            let unknown = Vec::from_iter(self.unused.keys().cloned()).join(", ");
            let known = if self.params.is_empty() { "none".into() } else { self.params.join(", ") };
            return Err(error!(Argument, "{name} has no GeneratorParam named {unknown}; it has {known}"));
        }
        if let Some(call) = &self.call {
            let inputs: Vec<&str> = self.inputs.iter().map(|(name, _)| name.as_str()).collect();
            call.check_all_taken(&format!("the generator {name} has {} inputs ({})", inputs.len(), inputs.join(", ")))?;
        }
        Ok(())
    }

    pub fn require(&mut self, condition: &Operand, message: &[Shown], caller: impl Caller) -> Result<()> {
        self.requirements.push(requirement(condition, message, caller)?);
        Ok(())
    }

    /// As [`Pipeline::trace`].
    pub fn trace(&mut self) {
        self.is_traced = true;
    }
}

/// Inputs and outputs.
impl Generator {
    pub fn has_port(&self, name: &str) -> bool {
        self.inputs.iter().any(|(own, _)| own == name) || self.outputs.iter().any(|(own, _)| own == name)
    }

    /// In a call, which argument is for the input `name`, counting the positional ones and then the keywords.
    pub fn take_argument(&mut self, name: &str) -> Result<Option<usize>> {
        let Some(call) = &mut self.call else { return Ok(None) };
        let by_position = call.is_taken[..call.positional].iter().position(|is_taken| !is_taken);
        let by_name = call.keywords.iter().position(|keyword| keyword == name).map(|index| call.positional + index);
        let fault = match (by_position, by_name) {
            (Some(index), None) | (None, Some(index)) => {
                call.is_taken[index] = true;
                return Ok(Some(index));
            }
            (Some(_), Some(_)) => "was given more than once",
            (None, None) => "was not given",
        };
        Err(error!(Argument, "the input {name} of the generator {} {fault}", self.name))
    }

    pub fn open_buffer(&mut self, name: &str, port: Port, given: Option<Input>, caller: impl Caller) -> Result<Input> {
        let port = self.completed(name, port)?;
        let input = match (given, port.rank) {
            (Some(given), _) => given,
            (None, Some(rank)) => new_input(name, port.only_type(name)?, rank, caller)?,
            (None, None) => {
                return Err(error!(
                    Argument,
                    "the input {name} has no number of dimensions; declare one, or set {name}.dim"
                ));
            }
        };
        port.check_type(name, input.ty())?;
        if let Some(rank) = port.rank
            && rank != input.rank()
        {
            return Err(error!(Argument, "the input {name} has {rank} dimensions, but was given {}", input.rank()));
        }
        self.inputs.push((name.into(), Parameter::Input(input.clone())));
        Ok(input)
    }

    /// A literal that is `given` takes the declared type.
    pub fn open_scalar(
        &mut self,
        name: &str,
        port: Port,
        given: Option<Operand>,
        caller: impl Caller,
    ) -> Result<ScalarInput> {
        let port = self.completed(name, port)?;
        let value = match given {
            None => None,
            Some(Operand::Int(number)) if port.types.is_some() => {
                Some(literal::int_value(port.only_type(name)?, number)?.into())
            }
            Some(Operand::Float(number)) if port.types.is_some() => {
                Some(literal::float_value(port.only_type(name)?, number)?.into())
            }
            Some(operand) => Some(literal::alone(&operand, caller)?),
        };
        let ty = value.as_ref().map_or_else(|| port.only_type(name), |value| Ok(value.ty()))?;
        port.check_type(name, ty)?;
        let param = new_param(name, ty, caller)?;
        self.inputs.push((name.into(), Parameter::Scalar(param.clone())));
        Ok(ScalarInput { param, value })
    }

    pub fn open_output(&mut self, name: &str, port: Port, caller: impl Caller) -> Result<Func> {
        let port = self.completed(name, port)?;
        let func = Func::declare(name, port.types.unwrap_or_default(), port.rank, caller)?;
        self.outputs.push((name.into(), func.clone()));
        Ok(func)
    }

    /// Makes an output of a Func that the class has chosen, once it has generated.
    pub fn adopt_output(&mut self, name: &str, port: &Port, func: Func) -> Result<()> {
        self.check_name(name)?;
        if func.0.is_defined() {
            port.check_func(&format!("the output {name}"), &func)?;
        }
        self.outputs.push((name.into(), func));
        Ok(())
    }
}

/// Results, once the class has defined the outputs.
impl Generator {
    /// The outputs, for use in the pipeline that supplied the inputs.
    pub fn called_outputs(&self) -> Result<Vec<Func>> {
        let outputs = self.defined_outputs()?;
        if !self.requirements.is_empty() {
            return Err(error!(
                Argument,
                "call() returns Funcs, which cannot keep what {} passes to add_requirement", self.name
            ));
        }
        Ok(outputs)
    }

    pub fn callable(&self, caller: impl Caller) -> Result<Callable> {
        Callable::new(&self.scheduled_pipeline(caller)?, &self.arguments(), Some(&self.target), caller)
    }

    pub fn scheduled_pipeline(&self, caller: impl Caller) -> Result<Pipeline> {
        let pipeline = self.pipeline(self.defined_outputs()?, caller)?;
        self.autoschedule(&pipeline, caller)?;
        Ok(pipeline)
    }

    /// A function named `name`, which computes the outputs or else their gradients.
    pub fn module(&self, name: &str, is_gradient: bool, caller: impl Caller) -> Result<Module> {
        let mut inputs = self.arguments();
        let outputs = self.defined_outputs()?;
        let outputs = if is_gradient { gradients(&mut inputs, &outputs, caller)? } else { outputs };
        let pipeline = self.pipeline(outputs, caller)?;
        let schedule_source = self.autoschedule(&pipeline, caller)?;
        let module = Module::of_pipeline(&pipeline, &inputs, name, Some(&self.target), LinkageType::External, caller)?;
        module.set_schedule_source(schedule_source);
        for (name, func) in self.outputs.iter().filter(|(name, func)| !is_gradient && name != func.0.name()) {
            for shape in func.0.output_shapes()? {
                module.rename_argument(shape.symbol(), shape.name().replacen(func.0.name(), name, 1));
            }
        }
        Ok(module)
    }

    /// Every input that the outputs read, embedded ones too.
    pub fn inputs_read(&self, caller: impl Caller) -> Result<Vec<Input>> {
        self.pipeline(self.defined_outputs()?, caller)?.inputs()
    }

    /// The inputs, in the order that a call takes them.
    pub fn arguments(&self) -> Vec<Parameter> {
        self.inputs.iter().map(|(_, input)| input.clone()).collect()
    }

    fn defined_outputs(&self) -> Result<Vec<Func>> {
        if self.outputs.is_empty() {
            return Err(error!(Algorithm, "the generator {} has no outputs; declare one", self.name));
        }
        let undefined: Vec<&str> =
            self.outputs.iter().filter(|(_, func)| !func.0.is_defined()).map(|(name, _)| name.as_str()).collect();
        if !undefined.is_empty() {
            return Err(error!(
                Algorithm,
                "the generator {} did not define its output {}",
                self.name,
                undefined.join(", ")
            ));
        }
        Ok(self.outputs.iter().map(|(_, func)| func.clone()).collect())
    }

    fn pipeline(&self, outputs: Vec<Func>, caller: impl Caller) -> Result<Pipeline> {
        let funcs: Vec<_> = outputs.iter().map(|output| output.0.clone()).collect();
        for requirement in &self.requirements {
            algorithm::Pipeline::check_requirement(&funcs, requirement)?;
        }
        let pipeline = Pipeline::with_requirements(outputs, self.requirements.clone(), caller);
        if self.is_traced {
            pipeline.trace();
        }
        Ok(pipeline)
    }

    /// Applies the autoscheduler, if there is one, and gives what it reports.
    fn autoschedule(&self, pipeline: &Pipeline, caller: impl Caller) -> Result<Option<String>> {
        if self.autoscheduler.name.is_empty() {
            return Ok(None);
        }
        Ok(Some(pipeline.apply_autoscheduler(&self.target, &self.autoscheduler, caller)?.source(Language::Python)))
    }
}

impl Call {
    /// `inputs` describes those that there are.
    fn check_all_taken(&self, inputs: &str) -> Result<()> {
        let (positional, named) = self.is_taken.split_at(self.positional);
        if positional.contains(&false) {
            return Err(error!(Argument, "{inputs}, but was given {} positional arguments", self.positional));
        }
        let unknown: Vec<&str> = self
            .keywords
            .iter()
            .zip(named)
            .filter(|(_, is_taken)| !**is_taken)
            .map(|(name, _)| name.as_str())
            .collect();
        if !unknown.is_empty() {
            return Err(error!(
                Argument,
                "{inputs}, and none is named {}; settings go in generator_params",
                unknown.join(", ")
            ));
        }
        Ok(())
    }
}

impl Port {
    /// Checks a Func that is to serve as the port, which messages call `title`.
    pub fn check_func(&self, title: &str, func: &Func) -> Result<()> {
        let listed = |types: &[Type]| Vec::from_iter(types.iter().map(Type::to_string)).join(", ");
        let types = func.0.types()?;
        if let Some(wanted) = self.types.as_ref().filter(|wanted| **wanted != types) {
            return Err(error!(Argument, "{title} has type {}, but was given {}", listed(wanted), listed(&types)));
        }
        let rank = func.0.rank()?;
        if let Some(wanted) = self.rank.filter(|wanted| *wanted != rank) {
            return Err(error!(Argument, "{title} has {wanted} dimensions, but was given {rank}"));
        }
        Ok(())
    }

    /// The type of the input `name`.
    fn only_type(&self, name: &str) -> Result<Type> {
        match self.types.as_deref() {
            None => Err(error!(Argument, "the input {name} has no type; declare one, or set {name}.type")),
            Some(&[ty]) => check_type(ty).map(|()| ty),
            Some(types) => {
                Err(error!(Argument, "the input {name} has {} types; only an output can be a tuple", types.len()))
            }
        }
    }

    fn check_type(&self, name: &str, given: Type) -> Result<()> {
        if self.types.is_some() && self.only_type(name)? != given {
            return Err(error!(Argument, "the input {name} has type {}, but was given {given}", self.only_type(name)?));
        }
        Ok(())
    }
}
