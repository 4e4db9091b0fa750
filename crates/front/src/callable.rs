//! Compiled pipelines that take their arguments in each call.

use kallitype_engine::{self as engine, Argument};
use kallitype_ir::{Result, Target, error};
use kallitype_runtime as runtime;

use crate::{Caller, Parameter, Pipeline, run};

/// Takes the arguments that it was compiled with, and then the outputs. Later changes to the schedule do not affect it.
pub struct Callable(pub engine::Callable);

impl Callable {
    pub fn new(
        pipeline: &Pipeline,
        arguments: &[Parameter],
        target: Option<&Target>,
        caller: impl Caller,
    ) -> Result<Self> {
        let listed = arguments.iter().map(Parameter::listed).collect::<Result<_>>()?;
        let program = pipeline.compile(target, caller)?;
        engine::Callable::new(program, listed).map(Self)
    }

    /// The outputs count too.
    pub fn argument_count(&self) -> usize {
        self.0.parameters().len() + self.0.program().executable().outputs().len()
    }

    /// The name of each argument, the outputs included.
    pub fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for parameter in self.0.parameters() {
            names.push(match parameter {
                engine::Parameter::Scalar(param) => param.name(),
                engine::Parameter::Buffer(input) => input.name(),
            });
        }
        names.extend(self.0.program().executable().outputs().iter().map(|output| output.symbol.name()));
        names
    }

    /// A call gives `positional` arguments, and then one for each of `keywords`. This says which of those each
    /// argument is. In a keyword, `_` may stand for any character that is not a letter or a digit.
    pub fn match_arguments(&self, positional: usize, keywords: &[String]) -> Result<Vec<usize>> {
        let names = self.names();
        let listed = format!("arguments ({})", names.join(", "));
        if positional > names.len() {
            return Err(error!(Argument, "expected at most {} positional {listed}, but saw {positional}", names.len()));
        }
        let identifiers: Vec<_> = names.iter().map(|name| name.replace(|c: char| !c.is_alphanumeric(), "_")).collect();
        let mut sources: Vec<_> = (0..names.len()).map(|place| (place < positional).then_some(place)).collect();
        for (index, keyword) in keywords.iter().enumerate() {
            let is_meant = |place: &usize| names[*place] == keyword || identifiers[*place] == *keyword;
            let places: Vec<usize> = (0..names.len()).filter(is_meant).collect();
            let [place] = places[..] else {
                let fault = if places.is_empty() { "unknown" } else { "ambiguous" };
                return Err(error!(
                    Argument,
                    "{fault} argument '{keyword}'; the arguments are {}",
                    identifiers.join(", ")
                ));
            };
            if sources[place].replace(positional + index).is_some() {
                return Err(error!(Argument, "the argument {keyword} was given more than once"));
            }
        }
        let missing: Vec<&str> =
            (0..names.len()).filter(|place| sources[*place].is_none()).map(|at| names[at]).collect();
        if !missing.is_empty() {
            return Err(error!(
                Argument,
                "expected {} {listed}, but {} was not given",
                names.len(),
                missing.join(", ")
            ));
        }
        Ok(sources.into_iter().flatten().collect())
    }

    /// Runs; but if an argument has no memory, it only gives a shape to each such one among `buffers()`.
    pub fn call(
        &self,
        arguments: &[Argument],
        buffers: impl FnOnce() -> Vec<runtime::Buffer>,
        caller: impl Caller,
    ) -> Result<()> {
        let executable = self.0.program().executable();
        let (scalars, views) = self.0.arrange(arguments)?;
        if run::is_query(&views) {
            return run::answer_query(executable, &scalars, &views, &buffers());
        }
        run::fill(executable, &scalars, &views, caller)
    }
}
