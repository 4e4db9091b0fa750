//! A local Laplacian filter, which strengthens detail without halos around edges.
//!
//! The brightness is remapped once around each of a few tones, with differences from that tone exaggerated. Each
//! coefficient of the result's Laplacian pyramid is blended from the two remapped pyramids whose tones bracket the
//! local brightness.

use kallitype::{Boundary, Element, Expr, Func, Input, Partition, Pipeline, Result, Schedule, Tail, Target, Type};
use kallitype::{Var, select, vars};

const LEVELS: usize = 8;
const TONES: i32 = 8;
/// Table entries between two tones.
const STEPS: i32 = 256;
const BOOST: f64 = 1.0 / (TONES - 1) as f64;
/// Keeps the gain finite in the blacks.
const FLOOR: f64 = 0.01;
/// The shares of red, green and blue in the brightness, in 65536ths.
const LUMA: [u32; 3] = [19595, 38470, 7471];

/// The algorithm, for interleaved pixels of `u8` or `u16`, and the parts of it that a schedule names.
pub struct Filter<T> {
    pub photo: Input<T, 3>,
    pub pipeline: Pipeline,
    channels: usize,
    /// x, y, channel and tone.
    vars: [Var; 4],
    /// What each tone adds to each brightness.
    bump: Func,
    /// The Gaussian pyramid of the brightness.
    guide: Vec<Func>,
    /// The Gaussian pyramid of each remapped brightness.
    toned: Vec<Func>,
    /// `squat[n]` is `toned[n]` at half the height.
    squat: Vec<Func>,
    /// The Gaussian pyramid of the new brightness.
    merged: Vec<Func>,
    out: Func,
}

/// Eight times the sample at `i` of a signal at half the resolution.
fn halve(i: Var, at: impl Fn(Expr) -> Expr) -> Expr {
    at(2 * i - 1) + 3 * (at(2 * i) + at(2 * i + 1)) + at(2 * i + 2)
}

/// The sample at `i` of a signal at twice the resolution.
fn double(i: Var, at: impl Fn(Expr) -> Expr) -> Expr {
    at((i - 1) / 2).lerp(at((i + 1) / 2), 0.75 - (i % 2).cast::<f32>() / 2)
}

impl<T: Element> Filter<T> {
    /// Pixels have one channel (grey) or three (RGB), and with one more they have alpha, which is left alone.
    pub fn new(channels: usize) -> Result<Self> {
        let vars @ [x, y, c, t] = vars(["x", "y", "c", "t"]);
        let photo = Input::<T, 3>::new("photo");
        photo.shape().set_interleaved(channels)?;
        let padded = photo.extend(Boundary::RepeatEdge);
        let white = (1 << Type::of::<T>().bits()) - 1;

        let weights: &[u32] = if channels < 3 { &[65536] } else { &LUMA };
        let weighted = weights.iter().enumerate().map(|(c, weight)| padded.at((x, y, c)).cast::<u32>() * *weight);
        let deep = (weighted.sum::<Expr>() * (65535 / white)) >> 16;
        let luma = Func::new("luma", [x, y], deep.cast::<f32>() / 65536);

        let away = x.cast::<f32>() / STEPS - t;
        let bump = Func::new("bump", [t, x], BOOST * &away * (-&away * &away / 2).exp());
        let entries = (TONES - 1) * STEPS;
        let entry = (luma.at((x, y)) * entries).cast::<i32>().clamp(0, entries);
        let remapped = Func::new("toned0", [t, x, y], luma.at((x, y)) + bump.at((t, entry)));

        let (mut guide, mut toned, mut squat) = (vec![luma.clone()], vec![remapped], Vec::new());
        for n in 0..LEVELS - 1 {
            let smaller = halve(x, |i| halve(y, |j| guide[n].at((&i, j)))) / 64;
            guide.push(Func::new(&format!("guide{}", n + 1), [x, y], smaller));
            squat.push(Func::new(&format!("squat{n}"), [t, x, y], halve(y, |j| toned[n].at((t, x, j)))));
            toned.push(Func::new(&format!("toned{}", n + 1), [t, x, y], halve(x, |i| squat[n].at((t, i, y))) / 64));
        }

        let mut merged: Vec<Func> = Vec::new();
        for n in (0..LEVELS).rev() {
            let band = |tone: Expr| match toned.get(n + 1) {
                Some(next) => toned[n].at((&tone, x, y)) - double(y, |j| double(x, |i| next.at((&tone, i, &j)))),
                None => toned[n].at((tone, x, y)),
            };
            let tone = guide[n].at((x, y)) * (TONES - 1);
            let below = tone.cast::<i32>().clamp(0, TONES - 2);
            let mut level = band(below.clone()).lerp(band(&below + 1), tone - below);
            if let Some(next) = merged.first() {
                level += double(y, |j| double(x, |i| next.at((i, &j))));
            }
            merged.insert(0, Func::new(&format!("merged{n}"), [x, y], level));
        }

        let gain = (merged[0].at((x, y)) + FLOOR) / (luma.at((x, y)) + FLOOR);
        let sample = photo.at((x, y, c));
        let colour = (&sample * gain + 0.5).clamp(0, white).cast::<T>();
        let out = Func::new("out", [x, y, c], select(c.lt(weights.len()), colour, sample));
        out.shape(0)?.set_interleaved(channels)?;
        Ok(Self { pipeline: Pipeline::new([&out])?, photo, channels, vars, bump, guide, toned, squat, merged, out })
    }

