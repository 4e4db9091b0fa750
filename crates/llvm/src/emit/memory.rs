//! Addresses, loads and stores.

use kallitype_arith::Range;
use kallitype_ir::{Expr, Op, Stmt, Store, StoreMode, Symbol, Traits, Type, error};

use super::Emitter;
use super::builder::{Arm, RARELY, Span, Writes};
use super::emitter::Counter;
use super::host::in_bytes;
use super::unit::alias_tag;
use super::value::{Ty, Value};
use super::words::in_32_bits;
use crate::machine::Family;

/// How many terms of an offset are looked at one by one.
pub(super) const MOST_TERMS: usize = 16;
const NARROWEST_PIECE_BITS: u32 = 64;
const NON_TEMPORAL: &str = ", !nontemporal !{i32 1}";
/// The least alignment, in bytes, at which x86 can stream a vector.
const STREAMING_ALIGNMENT: u32 = 16;
/// How many bytes ahead of a streamed load its line is asked for.
const STREAMING_DISTANCE: i64 = 512;

/// How long a prefetched line stays, as LLVM numbers it.
enum Keep {
    Briefly = 0,
    InAllCaches = 3,
}

/// Where the lanes of an access are.
struct Place<'a> {
    buffer: &'a Symbol,
    /// The type in memory.
    ty: Ty,
    base: Value,
    /// The same, apart from a constant.
    origin: Origin,
    /// Absent if the lanes are consecutive.
    offsets: Option<Offsets>,
    align: u32,
    /// Metadata for the instruction.
    tags: String,
}

/// An address, and a constant number of elements after it.
struct Origin {
    address: Value,
    displacement: i64,
}

/// Each lane's distance from a base, in elements.
struct Offsets {
    lanes: Value,
    is_signed: bool,
    /// The type of those elements, which can be narrower than what each lane moves.
    unit: Ty,
}

impl Place<'_> {
    /// Only for consecutive lanes.
    fn span(&self) -> Span {
        let start = self.origin.displacement;
        Span { origin: self.origin.address.clone(), elements: start..start.saturating_add(self.ty.lanes.into()) }
    }
}

/// The operand of a cast that keeps every integer's value.
fn widened(expr: &Expr) -> Option<&Expr> {
    let (Op::Cast, [operand]) = expr.parts() else { return None };
    let from = operand.ty();
    (from.is_integer() && !from.is_bool() && Range::of_type(from).fits(expr.ty())).then_some(operand)
}

/// Splits an offset into scalar terms and what remains, if that is a vector.
pub(super) fn split_offset<'e>(offset: &'e Expr, scalars: &mut Vec<&'e Expr>, budget: &mut usize) -> Option<&'e Expr> {
    let is_broadcast = |expr: &Expr| *expr.op() == Op::Broadcast;
    match (offset.parts(), widened(offset)) {
        ((Op::Broadcast, [scalar]), _) => split_offset(scalar, scalars, budget),
        (_, Some(narrow)) if narrow.ty().is_index() || narrow.ty().is_vector() => split_offset(narrow, scalars, budget),
        ((Op::Add, [a, b]), _)
            if offset.ty().is_index() && *budget > 0 && (!a.ty().is_vector() || is_broadcast(a) || is_broadcast(b)) =>
        {
            *budget -= 1;
            split_offset(a, scalars, budget).or(split_offset(b, scalars, budget))
        }
        _ if offset.ty().is_vector() => Some(offset),
        _ => {
            scalars.push(offset);
            None
        }
    }
}

