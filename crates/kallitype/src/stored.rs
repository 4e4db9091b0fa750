//! Saving a pipeline with its schedule, loading them, and finding the parts of one that was loaded.

use kallitype_engine::embedded_contents;
use kallitype_front::stored::Replacements;
use kallitype_ir::Location;
use kallitype_lang::algorithm as lang;
use kallitype_lang::stored;

use crate::error::{Blame, refuse};
use crate::types::type_of;
use crate::{Element, Func, Input, Param, Pipeline, Result, Schedule};

/// Saving and loading.
impl Pipeline {
    /// The pipeline and a schedule, in a versioned format that the Python package also reads.
    ///
    /// ```
    /// # use kallitype::*;
    /// let x = Var::new("x");
    /// let step = Param::<i32>::new("step");
    /// let pipeline = Pipeline::new([&Func::new("ramp", [x], x * &step)])?;
    /// let bytes = pipeline.save(&Schedule::new(&pipeline))?;
    ///
    /// let (loaded, schedule) = Pipeline::load(&bytes)?;
    /// let compiled = loaded.compile(&schedule, &Target::host())?;
    /// let ramp: Buffer<i32, 1> = compiled.set(&compiled.param("step")?, 2).run([3])?;
    /// assert_eq!(ramp.as_slice()?, [0, 2, 4]);
    /// # Ok::<(), Error>(())
    /// ```
    #[track_caller]
    pub fn save(&self, schedule: &Schedule) -> Result<Vec<u8>> {
        stored::save(&self.0, schedule.directives_for(self)?, embedded_contents).blame()
    }

    /// Reads what [`save`](Self::save) wrote. Its Funcs, inputs and parameters are new; find them by their labels.
    ///
    /// Bytes that are damaged, are in a newer format or hold anything that needs `unsafe` are refused.
    #[track_caller]
    pub fn load(bytes: &[u8]) -> Result<(Self, Schedule)> {
        let Loaded { schedule, unchecked } = read(bytes)?;
        if let Some(what) = unchecked {
            refuse!(
                Argument,
                "the saved pipeline uses {what}, which can break memory safety; if you trust it, use load_unchecked"
            );
        }
        Ok((schedule.pipeline.clone(), schedule))
    }

    /// As [`load`](Self::load), but takes what needs `unsafe` too.
    ///
    /// # Safety
    /// The promises of each `unsafe` call that built the pipeline and schedule hold in this process.
    #[track_caller]
    pub unsafe fn load_unchecked(bytes: &[u8]) -> Result<(Self, Schedule)> {
        let schedule = read(bytes)?.schedule;
        Ok((schedule.pipeline.clone(), schedule))
    }

    /// The one Func of the pipeline that has this label.
    #[track_caller]
    pub fn func(&self, label: &str) -> Result<Func> {
        let funcs = self.0.funcs().iter().map(|node| &node.func);
        Ok(Func(Ok(only("Func", label, funcs, lang::Func::name)?.clone())))
    }
}

/// The arguments of a pipeline that was loaded, among them those that only its schedule uses.
impl crate::Compiled {
    /// The one input that has this label.
    #[track_caller]
    pub fn input<T: Element, const N: usize>(&self, label: &str) -> Result<Input<T, N>> {
        let input = only("input", label, self.program.inputs(), lang::Input::name)?;
        let ty = input.ty();
        let rank = input.rank();
        let wanted = type_of::<T>();
        if ty != wanted || rank != N {
            refuse!(Argument, "the input {label} has {rank} dimensions of {ty}, not {N} of {wanted}");
        }
        Ok(Input::wrap(Ok(input.clone())))
    }

    /// The one parameter that has this label.
    #[track_caller]
    pub fn param<T: Element>(&self, label: &str) -> Result<Param<T>> {
        let param = only("parameter", label, self.program.params(), lang::Param::name)?;
        if param.ty() != type_of::<T>() {
            refuse!(Argument, "the parameter {label} has type {}, not {}", param.ty(), type_of::<T>());
        }
        Ok(Param::wrap(param.clone()))
    }
}

#[track_caller]
fn only<'a, T>(what: &str, label: &str, all: impl IntoIterator<Item = &'a T>, name: fn(&T) -> &str) -> Result<&'a T> {
    let (found, others): (Vec<_>, Vec<_>) = all.into_iter().partition(|each| name(each) == label);
    match found[..] {
        [one] => Ok(one),
        [] => refuse!(
            Argument,
            "no {what} is labelled {label:?}; there are {:?}",
            Vec::from_iter(others.into_iter().map(name))
        ),
        _ => refuse!(Argument, "more than one {what} is labelled {label:?}"),
    }
}

struct Loaded {
    schedule: Schedule,
    /// The name of something in it that can break memory safety, if there is any.
    unchecked: Option<&'static str>,
}

#[track_caller]
fn read(bytes: &[u8]) -> Result<Loaded> {
    let mut directives = Default::default();
    let loaded = stored::load(bytes, &mut directives, &mut Replacements::default(), &Location::caller()).blame()?;
    let schedule = Schedule { pipeline: Pipeline(loaded.pipeline.into()), lang: directives, fault: None, source: None };
    Ok(Loaded { schedule, unchecked: loaded.unchecked })
}
