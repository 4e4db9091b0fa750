//! Static libraries, with no dates or owners in them.

use std::io::{self, Cursor};

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, ObjectReader, write_archive_to_stream};
use kallitype_ir::{Arch, Os, Result, Target, error};

pub struct Member {
    /// With no extension.
    pub name: String,
    pub object: Vec<u8>,
}

pub fn archive(members: Vec<Member>, target: &Target) -> Result<Vec<u8>> {
    let (kind, extension) = match target.os {
        Os::Windows => (ArchiveKind::Coff, "obj"),
        Os::Osx | Os::Ios => (ArchiveKind::Darwin, "o"),
        _ => (ArchiveKind::Gnu, "o"),
    };
    let reader = if target.arch == Arch::Wasm { &WASM_READER } else { &DEFAULT_OBJECT_READER };
    let file = |Member { name, object }| NewArchiveMember::new(object, reader, format!("{name}.{extension}"));
    let members: Vec<_> = members.into_iter().map(file).collect();
    let mut bytes = Cursor::new(Vec::new());
    write_archive_to_stream(&mut bytes, &members, kind, false, None)
        .map_err(|cause| error!(Internal, "the static library could not be made: {cause}"))?;
    Ok(bytes.into_inner())
}

/// The usual reader finds no symbols in WebAssembly, and its parser for that is larger than this crate.
static WASM_READER: ObjectReader = ObjectReader { get_symbols: wasm_symbols, ..DEFAULT_OBJECT_READER };

/// Shows the global definitions of an object that LLVM wrote.
fn wasm_symbols(object: &[u8], show: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<bool> {
    const FILE_HEADER_BYTES: usize = 8;
    const CUSTOM_SECTION: usize = 0;
    /// The length and name of the section for the linker, and its version.
    const LINKING: &[u8] = b"\x07linking\x02";
    const SYMBOL_TABLE: usize = 8;

    for (id, body) in WasmReader(&object[FILE_HEADER_BYTES..]).sections() {
        if id == CUSTOM_SECTION
            && let Some(linking) = body.strip_prefix(LINKING)
            && let Some((_, table)) = WasmReader(linking).sections().find(|(id, _)| *id == SYMBOL_TABLE)
        {
            let mut table = WasmReader(table);
            for _ in 0..table.number() {
                if let Some(name) = table.symbol() {
                    show(name)?;
                }
            }
        }
    }
    Ok(true)
}

/// The bytes that are not read yet.
struct WasmReader<'a>(&'a [u8]);

impl<'a> WasmReader<'a> {
    /// In LEB128: seven bits a byte, the lowest first, and the top bit set on all but the last.
    fn number(&mut self) -> usize {
        let digits = self.0.iter().position(|byte| byte & 0x80 == 0).and_then(|last| self.0.split_off(..=last));
        digits.unwrap_or_default().iter().rfold(0, |value, byte| value << 7 | usize::from(byte & 0x7f))
    }

    /// Bytes that follow their count.
    fn bytes(&mut self) -> &'a [u8] {
        let length = self.number();
        self.0.split_off(..length).unwrap_or_default()
    }

    /// The id and body of each.
    fn sections(mut self) -> impl Iterator<Item = (usize, &'a [u8])> {
        std::iter::from_fn(move || (!self.0.is_empty()).then(|| (self.number(), self.bytes())))
    }

    /// Reads one entry of a symbol table, and gives its name if it is a global definition.
    fn symbol(&mut self) -> Option<&'a [u8]> {
        const DATA: usize = 1;
        const SECTION: usize = 3;
        const LOCAL: usize = 0x2;
        const UNDEFINED: usize = 0x10;
        const NAMED: usize = 0x40;

        let kind = self.number();
        let flags = self.number();
        let is_defined = flags & UNDEFINED == 0;
        let name = if kind == DATA {
            let name = self.bytes();
            if is_defined {
                let _segment_offset_and_size = [self.number(), self.number(), self.number()];
            }
            Some(name)
        } else {
            let _index = self.number();
            let has_name = kind != SECTION && (is_defined || flags & NAMED != 0);
            has_name.then(|| self.bytes())
        };
        name.filter(|_| is_defined && flags & LOCAL == 0)
    }
}
