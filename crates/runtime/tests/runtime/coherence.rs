//! Host and device copies, one thread at a time.

use std::sync::Arc;

use kallitype_runtime::*;

use crate::pretend::{Pretend, info};
use crate::{dim, ramp, values};

fn copies(view: &View) -> (u64, u64) {
    let Copies { to_device, to_host, .. } = view.storage().unwrap().copies().unwrap();
    (to_device, to_host)
}

fn bytes_copied(view: &View) -> (u64, u64) {
    let Copies { bytes_to_device, bytes_to_host, .. } = view.storage().unwrap().copies().unwrap();
    (bytes_to_device, bytes_to_host)
}

/// The elements of `memory` as a user's array.
fn wrapped(memory: &View, dims: &[Dim]) -> Arc<View> {
    let owner = Box::new(memory.clone());
    // SAFETY: the tests give shapes that lie within `memory`, which the owner keeps alive.
    unsafe { Buffer::from_raw(memory.address(), i32::TYPE, dims, false, Some(owner)) }.unwrap().view()
}

#[test]
fn each_side_sees_the_newest_values_with_no_needless_copy() {
    let device = Pretend::new();
    let line = ramp(&[4]);
    device.run(&line, Access::Write, |value| value + 1);
    device.run(&line, Access::Write, |value| value * 2);
    assert_eq!(copies(&line), (1, 0));
    assert_eq!((line.get(&[3]), values(&line)), (Ok(8), vec![2, 4, 6, 8]));
    device.run(&line, Access::Read, |value| value);
    assert_eq!(copies(&line), (1, 1));
    line.cropped(0, 1, 1).unwrap().fill_bits(0).unwrap();
    device.run(&line, Access::Write, |value| value + 1);
    assert_eq!((values(&line), copies(&line)), (vec![3, 1, 7, 9], (2, 2)));
}

#[test]
fn overwriting_saves_the_upload() {
    let device = Pretend::new();
    let line = ramp(&[4]);
    device.run(&line.cropped(0, 1, 2).unwrap(), Access::Overwrite, |_| 9);
    assert_eq!((values(&line), copies(&line)), (vec![0, 9, 9, 3], (0, 1)));
    line.fill_bits(1).unwrap();
    device.run(&line, Access::Overwrite, |_| 5);
    assert_eq!((values(&line), copies(&line)), (vec![5; 4], (0, 2)));
}

#[test]
fn values_pass_between_devices() {
    let ([first, second], line) = ([Pretend::new(), Pretend::new()], ramp(&[2]));
    for device in [&first, &second, &first] {
        device.run(&line, Access::Write, |value| value * 2 + 1);
    }
    assert_eq!((values(&line), copies(&line)), (vec![7, 15], (3, 3)));
}

#[test]
fn a_users_array_is_in_step_and_its_gaps_are_spared() {
    let device = Pretend::new();
    let memory = ramp(&[5]);
    let evens = wrapped(&memory, &[dim(0, 3, 2)]);
    device.run(&evens, Access::Write, |value| value + 10);
    assert_eq!(values(&memory), [10, 1, 12, 3, 14]);
    memory.set(&[2], -1).unwrap();
    assert_eq!(device.run(&evens, Access::Read, |value| value), [10, -1, 14]);
}

#[test]
fn values_that_were_asked_to_stay_come_back_only_when_asked_for() {
    let device = Pretend::new();
    let memory = ramp(&[4]);
    let array = wrapped(&memory, memory.dims());
    array.copy_to_device(&device.device()).unwrap();
    device.run(&array, Access::Write, |value| value + 10);
    device.run(&array, Access::Write, |value| value + 10);
    assert_eq!(copies(&array), (1, 0));
    memory.set(&[3], -1).unwrap();
    array.cropped(0, 0, 2).unwrap().on_host(Access::Read).unwrap();
    drop(array);
    assert_eq!(values(&memory), [20, 21, 2, -1]);
}

