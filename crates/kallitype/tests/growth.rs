//! Eight times the program is about eight times the work to define, check and lower. Work is counted in allocations,
//! which every new expression and every copy of a definition or statement makes.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use kallitype::*;

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, address: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(address, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

/// Runs a `program` of some size, and of eight times that size.
fn is_linear(size: i32, program: impl Fn(i32) -> Result<()>) -> Result<()> {
    let work = |size| {
        let before = ALLOCATIONS.get();
        program(size).map(|()| ALLOCATIONS.get() - before)
    };
    let less = work(size)?;
    let more = work(8 * size)?;
    assert!(more < 10 * less, "{less} allocations became {more}");
    Ok(())
}

fn compile(outputs: &[Func], direct: impl FnOnce(&mut Schedule)) -> Result<()> {
    let pipeline = Pipeline::new(outputs)?;
    let mut schedule = Schedule::new(&pipeline);
    direct(&mut schedule);
    pipeline.compile(&schedule, &Target::host()).map(drop)
}

fn edge() -> Func {
    Input::<f32, 1>::new("samples").extend(Boundary::RepeatEdge)
}

/// Each Func reads the one before it one place further on.
fn chain(length: i32) -> Vec<Func> {
    let x = Var::new("x");
    let mut funcs = vec![edge()];
    for at in 0..length as usize {
        funcs.push(Func::new("link", [x], funcs[at].at(x + 1) * 3 + 1));
    }
    funcs
}

#[test]
fn specialisations() -> Result<()> {
    is_linear(12, |count| {
        let x = Var::new("x");
        let shift = Param::<i32>::new("shift");
        let out = [Func::new("out", [x], edge().at(x + &shift))];
        compile(&out, |schedule| {
            schedule.of(&out[0]).vectorize_by(x, 4);
            for value in 0..count {
                schedule.of(&out[0]).specialize(Expr::from(&shift).eq(value));
            }
        })
    })
}

#[test]
fn outputs() -> Result<()> {
    is_linear(12, |count| {
        let x = Var::new("x");
        let edge = edge();
        let outputs: Vec<_> = (0..count).map(|shift| Func::new("out", [x], edge.at(x + shift))).collect();
        compile(&outputs, |_| {})
    })
}

#[test]
fn updates() -> Result<()> {
    is_linear(50, |count| {
        let table = Func::new("table", [Var::new("x")], 0.0f32);
        let edge = edge();
        for at in 0..count {
            table.update(at, edge.at(0) + at)?;
        }
        compile(&[table], |_| {})
    })
}

#[test]
fn inlined_funcs() -> Result<()> {
    is_linear(50, |length| compile(&chain(length)[length as usize..], |_| {}))
}

#[test]
fn stored_funcs() -> Result<()> {
    is_linear(12, |length| {
        let funcs = chain(length);
        compile(&funcs[length as usize..], |schedule| {
            for func in &funcs {
                schedule.of(func).compute_root();
            }
        })
    })
}
