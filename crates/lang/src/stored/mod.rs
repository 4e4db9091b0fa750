//! Pipelines and their schedules as bytes.
//!
//! A file is a header, a flat list of [`Record`](format::Record)s and a checksum. The records are the calls that
//! build the pipeline, and loading makes those calls again, so a file can say nothing that a program could not.

mod codec;
mod compiled;
mod format;
mod load;
mod save;

use std::hash::Hasher;

use kallitype_ir::{Error, Result, error};

pub use compiled::{load_interface, plan_bytes, save_interface};
pub use load::{Linker, Loaded, load};
pub use save::{save, saved_inputs};

const MAGIC: &[u8; 8] = b"\x89KALLI\r\n";

/// The newest format. Whatever an older one can say means the same in it.
pub const VERSION: u32 = 1;

/// The values of a buffer that an algorithm names directly.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    /// The min and extent of each dimension.
    pub region: Vec<(i32, i32)>,
    /// Dense and little-endian, with dimension 0 innermost.
    pub bytes: Vec<u8>,
}

fn checksum(bytes: &[u8]) -> [u8; 8] {
    let mut hasher = siphasher::sip::SipHasher13::new();
    hasher.write(bytes);
    hasher.finish().to_le_bytes()
}

fn seal(records: &[u8]) -> Vec<u8> {
    [MAGIC.as_slice(), &VERSION.to_le_bytes(), records, &checksum(records)].concat()
}

fn unseal(file: &[u8]) -> Result<&[u8]> {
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
    let (records, _) = (rest.split_last_chunk().filter(|(records, sum)| checksum(records) == **sum))
        .ok_or_else(|| damaged("its checksum is wrong"))?;
    Ok(records)
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Argument, "the saved pipeline is damaged: {cause}")
}

#[cfg(test)]
mod tests;
