//! The files that `debug_to_file` writes. Each is a header and then the values, densely, first dimension innermost.
//!
//! The function for each format gives its header, or nothing if it cannot hold such an array.

use std::path::Path;
use std::sync::Mutex;

use kallitype_ir::{Result, error};
use kallitype_runtime::{ElementCode, ElementType, View, lock};

use crate::convert::IntoCompilerError;

pub(crate) fn save(path: &str, view: &View) -> Result<()> {
    let path = Path::new(path);
    let ty = view.ty();
    let extents: Vec<u32> = view.extents().into_iter().map(|extent| extent as u32).collect();
    let mut values = view.to_bytes().lift()?;
    let header = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "npy" => numpy(ty, &extents),
        "mat" => matlab(ty, &extents, &path.file_stem().unwrap_or_default().to_string_lossy(), &mut values),
        "tif" | "tiff" => tiff(ty, &extents, values.len()),
        _ => image_stack(ty, &extents),
    };
    let refusal = |cause: String| error!(Run, "debug_to_file cannot write {}: {cause}", path.display());
    let Some(mut file) = header else {
        return Err(refusal(format!("its format cannot hold {extents:?} {ty}; try .npy, or a cast")));
    };
    file.append(&mut values);
    // The tasks of a parallel loop write one at a time, so that the file is the whole of one's.
    static WRITING: Mutex<()> = Mutex::new(());
    let _writing = lock(&WRITING);
    std::fs::write(path, file).map_err(|cause| refusal(cause.to_string()))
}

fn image_stack(ty: ElementType, extents: &[u32]) -> Option<Vec<u8>> {
    let mut header = words(&folded::<4>(extents)?);
    header.extend(words(&[type_number(ty)? as u32]));
    Some(header)
}

fn numpy(ty: ElementType, extents: &[u32]) -> Option<Vec<u8>> {
    const MAGIC_AND_VERSION: &[u8] = b"\x93NUMPY\x01\0";
    const VALUE_ALIGNMENT: usize = 64;
    let kind = match ty.code {
        ElementCode::UInt if ty.bits == 1 => 'b',
        ElementCode::UInt => 'u',
        ElementCode::Int => 'i',
        ElementCode::Float => 'f',
        ElementCode::Handle | ElementCode::BFloat => return None,
    };
    let order = if cfg!(target_endian = "little") { '<' } else { '>' };
    let shape: String = extents.iter().rev().map(|extent| format!("{extent},")).collect();
    let text = format!("{{'descr': '{order}{kind}{}', 'fortran_order': False, 'shape': ({shape})}}", ty.bytes());
    let framing = MAGIC_AND_VERSION.len() + size_of::<u16>() + "\n".len();
    let width = (text.len() + framing).next_multiple_of(VALUE_ALIGNMENT) - framing;
    let line = format!("{text:width$}\n");
    Some([MAGIC_AND_VERSION, &(line.len() as u16).to_le_bytes(), line.as_bytes()].concat())
}

/// Level 5, with one matrix that is named after the file. Pads `values`.
fn matlab(ty: ElementType, extents: &[u32], name: &str, values: &mut Vec<u8>) -> Option<Vec<u8>> {
    /// By [`type_number`], like `DATA_TYPES`.
    const CLASSES: [u32; 10] = [7, 6, 9, 8, 11, 10, 13, 12, 15, 14];
    const DATA_TYPES: [u32; 10] = [7, 9, 2, 1, 4, 3, 6, 5, 13, 12];
    const INT8: u32 = 1;
    const INT32: u32 = 5;
    const UINT32: u32 = 6;
    const MATRIX: u32 = 14;
    const VERSION: u16 = 0x0100;
    const BYTE_ORDER_MARK: u16 = u16::from_be_bytes(*b"MI");
    const ALIGNMENT: usize = 8;

    let number = type_number(ty)?;
    let value_bytes = u32::try_from(values.len()).ok()?;
    values.resize(values.len().next_multiple_of(ALIGNMENT), 0);
    let flags = words(&[CLASSES[number], 0]);
    let mut shape = extents.to_vec();
    shape.resize(extents.len().max(2), 1);
    let name = name.bytes().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { b'_' }).collect();

    let mut matrix = Vec::new();
    for (data_type, bytes) in [(UINT32, flags), (INT32, words(&shape)), (INT8, name)] {
        matrix.extend(words(&[data_type, bytes.len() as u32]));
        matrix.extend(bytes);
        matrix.resize(matrix.len().next_multiple_of(ALIGNMENT), 0);
    }
    matrix.extend(words(&[DATA_TYPES[number], value_bytes]));

    let mut header = format!("{:124}", "MATLAB 5.0 MAT-file").into_bytes();
    header.extend(VERSION.to_ne_bytes());
    header.extend(BYTE_ORDER_MARK.to_ne_bytes());
    header.extend(words(&[MATRIX, u32::try_from(matrix.len() + values.len()).ok()?]));
    header.extend(matrix);
    Some(header)
}

