//! What surrounds the records of a file: a mark, the format's version, and a checksum.

use std::hash::Hasher;

use kallitype_ir::{Error, Result, error};

const MAGIC: &[u8; 8] = b"\x89KALLI\r\n";

/// The newest format. Whatever an older one can say means the same in it.
pub const VERSION: u32 = 2;

pub(super) fn checksum(bytes: &[u8]) -> [u8; 8] {
    let mut hasher = siphasher::sip::SipHasher13::new();
    hasher.write(bytes);
    hasher.finish().to_le_bytes()
}

pub(super) fn seal(records: &[u8]) -> Vec<u8> {
    [MAGIC.as_slice(), &VERSION.to_le_bytes(), records, &checksum(records)].concat()
}

pub(super) fn unseal(file: &[u8]) -> Result<&[u8]> {
    let rest = file.strip_prefix(MAGIC).ok_or_else(|| {
        error!(Argument, "this is not a pipeline that Kallitype saved; one that Halide saved must be defined again")
    })?;
    let (version, rest) = rest.split_first_chunk().ok_or_else(|| damaged("it is cut short"))?;
    let version = u32::from_le_bytes(*version);
    if !(1..=VERSION).contains(&version) {
        return Err(error!(
            Argument,
            "the saved pipeline has format {version}, and this Kallitype reads up to {VERSION}; upgrade it"
        ));
    }
    match rest.split_last_chunk() {
        Some((records, sum)) if checksum(records) == *sum => Ok(records),
        _ => Err(damaged("its checksum is wrong")),
    }
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Argument, "the saved pipeline is damaged: {cause}")
}
