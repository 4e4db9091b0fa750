//! A kernel as SPIR-V, for a library's Vulkan driver.
//!
//! WGSL wants the shape of a block and the size of shared memory in its text, but a library learns them at each launch.
//! So the text gets stand-ins, which are then replaced by specialisation constants: 0 to 2 for the threads along each
//! axis, and 3 for the words of shared memory.

use std::error::Error;

use naga::back::spv;
use naga::valid::{Capabilities, ValidationFlags, Validator};

use crate::kernel::ending;

/// The length of no other array.
const STAND_IN_WORDS: u32 = 1 << 24;

const HEADER_WORDS: usize = 5;
/// The word of the header that is greater than every id.
const ID_BOUND: usize = 3;

const OP_TYPE_INT: u32 = 21;
const OP_TYPE_VECTOR: u32 = 23;
const OP_TYPE_ARRAY: u32 = 28;
const OP_CONSTANT: u32 = 43;
const OP_SPEC_CONSTANT: u32 = 50;
const OP_SPEC_CONSTANT_COMPOSITE: u32 = 51;
const OP_DECORATE: u32 = 71;
const SPEC_ID: u32 = 1;
const BUILT_IN: u32 = 11;
const WORKGROUP_SIZE: u32 = 25;

struct Instruction {
    opcode: u32,
    operands: Vec<u32>,
}

/// `wgsl` has this many buffers, which its alarm follows.
pub fn spirv(wgsl: &str, buffers: usize) -> Result<Vec<u32>, Box<dyn Error>> {
    let ending = ending([1; 3], u64::from(STAND_IN_WORDS) * 4, Some(buffers + 1));
    let words = translate(&format!("{wgsl}{ending}"))?;
    Ok(with_constants(&words).ok_or("it has no type for its thread ids")?)
}

fn translate(wgsl: &str) -> Result<Vec<u32>, Box<dyn Error>> {
    let module = naga::front::wgsl::parse_str(wgsl)?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module)?;
    let options = spv::Options {
        lang_version: (1, 3),
        flags: spv::WriterFlags::empty(),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        ..spv::Options::default()
    };
    Ok(spv::write_vec(&module, &info, &options, None)?)
}

fn with_constants(words: &[u32]) -> Option<Vec<u32>> {
    let mut code = instructions(&words[HEADER_WORDS..]);
    let first_id = words[ID_BOUND];
    let [x, y, z, shared_words, shape] = std::array::from_fn(|index| first_id + index as u32);
    let position = |code: &[Instruction], opcode: u32, rest: &[u32]| {
        code.iter().position(|each| each.opcode == opcode && each.operands[1..] == *rest)
    };
    let instruction = |opcode: u32, operands: &[u32]| Instruction { opcode, operands: operands.to_vec() };

    let after_word = position(&code, OP_TYPE_INT, &[32, 0])? + 1;
    let word = code[after_word - 1].operands[0];
    code.splice(
        after_word..after_word,
        [x, y, z, shared_words].map(|id| instruction(OP_SPEC_CONSTANT, &[word, id, 1])),
    );
    let vector = position(&code, OP_TYPE_VECTOR, &[word, 3])?;
    code.insert(vector + 1, instruction(OP_SPEC_CONSTANT_COMPOSITE, &[code[vector].operands[0], shape, x, y, z]));

    let is_stand_in = |each: &&Instruction| each.opcode == OP_CONSTANT && each.operands[2..] == [STAND_IN_WORDS];
    let stand_ins: Vec<u32> = code.iter().filter(is_stand_in).map(|each| each.operands[1]).collect();
    for array in code.iter_mut().filter(|each| each.opcode == OP_TYPE_ARRAY && stand_ins.contains(&each.operands[2])) {
        array.operands[2] = shared_words;
    }

    let decorations = code.iter().position(|each| each.opcode == OP_DECORATE)?;
    code.insert(decorations, instruction(OP_DECORATE, &[shape, BUILT_IN, WORKGROUP_SIZE]));
    for (number, id) in (0..).zip([x, y, z, shared_words]) {
        code.insert(decorations, instruction(OP_DECORATE, &[id, SPEC_ID, number]));
    }

    let mut result = words[..HEADER_WORDS].to_vec();
    result[ID_BOUND] = shape + 1;
    for Instruction { opcode, operands } in code {
        result.push((operands.len() as u32 + 1) << 16 | opcode);
        result.extend(operands);
    }
    Some(result)
}

fn instructions(mut words: &[u32]) -> Vec<Instruction> {
    let mut code = Vec::new();
    while let Some(first) = words.first() {
        let (own, rest) = words.split_at((first >> 16) as usize);
        code.push(Instruction { opcode: first & 0xffff, operands: own[1..].to_vec() });
        words = rest;
    }
    code
}
