//! Matrix instructions and what feeds them, as inline PTX.

use std::ops::Range;

use kallitype_ir::{Instruction, Issuer, MailboxAction, MatrixInstruction, Operation, SharedFactor, Type};

use super::value::{Kind, Ty, Value};
use super::{Emitter, list};

/// Some PTX, in which `$0` and on are the results and then the inputs.
struct Assembly {
    text: String,
    inputs: Vec<Value>,
    /// What the results hold before it runs, if it reads them.
    before: Vec<Value>,
}

impl Emitter<'_> {
    pub(super) fn instruction(&mut self, instruction: &Instruction) {
        let Instruction { operation, tiles, args, results } = instruction;
        let values: Vec<Value> = args[tiles.len()..].iter().map(|arg| self.expr(arg)).collect();
        let count = results.len();
        let passing_through = |text: String| Assembly { text, inputs: Vec::new(), before: values.clone() };
        let assembly = match operation {
            Operation::Multiply { instruction, factors } => {
                let (words, sums) = values.split_at(values.len() - count);
                let left_end = count + instruction.left.elements() * factors[0].bytes() / 4;
                let [all, left, right] = [0..count, count..left_end, left_end..count + words.len()].map(operands);
                let text = format!("{} {all}, {left}, {right}, {all};", mnemonic(instruction, *factors, count));
                Assembly { text, inputs: words.to_vec(), before: sums.to_vec() }
            }
            Operation::StartProduct { instruction: matrix, factors, shared } => {
                let mut descriptors = Vec::new();
                for (at, layout) in shared.iter().enumerate() {
                    let address = self.shared_address(instruction, at, factors[0]);
                    descriptors.push(self.descriptor(&address, layout));
                }
                group_product(matrix, *factors, shared, descriptors, values, count)
            }
            Operation::Tile(operation) => return self.tile_instruction(operation, instruction),
            Operation::OfferRegisters => passing_through("wgmma.fence.sync.aligned;".into()),
            Operation::CommitProducts => passing_through("wgmma.commit_group.sync.aligned;".into()),
            Operation::AwaitProducts { pending } => {
                passing_through(format!("wgmma.wait_group.sync.aligned {pending};"))
            }
            Operation::PublishTiles => passing_through("fence.proxy.async.shared::cta;".into()),
            Operation::LoadBlocks { element, transposed } => {
                let order = if *transposed { ".trans" } else { "" };
                let text = format!("ldmatrix.sync.aligned.m8n8.x4{order}.shared.b16 {}, [$4];", operands(0..4));
                Assembly { text, inputs: vec![self.shared_address(instruction, 0, *element)], before: Vec::new() }
            }
            Operation::Pack(ty) => Assembly {
                text: format!("cvt.rn.{}x2.f32 $0, $2, $1;", type_name(*ty)),
                inputs: values,
                before: vec![],
            },
            Operation::CopyBox { map, element } => {
                let ends =
                    [self.shared_address(instruction, 0, *element), self.shared_address(instruction, 1, Type::U64)];
                let (rank, corner) = (values.len(), operands(3..3 + values.len()));
                let text = format!(
                    "cp.async.bulk.tensor.{rank}d.shared::cluster.global.mbarrier::complete_tx::bytes [$0], [$2, {corner}], [$1];"
                );
                Assembly { text, inputs: [&ends[..], &[self.address_of(map)], &values].concat(), before: Vec::new() }
            }
            Operation::Mailbox(action) => {
                let inputs = [vec![self.shared_address(instruction, 0, Type::U64)], values].concat();
                Assembly { text: mailbox_text(*action), inputs, before: Vec::new() }
            }
            Operation::DescribeBoxes(_) => return self.report_unexpected("tensor maps that no launch has taken"),
        };
        let types: Vec<Ty> = results.iter().map(|(_, ty)| self.ty(*ty)).collect();
        for ((symbol, _), value) in results.iter().zip(self.assemble(assembly, &types)) {
            self.bind(symbol, value);
        }
    }

    /// The place that an instruction reads in one of its tiles, as a 32-bit number.
    fn shared_address(&mut self, instruction: &Instruction, tile: usize, element: Type) -> Value {
        let address = self.element_address(&instruction.tiles[tile], element, &instruction.args[tile]);
        self.code.convert("ptrtoint", &address, Ty::I32)
    }

    /// Tells a warp group where a factor is. Sizes and addresses are in units of 16 bytes.
    fn descriptor(&mut self, address: &Value, layout: &SharedFactor) -> Value {
        let to_next_panel = i64::from(layout.panel_bytes / 16);
        let to_eighth_row = i64::from(8 * layout.row_bytes / 16);
        let swizzle = i64::from(8 - layout.row_bytes.ilog2());
        let start = self.code.with_int("lshr", address, 4);
        let start = self.code.with_int("and", &start, 0x3fff);
        let start = self.code.resize(&start, 64, false);
        self.code.with_int("or", &start, to_next_panel << 16 | to_eighth_row << 32 | swizzle << 62)
    }

    fn assemble(&mut self, Assembly { text, inputs, before }: Assembly, types: &[Ty]) -> Vec<Value> {
        let mut constraints: Vec<String> = types.iter().map(|ty| format!("={}", register_class(*ty))).collect();
        constraints.extend(inputs.iter().map(|input| register_class(input.ty).to_owned()));
        constraints.extend((0..before.len()).map(|result| result.to_string()));
        let args = list(inputs.iter().chain(&before));
        let call = format!(r#"asm sideeffect "{text}", "{}"({args}) convergent"#, constraints.join(","));
        match types {
            [] => {
                self.code.effect(format_args!("call void {call}"));
                Vec::new()
            }
            [only] => vec![self.code.here(*only, format!("call {only} {call}"))],
            _ => {
                let record = format!("{{ {} }}", list(types));
                let all = self.code.here(Ty::I32, format!("call {record} {call}")).name;
                let field = |(at, ty): (usize, &Ty)| self.code.here(*ty, format!("extractvalue {record} {all}, {at}"));
                types.iter().enumerate().map(field).collect()
            }
        }
    }
}

