//! What kernels become, and that NVIDIA's assembler (named by `KALLITYPE_PTXAS`) accepts it.

use std::io::Write;
use std::process::{Command, Stdio};

use kallitype_ir::*;
use kallitype_llvm::{emit_ptx, kernel_name};

use crate::harness::{Array, *};

/// A kernel over an input, an output and shared memory, all of `ty`. `body` also gets the thread's index.
fn kernel(ty: Type, body: impl FnOnce([&Array; 3], &Expr) -> Vec<Stmt>) -> Kernel {
    let [input, output, shared] = [0; 3].map(|_| Array::zeros(ty, 0));
    let [block_ids, thread_ids] = [0; 2].map(|_| ["x", "y", "z"].map(Symbol::unique));
    let [block, thread] = [&block_ids[1], &thread_ids[0]].map(|id| Expr::var(Type::INDEX, id));
    let body = body([&input, &output, &shared], &add(&with(Op::Mul, &block, 32), &thread));
    let buffer = |array: &Array, written| KernelBuffer { symbol: array.symbol.clone(), ty, written, align: 16 };
    Kernel {
        tensor_maps: Vec::new(),
        label: "test".into(),
        api: DeviceApi::Cuda,
        block_ids,
        thread_ids,
        threads: [Some(32), Some(4), Some(1)],
        buffers: vec![buffer(&input, false), buffer(&output, true)],
        scalars: [Type::BOOL, Type::F16, Type::INDEX, Type::OFFSET].map(|ty| (Symbol::unique("scalar"), ty)).into(),
        shared: vec![SharedBuffer { symbol: shared.symbol, ty, offset: at(64), len: at(128), is_async: false }],
        body,
    }
}

