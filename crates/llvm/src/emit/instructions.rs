//! Short ways to write LLVM's instructions without effects.

use super::builder::Builder;
use super::value::{Kind, Ty, Value, list};

/// A lane of one of several vectors.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pick {
    pub source: usize,
    pub lane: u32,
}

impl Pick {
    /// Every lane of the sources, laid end to end.
    pub fn all(sources: &[Value]) -> Vec<Self> {
        let mut picks = Vec::new();
        for (source, value) in sources.iter().enumerate() {
            picks.extend((0..value.ty.lanes).map(|lane| Self { source, lane }));
        }
        picks
    }
}

impl Builder {
    /// `operation` may carry flags, as in `add nsw`.
    pub fn binary(&mut self, operation: &str, a: &Value, b: &Value) -> Value {
        self.pure(a.ty, format!("{operation} {a}, {}", b.name))
    }

    pub fn with_int(&mut self, operation: &str, a: &Value, b: impl Into<i128>) -> Value {
        self.binary(operation, a, &Value::int(a.ty, b))
    }

    pub fn compare(&mut self, predicate: &str, a: &Value, b: &Value) -> Value {
        let kind = if a.ty.kind == Kind::Float { "fcmp" } else { "icmp" };
        self.pure(a.ty.ints(1), format!("{kind} {predicate} {a}, {}", b.name))
    }

    pub fn compare_int(&mut self, predicate: &str, a: &Value, b: impl Into<i128>) -> Value {
        self.compare(predicate, a, &Value::int(a.ty, b))
    }

    pub fn select(&mut self, condition: &Value, a: &Value, b: &Value) -> Value {
        self.pure(a.ty, format!("select {condition}, {a}, {b}"))
    }

    pub fn negate(&mut self, a: &Value) -> Value {
        self.binary("sub", &Value::zero(a.ty), a)
    }

    pub fn convert(&mut self, operation: &str, a: &Value, ty: Ty) -> Value {
        if a.ty == ty { a.clone() } else { self.pure(ty, format!("{operation} {a} to {ty}")) }
    }

    /// Extends or truncates integers.
    pub fn resize(&mut self, a: &Value, bits: u32, signed: bool) -> Value {
        let extend = if signed { "sext" } else { "zext" };
        self.convert(if bits < a.ty.bits { "trunc" } else { extend }, a, a.ty.ints(bits))
    }

    /// Calls `llvm.<name>`, which has one signature.
    pub fn intrinsic(&mut self, ty: Ty, name: &str, args: &[&Value]) -> Value {
        let call = self.call(ty, &format!("@llvm.{name}"), args);
        self.pure(ty, call)
    }

    /// Calls `llvm.<name>` for the type of the first argument, which is also that of the result.
    pub fn overloaded(&mut self, name: &str, args: &[&Value]) -> Value {
        self.intrinsic(args[0].ty, &format!("{name}.{}", args[0].ty.mangled()), args)
    }

    /// `pointer`, moved on by `index` values of type `element`.
    pub fn offset(&mut self, element: Ty, pointer: &Value, index: &Value) -> Value {
        if index.as_int() == Some(0) {
            return pointer.clone();
        }
        self.pure(pointer.ty.with_lanes(index.ty.lanes), format!("getelementptr {element}, {pointer}, {index}"))
    }

    /// `a` in each of `lanes` lanes, unless it is a vector already.
    pub fn splat(&mut self, a: &Value, lanes: u32) -> Value {
        if a.ty.lanes == lanes {
            return a.clone();
        }
        if a.is_constant() {
            return a.clone().repeated(lanes);
        }
        let ty = a.ty.with_lanes(lanes);
        let first = self.insert(&Value::poison(ty), a, 0);
        self.pure(ty, format!("shufflevector {first}, {ty} poison, {}", Value::zero(ty.ints(32))))
    }

    pub fn lane(&mut self, a: &Value, lane: u32) -> Value {
        if a.ty.lanes == 1 { a.clone() } else { self.pure(a.ty.element(), format!("extractelement {a}, i32 {lane}")) }
    }

    fn insert(&mut self, vector: &Value, scalar: &Value, lane: u32) -> Value {
        self.pure(vector.ty, format!("insertelement {vector}, {scalar}, i32 {lane}"))
    }

    /// A vector of the scalars that `lane` gives.
    pub fn by_lane(&mut self, lanes: u32, mut lane: impl FnMut(&mut Self, u32) -> Value) -> Value {
        let first = lane(self, 0);
        if lanes == 1 {
            return first;
        }
        let mut vector = self.insert(&Value::poison(first.ty.with_lanes(lanes)), &first, 0);
        for index in 1..lanes {
            let scalar = lane(self, index);
            vector = self.insert(&vector, &scalar, index);
        }
        vector
    }

