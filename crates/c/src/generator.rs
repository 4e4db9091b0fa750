//! Generators, whose classes are the program's, and their command line.

use std::ffi::c_void;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kallitype_front::automatic::AutoschedulerParams;
use kallitype_front::generator::{self as front, Command, Port, Setting, SettingKind, Settings};
use kallitype_front::{Func, Parameter, Pipeline, literal};
use kallitype_ir::{Expr, Result, Target, Type, error};
use kallitype_lang::algorithm::{Input, Param};
use kallitype_lang::ops::{Operand, Shown};
use kallitype_runtime::lock;

use crate::abi::{List, Text, records};
use crate::buffer::refresh;
use crate::caller::Program;
use crate::convert::{FromC, IntoC, callbacks, objects};
use crate::export::functions;
use crate::object::Object;
use crate::records::{RawSetting, RawType, Term, from_records};
use crate::target::RawTarget;

type Generator = Arc<Mutex<front::Generator>>;

objects! {
    Generator: "kallitype_generator", "Generator";
}

records! {
    /// An input or output as it is declared. It may have no types, and a rank of -1.
    struct RawPort as "kallitype_port" {
        types: List<RawType>,
        rank: i32,
    }
}

from_records! {
    Port: RawPort { types: Vec<Type>, rank: Option<usize> } => Ok(Port { types: (!types.is_empty()).then_some(types), rank });
}

impl IntoC for Port {
    type Raw = RawPort;

    fn into_c(self, caller: Program<'_>) -> Result<RawPort> {
        Ok(RawPort { types: self.types.unwrap_or_default().into_c(caller)?, rank: self.rank.into_c(caller)? })
    }
}

callbacks! {
    /// Takes the generator of a name through all its phases, and keeps it alive. Null is a failure.
    type Generate as "kallitype_generate_function" =
        fn(context: *mut c_void, name: Text, target: RawTarget, settings: List<RawSetting>) -> *const Object<Generator>;

    /// Writes the header through which other generators call the one of a name, and says whether it could.
    type WriteStub as "kallitype_write_stub_function" = fn(context: *mut c_void, name: Text, path: Text) -> bool;
}

fn end_after(seconds: u64) {
    std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(seconds));
        eprintln!("the generator gave no result in {seconds} seconds");
        std::process::exit(1);
    });
}

