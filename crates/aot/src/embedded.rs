//! The buffers whose values are compiled into a library. They can be most of it, so they are copied seldom.

use std::fmt::Write;
use std::sync::Arc;

use kallitype_ir::{Arch, Result, Target, Type};
use kallitype_lang::algorithm::Input;
use kallitype_lang::plan::Buffer;
use kallitype_lang::stored::Contents;
use kallitype_llvm::Constant;

use crate::text::halide_type;

/// Gives the values of the buffer that an embedded input holds. Only the runtime can read those.
pub type ReadEmbedded = fn(&Input) -> Result<Contents>;

/// That of the widest vectors.
const LEAST_ALIGNMENT: u32 = 64;
const BYTES_PER_LINE: usize = 64;

#[derive(Clone)]
pub struct Embedded {
    ty: Type,
    alignment: u32,
    /// The min and extent of each dimension.
    region: Vec<(i32, i32)>,
    /// Dense and little-endian. One more element follows, since C has no empty arrays.
    bytes: Arc<Vec<u8>>,
}

impl Embedded {
    pub fn new(mut contents: Contents, buffer: &Buffer) -> Self {
        contents.bytes.reserve_exact(buffer.ty.bytes());
        contents.bytes.resize(contents.bytes.len() + buffer.ty.bytes(), 0);
        let alignment = buffer.alignment.max(LEAST_ALIGNMENT);
        Self { ty: buffer.ty, alignment, region: contents.region, bytes: Arc::new(contents.bytes) }
    }

    /// The array `values`, for an object file.
    pub fn constant(&self, values: String, target: &Target) -> Constant {
        let mut bytes = self.bytes.clone();
        let is_big_endian = target.arch == Arch::PowerPc && target.bits == 32;
        if is_big_endian {
            for element in Arc::make_mut(&mut bytes).chunks_mut(self.ty.bytes()) {
                element.reverse();
            }
        }
        Constant { name: values, bytes, alignment: self.alignment }
    }

    /// Adds the array `values` to C source. Its elements are numbers, so that they suit either byte order.
    pub fn write_values(&self, text: &mut String, values: &str) {
        let bits = 8 * self.ty.bytes();
        let alignment = self.alignment;
        let _ = writeln!(text, "static const uint{bits}_t {values}[] __attribute__((aligned({alignment}))) = {{");
        for row in self.bytes.chunks(BYTES_PER_LINE) {
            for element in row.chunks(self.ty.bytes()) {
                let value = element.iter().rfold(0u64, |value, byte| value << 8 | u64::from(*byte));
                let _ = write!(text, "{value:#x},");
            }
            text.push('\n');
        }
        *text += "};\n";
    }

    /// Defines `kt_embedded` followed by `position`, over the array `values`.
    pub fn descriptor(&self, position: usize, values: &str) -> String {
        let mut dims = String::new();
        let mut stride = 1;
        for &(min, extent) in &self.region {
            dims += &format!("{{{min}, {extent}, {stride}, 0}}, ");
            stride *= i64::from(extent);
        }
        let ty = halide_type(self.ty);
        let rank = self.region.len();
        format!(
            "static halide_dimension_t kt_shape{position}[] = {{{dims}{{0, 0, 0, 0}}}};
static halide_buffer_t kt_embedded{position} = {{
    0, NULL, (uint8_t *){values}, halide_buffer_flag_host_dirty, {ty}, {rank}, kt_shape{position}, NULL}};
"
        )
    }
}
