//! Each invariant, broken once.

use super::*;
use crate::Combiner;

fn allocate(buffer: &Symbol) -> Stmt {
    let extents = vec![Expr::index(8)];
    Stmt::Allocate(Allocation { buffer: buffer.clone(), ty: Type::U8, extents, memory: Memory::Heap })
}

fn load(buffer: &Symbol, ty: Type) -> Expr {
    Expr::new(ty, Op::Load { buffer: buffer.clone(), align: 0 }, [Expr::index(0)])
}

fn bind(value: &Expr) -> Stmt {
    Stmt::Let(Symbol::unique("t"), value.clone())
}

fn repeat(var: &Symbol, kind: LoopKind, body: Vec<Stmt>) -> Stmt {
    let begin = Expr::index(0);
    let end = Expr::index(8);
    Stmt::For(Loop::new(var, &begin, &end, kind, body))
}

#[track_caller]
fn refuses(body: &[Stmt], fault: &str) {
    let error = verify(body, Phase::Final, &[]).unwrap_err();
    assert!(error.message.contains(fault), "{error}");
}

#[test]
fn operands_must_suit_the_operation() {
    let byte = Expr::int(Type::U8, 1);
    let index = Expr::index(1);
    refuses(&[bind(&Expr::binary(Op::Add, &byte, &index))], "Add cannot make uint8 from (uint8, index)");
    refuses(&[bind(&Expr::binary(Op::Add, &byte, &byte.broadcast(4)))], "Add cannot");
    refuses(&[bind(&Expr::select(&byte, &byte, &byte))], "Select cannot");
    refuses(&[bind(&Expr::new(Type::U8, Op::Shuffle([4].into()), [byte.broadcast(4)]))], "cannot make");
}

#[test]
fn a_symbol_is_bound_once_and_used_inside_its_scope() {
    let x = Symbol::unique("x");
    let next = Expr::binary(Op::Add, &Expr::var(Type::INDEX, &x), &Expr::index(1));
    let each = repeat(&x, LoopKind::Serial, vec![bind(&next)]);
    assert_eq!(verify(&[each.clone(), each.clone()], Phase::Final, &[]), Ok(()));
    refuses(&[each.clone(), bind(&next)], "not in scope");
    refuses(&[repeat(&x, LoopKind::Serial, vec![each])], "bound in its own scope");
    refuses(&[repeat(&x, LoopKind::Serial, vec![bind(&Expr::var(Type::I32, &x))])], "used as int32");
}

#[test]
fn memory_is_used_between_its_allocation_and_its_free() {
    let f = Symbol::unique("f");
    let read = load(&f, Type::U8);
    let free = Stmt::Free(f.clone());
    assert_eq!(verify(&[allocate(&f), bind(&read), free.clone()], Phase::Final, &[]), Ok(()));
    refuses(&[allocate(&f)], "never freed");
    refuses(&[allocate(&f), bind(&read), free.clone(), bind(&read)], "not in scope");
    refuses(&[allocate(&f), Stmt::when(Expr::bool(true), vec![free.clone()])], "not allocated in this list");
    refuses(&[allocate(&f), bind(&load(&f, Type::F32)), free], "not a buffer of float32");
}

#[test]
fn structure_is_gone_before_back_ends() {
    let f = Symbol::unique("f");
    let store = Store::plain(&f, vec![Expr::index(0)], Expr::int(Type::U8, 1));
    let combine = Stmt::Store(Store { mode: StoreMode::Combine(Combiner::Add), ..store });
    let likely = bind(&Expr::unary(Op::Likely, &Expr::index(0)));
    for stmt in [combine, likely, repeat(&Symbol::unique("x"), LoopKind::Vectorized, Vec::new())] {
        let body = [allocate(&f), stmt, Stmt::Free(f.clone())];
        assert_eq!(verify(&body, Phase::Flat, &[]), Ok(()));
        refuses(&body, "is left");
    }
    refuses(&[Stmt::Barrier], "on the host");
}
