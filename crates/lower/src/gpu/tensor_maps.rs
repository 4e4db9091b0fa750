//! Makes two kernels of one that may copy boxes: one that does, with its tensor maps, and one for any other buffers.

use kallitype_ir::{Expr, Instruction, Kernel, Op, Operation, Stmt, Symbol, TensorMap, Type, deep};

use super::host::Host;
use crate::context::Context;
use crate::exprs::{index_var, offset_constant, product};

/// Of the first element, of each row, and of where a box starts.
const ALIGNMENT_BYTES: i64 = 16;
const MOST_STRIDE: i64 = 1 << 36;

pub struct Mapped {
    pub kernel: Kernel,
    /// What must hold of the buffers for it to run.
    pub condition: Expr,
    /// The last arguments of its launch.
    pub args: Vec<Expr>,
}

/// Leaves `kernel` without copies of boxes, and gives the one that has them, if it had any.
pub fn separate(cx: &Context, host: &Host, kernel: &mut Kernel) -> Option<Mapped> {
    let mut mapped = Mapped { kernel: kernel.clone(), condition: Expr::bool(true), args: Vec::new() };
    let mut questions = Vec::new();
    Stmt::visit_all(&kernel.body, &mut |stmt| {
        if let Stmt::Instruction(Instruction { operation: Operation::DescribeBoxes(maps), args, results, .. }) = stmt {
            let mut rest = &args[..];
            for map in maps {
                let own = rest.split_off(..1 + 2 * map.dims.len()).expect("each map has its arguments");
                mapped.add(map, own, &shape_of(cx, host, &map.buffer));
            }
            questions.push(results[0].0.clone());
        }
    });
    answer(&mut kernel.body, &questions, false);
    answer(&mut mapped.kernel.body, &questions, true);
    (!questions.is_empty()).then_some(mapped)
}

impl Mapped {
    /// `shape` has the extent and stride of each dimension of the buffer.
    fn add(&mut self, map: &TensorMap, args: &[Expr], shape: &[[Expr; 2]]) {
        let args: Vec<Expr> = args.iter().map(|arg| arg.cast(Type::OFFSET)).collect();
        let [zero, one] = [0, 1].map(offset_constant);
        let is_aligned = |offset: &Expr| {
            let low_bits = offset_constant(ALIGNMENT_BYTES / map.ty.bytes() as i64 - 1);
            Expr::binary(Op::Eq, &Expr::binary(Op::And, offset, &low_bits), &zero)
        };
        let mut tests = vec![is_aligned(&args[0]), is_aligned(&args[1])];
        let mut first = zero.clone();
        let mut sizes = Vec::new();
        for (at, (dim, bounds)) in map.dims.iter().zip(args[1..].chunks(2)).enumerate() {
            let [whole, stride] = &shape[dim.dim];
            let last = Expr::binary(Op::Min, &bounds[1], &Expr::binary(Op::Sub, whole, &one));
            let extent = Expr::binary(Op::Add, &Expr::binary(Op::Sub, &last, &bounds[0]), &one);
            first = Expr::binary(Op::Add, &first, &Expr::binary(Op::Mul, &bounds[0], stride));
            tests.extend([&extent, stride].map(|size| Expr::binary(Op::Le, &one, size)));
            tests.push(Expr::binary(Op::Le, stride, &if at == 0 { one.clone() } else { offset_constant(MOST_STRIDE) }));
            tests.extend((at > 0).then(|| is_aligned(stride)));
            sizes.extend([extent, stride.clone()]);
        }
        self.args.extend([first].into_iter().chain(sizes));
        self.condition = tests.iter().fold(self.condition.clone(), |all, test| Expr::binary(Op::And, &all, test));
        self.kernel.tensor_maps.push(map.clone());
        for buffer in self.kernel.buffers.iter_mut().filter(|buffer| buffer.symbol == map.buffer) {
            buffer.align = ALIGNMENT_BYTES as u16;
        }
    }
}

fn shape_of(cx: &Context, host: &Host, buffer: &Symbol) -> Vec<[Expr; 2]> {
    if let Some(argument) = cx.module.buffers.iter().find(|argument| argument.symbol == *buffer) {
        let fields = argument
            .dims
            .iter()
            .map(|dim| [index_var(&dim.extent).cast(Type::OFFSET), Expr::var(Type::OFFSET, &dim.stride)]);
        return fields.collect();
    }
    let extents = &host.extents[buffer];
    (0..extents.len())
        .map(|dim| [extents[dim].cast(Type::OFFSET), product(offset_constant(1), &extents[..dim])])
        .collect()
}

/// Drops the questions, and keeps one side of each branch on them.
fn answer(body: &mut Vec<Stmt>, questions: &[Symbol], is_yes: bool) {
    for mut stmt in std::mem::take(body) {
        for inner in stmt.bodies_mut() {
            deep(|| answer(inner, questions, is_yes));
        }
        match stmt {
            Stmt::Instruction(Instruction { operation: Operation::DescribeBoxes(_), .. }) => {}
            Stmt::If { condition, then, otherwise }
                if condition.as_var().is_some_and(|var| questions.contains(var)) =>
            {
                body.extend(if is_yes { then } else { otherwise });
            }
            other => body.push(other),
        }
    }
}