functions!(
    /// The autoscheduler is that of the context, which `settings` may change.
    fn kallitype_new_generator(
        _: Program,
        name: String,
        target: Target,
        autoscheduler: String,
        autoscheduler_settings: Vec<(String, String)>,
        settings: Vec<(String, String)>,
    ) -> Result<Generator> {
        let params = AutoschedulerParams { name: autoscheduler, extra: autoscheduler_settings.into_iter().collect() };
        let mut generator = front::Generator::new(&name, target, params, settings.into_iter().collect())?;
        generator.begin()?;
        Ok(Arc::new(generator.into()))
    }

    /// Its name under the key "", and then its settings.
    fn kallitype_generator_autoscheduler(_: Program, generator: Generator) -> Vec<(String, String)> {
        let AutoschedulerParams { name, extra } = lock(&generator).autoscheduler().clone();
        [(String::new(), name)].into_iter().chain(extra).collect()
    }

    /// Declares a `GeneratorParam`, and gives the text that it is set to, or null. There may be no `choices`.
    fn kallitype_generator_setting(
        _: Program,
        generator: Generator,
        name: String,
        choices: Vec<String>,
    ) -> Result<Option<Term>> {
        let kind = if choices.is_empty() {
            SettingKind::Text
        } else {
            SettingKind::Choice { name: "enum".into(), members: choices }
        };
        Ok(match lock(&generator).setting(&name, &kind)? {
            Some(Setting::Text(text)) => Some(Term::Text(text)),
            _ => None,
        })
    }

    /// `text` as the value of the `GeneratorParam` of that name and type.
    fn kallitype_parse_setting(_: Program, name: String, ty: Type, text: String) -> Result<Expr> {
        let kind = match ty {
            Type::BOOL => SettingKind::Bool,
            _ if ty.is_float() => SettingKind::Float,
            _ => SettingKind::Int,
        };
        match kind.parse(&name, &text)? {
            Setting::Bool(truth) => Ok(Expr::bool(truth)),
            Setting::Int(number) => literal::int_value(ty, number).map(Expr::from),
            Setting::Float(number) => literal::float_value(ty, number).map(Expr::from),
            other => Err(error!(Internal, "a number was read as {other:?}")),
        }
    }

    /// Takes what the port leaves open from the settings.
    fn kallitype_generator_complete_port(_: Program, generator: Generator, name: String, port: Port) -> Result<Port> {
        lock(&generator).completed(&name, port)
    }

    /// Here -1 stands for a length that is not known.
    fn kallitype_generator_array_length(
        _: Program,
        generator: Generator,
        name: String,
        declared: Option<usize>,
    ) -> Result<Option<usize>> {
        lock(&generator).array_length(&name, declared)
    }

    fn kallitype_generator_begin_configure(_: Program, generator: Generator) -> () {
        lock(&generator).begin_configure();
    }

    fn kallitype_generator_check_configuring(_: Program, generator: Generator, method: String) -> Result<()> {
        lock(&generator).check_configuring(&method)
    }

    fn kallitype_generator_end_configure(_: Program, generator: Generator) -> Result<()> {
        lock(&generator).end_configure()
    }

    /// Here and in the next, `given` is what another pipeline supplies, or null.
    fn kallitype_generator_open_buffer(
        caller: Program,
        generator: Generator,
        name: String,
        port: Port,
        given: Option<Parameter>,
    ) -> Result<Input> {
        let given = given.map(|given| given.input().cloned()).transpose()?;
        lock(&generator).open_buffer(&name, port, given, caller)
    }

    fn kallitype_generator_open_scalar(
        caller: Program,
        generator: Generator,
        name: String,
        port: Port,
        given: Option<Operand>,
    ) -> Result<Param> {
        Ok(lock(&generator).open_scalar(&name, port, given, caller)?.param)
    }

    /// Checks a Func that another pipeline supplies.
    fn kallitype_check_func_input(_: Program, name: String, port: Port, given: Func) -> Result<()> {
        port.check_func(&format!("the input {name}"), &given)
    }

    fn kallitype_generator_add_output(
        _: Program,
        generator: Generator,
        name: String,
        port: Port,
        func: Func,
    ) -> Result<()> {
        lock(&generator).adopt_output(&name, &port, func)
    }

    fn kallitype_generator_trace(_: Program, generator: Generator) -> () {
        lock(&generator).trace();
    }

    fn kallitype_generator_require(
        caller: Program,
        generator: Generator,
        condition: Operand,
        words: Vec<Shown>,
    ) -> Result<()> {
        lock(&generator).require(&condition, &words, caller)
    }

    fn kallitype_generator_arguments(_: Program, generator: Generator) -> Vec<Parameter> {
        lock(&generator).arguments()
    }

    /// It is scheduled by the autoscheduler, if there is one.
    fn kallitype_generator_pipeline(caller: Program, generator: Generator) -> Result<Pipeline> {
        lock(&generator).scheduled_pipeline(caller)
    }

    /// Follows a command line, and gives what there is to print. `generators` lists the names that there are.
    fn kallitype_run_generators(
        caller: Program,
        program: String,
        arguments: Vec<String>,
        generators: String,
        generate: Option<Generate>,
        write_stub: Option<WriteStub>,
        context: *mut c_void,
    ) -> Result<String> {
        let usage = Command::usage(&program, &generators);
        let mut command =
            Command::parse(&arguments).map_err(|error| error!(Argument, "{}\n\n{usage}", error.message))?;
        let Some(generate) = generate.filter(|_| !command.is_help) else { return Ok(usage + "\n") };
        if command.seconds > 0 {
            end_after(command.seconds);
        }
        if let Some(write_stub) = write_stub
            && let Some((name, path)) = command.take_stub()
        {
            let raw_path = path.display().to_string().into_c(caller)?;
            // SAFETY: the program gave the function with this context.
            if !unsafe { write_stub(context, name.into_c(caller)?, raw_path) } {
                return Err(error!(Run, "{} cannot be written", path.display()));
            }
        }
        let instance = |name: &str, target: &Target, settings: &Settings| {
            let settings = Vec::from_iter(settings.clone()).into_c(caller)?;
            let (name, target) = (name.to_owned().into_c(caller)?, target.clone().into_c(caller)?);
            // SAFETY: the program gave the function with this context, and keeps its result alive.
            let generator = unsafe { Generator::from_c(generate(context, name, target, settings))? };
            let generator = lock(&generator).clone();
            refresh(&generator.inputs_read(caller)?, None)?;
            Ok(generator)
        };
        let written = command.run(instance, caller)?;
        let listed = written.iter().filter(|_| command.is_verbose);
        Ok(listed.map(|path| format!("{}\n", path.display())).collect())
    }
);
