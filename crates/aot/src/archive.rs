//! Static libraries, with no dates or owners in them.

use std::io::{self, Cursor};

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, ObjectReader, write_archive_to_stream};
use kallitype_ir::{Arch, Os, Result, Target, error};

/// `members` are objects, with names that have no extension.
pub fn archive(members: Vec<(String, Vec<u8>)>, target: &Target) -> Result<Vec<u8>> {
    let (kind, extension) = match target.os {
        Os::Windows => (ArchiveKind::Coff, "obj"),
        Os::Osx | Os::Ios => (ArchiveKind::Darwin, "o"),
        _ => (ArchiveKind::Gnu, "o"),
    };
    let reader = if target.arch == Arch::Wasm { &WASM_READER } else { &DEFAULT_OBJECT_READER };
    let member = |(name, object)| NewArchiveMember::new(object, reader, format!("{name}.{extension}"));
    let (members, mut bytes) = (members.into_iter().map(member).collect::<Vec<_>>(), Cursor::new(Vec::new()));
    write_archive_to_stream(&mut bytes, &members, kind, false, None)
        .map_err(|cause| error!(Internal, "the static library could not be made: {cause}"))?;
    Ok(bytes.into_inner())
}

/// The usual reader finds no symbols in WebAssembly, and its parser for that is larger than this crate.
static WASM_READER: ObjectReader = ObjectReader { get_symbols: wasm_symbols, ..DEFAULT_OBJECT_READER };

/// Shows the global definitions of an object that LLVM wrote.
fn wasm_symbols(object: &[u8], show: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<bool> {
    const DATA: usize = 1;
    const SECTION: usize = 3;
    const SYMBOL_TABLE: usize = 8;
    const LOCAL: usize = 0x2;
    const UNDEFINED: usize = 0x10;
    const NAMED: usize = 0x40;
    fn number(rest: &mut &[u8]) -> usize {
        let digits = rest.iter().position(|byte| *byte < 128).and_then(|last| rest.split_off(..=last));
        digits.unwrap_or_default().iter().rfold(0, |value, byte| value << 7 | usize::from(byte & 127))
    }
    fn sized<'a>(rest: &mut &'a [u8]) -> &'a [u8] {
        let length = number(rest);
        rest.split_off(..length).unwrap_or_default()
    }
    fn sections(mut rest: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
        std::iter::from_fn(move || (!rest.is_empty()).then(|| (number(&mut rest), sized(&mut rest))))
    }
    let linking =
        sections(&object[8..]).filter_map(|(id, body)| body.strip_prefix(b"\x07linking\x02").filter(|_| id == 0));
    for (_, mut table) in linking.flat_map(sections).filter(|(id, _)| *id == SYMBOL_TABLE) {
        let rest = &mut table;
        for _ in 0..number(rest) {
            let (kind, flags) = (number(rest), number(rest));
            let is_defined = flags & UNDEFINED == 0;
            let skip = |rest: &mut &[u8], count| (0..count).for_each(|_| _ = number(rest));
            skip(rest, usize::from(kind != DATA));
            let name = (kind == DATA || kind != SECTION && (is_defined || flags & NAMED != 0)).then(|| sized(rest));
            skip(rest, if kind == DATA && is_defined { 3 } else { 0 });
            name.filter(|_| is_defined && flags & LOCAL == 0).map_or(Ok(()), &mut *show)?;
        }
    }
    Ok(true)
}