impl Emitter<'_> {
    pub(super) fn address_of(&mut self, buffer: &Symbol) -> Value {
        self.bound.get(buffer).cloned().unwrap_or_else(|| self.input(buffer, Type::HANDLE))
    }

    /// Adds the terms that change least often first, and the constant last, so that loops share row pointers and
    /// instructions get displacements.
    fn add_terms(&mut self, element: Ty, mut address: Value, terms: &[&Expr]) -> Origin {
        let mut constant = 0i64;
        let mut variables = Vec::new();
        for term in terms {
            let value = self.expr(term);
            let value = self.code.resize(&value, value.ty.bits.max(self.ty(Type::INDEX).bits), term.ty().is_signed());
            match value.as_int() {
                Some(known) => constant = constant.wrapping_add(known),
                None => variables.push((self.code.loop_depth(&value), value)),
            }
        }
        variables.sort_by_key(|(loop_depth, _)| *loop_depth);
        for (_, value) in variables {
            address = match self.counted_in_bytes(&value, i64::from(element.bits / 8)) {
                Some(bytes) => self.code.offset(Ty::I8, &address, &bytes),
                None => self.code.offset(element, &address, &value),
            };
        }
        Origin { address, displacement: constant }
    }

    fn place<'s>(&mut self, buffer: &'s Symbol, ty: Type, offset: &Expr, align: u16) -> Place<'s> {
        let stored = in_bytes(Self::lane_ty(ty));
        if ty.element() == Type::HANDLE && self.machine.pointer_bits == 32 {
            self.report(error!(Target, "{buffer} holds handles, which needs a 64-bit target; use uint64"));
        }
        let mut scalars = Vec::new();
        let offsets = match offset.parts() {
            // A GPU adds 32-bit terms more cheaply than it adds to an address.
            (Op::Add, [variable, constant]) if self.machine.is_gpu() && constant.is_const() => {
                scalars.extend([variable, constant]);
                None
            }
            _ if self.machine.is_gpu() && !offset.ty().is_vector() => {
                scalars.push(offset);
                None
            }
            _ => split_offset(offset, &mut scalars, &mut { MOST_TERMS }),
        };
        let base = self.address_of(buffer);
        let origin = self.add_terms(stored.element(), base, &scalars);
        let base = self.code.offset(stored.element(), &origin.address, &Value::int(Ty::I64, origin.displacement));
        let unit = stored.element();
        let offsets = match offsets {
            Some(offsets) => Some(Offsets { lanes: self.expr(offsets), is_signed: offsets.ty().is_signed(), unit }),
            None => {
                offset.ty().is_vector().then(|| Offsets { lanes: Value::zero(stored.ints(32)), is_signed: true, unit })
            }
        };
        let align = if offsets.is_some() { 0 } else { u32::from(align) }.max(ty.bytes() as u32);
        let sets = self.alias_sets.len();
        let mut tags = alias_tag(*self.alias_sets.entry(buffer.clone()).or_insert(sets));
        if self.code.read_only.contains(buffer) {
            tags += ", !invariant.load !{}";
        }
        Place { buffer, ty: stored, base, origin, offsets, align: 1 << align.trailing_zeros(), tags }
    }

    pub(super) fn element_address(&mut self, buffer: &Symbol, ty: Type, offset: &Expr) -> Value {
        self.place(buffer, ty, offset, 0).base
    }

    /// One lane of an access, as an access of its own.
    fn lane_place<'s>(&mut self, place: &Place<'s>, lane: &Value) -> Place<'s> {
        let offset = match &place.offsets {
            Some(Offsets { lanes: offsets, is_signed, .. }) => {
                let offset = match lane.as_int() {
                    Some(lane) => self.offset_lane(offsets, lane as u32),
                    None => self.code.pure(offsets.ty.element(), format!("extractelement {offsets}, {lane}")),
                };
                self.code.resize(&offset, 64, *is_signed)
            }
            None => lane.clone(),
        };
        let ty = place.ty.element();
        let unit = place.offsets.as_ref().map_or(ty, |offsets| offsets.unit);
        let base = self.code.offset(unit, &place.base, &offset);
        Place {
            ty,
            origin: Origin { address: base.clone(), displacement: 0 },
            base,
            offsets: None,
            align: unit.bits / 8,
            tags: place.tags.clone(),
            ..*place
        }
    }

    pub(super) fn load(&mut self, load: &Expr, buffer: &Symbol, align: u16) -> Value {
        let ty = load.ty();
        let args = load.args();
        let lanes = Self::lane_ty(ty);
        let mask = args.get(1).map(|mask| self.expr(mask));
        let value = if let Some(tile) = self.tiles.position(buffer) {
            let value = self.load_from_tile(tile, &args[0], lanes);
            mask.map_or(value.clone(), |mask| self.code.select(&mask, &value, &Value::zero(lanes)))
        } else if mask.is_none()
            && let Some(value) = self
                .gather_by_permutes(buffer, ty, &args[0])
                .or_else(|| self.gather_with_neighbours(load))
                .or_else(|| self.gather_in_32_bits(buffer, ty, &args[0]))
        {
            self.as_loaded(&value, ty)
        } else {
            let place = self.place(buffer, ty, &args[0], align);
            let value = match mask {
                Some(mask) => self.load_masked(&place, &mask),
                None => self.load_whole(&place),
            };
            self.as_loaded(&value, ty)
        };
        self.read_buffers.insert(buffer.clone());
        value
    }

    /// The value that bits from memory stand for. Any byte but zero is true, as it is in NumPy and C.
    fn as_loaded(&mut self, bits: &Value, ty: Type) -> Value {
        if ty.is_bool() {
            self.code.compare_int("ne", bits, 0)
        } else {
            self.code.convert("trunc", bits, Self::lane_ty(ty))
        }
    }

    /// A gather of what is in memory, with nothing clever about it.
    pub(super) fn plain_gather(&mut self, buffer: &Symbol, ty: Type, offset: &Expr) -> Value {
        let place = self.place(buffer, ty, offset, 0);
        self.load_whole(&place)
    }

    /// For each of `offsets` into a buffer of `element`, the `wide` value that starts there.
    pub(super) fn gather_as(&mut self, buffer: &Symbol, element: Type, offsets: &Expr, wide: Ty) -> Value {
        let place = self.place(buffer, element.with_lanes(offsets.ty().lanes), offsets, 0);
        self.load_whole(&Place { ty: wide.with_lanes(place.ty.lanes), ..place })
    }

    /// A load with a vector of offsets, in little code and much time.
    pub(super) fn gather_in_a_loop(&mut self, load: &Expr) -> Value {
        let (Op::Load { buffer, .. }, [offsets, mask @ ..]) = load.parts() else { unreachable!("it is a load") };
        let place = self.place(buffer, load.ty(), offsets, 0);
        let mask = mask.first().map_or(Value::int(place.ty.ints(1), 1), |mask| self.expr(mask));
        self.load_some(&place, &mask)
    }

    /// Arithmetic on 64-bit lanes is slow, and only a buffer of over two billion elements needs it.
    fn gather_in_32_bits(&mut self, buffer: &Symbol, ty: Type, offset: &Expr) -> Option<Value> {
        let varying = split_offset(offset, &mut Vec::new(), &mut { MOST_TERMS })?;
        let is_small = self.size_of(buffer).filter(|_| varying.ty().bits == 64)?.is_small;
        // An offset that never changes is best worked out once, outside the loop.
        let innermost = self.counters.last().map(|counter| counter.variable)?;
        if !varying.has(Traits::READ) && varying.newest() < innermost {
            return None;
        }
        let is_small = self.expr(&is_small);
        let narrow = self.expr(&in_32_bits(offset));
        let narrow = self.operand(narrow, Type::I32.with_lanes(ty.lanes));
        let place = self.place(buffer, ty, &narrow, 0);
        if is_small.as_int() == Some(-1) {
            return Some(self.load_whole(&place));
        }
        let quick = self.quiet_arm(|this| vec![this.load_whole(&place)]);
        let slow = self.reading_arm(|this| {
            let place = this.place(buffer, ty, offset, 0);
            vec![this.load_some(&place, &Value::int(place.ty.ints(1), 1))]
        });
        let is_large = self.code.with_int("xor", &is_small, 1);
        Some(self.code.branch(&is_large, RARELY, slow, quick).remove(0))
    }

    /// Cuts a dense access of three or so vectors into those. With AVX-512, LLVM would widen it to four under a mask,
    /// and build that mask bit by bit.
    fn pieces_of<'s>(&mut self, place: &Place<'s>) -> Option<Vec<Place<'s>>> {
        let lanes = 1 << place.ty.lanes.trailing_zeros();
        let is_ragged = lanes != place.ty.lanes && lanes * place.ty.bits >= NARROWEST_PIECE_BITS;
        if !is_ragged || place.offsets.is_some() || self.machine.int_bits < 512 || self.interleaves_whole {
            return None;
        }
        Some((0..place.ty.lanes).step_by(lanes as usize).map(|start| self.piece_of(place, start, lanes)).collect())
    }

    /// Cuts any other dense store that fills no whole number of registers at the last one that it does fill. LLVM 22 can
    /// take the lanes after that from the wrong place, as in a store of 35 words that were loaded five at a time.
    fn halves_of<'s>(&mut self, place: &Place<'s>) -> Option<Vec<Place<'s>>> {
        let lanes = place.ty.lanes;
        let first = 1 << lanes.ilog2();
        let is_wide = first < lanes && first * place.ty.bits >= self.machine.int_bits;
        let is_cut = is_wide && place.offsets.is_none() && !self.interleaves_whole && !self.machine.is_gpu();
        is_cut.then(|| vec![self.piece_of(place, 0, first), self.piece_of(place, first, lanes - first)])
    }

    fn piece_of<'s>(&mut self, place: &Place<'s>, start: u32, lanes: u32) -> Place<'s> {
        let start_bytes = (start * place.ty.bits / 8).max(1);
        Place {
            ty: place.ty.with_lanes(lanes),
            base: self.code.offset(place.ty.element(), &place.base, &Value::int(Ty::I64, start)),
            origin: Origin {
                address: place.origin.address.clone(),
                displacement: place.origin.displacement + i64::from(start),
            },
            offsets: None,
            align: if start == 0 { place.align } else { place.align.min(1 << start_bytes.trailing_zeros()) },
            tags: place.tags.clone(),
            ..*place
        }
    }

    /// Runs `emit` with accesses left whole if `shuffle` needs that. Without permutes, only LLVM's own pass for
    /// interleaved accesses shuffles channels well.
    pub(super) fn interleaving<T>(&mut self, shuffle: &Expr, emit: impl FnOnce(&mut Self) -> T) -> T {
        let needs_pass = matches!(shuffle.op(), Op::Shuffle(_))
            && u32::from(shuffle.ty().bits) < self.machine.narrowest_permuted_lane;
        let outer = std::mem::replace(&mut self.interleaves_whole, needs_pass);
        let result = emit(self);
        self.interleaves_whole = outer;
        result
    }

    fn load_whole(&mut self, place: &Place<'_>) -> Value {
        if let Some(pieces) = self.pieces_of(place) {
            let values: Vec<_> = pieces.iter().map(|piece| self.load_whole(piece)).collect();
            return self.code.concat(&values);
        }
        let Place { buffer, ty, base, align, tags, .. } = place;
        if place.offsets.is_none() {
            let hint = if self.streamed.contains(*buffer) { self.stream_load(base) } else { "" };
            let instruction = format!("load {ty}, {base}, align {align}{tags}{hint}");
            return self.code.read(*ty, buffer, Some(place.span()), &format!("{ty} {}", base.name), &instruction);
        }
        if self.gathers_at_once(place) {
            return self.load_masked(place, &Value::int(ty.ints(1), 1));
        }
        let load_lane = |lane| {
            let lane = self.lane_place(place, &Value::int(Ty::I32, lane));
            self.load_whole(&lane)
        };
        let lanes: Vec<_> = (0..ty.lanes).map(load_lane).collect();
        self.code.concat(&lanes)
    }

    /// Keeps what is read at `address` out of the outer caches. Returns the hint for the load itself.
    fn stream_load(&mut self, address: &Value) -> &'static str {
        if self.machine.family != Family::X86 {
            return NON_TEMPORAL;
        }
        // On ordinary memory, x86 heeds the hint only from a prefetch.
        let ahead = self.code.offset(Ty::I8, address, &Value::int(Ty::I32, STREAMING_DISTANCE));
        self.prefetch_line(&ahead, Keep::Briefly);
        ""
    }

    fn gathers_at_once(&self, place: &Place<'_>) -> bool {
        self.machine.gathers_quickly && place.ty.bits >= 32 && place.ty.lanes >= 8
    }

    /// The name of the LLVM intrinsic for a masked access, with its address and its mask, if it makes good code. It may
    /// have more lanes than `place`.
    fn masked_intrinsic(&mut self, place: &Place<'_>, mask: &Value, names: [&str; 2]) -> Option<(String, [Value; 2])> {
        let (name, mut address) = match &place.offsets {
            _ if place.ty.lanes == 1 || self.machine.is_gpu() => return None,
            None if place.ty.bits >= self.machine.narrowest_masked_lane => (names[0], place.base.clone()),
            Some(Offsets { lanes: offsets, is_signed, unit }) if self.gathers_at_once(place) => {
                let bits = if *is_signed || offsets.ty.bits < 32 { offsets.ty.bits.max(32) } else { 64 };
                let offsets = self.code.resize(offsets, bits, *is_signed);
                (names[1], self.code.offset(*unit, &place.base, &offsets))
            }
            _ => return None,
        };
        let mask = self.mask_of_whole_registers(mask, place.ty.bits);
        if address.ty.lanes > 1 {
            address = self.code.slice(&address, 0, mask.ty.lanes);
        }
        let ty = place.ty.with_lanes(mask.ty.lanes);
        Some((format!("@llvm.masked.{name}.{}.{}", ty.mangled(), address.ty.mangled()), [address, mask]))
    }

    fn load_masked(&mut self, place: &Place<'_>, mask: &Value) -> Value {
        let ty = place.ty;
        let zero = Value::zero(place.ty);
        if let Some((function, [address, mask])) = self.masked_intrinsic(place, mask, ["load", "gather"]) {
            let wide = ty.with_lanes(mask.ty.lanes);
            let args = [&address, &Value::int(Ty::I32, place.align), &mask, &Value::zero(wide)];
            let call = self.code.call(wide, &function, &args);
            let loaded = self.code.read(wide, place.buffer, None, &call, &call);
            return self.code.slice(&loaded, 0, ty.lanes);
        }
        let some = if ty.lanes == 1 {
            self.code.empty_arm(vec![zero.clone()])
        } else {
            self.quiet_arm(|this| vec![this.load_some(place, mask)])
        };
        let all = self.quiet_arm(|this| vec![this.load_whole(place)]);
        let all_active = self.code.reduce("and", mask);
        self.code.branch(&all_active, "", all, some).remove(0)
    }

    fn load_some(&mut self, place: &Place<'_>, mask: &Value) -> Value {
        let ty = place.ty;
        if self.machine.is_gpu() {
            let load_lane = |lane| {
                let active = self.code.lane(mask, lane);
                let lane = self.lane_place(place, &Value::int(Ty::I32, lane));
                self.load_masked(&lane, &active)
            };
            let lanes: Vec<_> = (0..ty.lanes).map(load_lane).collect();
            return self.code.concat(&lanes);
        }
        let copy = self.spill(&Value::zero(ty));
        self.each_active_lane(place, mask, &copy, |this, lane, slot| {
            let value = this.code.here(lane.ty, format!("load {}, {}, align {}", lane.ty, lane.base, lane.align));
            this.code.effect(format_args!("store {value}, {slot}, align 1"));
        });
        let value = self.code.here(ty, format!("load {ty}, {copy}, align 1"));
        self.end_stack_space(&copy);
        value
    }

    /// One side of a branch that emits no expression, and so leaves what is known of them alone.
    pub(super) fn quiet_arm(&mut self, emit: impl FnOnce(&mut Self) -> Vec<Value>) -> Arm {
        self.code.open();
        let values = emit(self);
        Arm { scope: self.code.close(), values }
    }

    /// A copy of `value` on the stack.
    fn spill(&mut self, value: &Value) -> Value {
        let copy = self.start_stack_space((value.ty.bits / 8 * value.ty.lanes).into(), 8);
        self.code.effect(format_args!("store {value}, {copy}, align 1"));
        copy
    }

    /// A loop, which is far less code than a branch for each lane. `copy` holds the vector that is moved, and
    /// `transfer` gets each active lane with its address in there.
    fn each_active_lane(
        &mut self,
        place: &Place<'_>,
        mask: &Value,
        copy: &Value,
        transfer: impl FnOnce(&mut Self, &Place<'_>, &Value),
    ) {
        let bytes = self.code.resize(mask, 8, true);
        let flags = self.spill(&bytes);
        self.code.open_loop(Writes::default());
        let lane = self.code.register(Ty::I64);
        let flag = self.code.offset(Ty::I8, &flags, &lane);
        let flag = self.code.here(Ty::I8, format!("load i8, {flag}"));
        let active = self.code.compare_int("ne", &flag, 0);
        let work = self.quiet_arm(|this| {
            let lane_place = this.lane_place(place, &lane);
            let slot = this.code.offset(place.ty.element(), copy, &lane);
            transfer(this, &lane_place, &slot);
            Vec::new()
        });
        let skip = self.code.empty_arm(Vec::new());
        self.code.branch(&active, "", work, skip);
        self.count_and_close(
            Counter::new(lane, 0, false, self.machine),
            &Value::zero(Ty::I64),
            &Value::int(Ty::I64, place.ty.lanes),
            Vec::new(),
        );
        self.end_stack_space(&flags);
    }

    pub(super) fn store(&mut self, store: &Store) {
        let Store { buffer, index, value: expr, mask, align, mode, streamed } = store;
        let [offset] = &index[..] else { return self.report_unexpected("a store with coordinates") };
        self.streamed.extend(streamed.iter().filter(|each| *each != buffer).cloned());
        self.unsurveyed_value = Some(expr.clone());
        let value = self.expr(expr);
        self.unsurveyed_value = None;
        self.gathers.clear();
        self.streamed.clear();
        let value = self.fit(&value, Self::lane_ty(expr.ty()));
        let mask = mask.as_ref().map(|mask| self.expr(mask));
        if let Some(tile) = self.tiles.position(buffer) {
            self.store_to_tile(tile, offset, &value, mask.as_ref());
        } else {
            let place = self.place(buffer, expr.ty(), offset, *align);
            let stored = self.code.convert("zext", &value, place.ty);
            match (mode, mask) {
                (StoreMode::Plain, None) if streamed.contains(buffer) && place.offsets.is_none() => {
                    self.store_streaming(&place, &stored);
                }
                (StoreMode::Plain, None) => self.interleaving(expr, |this| this.store_whole(&place, &stored)),
                (StoreMode::Plain, Some(mask)) => self.store_masked(&place, &stored, &mask),
                (StoreMode::Atomic(combiner), mask) if !expr.ty().is_vector() => {
                    let update = self.arm(|this| {
                        this.atomic(*combiner, expr.ty(), &place.base, &stored);
                        Vec::new()
                    });
                    let skip = self.code.empty_arm(Vec::new());
                    self.code.branch(&mask.unwrap_or(Value::int(Ty::BOOL, 1)), "", update, skip);
                    self.code.wrote(buffer);
                }
                _ => self.report_unexpected(format_args!("a store of mode {mode:?}")),
            }
        }
        if self.read_buffers.contains(buffer) {
            self.forget_reads();
        }
    }

    fn store_whole(&mut self, place: &Place<'_>, value: &Value) {
        if let Some(pieces) = self.pieces_of(place).or_else(|| self.halves_of(place)) {
            let mut start = 0;
            for piece in &pieces {
                let part = self.code.slice(value, start, piece.ty.lanes);
                self.store_whole(piece, &part);
                start += piece.ty.lanes;
            }
            return;
        }
        let Place { buffer, ty, base, align, tags, .. } = place;
        if place.offsets.is_none() && self.watched.contains(*buffer) {
            self.code.effect(format_args!("store volatile {value}, {base}, align {align}{tags}"));
            return self.code.wrote(buffer);
        }
        if place.offsets.is_none() && self.held_buffers.contains(*buffer) {
            return self.code.hold_store(format!("store {value}, {base}, align {align}{tags}"));
        }
        if place.offsets.is_none() {
            self.accumulates_in_memory |= self.code.is_invariant(base);
            let instruction = format_args!("store {value}, {base}, align {align}{tags}");
            return self.code.write(buffer, place.span(), &format!("{ty} {}", base.name), value, instruction);
        }
        for lane in 0..ty.lanes {
            let scalar = self.code.lane(value, lane);
            let lane = self.lane_place(place, &Value::int(Ty::I32, lane));
            self.store_whole(&lane, &scalar);
        }
    }

    /// x86 streams only aligned vectors, so there the address decides how wide the pieces are, or that there are none.
    fn store_streaming(&mut self, place: &Place<'_>, value: &Value) {
        self.code.release_stores();
        let Place { buffer, ty, base, align, tags, .. } = place;
        let bytes = ty.bits / 8 * ty.lanes;
        let store = |this: &mut Self, align: u32, hint: &str| {
            this.code.effect(format_args!("store {value}, {base}, align {align}{tags}{hint}"));
            Vec::new()
        };
        let widest = (1 << bytes.trailing_zeros()).min(self.machine.float_bits / 8);
        if self.machine.family != Family::X86 || widest < STREAMING_ALIGNMENT || *align >= widest {
            store(self, *align, NON_TEMPORAL);
            return self.code.wrote(buffer);
        }
        let address = self.address_bits(base);
        let [is_aligned, is_partly_aligned] = [widest, STREAMING_ALIGNMENT].map(|multiple| {
            let excess = self.code.with_int("and", &address, multiple - 1);
            self.code.compare_int("eq", &excess, 0)
        });
        let whole = self.quiet_arm(|this| store(this, widest, NON_TEMPORAL));
        let otherwise = self.quiet_arm(|this| {
            let in_pieces = this.quiet_arm(|this| store(this, STREAMING_ALIGNMENT, NON_TEMPORAL));
            let cached = this.quiet_arm(|this| store(this, *align, ""));
            this.code.branch(&is_partly_aligned, "", in_pieces, cached)
        });
        self.code.branch(&is_aligned, "", whole, otherwise);
        self.code.wrote(buffer);
    }

    /// On x86, other threads are sure to see streamed stores only after a fence. `stmt` has just ended.
    pub(super) fn fence_streams(&mut self, stmt: &Stmt) {
        let is_streamed =
            &mut |stmt: &Stmt| matches!(stmt, Stmt::Store(store) if store.streamed.contains(&store.buffer));
        if self.machine.family == Family::X86 && Stmt::any(std::slice::from_ref(stmt), is_streamed) {
            let call = self.code.call(Ty::VOID, "@llvm.x86.sse.sfence", &[]);
            self.code.here(Ty::VOID, call);
        }
    }

    fn store_masked(&mut self, place: &Place<'_>, value: &Value, mask: &Value) {
        if let Some((function, [address, mask])) = self.masked_intrinsic(place, mask, ["store", "scatter"]) {
            let value = self.code.slice(value, 0, mask.ty.lanes);
            let call =
                self.code.call(Ty::VOID, &function, &[&value, &address, &Value::int(Ty::I32, place.align), &mask]);
            self.code.here(Ty::VOID, call);
            return self.code.wrote(place.buffer);
        }
        let some = self.quiet_arm(|this| {
            if place.ty.lanes > 1 {
                this.store_some(place, value, mask);
            }
            Vec::new()
        });
        let all = self.quiet_arm(|this| {
            this.store_whole(place, value);
            Vec::new()
        });
        let all_active = self.code.reduce("and", mask);
        self.code.branch(&all_active, "", all, some);
    }

    fn store_some(&mut self, place: &Place<'_>, value: &Value, mask: &Value) {
        if self.machine.is_gpu() {
            for lane in 0..place.ty.lanes {
                let scalar = self.code.lane(value, lane);
                let active = self.code.lane(mask, lane);
                let lane = self.lane_place(place, &Value::int(Ty::I32, lane));
                self.store_masked(&lane, &scalar, &active);
            }
            return;
        }
        let copy = self.spill(value);
        self.each_active_lane(place, mask, &copy, |this, lane, slot| {
            let scalar = this.code.here(lane.ty, format!("load {}, {slot}, align 1", lane.ty));
            this.code.effect(format_args!("store {scalar}, {}, align {}", lane.base, lane.align));
        });
        self.end_stack_space(&copy);
    }

    /// A GPU hides latency with other threads, so there the hint is dropped.
    pub(super) fn prefetch(&mut self, buffer: &Symbol, ty: Type, offset: &Expr) {
        if self.machine.is_gpu() || self.tiles.position(buffer).is_some() {
            return;
        }
        let place = self.place(buffer, ty.with_lanes(offset.ty().lanes), offset, 0);
        for lane in 0..place.ty.lanes {
            let address = self.lane_place(&place, &Value::int(Ty::I32, lane)).base;
            self.prefetch_line(&address, Keep::InAllCaches);
        }
    }

    fn prefetch_line(&mut self, address: &Value, keep: Keep) {
        let [read, locality, data] = [0, keep as i32, 1].map(|argument| Value::int(Ty::I32, argument));
        let call = self.code.call(Ty::VOID, "@llvm.prefetch.p0", &[address, &read, &locality, &data]);
        self.code.here(Ty::VOID, call);
    }
}
