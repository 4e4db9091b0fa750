//! Shapes, views and copies.

use std::collections::HashSet;
use std::sync::Arc;

use kallitype_runtime::{Buffer, Element, ErrorKind, dense_dims, may_overlap_itself};

use crate::{dim, ramp, values};

#[test]
fn views_share_elements() {
    let image = ramp(&[4, 3]);
    let crop = image.cropped(0, 1, 2).unwrap().translated(1, -5).unwrap();
    assert_eq!(values(&crop), [1, 2, 5, 6, 9, 10]);
    assert_eq!(values(&crop.transposed(0, 1).unwrap()), [1, 5, 9, 2, 6, 10]);
    assert_eq!(crop.permuted(&[1, 0]).unwrap().dims(), [dim(-5, 3, 4), dim(1, 2, 1)]);
    let column = crop.sliced(0, 2).unwrap().embedded(0, 7).unwrap();
    column.set(&[7, -4], -1).unwrap();
    assert_eq!(image.get(&[2, 1]), Ok(-1));
    column.fill_bits(50).unwrap();
    assert_eq!(values(&image), [0, 1, 50, 3, 4, 5, 50, 7, 8, 9, 50, 11]);
}

#[test]
fn clones_of_a_handle_see_a_reshape() {
    let buffer = Buffer::from(ramp(&[4]));
    let clone = buffer.clone();
    buffer.assign(buffer.view().cropped(0, 2, 2).unwrap());
    assert_eq!(values(&clone.view()), [2, 3]);
}

#[test]
fn bad_shapes_and_coordinates_are_errors() {
    let image = ramp(&[4, 3]);
    let views = [
        image.cropped(0, 3, 2),
        image.cropped(0, 0, -1),
        image.sliced(2, 0),
        image.embedded(3, 0),
        image.with_min(0, i32::MAX - 2),
        image.permuted(&[0, 0]),
        image.deallocated().copy(),
    ];
    assert!(views.into_iter().all(|view| view.unwrap_err().kind == ErrorKind::Argument));
    assert!(image.get::<i32>(&[4, 0]).is_err() && image.get::<i32>(&[0]).is_err() && image.get::<u8>(&[0, 0]).is_err());
    assert_eq!(Buffer::new(u8::TYPE, &[-1]).unwrap_err().kind, ErrorKind::Argument);
    for rank in [2, 3, 9] {
        assert_eq!(Buffer::new(u8::TYPE, &vec![i32::MAX - 1; rank]).unwrap_err().kind, ErrorKind::OutOfMemory);
    }
}

#[test]
fn foreign_memory_is_kept_alive_and_may_run_backwards() {
    let data = Arc::new([0i32, 1, 2, 3, 4, 5]);
    let last = data.as_ptr().wrapping_add(5).cast_mut().cast();
    let owner = Box::new(data.clone());
    // SAFETY: the elements are in `data`, which the owner keeps.
    let view = unsafe { Buffer::from_raw(last, i32::TYPE, &[dim(0, 3, -2)], true, Some(owner)) }.unwrap().view();
    let crop = view.cropped(0, 1, 2).unwrap();
    drop(view);
    assert_eq!((values(&crop), Arc::strong_count(&data)), (vec![3, 1], 2));
    assert!(crop.fill_bits(0).unwrap_err().message.contains("read-only"));
    drop(crop);
    assert_eq!(Arc::strong_count(&data), 1);
}

#[test]
fn copies_keep_coordinates_and_storage_order() {
    let interleaved = ramp(&[4, 2, 3]).copy_in_order([2, 0, 1]).unwrap();
    let copy = interleaved.cropped(0, 1, 2).unwrap().copy().unwrap();
    assert_eq!(copy.dims(), [dim(1, 2, 3), dim(0, 2, 6), dim(0, 3, 1)]);
    assert_eq!(values(&copy), [1, 2, 5, 6, 9, 10, 13, 14, 17, 18, 21, 22]);
    let line = ramp(&[5]);
    line.copy_from(&line.translated(0, 2).unwrap()).unwrap();
    assert_eq!(values(&line), [0, 1, 0, 1, 2]);
    assert_eq!(ramp(&[5, 0]).copy().unwrap().extents(), [5, 0]);
    assert_eq!(values(&ramp(&[]).copy().unwrap()), [0]);
}

#[test]
fn overlap_is_exact_for_parts_of_one_image() {
    let image = ramp(&[3, 4, 3]);
    let mut parts = Vec::new();
    for (a, b) in [(0, 1), (0, 2), (1, 2)] {
        for (first, second) in [(0, 0), (0, 2), (1, 1), (2, 0), (2, 1)] {
            parts.push(image.cropped(a, first, 1).unwrap().cropped(b, second, 3 - second).unwrap());
        }
    }
    for a in &parts {
        let elements: HashSet<_> = values(a).into_iter().collect();
        for b in &parts {
            assert_eq!(a.may_overlap(b), values(b).iter().any(|value| elements.contains(value)), "{a} and {b}");
        }
    }
    assert!(may_overlap_itself(&[dim(0, 2, 0)]) && may_overlap_itself(&[dim(0, 3, 1), dim(0, 2, -2)]));
    assert!(!may_overlap_itself(&dense_dims(&[3, 1, 2], [2, 0, 1]).unwrap()) && !may_overlap_itself(&[dim(0, 1, 0)]));
}

#[test]
fn a_buffer_may_exceed_two_gibibytes() {
    let view = Buffer::new(u8::TYPE, &[1 << 20, 3 << 10]).unwrap().view();
    let corner = [(1 << 20) - 1, (3 << 10) - 1];
    view.set(&corner, 7u8).unwrap();
    assert_eq!(view.sliced(1, corner[1]).unwrap().get(&corner[..1]), Ok(7u8));
    assert_eq!((view.span(), view.address().addr() % 64), (0..3 << 30, 0));
}
