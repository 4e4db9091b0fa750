//! Expressions: remembers what has been emitted, and handles the operations that only move bits.

use kallitype_ir::{Code, Combiner, Expr, Op, Traits, Type, WordGather, deep, error};

use super::Emitter;
use super::instructions::Pick;
use super::value::{Kind, Ty, Value, global, list};

impl Emitter<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Value {
        match expr.op() {
            Op::Const(bits) => {
                let constant = self.constant(expr.ty(), self.ty(expr.ty()), *bits);
                return if expr.ty().is_float() { self.unpooled(constant) } else { constant };
            }
            Op::Var(symbol) => return self.bound.get(symbol).cloned().unwrap_or_else(|| self.input(symbol, expr.ty())),
            _ => {}
        }
        let reads = expr.has(Traits::READ);
        if let Some(value) = (if reads { &self.reads } else { &self.values }).get(expr) {
            return value.clone();
        }
        let value = deep(|| self.operation(expr));
        let value = self.fit(&value, self.ty(expr.ty()));
        if reads {
            self.reads.insert(expr.clone(), value.clone());
        } else {
            self.values.insert(expr.clone(), value.clone());
            self.emitted.push(expr.clone());
        }
        value
    }

    /// The value of `expr`, as a scalar if it is the same in every lane.
    pub(super) fn uniform_or_vector(&mut self, expr: &Expr) -> Value {
        match expr.parts() {
            (Op::Broadcast, [scalar]) => self.as_lanes(scalar),
            _ => self.expr(expr),
        }
    }

    /// The value of `expr`, at the width that it would have in a vector.
    fn as_lanes(&mut self, expr: &Expr) -> Value {
        let value = self.expr(expr);
        self.fit(&value, Self::lane_ty(expr.ty()))
    }

    fn constant(&self, ty: Type, held: Ty, bits: u64) -> Value {
        match (ty.code, held.kind) {
            (Code::Handle, _) => Value::new(held, format!("inttoptr (i64 {} to ptr)", bits as i64)),
            (_, Kind::Float) => Value::float(held, f64::from_bits(bits)),
            _ => Value::int(held, kallitype_ir::Value::from_const(ty.element(), bits).to_slot()),
        }
    }

    fn operation(&mut self, expr: &Expr) -> Value {
        let ty = expr.ty();
        match expr.parts() {
            (Op::Load { buffer, align }, [_, ..]) => self.load(expr, buffer, *align),
            (Op::Broadcast, [scalar]) => {
                let scalar = self.as_lanes(scalar);
                let scalar = if ty.is_index() { scalar } else { self.unpooled(scalar) };
                self.code.splat(&scalar, ty.lanes.into())
            }
            (Op::Lanes(lanes), _) => {
                let element = Self::lane_ty(ty.element());
                Value::vector(&lanes.iter().map(|&bits| self.constant(ty, element, bits)).collect::<Vec<_>>())
            }
            (Op::Shuffle(lanes), [offsets])
                if ty.is_integer()
                    && let [lane] = lanes[..] =>
            {
                let offsets = self.as_lanes(offsets);
                self.offset_lane(&offsets, lane)
            }
            (Op::Shuffle(lanes), args) => self.interleaving(expr, |this| this.shuffle(lanes, args)),
            (Op::Reduce(combiner), [vector]) => self.reduce(*combiner, vector),
            (Op::Dot, [sum, a, b]) => self.dot(sum, [a, b]).unwrap_or_else(|| self.expanded(expr)),
            (Op::InThread, [value, thread]) if self.machine.is_gpu() => self.in_thread(value, thread),
            (Op::Select, [condition, a, b]) => {
                let condition = self.uniform_or_vector(condition);
                let a = self.expr(a);
                let b = self.expr(b);
                self.code.select(&condition, &a, &b)
            }
            (Op::Reinterpret, _)
                if let Some(words) = WordGather::of(expr).and_then(|gather| self.gather_words(expr, &gather)) =>
            {
                words
            }
            (Op::Reinterpret, [operand]) => {
                let value = self.as_lanes(operand);
                let to = Self::lane_ty(ty);
                let value = if operand.ty().code == Code::Handle { self.address_bits(&value) } else { value };
                let value =
                    self.code.convert("bitcast", &value, if ty.code == Code::Handle { to.ints(64) } else { to });
                self.code.convert("inttoptr", &value, to)
            }
            (Op::Cast, [operand]) => self.cast(operand, ty),
            (Op::Extern(function), args) => self.call_extern(&function.name, ty, args),
            (Op::Mux, _) => self.expanded(expr),
            (Op::Fixed(_), [first, ..]) => self.fixed(expr, first),
            (_, [first, ..]) if first.ty().is_float() => self.float_operation(expr),
            _ => self.integer_operation(expr),
        }
    }

    pub(super) fn address_bits(&mut self, address: &Value) -> Value {
        self.code.convert("ptrtoint", address, address.ty.ints(64))
    }

    /// Emits an operation in terms of simpler ones.
    pub(super) fn expanded(&mut self, expr: &Expr) -> Value {
        match expr.expand() {
            Some(simpler) => self.expr(&simpler),
            None => self.unexpected(self.ty(expr.ty()), format_args!("{:?} on {}", expr.op(), expr.ty())),
        }
    }

    fn shuffle(&mut self, lanes: &[u32], args: &[Expr]) -> Value {
        let sources: Vec<_> = args.iter().map(|arg| self.as_lanes(arg)).collect();
        let places = Pick::all(&sources);
        let picks: Vec<_> = lanes.iter().map(|&lane| places[lane as usize]).collect();
        self.shuffle_by_registers(&sources, &picks).unwrap_or_else(|| self.code.shuffle(&sources, &picks))
    }

    fn reduce(&mut self, combiner: Combiner, vector: &Expr) -> Value {
        let ty = vector.ty();
        if ty.is_integer() {
            let operation = match (combiner, ty.is_signed()) {
                (Combiner::Add, _) => "add",
                (Combiner::Mul, _) => "mul",
                (Combiner::Min | Combiner::Minimum, true) => "smin",
                (Combiner::Min | Combiner::Minimum, false) => "umin",
                (Combiner::Max | Combiner::Maximum, true) => "smax",
                (Combiner::Max | Combiner::Maximum, false) => "umax",
                (Combiner::And, _) => "and",
                (Combiner::Or, _) => "or",
                (Combiner::Xor, _) => "xor",
            };
            let value = self.expr(vector);
            return self.code.reduce(operation, &value);
        }
        let part = |whole: &Expr, start: u16, lanes: u16| {
            let picks = (start..start + lanes).map(u32::from).collect();
            Expr::new(ty.with_lanes(lanes), Op::Shuffle(picks), [whole.clone()])
        };
        let mut rest = vector.clone();
        let mut odd_lanes = Vec::new();
        while rest.ty().is_vector() {
            let lanes = rest.ty().lanes;
            let half = rest.ty().lanes / 2;
            if lanes % 2 == 1 {
                odd_lanes.push(part(&rest, lanes - 1, 1));
            }
            rest = Expr::binary(combiner.op(), &part(&rest, 0, half), &part(&rest, half, half));
        }
        for lane in &odd_lanes {
            rest = Expr::binary(combiner.op(), &rest, lane);
        }
        self.expr(&rest)
    }

    pub(super) fn call_extern(&mut self, name: &str, ty: Type, args: &[Expr]) -> Value {
        let held = Self::lane_ty(ty);
        if self.machine.is_gpu() {
            return self.fail(held, error!(Schedule, "the C function `{name}` cannot be called in a GPU kernel"));
        }
        if name.is_empty()
            || name.contains('\0')
            || ["llvm.", "kallitype_", "kt_"].iter().any(|prefix| name.starts_with(prefix))
        {
            return self.fail(held, error!(Algorithm, "{name:?} cannot be the name of a C function"));
        }
        // C passes 16-bit floats in float registers, and narrow integers extended.
        let passed =
            |ty: Type| if ty.is_float() { Ty::I32.floats(ty.bits.into()) } else { Self::lane_ty(ty.element()) };
        let machine = self.machine;
        let extension = |ty: Type| if ty.is_integer() { machine.extension(ty.bits.into(), ty.is_signed()) } else { "" };
        let values: Vec<_> = args.iter().map(|arg| self.as_lanes(arg)).collect();
        let function = global(name);
        let types = list(args.iter().map(|arg| passed(arg.ty())));
        self.code.declarations.insert(format!("declare {} {function}({types})", passed(ty)));
        self.code.by_lane(held.lanes, |code, lane| {
            let pass = |(value, arg): (&Value, &Expr)| {
                let value = code.lane(value, lane);
                let value = code.convert("bitcast", &value, passed(arg.ty()));
                format!("{} {}{}", value.ty, extension(arg.ty()), value.name)
            };
            let operands = list(values.iter().zip(args).map(pass));
            let result =
                code.here(passed(ty), format!("call {} {function}({operands}) nounwind memory(none)", passed(ty)));
            code.convert("bitcast", &result, held.element())
        })
    }
}
