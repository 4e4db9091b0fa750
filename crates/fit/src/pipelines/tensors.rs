//! Short chains of the layers of neural networks, and of steps on volumes.

use kallitype::{Boundary, Expr, Func, RDom, Result, Type, Var};

use super::{Draft, float, xyc};

/// A Func with three dimensions. One of them counts as the channels, and the other two as places.
#[derive(Clone)]
struct Tensor {
    func: Func,
    channels: i32,
    width: i32,
    height: i32,
}

struct Network<'a> {
    draft: &'a mut Draft,
    /// Whether the channels are innermost.
    is_channels_first: bool,
    tensor: Tensor,
}

pub fn generate(draft: &mut Draft) -> Result<(Func, Vec<i32>)> {
    if draft.chance(35) {
        return Ok(matrices(draft));
    }
    let channels = draft.pick(&[8, 16, 24, 32, 64, 96]);
    let side = (f64::from(draft.pick(&[200_000, 500_000, 1_200_000]) / channels).sqrt() as i32) * draft.scale;
    let is_channels_first = draft.chance(55);
    let func = draft.input(float(), &arrange(is_channels_first, channels, side, side), Some(Boundary::RepeatEdge));
    let mut network =
        Network { draft, is_channels_first, tensor: Tensor { func, channels, width: side, height: side } };
    for _ in 0..network.draft.pick(&[1, 1, 2, 2, 3]) {
        network.layer();
    }
    let Tensor { func, channels, width, height } = network.tensor;
    Ok((func, arrange(is_channels_first, channels, width, height)))
}

fn arrange<T>(is_channels_first: bool, c: T, x: T, y: T) -> Vec<T> {
    if is_channels_first { vec![c, x, y] } else { vec![x, y, c] }
}

impl Network<'_> {
    fn at(&self, c: impl Into<Expr>, x: impl Into<Expr>, y: impl Into<Expr>) -> Expr {
        self.tensor.func.at(arrange(self.is_channels_first, c.into(), x.into(), y.into()))
    }

    fn layer(&mut self) {
        let [x, y, c] = xyc();
        let channels = self.tensor.channels;
        let value = match self.draft.random.u32(..9) {
            0..=2 => {
                let side = if channels > 32 { 1 } else { self.draft.pick(&[1, 3]) };
                self.tensor.channels = self.draft.pick(&[16, 32, 48]);
                let weights = self.draft.input(float(), &[self.tensor.channels, channels, side, side], None);
                let domain = RDom::new(&self.draft.name(), [(0, channels), (0, side), (0, side)]);
                let [k, dx, dy] = domain.vars();
                domain.sum(weights.at((c, &k, &dx, &dy)) * self.at(&k, x + &dx, y + &dy)) * 0.02
            }
            3..=4 => {
                let side = self.draft.pick(&[3, 3, 5]);
                let weights = self.draft.input(float(), &[channels, side, side], None);
                let domain = RDom::new(&self.draft.name(), [(0, side), (0, side)]);
                let [dx, dy] = domain.vars();
                domain.sum(weights.at((c, &dx, &dy)) * self.at(c, x + &dx - 1, y + &dy - 1)) * 0.2
            }
            5 => {
                let side = self.draft.pick(&[2, 3]);
                let domain = RDom::new(&self.draft.name(), [(0, side), (0, side)]);
                let [dx, dy] = domain.vars();
                (self.tensor.width, self.tensor.height) = (self.tensor.width / 2, self.tensor.height / 2);
                domain.maximum(self.at(c, 2 * x + dx, 2 * y + dy))
            }
            6 => {
                let domain = RDom::new(&self.draft.name(), [(0, channels)]);
                let [k] = domain.vars();
                let norm = domain.sum(self.at(&k, x, y) * self.at(&k, x, y));
                self.at(c, x, y) * self.draft.func(&[x, y], 1.0 / (norm + 1.0).sqrt()).at((x, y))
            }
            _ => {
                let Tensor { func, channels, width, height } = &self.tensor;
                let extents = arrange(self.is_channels_first, *channels, *width, *height);
                self.tensor.func = func.extend(Boundary::RepeatEdge, extents.into_iter().map(|extent| (0, extent)));
                let mut taps = vec![self.at(c, x, y)];
                for by in [-1, 1] {
                    taps.extend([self.at(c + by, x, y), self.at(c, x + by, y), self.at(c, x, y + by)]);
                }
                self.draft.blend(taps, float())
            }
        };
        let value = if self.draft.chance(50) { self.draft.curve(value) } else { value };
        self.define(value);
    }

    fn define(&mut self, value: Expr) {
        let [x, y, c] = xyc();
        self.tensor.func = self.draft.func(&arrange(self.is_channels_first, c, x, y), value);
    }
}

/// Products, and reductions along rows and columns.
fn matrices(draft: &mut Draft) -> (Func, Vec<i32>) {
    let [x, y, _] = xyc();
    let has_product = draft.chance(50);
    let shapes: &[_] = if has_product {
        &[(128, 512), (384, 384), (512, 200), (64, 2048)]
    } else {
        &[(128, 8192), (1000, 1000), (4096, 512), (20000, 64)]
    };
    let (mut width, height) = draft.pick(shapes);
    let height = height * draft.scale * draft.scale;
    let ty = if has_product && draft.chance(25) { Type::of::<i8>() } else { float() };
    let wide = if ty.is_float() { ty } else { Type::of::<i32>() };
    let mut func = draft.input(ty, &[width, height], None);
    if has_product {
        let domain = RDom::new(&draft.name(), [(0, width)]);
        let [k] = domain.vars();
        let depth = std::mem::replace(&mut width, draft.pick(&[32, 160, 256, 512]) * draft.scale);
        let other = if draft.chance(60) {
            draft.input(ty, &[width, depth], None).at((x, &k))
        } else {
            draft.input(ty, &[depth, width], None).at((&k, x))
        };
        func =
            draft.func(&[x, y], domain.sum(func.at((&k, y)).cast_to(wide) * other.cast_to(wide)).cast::<f32>() * 0.01);
    }
    for _ in 0..draft.random.u32(u32::from(!has_product)..3) {
        let is_by_row = draft.chance(75);
        let domain = RDom::new(&draft.name(), [(0, if is_by_row { width } else { height })]);
        let [r] = domain.vars();
        let (kept, term): (Var, Expr) = if is_by_row { (y, func.at((&r, y))) } else { (x, func.at((x, &r))) };
        let value = if draft.chance(50) { domain.maximum(term) } else { domain.sum(term) * 0.001 };
        let summary = draft.func(&[kept], value);
        let value = draft.curve(func.at((x, y)) - summary.at(kept));
        func = draft.func(&[x, y], value);
    }
    (func, vec![width, height])
}
