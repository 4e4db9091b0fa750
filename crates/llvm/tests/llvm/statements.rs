//! Control flow, memory and the calls into the context.

use kallitype_ir::*;

use crate::harness::{Array, *};

fn counting(ty: Type, len: i64) -> Array {
    Array::of_ints(ty, 0..len)
}

fn masked(stmt: Stmt, mask: &Expr) -> Stmt {
    let Stmt::Store(store) = stmt else { unreachable!() };
    Stmt::Store(Store { mask: Some(mask.clone()), ..store })
}

#[test]
fn masked_and_scattered_accesses() {
    for target in targets() {
        for (ty, lanes) in [(Type::U8, 16), (Type::I16, 5), (Type::F32, 8), (Type::F64, 8), (Type::I32, 1)] {
            let width = i64::from(lanes);
            for active in [0, 1, width - 1, width] {
                let mut input = Array::of_ints(ty, 1..=40);
                let mut flags = Array::of_ints(Type::BOOL, (0..width).map(|i| (i < active).into()));
                // Lanes that are off point far outside.
                let places: Vec<_> = (0..width).map(|i| if i < active { (i * 7 + 3) % 11 } else { 1 << 30 }).collect();
                let mut offsets = Array::of_ints(Type::I32, places.clone());
                let mut output = Array::zeros(ty, 80);
                let mask = flags.load(&at(0), lanes);
                let indices = offsets.load(&at(0), lanes).cast(Type::INDEX);
                let read = |offset: &Expr| load(&input.symbol, ty.with_lanes(lanes), [offset.clone(), mask.clone()]);
                let body = vec![
                    output.store(&at(0), read(&at(2))),
                    output.store(&at(20), read(&indices)),
                    masked(output.store(&at(40), input.load(&at(0), lanes)), &mask),
                    masked(output.store(&with(Op::Add, &indices, 60), input.load(&at(0), lanes)), &mask),
                ];
                run(&target, &mut [&mut input, &mut flags, &mut offsets, &mut output], body);
                let mut expected = vec![0; 80];
                for (lane, &place) in places.iter().enumerate().take(active as usize) {
                    let value = lane as i64 + 1;
                    expected[lane] = value + 2;
                    expected[20 + lane] = place + 1;
                    expected[40 + lane] = value;
                    expected[60 + place as usize] = value;
                }
                assert_eq!(output.ints(), expected, "{ty} x {lanes}, {active} active, on {target}");
            }
        }
    }
}

#[test]
fn gathers_take_offsets_of_any_form() {
    let mut table = counting(Type::I32, 300);
    let mut keys = Array::of_ints(Type::U8, [255, 0, 128, 7]);
    let mut output = Array::zeros(Type::I32, 16);
    let narrow = keys.load(&at(0), 4);
    let base = keys.load(&at(3), 1).cast(Type::INDEX);
    let offsets = [
        narrow.cast(Type::INDEX),
        add(&base.cast(Type::OFFSET).broadcast(4), &narrow.cast(Type::INDEX).cast(Type::OFFSET)),
        add(&lanes_of(Type::INDEX, &[-7, -1, 0, 2]), &base.broadcast(4)),
        base.broadcast(4),
    ];
    let body =
        (0..).step_by(4).zip(offsets).map(|(start, offset)| output.store(&at(start), table.load(&offset, 4))).collect();
    run(&Target::host(), &mut [&mut table, &mut keys, &mut output], body);
    assert_eq!(output.ints(), [255, 0, 128, 7, 262, 7, 135, 14, 0, 6, 7, 9, 7, 7, 7, 7]);
}

#[test]
fn gathers_from_small_tables() {
    for (ty, lanes) in
        [Type::U8, Type::I16, Type::U16, Type::I32].into_iter().flat_map(|ty| [2, 4, 8, 32].map(|lanes| (ty, lanes)))
    {
        let table = Array::of_ints(Type::I32, 100..132);
        let keys = Array::of_ints(ty, (0..32).map(|i| i * 37 - 90));
        let found = map(&Target::host(), lanes, &[table.clone(), keys.clone()], |operands| {
            let offset = with(Op::Mod, &operands[1], 4).cast(Type::INDEX);
            let last = Expr::new(Type::INDEX, Op::Shuffle([u32::from(lanes) - 1].into()), [offset.clone()]);
            vec![table.load(&offset, lanes), table.load(&last, 1).broadcast(lanes)]
        });
        let expected: Vec<_> = keys.ints().iter().map(|key| 100 + key.rem_euclid(4)).collect();
        let of_last: Vec<_> = (0..32).map(|i| expected[i | (usize::from(lanes) - 1)]).collect();
        assert_eq!((found[0].ints(), found[1].ints()), (expected, of_last), "{ty} x {lanes}");
    }
}

