//! AMX, as inline assembly. LLVM's own code never touches the tile registers.

use kallitype_ir::{Instruction, TileOperation, TileShape};

use super::value::{Ty, Value};
use super::{Emitter, list};

/// Linux's `arch_prctl`, its request for a part of the processor's state, and the part that has the tiles.
const ASK_FOR_TILES: [i64; 3] = [158, 0x1023, 18];

impl Emitter<'_> {
    pub(super) fn tile_instruction(&mut self, operation: &TileOperation, instruction: &Instruction) {
        let (text, inputs) = match operation {
            TileOperation::Request => return self.ask_for_tiles(instruction),
            TileOperation::Shape(shapes) => {
                let address = self.code.alloca(64, 64);
                let bytes = Value::vector(&configuration(shapes).map(|byte| Value::int(Ty::int(8), byte)));
                self.code.effect(format_args!("store {bytes}, {address}"));
                ("ldtilecfg ($0)".into(), vec![address])
            }
            TileOperation::Load(register, ty) | TileOperation::Store(register, ty) => {
                let [offset, stride] = [0, 1].map(|at| self.expr(&instruction.args[at]));
                let base = self.address_of(&instruction.tiles[0]);
                let address = self.code.offset(Ty::int(ty.bits.into()), &base, &offset);
                let text = match operation {
                    TileOperation::Load(..) => format!("tileloadd ($0,$1,{}), %tmm{register}", ty.bytes()),
                    _ => format!("tilestored %tmm{register}, ($0,$1,{})", ty.bytes()),
                };
                (text, vec![address, stride])
            }
            TileOperation::Multiply { instruction, sum, factors: [left, right] } => {
                (format!("{} %tmm{right}, %tmm{left}, %tmm{sum}", instruction.mnemonic), Vec::new())
            }
            TileOperation::Release => ("tilerelease".into(), Vec::new()),
        };
        let constraints = "r,".repeat(inputs.len());
        self.code.effect(format_args!(
            r#"call void asm sideeffect "{text}", "{constraints}~{{memory}}"({})"#,
            list(&inputs)
        ));
        self.code.wrote_anything();
    }

    /// The request fails where the processor, or a virtual machine, has no tiles.
    fn ask_for_tiles(&mut self, instruction: &Instruction) {
        let args = ASK_FOR_TILES.map(|number| Value::int(Ty::I64, number));
        let call = self.code.call(Ty::I64, "@syscall", &args.each_ref());
        let status = self.code.here(Ty::I64, call);
        let is_granted = self.code.compare_int("eq", &status, 0);
        self.bind(&instruction.results[0].0, is_granted);
    }
}

/// What `ldtilecfg` reads: the palette, and then the bytes in a row and the rows of each tile.
fn configuration(shapes: &[TileShape]) -> [u8; 64] {
    let mut bytes = [0; 64];
    bytes[0] = 1;
    for (register, shape) in shapes.iter().enumerate() {
        bytes[16 + 2 * register] = 4 * shape.words;
        bytes[48 + register] = shape.rows;
    }
    bytes
}