/// An entry of a TIFF's directory. With a count above one, the value is where in the file a list is.
struct TiffTag {
    id: u16,
    count: u32,
    value: u32,
}

/// Grey or RGB, with a strip for each plane. After the directory come the strips' offsets, and then their lengths.
fn tiff(ty: ElementType, extents: &[u32], value_bytes: usize) -> Option<Vec<u8>> {
    const TAG_COUNT: u16 = 10;
    const DIRECTORY_START: u32 = 8;
    const DIRECTORY_END: u32 = DIRECTORY_START + 2 + 12 * TAG_COUNT as u32 + 4;
    const LONG: u16 = 4;
    const NO_NEXT_DIRECTORY: u32 = 0;

    let [width, height, planes] = folded(extents)?;
    let sample_format = match ty.code {
        ElementCode::UInt => 1,
        ElementCode::Int => 2,
        ElementCode::Float => 3,
        ElementCode::Handle | ElementCode::BFloat => return None,
    };
    let values_start = DIRECTORY_END + 8 * u32::from(u16::try_from(planes).ok()?);
    let file_bytes = u32::try_from(value_bytes + values_start as usize).ok()?;
    let strip_bytes = (file_bytes - values_start).checked_div(planes)?;
    let offsets = if planes == 1 { values_start } else { DIRECTORY_END };
    let lengths = if planes == 1 { strip_bytes } else { DIRECTORY_END + 4 * planes };
    let tags: [TiffTag; TAG_COUNT as usize] = [
        TiffTag { id: 256, count: 1, value: width },
        TiffTag { id: 257, count: 1, value: height },
        TiffTag { id: 258, count: 1, value: 8 * ty.bytes() as u32 }, // bits per sample
        TiffTag { id: 262, count: 1, value: if planes >= 3 { 2 } else { 1 } }, // RGB or grey
        TiffTag { id: 273, count: planes, value: offsets },
        TiffTag { id: 277, count: 1, value: planes }, // samples per pixel
        TiffTag { id: 278, count: 1, value: height }, // rows per strip
        TiffTag { id: 279, count: planes, value: lengths },
        TiffTag { id: 284, count: 1, value: if planes == 1 { 1 } else { 2 } }, // interleaved or planar
        TiffTag { id: 339, count: 1, value: sample_format },
    ];

    let mut header = if cfg!(target_endian = "little") { b"II*\0" } else { b"MM\0*" }.to_vec();
    header.extend(DIRECTORY_START.to_ne_bytes());
    header.extend(TAG_COUNT.to_ne_bytes());
    for tag in tags {
        header.extend(tag.id.to_ne_bytes());
        header.extend(LONG.to_ne_bytes());
        header.extend(words(&[tag.count, tag.value]));
    }
    header.extend(NO_NEXT_DIRECTORY.to_ne_bytes());
    for plane in 0..planes {
        header.extend((values_start + plane * strip_bytes).to_ne_bytes());
    }
    header.extend(strip_bytes.to_ne_bytes().repeat(planes as usize));
    Some(header)
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

/// The first `N` extents, with any others folded into the last.
fn folded<const N: usize>(extents: &[u32]) -> Option<[u32; N]> {
    let mut folded = [1u32; N];
    for (dim, extent) in extents.iter().enumerate() {
        folded[dim.min(N - 1)] = folded[dim.min(N - 1)].checked_mul(*extent)?;
    }
    Some(folded)
}

/// The place of a type in the order `float32`, `float64`, `uint8`, `int8`, `uint16`, and so on to `int64`.
fn type_number(ty: ElementType) -> Option<usize> {
    let size = ty.bytes().ilog2() as usize;
    match ty.code {
        ElementCode::Float => size.checked_sub(2),
        ElementCode::UInt => Some(2 + 2 * size),
        ElementCode::Int => Some(3 + 2 * size),
        ElementCode::Handle | ElementCode::BFloat => None,
    }
}
