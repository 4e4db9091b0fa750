//! Chains of steps on an image, with some that reach back to earlier ones.

use kallitype::{Boundary, Expr, Func, RDom, Result, Type, Var, mux, select};

use super::{Draft, float, total, xyc};

/// The work after which a chain ends, in taps for each element of its input.
const MAX_TAPS: f64 = 60.0;

#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Grey,
    Planar(i32),
    Interleaved(i32),
}

#[derive(Clone)]
struct Image {
    func: Func,
    ty: Type,
    layout: Layout,
    width: i32,
    height: i32,
}

struct Chain<'a> {
    draft: &'a mut Draft,
    earlier: Vec<Image>,
    image: Image,
    /// A rough count of the work so far.
    taps: f64,
}

pub fn generate(draft: &mut Draft) -> Result<(Func, Vec<i32>)> {
    let layout = draft.pick(&[
        Layout::Grey,
        Layout::Grey,
        Layout::Planar(3),
        Layout::Interleaved(3),
        Layout::Interleaved(3),
        Layout::Interleaved(4),
    ]);
    let ty = draft.pick(&[Type::of::<u8>(), Type::of::<u8>(), Type::of::<u16>(), float(), float()]);
    let (width, height) =
        draft.pick(&[(640, 480), (1024, 768), (1000, 1400), (1920, 1080), (2048, 1536), (2400, 1700)]);
    let (width, height) = (width * draft.scale, height * draft.scale);
    let boundary =
        draft.pick(&[Boundary::RepeatEdge, Boundary::RepeatEdge, Boundary::RepeatEdge, Boundary::MirrorInterior]);
    let func = draft.input(ty, &layout.arrange(width, height, layout.channels()), Some(boundary));
    let step_count = draft.pick(&[1, 1, 2, 2, 3, 3, 4, 5, 7, 10]);
    let mut chain = Chain { draft, earlier: Vec::new(), image: Image { func, ty, layout, width, height }, taps: 0.0 };
    for _ in 0..step_count {
        if chain.taps < MAX_TAPS {
            chain.step()?;
        }
    }
    let Image { layout, width, height, .. } = chain.image;
    let out = chain.like(chain.image.here().cast_to(ty));
    Ok((out.func, layout.arrange(width, height, layout.channels())))
}

impl Layout {
    fn arrange<T>(self, x: T, y: T, c: T) -> Vec<T> {
        match self {
            Self::Grey => vec![x, y],
            Self::Planar(_) => vec![x, y, c],
            Self::Interleaved(_) => vec![c, x, y],
        }
    }

    fn channels(self) -> i32 {
        match self {
            Self::Grey => 1,
            Self::Planar(count) | Self::Interleaved(count) => count,
        }
    }
}

impl Image {
    fn at(&self, x: impl Into<Expr>, y: impl Into<Expr>) -> Expr {
        self.func.at(self.layout.arrange(x.into(), y.into(), xyc()[2].into()))
    }

    fn here(&self) -> Expr {
        let [x, y, _] = xyc();
        self.at(x, y)
    }

    /// The element that is `by` away, along one axis.
    fn along(&self, is_across: bool, by: impl Into<Expr>) -> Expr {
        let [x, y, _] = xyc();
        if is_across { self.at(x + by.into(), y) } else { self.at(x, y + by.into()) }
    }

    /// One of `count` levels, by the value here.
    fn level(&self, value: &Expr, count: i32) -> Expr {
        let top = if self.ty.is_float() { 1.0 } else { (1u64 << self.ty.bits()) as f32 };
        (value.cast::<f32>() * (count as f32 / top)).cast::<i32>().clamp(0, count - 1)
    }
}

