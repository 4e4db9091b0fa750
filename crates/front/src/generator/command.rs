//! The command line of a program with generators, which is that of Halide's.

use std::path::{Path, PathBuf};

use kallitype_ir::{Result, Target, error};
use kallitype_lang::ops::RandomMark;

use super::instance::Generator;
use super::setting::Settings;
use crate::ahead::{Module, named_outputs, write_files};
use crate::automatic::load_plugin;
use crate::enumeration::Enumeration;
use crate::enums::OutputFileType as Kind;
use crate::{Caller, target};

const DEFAULT_KINDS: [Kind; 3] = [Kind::c_header, Kind::static_library, Kind::registration];
const RUNTIME_KINDS: [Kind; 4] = [Kind::object, Kind::static_library, Kind::python_extension, Kind::c_source];
const SHORT_NAMES: [(&str, Kind); 5] = [
    ("cpp", Kind::c_source),
    ("h", Kind::c_header),
    ("html", Kind::stmt_html),
    ("o", Kind::object),
    ("py.c", Kind::python_extension),
];

const OPTIONS: &str = "\
  -g GENERATOR  the generator to run
  -o FOLDER     where to write
  -f FUNCTION   the function's name, with any C++ namespaces (default: the generator's)
  -n FILE       how the files' names start (default: as the function's)
  -e KINDS      what to write (default: c_header,static_library,registration)
  -r RUNTIME    write a standalone runtime of this name, which suits all the targets
  -p PLUGINS    autoschedulers to load; Kallitype's is built in
  -d 0|1        1: compile the pipeline's gradients in its place
  -t SECONDS    fail after this long (default: 0, never)
  -v 0|1        1: list the files written
  -h            show this
  NAME=VALUE    target=TARGET[,TARGET...]; autoscheduler=NAME; autoscheduler.KEY=; a GeneratorParam; X.type=; X.dim=";

#[derive(Debug, Default)]
pub struct Command {
    /// Whether only the [usage](Self::usage) is wanted.
    pub is_help: bool,
    /// How long the binding lets the command run, where zero is for ever.
    pub seconds: u64,
    /// Whether the binding lists the files that were written.
    pub is_verbose: bool,
    is_gradient: bool,
    generator: String,
    runtime: String,
    folder: Option<PathBuf>,
    function: String,
    file: String,
    kinds: Vec<Kind>,
    plugins: Vec<String>,
    targets: Vec<String>,
    settings: Settings,
}

impl Command {
    /// `generators` lists the names that there are.
    pub fn usage(program: &str, generators: &str) -> String {
        format!("usage: {program} -o FOLDER [OPTION...] NAME=VALUE...\n\nGenerators: {generators}.\n\n  {OPTIONS}")
    }

    pub fn parse(arguments: &[String]) -> Result<Self> {
        let mut command = Self::default();
        let mut arguments = arguments.iter();
        while let Some(argument) = arguments.next() {
            if matches!(argument.as_str(), "-h" | "-help" | "--help") {
                return Ok(Self { is_help: true, ..command });
            }
            if let Some((option, attached)) = argument.split_at_checked(2)
                && option.starts_with('-')
            {
                let value = match attached {
                    "" => arguments.next().ok_or_else(|| error!(Argument, "{option} needs a value"))?,
                    _ => attached.strip_prefix('=').unwrap_or(attached),
                };
                command.set_option(option, value)?;
                continue;
            }
            match argument.split_once('=') {
                Some(("target", targets)) => command.targets = words(targets),
                Some((key, value)) if !key.is_empty() => {
                    command.settings.insert(key.into(), value.into());
                }
                _ => return Err(error!(Argument, "{argument} is not of the form NAME=VALUE")),
            }
        }
        command.check()?;
        Ok(command)
    }

    fn set_option(&mut self, option: &str, value: &str) -> Result<()> {
        let flag = || match value {
            "0" | "1" => Ok(value == "1"),
            _ => Err(error!(Argument, "{option} takes 0 or 1, not {value}")),
        };
        match option {
            "-g" => self.generator = value.into(),
            "-o" => self.folder = Some(value.into()),
            "-f" => self.function = value.into(),
            "-n" => self.file = value.into(),
            "-e" => self.kinds = words(value).iter().map(|word| kind_named(word)).collect::<Result<_>>()?,
            "-r" => self.runtime = value.into(),
            "-p" => self.plugins = words(value),
            "-d" => self.is_gradient = flag()?,
            "-v" => self.is_verbose = flag()?,
            "-t" => {
                self.seconds =
                    value.parse().map_err(|_| error!(Argument, "-t takes a number of seconds, not {value}"))?
            }
            _ => return Err(error!(Argument, "there is no option {option}")),
        }
        Ok(())
    }

