//! Random pipelines of the kinds that people write: chains of steps on an image, or of layers on a tensor.
//!
//! The records name pipelines by their seeds, so any change to what a seed gives calls for new records.

mod images;
mod tensors;

use std::collections::HashMap;
use std::sync::LazyLock;

use kallitype::{Boundary, Element, Expr, Func, Input, Pipeline, Result, Type, Var};

pub struct Generated {
    pub pipeline: Pipeline,
    /// The extents of each input by its name, and of the output.
    pub inputs: HashMap<String, Vec<i32>>,
    pub output: Vec<i32>,
}

/// A GPU gets larger sizes, or launches would be all that it measured.
pub fn generate(seed: u64, is_for_gpu: bool) -> Result<Generated> {
    let scale = if is_for_gpu { 2 } else { 1 };
    let mut draft = Draft { random: fastrand::Rng::with_seed(seed), scale, inputs: HashMap::new(), names: 0 };
    let (func, output) = if draft.chance(72) { images::generate(&mut draft)? } else { tensors::generate(&mut draft)? };
    Ok(Generated { pipeline: Pipeline::new([&func])?, inputs: draft.inputs, output })
}

/// A pipeline in the making.
struct Draft {
    random: fastrand::Rng,
    scale: i32,
    inputs: HashMap<String, Vec<i32>>,
    names: usize,
}

impl Draft {
    fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.random.usize(..options.len())].clone()
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    /// A constant that nothing folds away.
    fn coefficient(&mut self) -> f32 {
        0.1 + 0.8 * self.random.f32()
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("f{}", self.names)
    }

    fn func(&mut self, vars: &[Var], value: Expr) -> Func {
        Func::new(&self.name(), vars.to_vec(), value)
    }

    /// A new input, as a Func. Unless it has a boundary, only its own elements may be read.
    fn input(&mut self, ty: Type, extents: &[i32], boundary: Option<Boundary>) -> Func {
        let name = self.name();
        self.inputs.insert(name.clone(), extents.into());
        let of_type = match ty.bits() {
            8 if ty.is_signed() => input_of::<i8>,
            8 => input_of::<u8>,
            16 => input_of::<u16>,
            _ => input_of::<f32>,
        };
        of_type(&name, extents.len(), boundary)
    }

    /// A weighted sum of `terms` that stays in their range, of the type `wide`.
    fn blend(&mut self, terms: Vec<Expr>, wide: Type) -> Expr {
        let count = terms.len() as i32;
        if wide.is_float() {
            return total(terms.iter().map(|term| term.cast_to(wide) * (2.0 * self.coefficient() / count as f32)));
        }
        let most = (256 / count).max(1);
        total(terms.iter().map(|term| term.cast_to(wide) * self.random.i32(1..=most))) >> 8
    }

    /// Some arithmetic on a float, of which the result stays finite.
    fn curve(&mut self, value: Expr) -> Expr {
        let coefficient = self.coefficient();
        match self.random.u32(..8) {
            0 => (value.abs() + coefficient).sqrt(),
            1 => (value.abs().min(9.0) * -coefficient).exp(),
            2 => &value / (value.abs() + coefficient),
            3 => (0..self.random.u32(2..9))
                .fold(Expr::from(coefficient), |sum, _| sum * value.min(1.0) + self.coefficient()),
            4 => kallitype::select(value.gt(coefficient), &value * 0.7, &value + 0.2),
            5 => (value.abs() + 1.0).ln(),
            _ => (value * coefficient + 0.1).max(0.0),
        }
    }
}

fn input_of<T: Element>(name: &str, rank: usize, boundary: Option<Boundary>) -> Func {
    match rank {
        1 => input_as_func::<T, 1>(name, boundary),
        2 => input_as_func::<T, 2>(name, boundary),
        3 => input_as_func::<T, 3>(name, boundary),
        _ => input_as_func::<T, 4>(name, boundary),
    }
}

fn input_as_func<T: Element, const N: usize>(name: &str, boundary: Option<Boundary>) -> Func {
    let input = Input::<T, N>::new(name);
    let vars: Vec<Var> = (0..N).map(|dim| Var::new(&format!("i{dim}"))).collect();
    boundary.map_or_else(
        || Func::new(&format!("{name}_read"), vars.clone(), input.at(vars.clone())),
        |boundary| input.extend(boundary),
    )
}

fn xyc() -> [Var; 3] {
    static VARS: LazyLock<[Var; 3]> = LazyLock::new(|| kallitype::vars(["x", "y", "c"]));
    *VARS
}

fn total(terms: impl Iterator<Item = Expr>) -> Expr {
    terms.reduce(|sum, term| sum + term).expect("there is a term")
}

fn float() -> Type {
    Type::of::<f32>()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crate::record::Record;
    use crate::subject::Subject;

    #[test]
    fn the_records_still_describe_what_the_seeds_give() -> crate::failure::Result {
        for kind in std::fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("records"))? {
            for record in Record::read_folder(&kind?.path())? {
                assert!(record.trials.len() >= 200);
                for &seed in record.trials.keys().step_by(10) {
                    let subject = Subject::new(seed, &record.machine)?;
                    let problem = subject.problem(&record.machine)?;
                    for candidate in record.timed(seed).0 {
                        problem.schedule(candidate)?;
                    }
                }
            }
        }
        Ok(())
    }
}