impl Chain<'_> {
    fn step(&mut self) -> Result<()> {
        self.earlier.push(self.image.clone());
        match self.draft.random.u32(..35) {
            0..=2 => self.pointwise(),
            3..=8 => {
                let is_across = self.draft.chance(50);
                let radius = self.draft.pick(&[1, 1, 2, 3, 5, 8]);
                self.line(is_across, radius);
                self.line(!is_across, radius);
            }
            9 => {
                let (is_across, radius) = (self.draft.chance(50), self.draft.pick(&[1, 2, 6]));
                self.line(is_across, radius);
            }
            10..=13 => self.window(),
            14..=15 => self.shrink(),
            16..=17 => self.enlarge(),
            18..=20 => self.combine(),
            21..=22 => self.mix_channels(),
            23 => self.look_up(),
            24 => self.move_around(),
            25 => self.resample(),
            26..=27 => self.scan()?,
            28 => self.normalise(),
            29 => self.count()?,
            30 => self.move_around(),
            31 => self.resample(),
            32 => self.turn(),
            _ => self.layers(),
        }
        Ok(())
    }

    /// A new Func with the layout and size of the present image.
    fn like(&mut self, value: Expr) -> Image {
        let [x, y, c] = xyc();
        let func = self.draft.func(&self.image.layout.arrange(x, y, c), value);
        let ty = func.types().map_or(self.image.ty, |types| types[0]);
        Image { func, ty, ..self.image.clone() }
    }

    fn advance(&mut self, value: Expr, taps: i32) {
        self.image = self.like(value);
        let first = &self.earlier[0];
        self.taps +=
            f64::from(taps) * f64::from(self.image.width * self.image.height) / f64::from(first.width * first.height);
    }

    /// A weighted sum, in the type of the image or left as a float.
    fn blend(&mut self, terms: Vec<Expr>) -> Expr {
        let ty = self.image.ty;
        let wide = match ty.bits() {
            8 if self.draft.chance(70) => Type::of::<u16>(),
            16 if self.draft.chance(50) => Type::of::<u32>(),
            _ => float(),
        };
        let sum = self.draft.blend(terms, wide);
        if wide.is_float() && self.draft.chance(50) { sum } else { sum.cast_to(ty) }
    }

    fn pointwise(&mut self) {
        let value = self.image.here();
        let value = if self.image.ty.is_float() || self.draft.chance(50) {
            self.draft.curve(value.cast::<f32>())
        } else {
            select(value.gt(100), &value - 37, value.saturating_add(&value))
        };
        self.advance(value, 3);
    }

    fn line(&mut self, is_across: bool, radius: i32) {
        let taps: Vec<Expr> = (-radius..=radius).map(|by| self.image.along(is_across, by)).collect();
        let domain = RDom::new(&self.draft.name(), [(-radius, 2 * radius + 1)]);
        let [r] = domain.vars();
        let value = match self.draft.random.u32(..8) {
            0 => taps.into_iter().reduce(|most, tap| most.max(tap)).expect("there is a tap"),
            1 => domain.minimum(self.image.along(is_across, &r)),
            2 => {
                let weights = self.draft.input(float(), &[2 * radius + 1], None);
                domain.sum(self.image.along(is_across, &r).cast::<f32>() * weights.at(&r + radius))
                    * (1.0 / radius as f32)
            }
            _ => self.blend(taps),
        };
        self.advance(value, 2 * radius + 1);
    }

    fn window(&mut self) {
        let [x, y, _] = xyc();
        let radius = self.draft.pick(&[1, 1, 1, 2, 2, 3]);
        let side = 2 * radius + 1;
        let mut taps: Vec<Expr> =
            (0..side * side).map(|at| self.image.at(x + (at % side - radius), y + (at / side - radius))).collect();
        let domain = RDom::new(&self.draft.name(), [(-radius, side), (-radius, side)]);
        let [dx, dy] = domain.vars();
        let neighbour = self.image.at(x + &dx, y + &dy).cast::<f32>();
        let value = match self.draft.random.u32(..6) {
            0 => {
                let weights = self.draft.input(float(), &[side, side], None);
                domain.sum(neighbour * weights.at((&dx + radius, &dy + radius))) * (0.5 / radius as f32)
            }
            1 if radius < 3 => {
                let likeness = self.draft.curve(&neighbour - self.image.here().cast::<f32>());
                self.taps += f64::from(4 * side * side);
                domain.sum(&likeness * neighbour) / (domain.sum(likeness) + 1.0)
            }
            2 | 3 if radius < 3 => {
                // A network of exchanges, as for a rank filter.
                for _ in 0..3 * taps.len() {
                    let low = self.draft.random.usize(..taps.len() - 1);
                    let high = self.draft.random.usize(low + 1..taps.len());
                    (taps[low], taps[high]) = (taps[low].min(&taps[high]), taps[low].max(&taps[high]));
                }
                taps.swap_remove(taps.len() / 2)
            }
            _ => self.blend(taps),
        };
        self.advance(value, side * side);
    }

    fn shrink(&mut self) {
        let [x, y, _] = xyc();
        let count = self.draft.pick(&[2, 3, 4]);
        for is_across in [false, true] {
            let tap = |by: i32| if is_across { self.image.at(2 * x + by, y) } else { self.image.at(x, 2 * y + by) };
            let value = self.blend((0..count).map(tap).collect());
            *(if is_across { &mut self.image.width } else { &mut self.image.height }) /= 2;
            self.advance(value, count);
        }
    }

    /// Only what was shrunk is.
    fn enlarge(&mut self) {
        if self.image.width * self.image.height >= self.earlier[0].width * self.earlier[0].height {
            self.shrink();
        }
        let [x, y, _] = xyc();
        for is_across in [true, false] {
            let tap = |by: i32| if is_across { self.image.at((x + by) / 2, y) } else { self.image.at(x, (y + by) / 2) };
            let value = self.blend(vec![tap(0), tap(1)]);
            *(if is_across { &mut self.image.width } else { &mut self.image.height }) *= 2;
            self.advance(value, 2);
        }
        self.combine();
    }

    fn combine(&mut self) {
        let Image { layout, width, height, .. } = self.image;
        let alike =
            self.earlier.iter().find(|other| (other.layout, other.width, other.height) == (layout, width, height));
        let other = match alike.filter(|_| self.earlier.len() > 1) {
            Some(other) => other.clone(),
            None => {
                let ty = self.earlier[0].ty;
                let func =
                    self.draft.input(ty, &layout.arrange(width, height, layout.channels()), Some(Boundary::RepeatEdge));
                Image { func, ty, ..self.image.clone() }
            }
        };
        let (own, other) = (self.image.here(), other.here().cast_to(self.image.ty));
        let value = match self.draft.random.u32(..3) {
            0 => own.max(&other) - own.min(other),
            1 => self.draft.curve(own.cast::<f32>() * other.cast::<f32>()),
            _ => self.blend(vec![own, other]),
        };
        self.advance(value, 2);
    }

    fn mix_channels(&mut self) {
        let [x, y, c] = xyc();
        let layout = self.image.layout;
        if layout == Layout::Grey {
            return self.window();
        }
        let channels: Vec<Expr> = (0..layout.channels())
            .map(|at| self.image.func.at(layout.arrange(x.into(), y.into(), Expr::from(at))))
            .collect();
        if self.draft.chance(40) {
            let grey = self.blend(channels);
            self.image.layout = Layout::Grey;
            return self.advance(grey, 1);
        }
        let ty = self.image.ty;
        let rows: Vec<Expr> = (0..layout.channels()).map(|_| self.blend(channels.clone()).cast_to(ty)).collect();
        self.advance(mux(c, rows), 3);
    }

    fn look_up(&mut self) {
        let level = Var::new("level");
        let count = self.draft.pick(&[256, 256, 4096]);
        let curve = self.draft.curve(level.cast::<f32>());
        let table = self.draft.func(&[level], curve.cast_to(self.image.ty));
        self.advance(table.at(self.image.level(&self.image.here(), count)), 4);
    }

    /// Transposes, mirrors or warps.
    fn move_around(&mut self) {
        let [x, y, _] = xyc();
        let value = match self.draft.random.u32(..3) {
            0 => {
                (self.image.width, self.image.height) = (self.image.height, self.image.width);
                self.image.at(y, x)
            }
            1 => self.image.at(self.image.width - 1 - x, y),
            _ => {
                let by = self.image.level(&self.image.here(), 8);
                self.blend(vec![self.image.at(x + &by, y - &by), self.image.at(x + &by + 1, y - by)])
            }
        };
        self.advance(value, 6);
    }

    /// Samples along slanted lines, from the nearest element or between two or four.
    fn turn(&mut self) {
        let [x, y, _] = xyc();
        let (sine, cosine) = self.draft.pick(&[0.05f32, 0.3, 0.8]).sin_cos();
        let across = x.cast::<f32>() * cosine + y.cast::<f32>() * sine - 50.0;
        let down = y.cast::<f32>() * cosine - x.cast::<f32>() * sine + 50.0;
        let tap = |dx: i32, dy: i32| {
            self.image.at(across.floor().cast::<i32>() + dx, down.floor().cast::<i32>() + dy).cast::<f32>()
        };
        let row = |dy: i32| tap(0, dy).lerp(tap(1, dy), across.fract());
        let value = self.draft.pick(&[tap(0, 0), row(0), row(0).lerp(row(1), down.fract())]);
        self.advance(value, 12);
    }

    fn resample(&mut self) {
        let [x, y, _] = xyc();
        let step = self.draft.pick(&[0.55f32, 0.85, 1.3, 1.7]);
        for is_across in [true, false] {
            let place = if is_across { x } else { y }.cast::<f32>() * step;
            let first = place.floor().cast::<i32>();
            let tap = |at: Expr| if is_across { self.image.at(at, y) } else { self.image.at(x, at) }.cast::<f32>();
            let value = tap(first.clone()).lerp(tap(&first + 1), &place - place.floor());
            let extent = if is_across { &mut self.image.width } else { &mut self.image.height };
            *extent = (*extent as f32 / step) as i32;
            self.advance(value, 4);
        }
    }

    fn scan(&mut self) -> Result<()> {
        let [x, y, c] = xyc();
        let is_across = self.draft.chance(40);
        self.advance(self.image.here().cast::<f32>(), 8);
        let Image { func, layout, width, height, .. } = self.image.clone();
        let [r] = RDom::new(&self.draft.name(), [(1, if is_across { width } else { height } - 1)]).vars();
        let site = |at: Expr| {
            if is_across { layout.arrange(at, y.into(), c.into()) } else { layout.arrange(x.into(), at, c.into()) }
        };
        func.update(
            site(Expr::from(&r)),
            func.at(site(&r - 1)).lerp(func.at(site(Expr::from(&r))), self.draft.coefficient()),
        )
    }

    /// Divides by the sum or the maximum of each row, of each column, or of all.
    fn normalise(&mut self) {
        let [x, y, c] = xyc();
        let Image { layout, width, height, .. } = self.image;
        let (by_row, by_column) = self.draft.pick(&[(true, false), (true, false), (false, true), (true, true)]);
        let domain = RDom::new(
            &self.draft.name(),
            [(0, if by_row { width } else { 1 }), (0, if by_column { height } else { 1 })],
        );
        let [rx, ry] = domain.vars();
        let term = self
            .image
            .at(if by_row { Expr::from(&rx) } else { x + &rx }, if by_column { Expr::from(&ry) } else { y + &ry })
            .cast::<f32>();
        let kept = [(x, !by_row), (y, !by_column), (c, layout != Layout::Grey)];
        let kept: Vec<Var> = kept.into_iter().filter(|(_, is_kept)| *is_kept).map(|(var, _)| var).collect();
        let value = if self.draft.chance(60) { domain.sum(term) } else { domain.maximum(term) };
        let summary = self.draft.func(&kept, value);
        self.advance(self.image.here().cast::<f32>() / (summary.at(kept) + 1.0), 4);
    }

    /// Replaces each value with how often its level occurs.
    fn count(&mut self) -> Result<()> {
        let Image { layout, width, height, .. } = self.image;
        let level = Var::new("level");
        let [rx, ry] = RDom::new(&self.draft.name(), [(0, width), (0, height)]).vars();
        let counts = self.draft.func(&[level], 0.into());
        let sample = self.image.func.at(layout.arrange(rx.into(), ry.into(), Expr::from(0)));
        counts.accumulate(self.image.level(&sample, 256), 1)?;
        self.advance(counts.at(self.image.level(&self.image.here(), 256)).cast::<f32>() * 1e-4, 8);
        Ok(())
    }

    /// Makes several versions of the image, filters each, and then sums them or picks one by the data.
    fn layers(&mut self) {
        let [x, y, c] = xyc();
        let k = Var::new("k");
        let count = self.draft.pick(&[4, 6, 9]);
        let layout = self.image.layout;
        let mut all = layout.arrange(x, y, c);
        all.push(k);
        let at = |func: &Func, x: Expr, y: Expr, k: Expr| func.at([layout.arrange(x, y, c.into()), vec![k]].concat());
        let here = self.image.here().cast::<f32>();
        let other = if self.draft.chance(50) {
            self.image.at(x + k % 3, y + k / 3).cast::<f32>()
        } else {
            k.cast::<f32>() * 0.1
        };
        let mut layer = self.draft.func(&all, (&here - &other) * (&here - other));
        let radius = self.draft.pick(&[1, 2]);
        for (dx, dy) in [(0, 1), (1, 0)] {
            let sum = total((-radius..=radius).map(|by| at(&layer, x + by * dx, y + by * dy, k.into())));
            layer = self.draft.func(&all, sum);
        }
        let value = if self.draft.chance(60) {
            let domain = RDom::new(&self.draft.name(), [(0, count)]);
            let [r] = domain.vars();
            domain.sum(self.draft.curve(at(&layer, x.into(), y.into(), r.into()))) * 0.1
        } else {
            let level = self.image.level(&self.image.here(), count - 1);
            at(&layer, x.into(), y.into(), level.clone()).lerp(at(&layer, x.into(), y.into(), level + 1), here.fract())
        };
        self.advance(value, count * (4 * radius + 6));
    }
}
