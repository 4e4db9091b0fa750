//! Static libraries, with no dates or owners in them.

use std::io::Cursor;

use ar_archive_writer::{ArchiveKind, DEFAULT_OBJECT_READER, NewArchiveMember, write_archive_to_stream};
use kallitype_ir::{Os, Result, Target, error};

/// `members` are objects, with names that have no extension.
pub fn archive(members: Vec<(String, Vec<u8>)>, target: &Target) -> Result<Vec<u8>> {
    let (kind, extension) = match target.os {
        Os::Windows => (ArchiveKind::Coff, "obj"),
        Os::Osx | Os::Ios => (ArchiveKind::Darwin, "o"),
        _ => (ArchiveKind::Gnu, "o"),
    };
    let member = |(name, object)| NewArchiveMember::new(object, &DEFAULT_OBJECT_READER, format!("{name}.{extension}"));
    let (members, mut bytes) = (members.into_iter().map(member).collect::<Vec<_>>(), Cursor::new(Vec::new()));
    write_archive_to_stream(&mut bytes, &members, kind, false, None)
        .map_err(|cause| error!(Internal, "the static library could not be made: {cause}"))?;
    Ok(bytes.into_inner())
}