#[test]
fn an_exposed_crop_is_in_step_and_the_rest_stays() {
    let device = Pretend::new();
    let line = ramp(&[4]);
    let [left, right] = [0, 2].map(|min| Arc::new(line.cropped(0, min, 2).unwrap()));
    let exposure = left.clone().expose().unwrap();
    for half in [&left, &right] {
        device.run(half, Access::Overwrite, |_| 5);
    }
    assert_eq!((left.device_dirty(), right.device_dirty()), (Ok(false), Ok(true)));
    // SAFETY: the memory is exposed.
    unsafe { left.address().cast::<i32>().write(6) };
    drop(exposure);
    assert_eq!(device.run(&line, Access::Read, |value| value), [6, 5, 5, 5]);
}

#[test]
fn a_strip_takes_and_moves_only_its_elements() {
    let device = Pretend::new();
    let image = ramp(&[1000, 100]);
    let strip = image.cropped(0, 500, 4).unwrap();
    device.run(&strip, Access::Write, |value| -value);
    device.run(&strip, Access::Write, |value| 2 * value);
    assert_eq!([499, 500, 503, 504].map(|x| image.get::<i32>(&[x, 99]).unwrap()), [99_499, -199_000, -199_006, 99_504]);
    assert_eq!((device.allocated_bytes(), bytes_copied(&image)), (1600, (1600, 1600)));
}

#[test]
fn crops_gather_in_the_mirror_of_the_whole() {
    let device = Pretend::new();
    let image = ramp(&[400, 8]);
    device.run(&image, Access::Read, |value| value);
    for min in (0..400).step_by(4) {
        device.run(&image.cropped(0, min, 4).unwrap(), Access::Overwrite, |_| min);
    }
    assert_eq!(device.run(&image, Access::Read, |value| value)[407], 4);
    assert_eq!(copies(&image), (1, 0));
    assert_eq!(values(&image.cropped(0, 7, 2).unwrap()), [4, 8].repeat(8));
    assert_eq!(bytes_copied(&image).1, 2 * 8 * 4);
}

#[test]
fn mirrors_of_overlapping_crops_do_not_pile_up() {
    let device = Pretend::new();
    let line = ramp(&[400]);
    for min in 0..100 {
        device.run(&line.cropped(0, min, 300).unwrap(), Access::Overwrite, |_| min);
        assert!(device.allocated_bytes() <= 2 * 1600);
    }
    assert_eq!(values(&line)[..101], (0..100).chain([99]).collect::<Vec<_>>());
}

#[test]
fn a_write_shows_in_every_row_of_a_broadcast() {
    let device = Pretend::new();
    let rows = Buffer::with_dims(i32::TYPE, &[dim(0, 2, 1), dim(0, 2, 0)]).unwrap().view();
    let [top, bottom] = [0, 1].map(|y| rows.sliced(1, y).unwrap());
    device.run(&bottom, Access::Read, |value| value);
    device.run(&top, Access::Overwrite, |_| 3);
    assert_eq!((device.run(&bottom, Access::Read, |value| value), values(&rows)), (vec![3; 2], vec![3; 4]));
}

#[test]
fn failed_work_leaves_the_old_values() {
    let device = Pretend::new();
    let line = ramp(&[2]);
    for access in [Access::Overwrite, Access::Write] {
        let used = line.on_device(&device.device(), &[1], access).unwrap();
        device.kernel(&line, used.place(), &[1], |_| -1);
        drop(used);
        assert_eq!((values(&line), device.run(&line, Access::Read, |value| value)), (vec![0, 1], vec![0, 1]));
    }
}

#[test]
fn explicit_calls_lose_nothing_unasked() {
    let device = Pretend::new();
    let line = ramp(&[2]);
    device.run(&line, Access::Write, |_| 7);
    assert!(line.set_host_dirty(true).is_err());
    line.set_device_dirty(false).unwrap();
    device.run(&line, Access::Write, |value| value + 1);
    line.device_free().unwrap();
    assert_eq!((device.allocated_bytes(), values(&line)), (0, vec![1, 2]));
}

/// Xorshift.
struct Dice(u64);

impl Dice {
    fn below(&mut self, bound: i32) -> i32 {
        self.0 ^= self.0 << 13;
        self.0 ^= self.0 >> 7;
        self.0 ^= self.0 << 17;
        ((self.0 >> 20) % bound as u64) as i32
    }