    /// Applies `scalar` to each lane of `args`.
    pub fn lanewise(&mut self, args: &[&Value], mut scalar: impl FnMut(&mut Self, &[&Value]) -> Value) -> Value {
        self.by_lane(args[0].ty.lanes, |builder, index| {
            let lanes: Vec<_> = args.iter().map(|arg| builder.lane(arg, index)).collect();
            scalar(builder, &lanes.iter().collect::<Vec<_>>())
        })
    }

    /// Lanes of `a`, then `b`, which have one type. A lane that is `None` is poison.
    fn shuffle_two(&mut self, a: &Value, b: &Value, lanes: impl Iterator<Item = Option<u32>>) -> Value {
        let lanes: Vec<_> = lanes.collect();
        if lanes.len() == a.ty.lanes as usize && lanes.iter().zip(0..).all(|(&lane, index)| lane == Some(index)) {
            return a.clone();
        }
        let ty = a.ty.with_lanes(lanes.len() as u32);
        let mask = list(lanes.iter().map(|lane| lane.map_or("i32 poison".into(), |lane| format!("i32 {lane}"))));
        self.pure(ty, format!("shufflevector {a}, {b}, {} <{mask}>", ty.ints(32)))
    }

    /// `lanes` lanes of `a` from `start` on. Those past its end are poison.
    pub fn slice(&mut self, a: &Value, start: u32, lanes: u32) -> Value {
        match (a.ty.lanes, lanes) {
            (_, 1) => self.lane(a, start),
            (1, _) => self.insert(&Value::poison(a.ty.with_lanes(lanes)), a, 0),
            (have, _) => {
                self.shuffle_two(a, &Value::poison(a.ty), (start..start + lanes).map(|at| (at < have).then_some(at)))
            }
        }
    }

    pub fn concat(&mut self, parts: &[Value]) -> Value {
        if let [only] = parts {
            return only.clone();
        }
        self.shuffle(parts, &Pick::all(parts))
    }

    /// Picks lanes of `sources`, which may be scalars or vectors of any lengths.
    pub fn shuffle(&mut self, sources: &[Value], picks: &[Pick]) -> Value {
        let mut used: Vec<_> = picks.iter().map(|pick| pick.source).collect();
        used.sort_unstable();
        used.dedup();
        if picks.len() == 1 || used.iter().all(|&source| sources[source].ty.lanes == 1) {
            return self.by_lane(picks.len() as u32, |builder, index| {
                let Pick { source, lane } = picks[index as usize];
                builder.lane(&sources[source], lane)
            });
        }
        if let [only] = used[..] {
            let source = &sources[only];
            return self.shuffle_two(source, &Value::poison(source.ty), picks.iter().map(|pick| Some(pick.lane)));
        }
        // One shuffle of two concatenations is the form in which LLVM recognises an interleaving.
        let (left, right) = used.split_at(used.len().next_power_of_two() / 2);
        let halves = [left, right].map(|half| half.iter().map(|&source| sources[source].clone()).collect::<Vec<_>>());
        let halves = halves.map(|half| self.concat(&half));
        let width = halves[0].ty.lanes.max(halves[1].ty.lanes);
        let [a, b] = halves.map(|half| self.slice(&half, 0, width));
        let mut starts = vec![0; sources.len()];
        for (half, mut start) in [(left, 0), (right, width)] {
            for &source in half {
                starts[source] = start;
                start += sources[source].ty.lanes;
            }
        }
        self.shuffle_two(&a, &b, picks.iter().map(|pick| Some(starts[pick.source] + pick.lane)))
    }

    /// Applies `piece` to `lanes` lanes of `args` at a time, for an instruction of one fixed width.
    pub fn piecewise(
        &mut self,
        lanes: u32,
        args: &[&Value],
        mut piece: impl FnMut(&mut Self, &[&Value]) -> Value,
    ) -> Value {
        let total = args[0].ty.lanes;
        let mut pieces = Vec::new();
        for start in (0..total).step_by(lanes as usize) {
            let slices: Vec<_> = args.iter().map(|arg| self.slice(arg, start, lanes)).collect();
            pieces.push(piece(self, &slices.iter().collect::<Vec<_>>()));
        }
        let wanted = total * pieces[0].ty.lanes / lanes;
        let whole = self.concat(&pieces);
        self.slice(&whole, 0, wanted)
    }

    /// Whether `mask` holds in any lane (`or`) or in all (`and`), or another reduction of integers.
    pub fn reduce(&mut self, operation: &str, a: &Value) -> Value {
        if a.ty.lanes == 1 {
            return a.clone();
        }
        self.intrinsic(a.ty.element(), &format!("vector.reduce.{operation}.{}", a.ty.mangled()), &[a])
    }
}
