//! Random expressions on integers that wrap.

use fastrand::Rng;
use kallitype_arith::{Range, Ranges, Simplifier};
use kallitype_ir::{Expr, FixedOp, Op, Type};

use crate::{Evaluator, variables};

const TYPES: [Type; 7] = [Type::BOOL, Type::I8, Type::U8, Type::I16, Type::I32, Type::U32, Type::I64];
const EDGES: [i64; 12] = [0, 0, 1, 1, -1, 2, 7, 127, 128, 255, i32::MAX as i64, i32::MIN as i64];

fn random(rng: &mut Rng, leaves: &[Expr], ty: Type, depth: u32) -> Expr {
    let operand = |rng: &mut Rng, ty: Type| {
        let depth = rng.u32(..depth).max(rng.u32(..depth));
        random(rng, leaves, ty, depth)
    };
    let other = rng.choice(TYPES).unwrap();
    match rng.u8(..10) {
        ..4 if depth == 0 => Expr::int(ty, rng.choice(EDGES).unwrap()),
        _ if depth == 0 => rng.choice(leaves).unwrap().cast(ty),
        0 | 1 => operand(rng, other).cast(ty),
        2 => Expr::select(&operand(rng, Type::BOOL), &operand(rng, ty), &operand(rng, ty)),
        3 => Expr::unary(Op::Not, &operand(rng, ty)),
        4..7 if ty.is_bool() => Expr::binary(
            rng.choice([Op::Lt, Op::Le, Op::Eq, Op::Ne]).unwrap(),
            &operand(rng, other),
            &operand(rng, other),
        ),
        _ if ty.is_bool() => {
            Expr::binary(rng.choice([Op::And, Op::Or, Op::Xor]).unwrap(), &operand(rng, ty), &operand(rng, ty))
        }
        4 => Expr::new(ty, Op::Fixed(FixedOp::SaturatingCast), [operand(rng, other)]),
        _ => {
            let ops = [
                Op::Add,
                Op::Sub,
                Op::Mul,
                Op::Div,
                Op::Mod,
                Op::Min,
                Op::Max,
                Op::And,
                Op::Or,
                Op::Xor,
                Op::Shl,
                Op::Shr,
            ];
            Expr::binary(rng.choice(ops).unwrap(), &operand(rng, ty), &operand(rng, ty))
        }
    }
}

#[test]
fn simplifying_keeps_every_value() {
    let all = variables([("byte", Type::U8), ("short", Type::I16), ("word", Type::I32), ("x", Type::INDEX)]);
    let leaves = [all[0].clone(), all[1].clone(), all[2].clone(), all[3].cast(Type::I32)];
    for seed in 0..20_000 {
        let mut rng = Rng::with_seed(seed);
        let ty = rng.choice(TYPES).unwrap();
        let expr = random(&mut rng, &leaves, ty, 4);
        let mut arith = Simplifier::default();
        let simple = arith.simplify(&expr);
        let range = arith.range(&simple);
        let evaluator = Evaluator::new(&all, &[&expr, &simple]);
        let without_facts = Ranges::default().of(&expr);
        for _ in 0..8 {
            let mut data = || if rng.bool() { rng.choice(EDGES).unwrap() } else { rng.i64(..) };
            let point = [data(), data(), data(), rng.i64(-300..300)];
            let values = evaluator.at(&point);
            assert_eq!(values[0], values[1], "seed {seed}: {expr} became {simple} at {point:?}");
            assert!((range.low..=range.high).contains(&values[0]), "seed {seed}: {simple} at {point:?}");
            assert!(Range::exactly(values[0]).within(without_facts), "seed {seed}: {expr} at {point:?}");
        }
    }
}