    fn check(&self) -> Result<()> {
        if self.folder.is_none() {
            return Err(error!(Argument, "give -o FOLDER"));
        }
        if self.generator.is_empty() && self.runtime.is_empty() {
            return Err(error!(Argument, "give -g GENERATOR or -r RUNTIME"));
        }
        if self.targets.is_empty() && self.kinds != [Kind::cpp_stub] {
            return Err(error!(Argument, "give a target, such as target=host"));
        }
        Ok(())
    }

    /// The generator whose `cpp_stub` is wanted, and its file. A binding that can write one takes that on by asking.
    pub fn take_stub(&mut self) -> Option<(String, PathBuf)> {
        self.kinds.remove(self.kinds.iter().position(|kind| *kind == Kind::cpp_stub)?);
        let path = self.folder.clone().unwrap_or_default().join(format!("{}.stub.h", self.file_name()));
        let generator =
            if self.kinds.is_empty() { std::mem::take(&mut self.generator) } else { self.generator.clone() };
        Some((generator, path))
    }

    fn function_name(&self) -> &str {
        if self.function.is_empty() { &self.generator } else { &self.function }
    }

    /// How the names of the generator's files start.
    fn file_name(&self) -> &str {
        if self.file.is_empty() { self.function_name().rsplit("::").next().unwrap_or_default() } else { &self.file }
    }

    /// Writes the files, and gives their names. `generate` takes the generator of a name through all its phases.
    pub fn run(
        &self,
        mut generate: impl FnMut(&str, &Target, &Settings) -> Result<Generator>,
        caller: impl Caller,
    ) -> Result<Vec<PathBuf>> {
        let targets = self.targets.iter().map(|text| text.parse()).collect::<Result<Vec<Target>>>()?;
        let Some(last_target) = targets.last() else { return Ok(Vec::new()) };
        for plugin in &self.plugins {
            load_plugin(Path::new(plugin))?;
        }
        let folder = self.folder.clone().unwrap_or_default();
        let kinds = if self.kinds.is_empty() { &DEFAULT_KINDS[..] } else { &self.kinds };
        let mut written = Vec::new();
        if !self.runtime.is_empty() {
            let kinds: Vec<Kind> = kinds.iter().copied().filter(|kind| RUNTIME_KINDS.contains(kind)).collect();
            if kinds.is_empty() {
                let names = RUNTIME_KINDS.map(Kind::member_name).join(", ");
                return Err(error!(Argument, "a runtime can be written only as {names}"));
            }
            let outputs = named_outputs(&folder.join(&self.runtime), &kinds, last_target.os)?;
            let runtime = Module::new(&self.runtime, target::common(&targets)?);
            written.extend(write_files(&[runtime], &outputs, &[], caller)?);
        }
        if !self.generator.is_empty() {
            let outputs = named_outputs(&folder.join(self.file_name()), kinds, last_target.os)?;
            let mut modules = Vec::new();
            let random_numbers = RandomMark::now();
            for target in &targets {
                random_numbers.rewind();
                let generator = generate(&self.generator, target, &self.settings)?;
                modules.push(generator.module(self.function_name(), self.is_gradient, caller)?);
            }
            written.extend(write_files(&modules, &outputs, &self.targets, caller)?);
        }
        Ok(written)
    }
}

fn words(list: &str) -> Vec<String> {
    list.split(',').filter(|word| !word.is_empty()).map(String::from).collect()
}

fn kind_named(word: &str) -> Result<Kind> {
    let mut known: Vec<(&str, Kind)> = Kind::MEMBERS.iter().map(|member| (member.name, member.value)).collect();
    known.extend(SHORT_NAMES);
    match known.iter().find(|(name, _)| *name == word) {
        Some((_, kind)) => Ok(*kind),
        None => Err(error!(
            Argument,
            "{word} is not one of {}",
            Vec::from_iter(known.iter().map(|(name, _)| *name)).join(", ")
        )),
    }
}