    /// The same random view of each of two buffers that have the same coordinates.
    fn reshape(&mut self, mut views: [View; 2]) -> [View; 2] {
        for _ in 0..self.below(5) {
            let rank = views[0].dims().len() as i32;
            let index = self.below(rank) as usize;
            let other = self.below(rank) as usize;
            let Dim { min, extent, .. } = views[0].dims()[index];
            let skipped = self.below(extent);
            let kept = 1 + self.below(extent - skipped);
            let way = self.below(7);
            let reshaped = |view: View| match way {
                0 => view.transposed(index, other),
                1 => view.translated(index, kept),
                2 => view.embedded(index, kept),
                3 if rank > 1 => view.sliced(index, min + skipped),
                _ => view.cropped(index, min + skipped, kept),
            };
            views = views.map(|view| reshaped(view).unwrap());
        }
        views
    }
}

#[test]
fn random_work_on_random_views_gives_what_the_host_alone_would() {
    let layouts = [[1, 6, 30], [3, 18, 1], [-1, 100, -1000], [-200, 2, 40]];
    for seed in 0..120 {
        let mut dice = Dice(0x9e37_79b9_7f4a_7c15 ^ seed);
        let strides = layouts[seed as usize % layouts.len()];
        let dims = [dim(-2, 6, strides[0]), dim(0, 5, strides[1]), dim(3, 3, strides[2])];
        let own = Buffer::with_dims(i32::TYPE, &dims).unwrap().view();
        let whole = if seed % 3 == 0 { wrapped(&own, &dims) } else { own };
        let expected = whole.copy().unwrap();
        let devices = [Pretend::new(), Pretend::new()];
        for step in 0..60 {
            let [view, model] = dice.reshape([View::clone(&whole), expected.clone()]);
            let device = &devices[usize::from(dice.below(4) == 0)];
            match dice.below(9) {
                0 => assert_eq!(values(&view), values(&model), "seed {seed}, step {step}"),
                1 => view.fill_bits(step as u64).and(model.fill_bits(step as u64)).unwrap(),
                2 => view.copy_to_device(&device.device()).unwrap(),
                3 => view.device_free().unwrap(),
                4 => view.device_malloc(&device.device()).unwrap(),
                5 => {
                    device.run(&view, Access::Overwrite, |_| step);
                    model.fill_bits(step as u64).unwrap();
                }
                6 => assert_eq!(device.run(&view, Access::Read, |value| value), values(&model), "seed {seed}"),
                _ => {
                    let old = device.run(&view, Access::Write, |value| value + step);
                    assert_eq!(old, values(&model), "seed {seed}, step {step}");
                    let new: Vec<_> = old.iter().map(|value| value + step).collect();
                    let mut new = View::clone(&Buffer::from_slice(&new, &model.extents()).unwrap().view());
                    for (index, dim) in model.dims().iter().enumerate() {
                        new = new.with_min(index, dim.min).unwrap();
                    }
                    model.copy_from(&new).unwrap();
                }
            }
        }
        assert_eq!(values(&whole), values(&expected), "seed {seed}");
    }
}

#[test]
fn limits_are_named() {
    let refusal = |threads, shared| info().check_block(threads, shared).unwrap_err().message;
    assert!(refusal([32, 16, 1], 0).contains("512 threads"));
    assert!(refusal([1, 1, 65], 0).contains("65 threads along z"));
    assert!(refusal([1, 1, 1], 1001).contains("1001 bytes of shared memory"));
    assert_eq!(ramp(&[20_000]).copy_to_device(&Pretend::new().device()).unwrap_err().kind, ErrorKind::Limit);
}

#[test]
fn users_can_register_a_driver() {
    struct Mine;
    impl Driver for Mine {
        fn api(&self) -> &str {
            "mine"
        }

        fn list(&self) -> Result<Vec<DeviceInfo>> {
            Ok(vec![info()])
        }

        fn open(&self, _: usize) -> Result<Arc<dyn Device>> {
            Ok(Pretend::new())
        }
    }
    assert!(device_for("mine").is_err());
    register_driver(Arc::new(Mine));
    assert!(Arc::ptr_eq(&device_for("mine").unwrap(), &device_for("mine").unwrap()));
}