fn mailbox_text(action: MailboxAction) -> String {
    match action {
        MailboxAction::Open => "mbarrier.init.shared::cta.b64 [$0], 1;".into(),
        MailboxAction::Expect { bytes } => format!("mbarrier.arrive.expect_tx.shared::cta.b64 _, [$0], {bytes};"),
        MailboxAction::Await => {
            "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [$0], $1; @!done bra again; }"
                .into()
        }
        MailboxAction::Close => "mbarrier.inval.shared::cta.b64 [$0];".into(),
    }
}

/// `values` has the words of the left factor, unless that is shared too, and then any old sums.
fn group_product(
    instruction: &MatrixInstruction,
    factors: [Type; 2],
    shared: &[SharedFactor],
    descriptors: Vec<Value>,
    mut values: Vec<Value>,
    sums: usize,
) -> Assembly {
    let words = if shared.len() == 2 { 0 } else { instruction.left.elements() * factors[0].bytes() / 4 };
    let before = values.split_off(words);
    let left = if words == 0 { format!("${sums}") } else { operands(sums..sums + words) };
    let inputs = [values, descriptors].concat();
    let right = format!("${}", sums + inputs.len() - 1);
    let mut parts = vec![operands(0..sums), left, right, u8::from(!before.is_empty()).to_string()];
    if instruction.sum.is_float() {
        // Neither factor is negated.
        parts.push("1, 1".into());
    }
    if instruction.transposes {
        parts.extend(shared.iter().map(|layout| u8::from(layout.transposed).to_string()));
    }
    Assembly { text: format!("{} {};", mnemonic(instruction, factors, sums), parts.join(", ")), inputs, before }
}

/// Each thread has so many `sums`.
fn mnemonic(instruction: &MatrixInstruction, factors: [Type; 2], sums: usize) -> String {
    let [left, right] = factors.map(|ty| if ty == Type::F32 { "tf32".into() } else { type_name(ty) });
    let sum = type_name(instruction.sum);
    let depth = instruction.depth;
    let size = instruction.sums.size();
    let columns = size.column as usize * sums / instruction.sums.elements();
    match instruction.issuer {
        Issuer::Warp => format!("mma.sync.aligned.m{}n{columns}k{depth}.row.col.{sum}.{left}.{right}.{sum}", size.row),
        Issuer::WarpGroup => {
            format!("wgmma.mma_async.sync.aligned.m{}n{columns}k{depth}.{sum}.{left}.{right}", 4 * size.row)
        }
    }
}

fn type_name(ty: Type) -> String {
    let kind = match ty {
        Type::BF16 => "bf",
        _ if ty.is_float() => "f",
        _ if ty.is_signed() => "s",
        _ => "u",
    };
    format!("{kind}{}", ty.bits)
}

fn operands(numbers: Range<usize>) -> String {
    format!("{{{}}}", list(numbers.map(|number| format!("${number}"))))
}

fn register_class(ty: Ty) -> &'static str {
    match (ty.kind, ty.bits) {
        (Kind::Float, _) => "f",
        (Kind::Pointer(_), _) | (_, 64) => "l",
        _ => "r",
    }
}
