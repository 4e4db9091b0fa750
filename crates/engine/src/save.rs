//! The files that `debug_to_file` writes. Each is a header and then the values, densely, first dimension innermost.

use std::path::Path;
use std::sync::Mutex;

use kallitype_ir::{Result, error};
use kallitype_runtime::{ElementCode, ElementType, View, lock};

use crate::IntoCompilerError;

pub(crate) fn save(path: &str, view: &View) -> Result<()> {
    let (ty, extents) = (view.ty(), view.extents().into_iter().map(|extent| extent as u32).collect::<Vec<_>>());
    let (path, mut values) = (Path::new(path), view.to_bytes().lift()?);
    let file = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
        "npy" => numpy(ty, &extents),
        "mat" => matlab(ty, &extents, &path.file_stem().unwrap_or_default().to_string_lossy(), &mut values),
        "tif" | "tiff" => tiff(ty, &extents, values.len()),
        _ => image_stack(ty, &extents),
    };
    let refusal = |cause: String| error!(Run, "debug_to_file cannot write {}: {cause}", path.display());
    let mut file =
        file.ok_or_else(|| refusal(format!("its format cannot hold {extents:?} {ty}; try .npy, or a cast")))?;
    file.append(&mut values);
    // The tasks of a parallel loop take turns, so that the file is the whole of one's.
    static WRITING: Mutex<()> = Mutex::new(());
    let _turn = lock(&WRITING);
    std::fs::write(path, file).map_err(|cause| refusal(cause.to_string()))
}

fn words(words: impl IntoIterator<Item = u32>) -> impl Iterator<Item = u8> {
    words.into_iter().flat_map(u32::to_ne_bytes)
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

fn image_stack(ty: ElementType, extents: &[u32]) -> Option<Vec<u8>> {
    Some(words(folded::<4>(extents)?.into_iter().chain([type_number(ty)? as u32])).collect())
}

fn numpy(ty: ElementType, extents: &[u32]) -> Option<Vec<u8>> {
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
    let width = (text.len() + 11).next_multiple_of(64) - 11;
    Some([b"\x93NUMPY\x01\0", &(width as u16 + 1).to_le_bytes()[..], format!("{text:width$}\n").as_bytes()].concat())
}

/// Level 5, with one matrix that is named after the file. Pads `values`.
fn matlab(ty: ElementType, extents: &[u32], name: &str, values: &mut Vec<u8>) -> Option<Vec<u8>> {
    const CLASSES: [u32; 10] = [7, 6, 9, 8, 11, 10, 13, 12, 15, 14];
    const ELEMENTS: [u32; 10] = [7, 9, 2, 1, 4, 3, 6, 5, 13, 12];
    let (number, length) = (type_number(ty)?, u32::try_from(values.len()).ok()?);
    values.resize(values.len().next_multiple_of(8), 0);
    let name: Vec<u8> = name.bytes().map(|letter| if letter.is_ascii_alphanumeric() { letter } else { b'_' }).collect();
    let shape = extents.iter().copied().chain([1, 1]).take(extents.len().max(2));
    let mut matrix = Vec::new();
    for (kind, bytes) in [(6, words([CLASSES[number], 0]).collect()), (5, words(shape).collect()), (1, name)] {
        matrix.extend(words([kind, bytes.len() as u32]).chain(bytes));
        matrix.resize(matrix.len().next_multiple_of(8), 0);
    }
    matrix.extend(words([ELEMENTS[number], length]));
    let mut file = format!("{:124}", "MATLAB 5.0 MAT-file").into_bytes();
    file.extend([0x0100, 0x4d49].into_iter().flat_map(u16::to_ne_bytes));
    file.extend(words([14, u32::try_from(matrix.len() + values.len()).ok()?]).chain(matrix));
    Some(file)
}

/// Grey or RGB, with a strip for each plane.
fn tiff(ty: ElementType, extents: &[u32], bytes: usize) -> Option<Vec<u8>> {
    const TAGS: u16 = 10;
    const LISTS: u32 = 8 + 2 + 12 * TAGS as u32 + 4;
    let [width, height, planes] = folded(extents)?;
    let format = [ElementCode::UInt, ElementCode::Int, ElementCode::Float].iter().position(|code| *code == ty.code)?;
    let start = LISTS + 8 * u32::from(u16::try_from(planes).ok()?);
    let strip = (u32::try_from(bytes + start as usize).ok()? - start).checked_div(planes)?;
    let (offsets, lengths) = if planes == 1 { (start, strip) } else { (LISTS, LISTS + 4 * planes) };
    let tags: [(u16, u32, u32); TAGS as usize] = [
        (256, 1, width),
        (257, 1, height),
        (258, 1, 8 * ty.bytes() as u32),
        (262, 1, if planes >= 3 { 2 } else { 1 }),
        (273, planes, offsets),
        (277, 1, planes),
        (278, 1, height),
        (279, planes, lengths),
        (284, 1, if planes == 1 { 1 } else { 2 }),
        (339, 1, format as u32 + 1),
    ];
    let mut file = if cfg!(target_endian = "little") { b"II*\0" } else { b"MM\0*" }.to_vec();
    file.extend(words([8]).chain(TAGS.to_ne_bytes()));
    for (tag, count, value) in tags {
        file.extend([tag, 4].into_iter().flat_map(u16::to_ne_bytes).chain(words([count, value])));
    }
    file.extend(words([0].into_iter().chain((0..planes).map(|plane| start + plane * strip))));
    file.extend(words((0..planes).map(|_| strip)));
    Some(file)
}