    /// A schedule for the target's GPU if it has one, and otherwise for its processor.
    pub fn schedule(&self, target: &Target) -> Schedule {
        let [x, y, c, _] = self.vars;
        let mut schedule = Schedule::new(&self.pipeline);
        schedule.of(&self.out).bound(c, 0, self.channels).reorder([c, x, y]).unroll(c);
        match target.gpu() {
            Some(_) => self.on_gpu(&mut schedule),
            None => self.on_cpu(&mut schedule, target.natural_vector_size::<f32>()),
        }
        schedule
    }

    /// Each level in full, with serial loops.
    #[cfg(test)]
    pub fn plain_schedule(&self) -> Schedule {
        let mut schedule = Schedule::new(&self.pipeline);
        for func in self.guide.iter().chain(&self.toned).chain(&self.merged) {
            schedule.of(func).compute_root();
        }
        schedule
    }

    /// Vectors run across the tones, so the table and the way down need no gathers. The way up slides down strips.
    fn on_cpu(&self, schedule: &mut Schedule, lanes: i32) {
        let Self { vars: [x, y, _, t], bump, guide, toned, squat, merged, out, .. } = self;
        let ([x, y, t], [yo, yi]) = ([*x, *y, *t], vars(["yo", "yi"]));
        schedule.of(bump).compute_root().vectorize_by(t, TONES);
        schedule.of(&guide[0]).compute_root().vectorize_by(x, lanes).parallel_by(y, 32);
        schedule.of(out).tail(Tail::GuardWithIf).split(y, yo, yi, 64).parallel(yo).vectorize_by(x, lanes);
        schedule.of(&merged[0]).compute_at(out, yi).hoist_storage(out, yo).tail(Tail::RoundUp).vectorize_by(x, lanes);
        for n in 1..5 {
            schedule.of(&guide[n]).compute_root().vectorize_by(x, lanes).parallel_by(y, 8);
            schedule.of(&toned[n]).compute_root().split(y, yo, yi, 8).vectorize_by(t, TONES).parallel(yo);
            schedule.of(&squat[n - 1]).compute_at(&toned[n], yi).hoist_storage(&toned[n], yo).vectorize_by(t, TONES);
            schedule.of(&merged[n]).store_at(out, yo).compute_at(out, yi).fold_storage(y, 4);
            schedule.of(&merged[n]).tail(Tail::RoundUp).vectorize_by(x, lanes);
        }
        for n in 5..LEVELS {
            schedule.of(&guide[n]).compute_root();
            schedule.of(&toned[n]).compute_root().vectorize_by(t, TONES);
            schedule.of(&merged[n]).compute_root();
        }
    }

    /// One kernel for each level of each pyramid, with a thread for each pixel.
    fn on_gpu(&self, schedule: &mut Schedule) {
        let ([x, y, _, t], [xi, yi]) = (self.vars, vars(["xi", "yi"]));
        let kernel = |schedule: &mut Schedule, func: &Func, block: [i32; 2]| {
            let mut stage = schedule.of(func);
            stage.compute_root().partition_all(Partition::Never).tail(Tail::GuardWithIf);
            stage.gpu_tile([x, y], [xi, yi], block);
        };
        schedule.of(&self.bump).compute_root().gpu_tile([t, x], [xi, yi], [TONES, 16]);
        kernel(schedule, &self.guide[0], [32, 8]);
        kernel(schedule, &self.out, [32, 8]);
        for n in 1..LEVELS {
            schedule.of(&self.toned[n]).vectorize_by(t, 4).unroll(t);
            for func in [&self.guide[n], &self.toned[n], &self.merged[n]] {
                kernel(schedule, func, if n < 4 { [32, 8] } else { [8, 4] });
            }
        }
    }
}
