//! Elements of every width in each kind of memory, with neighbours written by other threads.

use kallitype_ir::{Allocation, Combiner, Expr, Memory, Op, SharedBuffer, Stmt, Store, StoreMode, Symbol, Type, Value};

use crate::harness::{THREADS, TYPES, Test, load};

fn numbers(ty: Type, count: usize) -> Vec<Value> {
    (0..count as i128).map(|index| Value::int(Type::I32, index * 37 % 101 - 50).cast(ty)).collect()
}

fn slots(values: &[Value]) -> Vec<u64> {
    values.iter().map(|value| value.to_slot()).collect()
}

#[test]
fn vectors_pass_through_private_and_shared_memory() {
    const LANES: u16 = 4;
    for ty in TYPES {
        let mut test = Test::new();
        let len = THREADS as usize * usize::from(LANES);
        let input = numbers(ty, len);
        let spare = numbers(ty, 3)[2];
        let from = test.buffer(input.clone(), false);
        let to = test.buffer(vec![spare; len], true);
        let [private, shared] = ["private", "shared"].map(Symbol::unique);
        test.kernel.shared.push(SharedBuffer {
            is_async: false,
            symbol: shared.clone(),
            ty,
            offset: Expr::index(16),
            len: Expr::index(len as i64),
        });
        test.shared_bytes = 16 + 8 * len as u64;
        let align = (ty.bytes() as u16 * LANES).min(16);
        let read = |buffer: &Symbol, at: &Expr| {
            Expr::new(ty.with_lanes(LANES), Op::Load { buffer: buffer.clone(), align }, [at.clone()])
        };
        let write = |buffer, at: &Expr, value| Store { align, ..Store::plain(buffer, vec![at.clone()], value) };
        let start = Expr::index(0);
        let mine = Expr::binary(Op::Mul, &test.thread(), &Expr::index(LANES.into()));
        let opposite = Expr::binary(Op::Sub, &Expr::index(len as i64 - i64::from(LANES)), &mine);
        let backwards = Expr::new(ty.with_lanes(LANES), Op::Shuffle([3, 2, 1, 0].into()), [read(&private, &start)]);
        let mask = Expr::new(Type::BOOL.with_lanes(LANES), Op::Lanes([1, 0, 1, 1].into()), []);
        test.kernel.body = vec![
            Stmt::Allocate(Allocation {
                buffer: private.clone(),
                ty,
                extents: vec![Expr::index(LANES.into())],
                memory: Memory::Stack,
            }),
            Stmt::Store(write(&private, &start, read(&from, &mine))),
            Stmt::Store(write(&shared, &mine, backwards)),
            Stmt::Barrier,
            Stmt::Store(Store { mask: Some(mask), ..write(&to, &mine, read(&shared, &opposite)) }),
            Stmt::Free(private.clone()),
        ];
        let want: Vec<_> = (0..len).map(|at| if at % 4 == 1 { spare } else { input[len - 1 - at] }).collect();
        test.run(1, |api, buffers| assert_eq!(slots(&buffers[1]), slots(&want), "{api} {ty}"));
    }
}

#[test]
fn scalars_of_every_type_arrive() {
    for ty in TYPES {
        let mut test = Test::new();
        let values = numbers(ty, 3);
        let to = test.buffer(vec![values[1]; 3], true);
        for (at, value) in (0..).zip(&values) {
            let scalar = test.scalar(*value);
            test.push(Stmt::Store(Store::plain(&to, vec![Expr::index(at)], scalar)));
        }
        test.run(1, |api, buffers| assert_eq!(slots(&buffers[0]), slots(&values), "{api} {ty}"));
    }
}

#[test]
fn atomic_updates_lose_nothing() {
    const BLOCKS: u32 = 3;
    for ty in [Type::I8, Type::U16, Type::I32, Type::U32, Type::I64, Type::F16, Type::F32, Type::F64] {
        let combiners = [Combiner::Add, Combiner::Min, Combiner::Max, Combiner::Xor, Combiner::Mul];
        let combiners = &combiners[..if ty.is_float() { 3 } else { 5 }];
        let mut test = Test::new();
        let input = numbers(ty, (BLOCKS * THREADS) as usize);
        let mut want = vec![Value::int(Type::I32, 1).cast(ty); 3 * combiners.len()];
        let from = test.buffer(input.clone(), false);
        let to = test.buffer(want.clone(), true);
        for (row, how) in combiners.iter().enumerate() {
            let bin = crate::harness::plus(&Expr::binary(Op::Mod, &test.position(), &Expr::index(3)), 3 * row);
            let store = Store::plain(&to, vec![bin], load(&from, ty, &test.position()));
            test.push(Stmt::Store(Store { mode: StoreMode::Atomic(*how), ..store }));
            for (at, value) in input.iter().enumerate() {
                want[3 * row + at % 3] = how.op().apply(ty, &[want[3 * row + at % 3], *value]).unwrap();
            }
        }
        test.run(BLOCKS, |api, buffers| assert_eq!(slots(&buffers[1]), slots(&want), "{api} {ty}"));
    }
}