#[test]
fn gathers_reach_across_buffers_of_any_size() {
    let table = counting(Type::U8, 0);
    let mut rows = counting(Type::I32, 4);
    let mut output = Array::zeros(Type::U8, 4);
    let [min, extent, stride] = ["min", "extent", "stride"].map(Symbol::unique);
    let body = serial(at(1), |i| {
        let row = with(Op::Min, &rows.load(i, 4), 1).cast(Type::OFFSET);
        let offset =
            add(&mul(&row, &Expr::var(Type::OFFSET, &stride).broadcast(4)), &rows.load(i, 4).cast(Type::OFFSET));
        vec![output.store(i, table.load(&offset, 4))]
    });
    let mut module = module(&Target::host(), [&table, &rows, &output], vec![body]);
    module.buffers[0].dims[0] = Dimension { min, extent, stride };
    let code = kallitype_llvm::compile_host(&module).unwrap();
    // Only the pages that are written take memory.
    let mut memory = vec![0u8; (1 << 31) + 8];
    let far = memory.len() - 8;
    for (base, stride) in [(0, 4), (0, far as i64), (far, -(far as i64))] {
        for x in 0..4 {
            memory[(base as i64 + x.min(1) * stride + x) as usize] = (stride + x + 9) as u8;
        }
        let table_slots = [memory.as_ptr().wrapping_add(base) as u64, 0, 2, stride as u64];
        let slots = [table_slots, rows.slots(), output.slots()].concat();
        // SAFETY: the code uses no context, and stays inside the three arrays.
        assert_eq!(unsafe { code.entry()(std::ptr::null_mut(), slots.as_ptr()) }, 0);
        assert_eq!(output.ints(), (0..4).map(|x| i64::from((stride + x + 9) as u8)).collect::<Vec<_>>());
    }
}

#[test]
fn an_empty_loop_reads_nothing() {
    let mut count = Array::of_ints(Type::I32, [-3, 1 << 30]);
    let mut output = Array::zeros(Type::I32, 1);
    let [end, far] = [0, 1].map(|index| count.load(&at(index), 1).cast(Type::INDEX));
    let copy = |_: &Expr| vec![output.store(&at(0), count.load(&far, 1))];
    let never = |i: &Expr| vec![Stmt::when(with(Op::Lt, i, 0), copy(i))];
    let body = vec![serial(at(2), |_| vec![serial(end, copy)]), serial(at(2), never), serial(at(0), copy)];
    run(&Target::host(), &mut [&mut count, &mut output], body);
    assert_eq!(output.ints(), [0]);
}

/// Random loops, branches, loads and stores on two small buffers.
struct Program {
    random: Random,
    buffers: [Symbol; 2],
    loops: Vec<Expr>,
}

const LEN: usize = 12;

impl Program {
    /// Only the first buffer is ever indexed by a variable, so the second can live in registers.
    fn access(&mut self, lanes: u16) -> (Symbol, Expr) {
        let which = self.random.below(2);
        let room = LEN - usize::from(lanes);
        let offset = match self.random.below(4) {
            0 if which == 0 && !self.loops.is_empty() => {
                with(Op::Add, &self.loops[self.random.below(self.loops.len())], self.random.below(room - 2) as i64)
            }
            1 if lanes > 1 => {
                lanes_of(Type::INDEX, &(0..lanes).map(|_| self.random.below(LEN) as i64).collect::<Vec<_>>())
            }
            _ => at((self.random.below(3) * room / 2) as i64),
        };
        (self.buffers[which].clone(), offset)
    }

    fn load(&mut self, lanes: u16) -> Expr {
        let (buffer, offset) = self.access(lanes);
        load(&buffer, Type::I32.with_lanes(lanes), [offset])
    }

    fn body(&mut self, depth: usize) -> Vec<Stmt> {
        (0..1 + self.random.below(if depth == 0 { 8 } else { 3 })).map(|_| self.stmt(depth)).collect()
    }

    fn stmt(&mut self, depth: usize) -> Stmt {
        match self.random.below(if depth == 0 { 1 } else { 4 }) {
            2 => {
                let end =
                    if self.random.below(2) == 0 { at(3) } else { with(Op::Mod, &self.load(1), 4).cast(Type::INDEX) };
                serial(end, |index| {
                    self.loops.push(index.clone());
                    let body = self.body(depth - 1);
                    self.loops.pop();
                    body
                })
            }
            3 => {
                let condition = Expr::binary(Op::Lt, &self.load(1), &self.load(1));
                Stmt::If { condition, then: self.body(depth - 1), otherwise: self.body(depth - 1) }
            }
            _ => {
                let lanes = [1, 1, 4, 6][self.random.below(4)];
                let value = add(&with(Op::Mul, &self.load(lanes), 3), &with(Op::Xor, &self.load(lanes), 5));
                let (buffer, offset) = self.access(lanes);
                let mask = Expr::binary(Op::Lt, &self.load(lanes), &self.load(lanes));
                let plain = store(&buffer, &offset, value);
                if self.random.below(5) == 0 { masked(plain, &mask) } else { plain }
            }
        }
    }
}