fn assembled(kernels: &[Kernel], capability: u32) -> String {
    let ptx = emit_ptx(&kernels.iter().collect::<Vec<_>>(), capability, &Target::host()).unwrap();
    assert!(!ptx.contains(".extern .func"), "{ptx}");
    let Some(ptxas) = std::env::var_os("KALLITYPE_PTXAS") else {
        assert!(std::env::var_os("CI").is_none(), "KALLITYPE_PTXAS is not set");
        return ptx;
    };
    let mut command = Command::new(ptxas);
    command.args([&format!("-arch=sm_{capability}"), "-O0", "-o", "/dev/null", "-"]);
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(ptx.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    ptx
}

#[test]
fn memory_spaces_vectors_and_bounds() {
    let staged = kernel(Type::F32, |[input, output, shared], i| {
        let tile = Symbol::unique("tile");
        let offset = with(Op::Mul, i, 4);
        let aligned =
            Expr::new(Type::F32.with_lanes(4), Op::Load { buffer: input.symbol.clone(), align: 16 }, [offset.clone()]);
        let [first, last] = [0, 3].map(|index| load(&tile, Type::F32, [at(index)]));
        vec![
            allocate(&tile, Type::F32, vec![at(4)], Memory::Stack),
            store(&tile, &at(0), aligned),
            shared.store(i, add(&mul(&first, &first), &last)),
            Stmt::Barrier,
            output.store(i, Expr::binary(Op::Div, &shared.load(&with(Op::Add, i, 1), 1), &last)),
            Stmt::Free(tile),
        ]
    });
    let ptx = assembled(&[staged], 86);
    let entry = format!(".entry {}(", kernel_name(0));
    for wanted in
        [&entry, ".maxntid 128", "ld.global.nc.v4", "st.shared", "bar.sync", "fma.rn", "div.full", "st.global"]
    {
        assert!(ptx.contains(wanted), "no {wanted} in {ptx}");
    }
    assert!(!ptx.contains(".local"), "{ptx}");
}

#[test]
fn only_what_a_loop_with_a_barrier_fetches_avoids_read_only_loads() {
    let is_read_only = |in_step: bool| {
        let stepped = kernel(Type::F32, |[input, output, shared], i| {
            let fill = |step: &Expr| shared.store(i, input.load(&add(i, step), 1));
            let drain = |step: &Expr| [Stmt::Barrier, output.store(step, shared.load(step, 1)), Stmt::Barrier];
            let steps = serial(at(100), |step| in_step.then(|| fill(step)).into_iter().chain(drain(step)).collect());
            vec![fill(&at(0)), steps]
        });
        assembled(&[stepped], 86).contains("ld.global.nc")
    };
    assert!(is_read_only(false) && !is_read_only(true));
}

#[test]
fn a_kernel_waits_by_itself_only_if_it_can_load_everything_first() {
    let copy = |input: &Array, output: &Array, at: &Expr| output.store(at, input.load(at, 1));
    let unrolled = [kernel(Type::F32, |[input, output, _], i| {
        (0..4).map(|row| copy(input, output, &with(Op::Add, i, 1024 * row))).collect()
    })];
    let ptx = assembled(&unrolled, 90);
    assert!(ptx.find("griddepcontrol.wait").unwrap() < ptx.find("ld.global").unwrap(), "{ptx}");
    assert!(ptx.rfind("ld.global") < ptx.find("st.global") && !ptx.contains(".nc."), "{ptx}");
    assert_eq!(ptx.matches("st.global").count(), 4);

    let looping = kernel(Type::F32, |[input, output, _], i| {
        vec![serial(at(100), |step| vec![copy(input, output, &add(i, step))])]
    });
    for ptx in [assembled(&[looping], 90), assembled(&unrolled, 86)] {
        assert!(ptx.contains("ld.global.nc") && !ptx.contains("griddepcontrol"), "{ptx}");
    }
}

#[test]
fn strict_floats_are_neither_fused_nor_approximated() {
    let strict = kernel(Type::F32, |[input, output, _], i| {
        let x = input.load(i, 1);
        let value = Expr::binary(Op::Div, &add(&mul(&x, &x), &x), &Expr::unary(Op::Math(MathFn::Sqrt), &x));
        vec![output.store(i, value.rewrite(|node| node.with_strict(node.ty().is_float())))]
    });
    let ptx = assembled(&[strict], 86);
    assert!(["mul.rn", "add.rn", "div.rn", "sqrt.rn"].iter().all(|wanted| ptx.contains(wanted)), "{ptx}");
}

#[test]
fn every_operation_needs_no_library() {
    use MathFn::*;
    let types = || INTEGERS.into_iter().chain(FLOATS).chain([Type::BOOL]);
    let everything = |ty: Type| {
        kernel(ty, |[input, output, shared], i| {
            let a = input.load(i, 2);
            let b = shared.load(i, 2);
            let scratch = Symbol::unique("scratch");
            let mask = Expr::binary(Op::Lt, &a, &b);
            let mut values = [Op::Div, Op::Mod, Op::Min, Op::Mul].map(|op| Expr::binary(op, &a, &b)).to_vec();
            values.extend(types().map(|other| a.cast(other).cast(ty)));
            values.push(load(&input.symbol, a.ty(), [a.cast(Type::INDEX), mask.clone()]));
            values.push(load(&scratch, a.ty(), [i.clone()]));
            if ty.is_float() {
                let functions = [Sqrt, Floor, Round, Exp, Log, Sin, Erf].into_iter();
                let fast =
                    [FastExp, FastLog, FastSin, FastInverse, FastInverseSqrt].into_iter().filter(|_| ty == Type::F32);
                values.extend(functions.chain(fast).map(|function| Expr::unary(Op::Math(function), &a)));
                values.extend([Pow, Atan2].map(|function| Expr::binary(Op::Math(function), &a, &b)));
            } else if !ty.is_bool() {
                let ops = [Op::Shl, Op::Fixed(FixedOp::SaturatingAdd), Op::Fixed(FixedOp::RoundingHalvingAdd)];
                values.extend(ops.map(|op| Expr::binary(op, &a, &b)));
                values.extend([Op::PopCount, Op::TrailingZeros].map(|op| Expr::unary(op, &a)));
            }
            let mut body = vec![
                allocate(&scratch, ty, vec![at(64)], Memory::Stack),
                store(&scratch, &with(Op::Xor, i, 1), a.clone()),
            ];
            body.extend((0..).step_by(2).zip(values).map(|(offset, value)| output.store(&at(offset), value)));
            body.push(Stmt::Store(Store { mask: Some(mask), ..Store::plain(&output.symbol, vec![i.clone()], b) }));
            for combiner in [Combiner::Add, Combiner::Mul, Combiner::Max] {
                let plain = |array: &Array| Store::plain(&array.symbol, vec![i.clone()], input.load(i, 1));
                body.extend(
                    [output, shared]
                        .map(|array| Stmt::Store(Store { mode: StoreMode::Atomic(combiner), ..plain(array) })),
                );
            }
            body.push(Stmt::Free(scratch));
            body
        })
    };
    let kernels: Vec<_> = types().map(everything).collect();
    for capability in [50, 90] {
        assert_eq!(assembled(&kernels, capability).matches(".entry").count(), kernels.len());
    }
}

#[test]
fn what_a_gpu_cannot_do_is_refused() {
    let calls = kernel(Type::F32, |[input, output, _], i| {
        vec![output.store(i, Expr::unary(Op::Extern(kallitype_ir::CFunction::pure("cbrtf")), &input.load(i, 1)))]
    });
    assert!(emit_ptx(&[&calls], 86, &Target::host()).unwrap_err().message.contains("`cbrtf`"));
    assert!(emit_ptx(&[], 35, &Target::host()).unwrap_err().message.contains("3.5"));
    assert!(emit_ptx(&[], 120, &Target::host()).unwrap().contains("sm_90"));
}

#[test]
fn the_assembler_sees_no_negation() {
    let negating = kernel(Type::I32, |[input, output, _], i| {
        vec![output.store(i, Expr::binary(Op::Sub, &Expr::int(Type::I32, 0), &input.load(i, 1)))]
    });
    let ptx = assembled(&[negating], 90);
    assert!(ptx.contains("[hidden_zero]") && !ptx.contains("neg.s32"), "{ptx}");
}

#[test]
fn a_constant_stays_inside_a_coordinate_that_wraps() {
    let wrapped = kernel(Type::I32, |[input, output, _], i| {
        let place = with(Op::Add, i, -280).cast(Type::I8).cast(Type::INDEX);
        vec![output.store(i, input.load(&place, 1))]
    });
    let ptx = assembled(&[wrapped], 86);
    assert!(!ptx.contains("+-96]"), "{ptx}");
}
