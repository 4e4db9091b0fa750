//! Runs a case through ahead-of-time output: a C compiler links it with `driver.c`, and each call is a process.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, io, process, slice};

use kallitype_aot::{Argument, Output};
use kallitype_ir::{Error, Module, Result, Target, Value, error};
use kallitype_lang::check::Checked;
use kallitype_runtime::{Dim, Dims, View};

use crate::subject::Subject;

/// How to build and run ahead-of-time output.
#[derive(Clone, Debug)]
pub struct Ahead {
    /// Whether it is C source, or else a static library.
    pub as_c: bool,
    /// A C or C++ compiler for the target, and its options, as words for the shell.
    pub cc: String,
    /// The words to put before a program to run it, such as the name of an emulator.
    pub runner: String,
}

/// A folder with a program that is ready to run.
pub(crate) struct Built<'a> {
    ahead: &'a Ahead,
    folder: PathBuf,
    module: Module,
}

/// The codes that the JIT's checks of arguments and schedules stand for, and Halide's code for a bug.
const BLAME_ARGUMENTS: [i64; 7] = [-2, -4, -5, -6, -7, -8, -28];
const BLAME_SCHEDULE: [i64; 3] = [-26, -45, -46];
const INTERNAL: i64 = -22;

fn internal(cause: io::Error) -> Error {
    error!(Internal, "{cause}")
}

impl Ahead {
    /// The options that ask the fuzzer for this.
    pub(crate) fn options(&self) -> [&str; 6] {
        ["--ahead", if self.as_c { "c" } else { "object" }, "--cc", &self.cc, "--runner", &self.runner]
    }

    pub(crate) fn build(&self, checked: &Checked, target: &Target) -> Result<Built<'_>> {
        let scalars = checked.arguments.params.iter().map(|(param, _)| Argument::scalar(param));
        let inputs = checked.arguments.inputs.iter().map(|entry| Argument::input(&entry.input));
        let library = kallitype_aot::Module::new(
            "subject",
            scalars.chain(inputs).collect(),
            checked,
            target,
            kallitype_engine::embedded_contents,
        )?;
        let module = library.lowered().next().expect("it has a pipeline").clone();
        let built =
            Built { ahead: self, folder: env::temp_dir().join(format!("kallitype-fuzz-{}", process::id())), module };
        let file = if self.as_c { "subject.c" } else { "subject.a" };
        let code = library.emit(if self.as_c { Output::CSource } else { Output::StaticLibrary })?;
        fs::create_dir_all(&built.folder).map_err(internal)?;
        fs::write(built.folder.join(file), code).map_err(internal)?;
        fs::write(built.folder.join("subject.h"), library.emit(Output::Header)?).map_err(internal)?;
        fs::write(built.folder.join("driver.c"), include_bytes!("driver.c")).map_err(internal)?;
        shell(&built.folder, &format!("{} driver.c {file} -o driver -lm", self.cc))?;
        Ok(built)
    }
}

/// The limit ends a program that outlives a worker whose time ran out.
fn shell(folder: &Path, line: &str) -> Result<process::Output> {
    let script = format!("ulimit -t 600; {line}");
    let output = Command::new("sh").args(["-c", &script]).current_dir(folder).output().map_err(internal)?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(error!(Internal, "`{line}` ended with {}:\n{said}", output.status));
    }
    Ok(output)
}

/// All the memory of a view.
struct Memory {
    start: *mut u8,
    size: usize,
}

impl Memory {
    fn of(view: &View) -> Self {
        let size = if view.is_allocated() { view.span().len() } else { 0 };
        Self { start: view.address().wrapping_offset(view.span().start), size }
    }
}

impl Built<'_> {
    /// Sends all of each frame, and takes it back. Gives the shapes that the call left.
    fn call(&self, scalars: &[Value], views: &[Arc<View>], frames: &[Arc<View>]) -> Result<Vec<Dims>> {
        let words = |numbers: Vec<i64>| numbers.into_iter().flat_map(i64::to_le_bytes);
        let mut input: Vec<u8> = words(vec![scalars.len() as i64, views.len() as i64]).collect();
        input.extend(scalars.iter().flat_map(|value| value.to_slot().to_le_bytes()));
        for (view, frame) in views.iter().zip(frames) {
            let Memory { start, size } = Memory::of(frame);
            let ty = view.ty();
            let first = if view.is_allocated() { view.address().addr().wrapping_sub(start.addr()) as i64 } else { -1 };
            input.extend(words(vec![ty.code as i64, ty.bits.into(), view.dims().len() as i64, size as i64, first]));
            input.extend(view.dims().iter().flat_map(|dim| words(vec![dim.min.into(), dim.extent.into(), dim.stride])));
            if size > 0 {
                // SAFETY: a frame is dense, was made on the host, and is not written meanwhile.
                input.extend(unsafe { slice::from_raw_parts(start, size) });
            }
        }
        fs::write(self.folder.join("input"), input).map_err(internal)?;
        let output = shell(&self.folder, &format!("{} ./driver < input", self.ahead.runner))?;

        let mut rest = &output.stdout[..];
        let message = String::from_utf8_lossy(&output.stderr);
        let mut take =
            |size: usize| rest.split_off(..size).ok_or_else(|| error!(Internal, "the driver's output is short"));
        let number = |bytes: &[u8]| i64::from_le_bytes(bytes[..8].try_into().expect("it has eight"));
        match number(take(8)?) {
            0 => {}
            INTERNAL => return Err(error!(Internal, "{message}")),
            code if BLAME_ARGUMENTS.contains(&code) => return Err(error!(Argument, "{message}")),
            code if BLAME_SCHEDULE.contains(&code) || message.contains("use smaller tiles") => {
                return Err(error!(Schedule, "{message}"));
            }
            _ => return Err(error!(Run, "{message}")),
        }
        let mut shapes = Vec::new();
        for frame in frames {
            let dim =
                |at: &[u8]| Dim { min: number(at) as i32, extent: number(&at[8..]) as i32, stride: number(&at[16..]) };
            shapes.push(take(24 * frame.dims().len())?.chunks(24).map(dim).collect());
            let Memory { start, size } = Memory::of(frame);
            // SAFETY: as above, and nothing else reads it meanwhile.
            unsafe { start.copy_from_nonoverlapping(take(size)?.as_ptr(), size) };
        }
        Ok(shapes)
    }
}

impl Subject for Built<'_> {
    fn module(&self) -> &Module {
        &self.module
    }

    fn infer_bounds(&self, scalars: &[Value], views: &[Arc<View>]) -> Result<Vec<Dims>> {
        self.call(scalars, views, views)
    }

    fn run(&self, scalars: &[Value], views: &[Arc<View>], frames: &[Arc<View>]) -> Result<()> {
        self.call(scalars, views, frames)?;
        Ok(())
    }
}

impl Drop for Built<'_> {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