#[derive(Default)]
struct Reference {
    memory: std::collections::HashMap<(Symbol, i128), Value>,
    loops: std::collections::HashMap<Symbol, Value>,
}

impl Reference {
    fn element(&self, offset: &Expr, lane: usize) -> i128 {
        self.lane(offset, lane).as_int() + if offset.ty().is_vector() { 0 } else { lane as i128 }
    }

    fn lane(&self, expr: &Expr, lane: usize) -> Value {
        let ty = expr.ty().element();
        let lane = if expr.ty().is_vector() { lane } else { 0 };
        match expr.parts() {
            (Op::Var(symbol), _) => self.loops[symbol],
            (Op::Broadcast, [scalar]) => self.lane(scalar, 0),
            (Op::Lanes(lanes), _) => Value::from_const(ty, lanes[lane]),
            (Op::Load { buffer, .. }, [offset]) => self.memory[&(buffer.clone(), self.element(offset, lane))],
            (op, args) => op.apply(ty, &args.iter().map(|arg| self.lane(arg, lane)).collect::<Vec<_>>()).unwrap(),
        }
    }

    fn run(&mut self, body: &[Stmt]) {
        for stmt in body {
            match stmt {
                Stmt::For(Loop { var, end, body, .. }) => {
                    for index in 0..self.lane(end, 0).as_int() {
                        self.loops.insert(var.clone(), Value::int(Type::INDEX, index));
                        self.run(body);
                    }
                }
                Stmt::If { condition, then, otherwise } => {
                    self.run(if self.lane(condition, 0).as_bool() { then } else { otherwise })
                }
                Stmt::Store(Store { buffer, index, value, mask, .. }) => {
                    let active = (0..value.ty().lanes.into())
                        .filter(|&lane| mask.iter().all(|mask| self.lane(mask, lane).as_bool()));
                    let write = |lane| ((buffer.clone(), self.element(&index[0], lane)), self.lane(value, lane));
                    let writes: Vec<_> = active.map(write).collect();
                    self.memory.extend(writes);
                }
                _ => {}
            }
        }
    }
}

#[test]
fn random_programs_keep_the_order_of_memory() {
    for seed in 0..150 {
        let mut array = Array::of_ints(Type::I32, (0..2 * LEN as i64).map(|i| i * 37 % 19));
        let scratch = Symbol::unique("scratch");
        let mut program =
            Program { random: Random(seed), buffers: [array.symbol.clone(), scratch.clone()], loops: Vec::new() };
        let whole = Type::I32.with_lanes(LEN as u16);
        let upper = at(LEN as i64);
        let mut body = vec![allocate(&scratch, Type::I32, vec![upper.clone()], Memory::Stack)];
        body.push(store(&scratch, &at(0), array.load(&upper, whole.lanes)));
        body.extend(program.body(3));
        body.extend([array.store(&upper, load(&scratch, whole, [at(0)])), Stmt::Free(scratch)]);

        let mut reference = Reference::default();
        let key = |index: usize| (program.buffers[0].clone(), index as i128);
        reference.memory.extend((0..array.len()).map(|index| (key(index), array.get(index))));
        reference.run(&body);
        run(&Target::host(), &mut [&mut array], body);
        assert!((0..array.len()).all(|index| array.get(index) == reference.memory[&key(index)]), "seed {seed}");
    }
}

#[test]
fn tasks_capture_what_they_use() {
    let mut input = counting(Type::F32, 8);
    let mut output = Array::zeros(Type::F32, 24);
    let [vector, flags, scratch] = ["vector", "flags", "scratch"].map(Symbol::unique);
    let floats = Type::F32.with_lanes(4);
    let chosen = Expr::select(
        &Expr::var(Type::BOOL.with_lanes(4), &flags),
        &Expr::var(floats, &vector),
        &load(&scratch, floats, [at(0)]),
    );
    let row = |y: &Expr, x: &Expr| {
        vec![
            output
                .store(&add(&with(Op::Mul, y, 8), &with(Op::Mul, x, 4)), add(&chosen, &y.cast(Type::F32).broadcast(4))),
        ]
    };
    let body = vec![
        Stmt::Let(vector, input.load(&at(0), 4)),
        Stmt::Let(flags, with(Op::Lt, &input.load(&at(0), 4), 2)),
        allocate(&scratch, Type::F32, vec![at(4)], Memory::Stack),
        store(&scratch, &at(0), input.load(&at(4), 4)),
        repeat(LoopKind::Parallel, at(3), |y| vec![repeat(LoopKind::Parallel, at(2), |x| row(y, x))]),
        Stmt::Free(scratch),
    ];
    run(&Target::host(), &mut [&mut input, &mut output], body);
    assert_eq!(output.ints(), (0..24).map(|i| [0, 1, 6, 7][i % 4] + i as i64 / 8).collect::<Vec<_>>());
}

#[test]
fn a_symbol_can_be_bound_again_in_another_list() {
    let mut output = Array::zeros(Type::I32, 2);
    let name = Symbol::unique("again");
    let copy = |index| {
        let variable = Expr::var(Type::INDEX, &name);
        let body = vec![
            Stmt::Let(name.clone(), at(index)),
            output.store(&variable, with(Op::Add, &variable, 5).cast(Type::I32)),
        ];
        Stmt::when(Expr::bool(true), body)
    };
    let body = vec![copy(0), copy(1)];
    run(&Target::host(), &mut [&mut output], body);
    assert_eq!(output.ints(), [5, 6]);
}

#[test]
fn atomics_lose_no_update() {
    for ty in INTEGERS.into_iter().chain(FLOATS).chain([Type::BOOL]) {
        let all =
            [Combiner::Add, Combiner::Mul, Combiner::Min, Combiner::Max, Combiner::And, Combiner::Or, Combiner::Xor];
        let combiners = &all[..if ty.is_float() { 4 } else { 7 }];
        let mut input = Array::of_ints(ty, [1, -1, 1, 3]);
        let mut output = Array::of_ints(ty, [1; 7]);
        let update = |(index, combiner): (i64, &Combiner), task: &Expr| {
            let plain = Store::plain(&output.symbol, vec![at(index)], input.load(task, 1));
            Stmt::Store(Store { mode: StoreMode::Atomic(*combiner), ..plain })
        };
        let task =
            |task: &Expr| vec![serial(at(3), |_| (0..).zip(combiners).map(|entry| update(entry, task)).collect())];
        let body = vec![repeat(LoopKind::Parallel, at(4), task)];
        run(&Target::host(), &mut [&mut input, &mut output], body);
        for (index, combiner) in combiners.iter().enumerate() {
            let expected =
                (0..12).fold(input.get(0), |total, i| combiner.op().apply(ty, &[total, input.get(i % 4)]).unwrap());
            assert_eq!(output.get(index), expected, "{combiner:?} on {ty}");
        }
    }
}

#[test]
fn requests_pass_slots_and_failures() {
    let mut output = Array::zeros(Type::F32, 3);
    let [a, b] = ["a", "b"].map(Symbol::unique);
    let args = vec![Expr::int(Type::I8, -2), Expr::float(Type::F32, 7.0)];
    let results = vec![(a.clone(), Type::F32), (b.clone(), Type::I8)];
    let body = vec![
        Stmt::Request(Request { service: ServiceId(0), args: args.clone(), results }),
        output.store(&at(0), Expr::var(Type::F32, &a)),
        output.store(&at(1), Expr::var(Type::I8, &b).cast(Type::F32)),
        Stmt::Prefetch { buffer: output.symbol.clone(), ty: Type::F32, index: vec![at(1 << 30)] },
        Stmt::Request(Request { service: ServiceId(9), args, results: Vec::new() }),
        output.store(&at(2), Expr::var(Type::F32, &a)),
    ];
    let context = run(&Target::host(), &mut [&mut output], body);
    assert_eq!((context.status, output.ints()), (9, vec![7, -2, 0]));
    assert_eq!(context.requests[0], [-2i64 as u64, 7f32.to_bits().into()]);
}

#[test]
fn heap_sizes_saturate() {
    let most = i64::from(i32::MAX);
    for (extents, bytes) in [
        ([3, 5, 7], 420),
        ([most, most, 0], 0),
        ([most, 2, 1], 8 * most as u64),
        ([most, most, most], u64::MAX),
        ([most + 1, 1, 1], u64::MAX),
    ] {
        let mut sizes = Array::of_ints(Type::I64, extents);
        let buffer = Symbol::unique("heap");
        let extents = (0..3).map(|dim| sizes.load(&at(dim), 1).cast(Type::INDEX)).collect();
        let body = vec![allocate(&buffer, Type::F32, extents, Memory::Heap), Stmt::Free(buffer)];
        let context = run(&Target::host(), &mut [&mut sizes], body);
        assert_eq!((context.sizes, context.status == 0, context.frees == 1), (vec![bytes], bytes < 500, bytes < 500));
    }
}
