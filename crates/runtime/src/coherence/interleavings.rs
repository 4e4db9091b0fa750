//! The protocol under `loom`, which runs each test once for every order in which its threads can take the storage's
//! lock and call the device, up to a bound on how often they interrupt each other.

#[path = "../../tests/runtime/pretend.rs"]
mod pretend;

use std::sync::Arc;

use loom::sync::Mutex;

use self::pretend::Pretend;
use crate::{Access, Buffer, Element, View};

/// What a thread does with its own crop of a buffer.
type Job = fn(&Arc<Pretend>, &View, &View);

/// Where the values are before the threads start.
#[derive(Clone, Copy, Debug)]
enum Start {
    OnHost,
    OnBoth,
    OnDevice,
    InUsersArray,
}

const STARTS: [Start; 4] = [Start::OnHost, Start::OnBoth, Start::OnDevice, Start::InUsersArray];
/// How often a thread that could go on is stopped. `LOOM_MAX_PREEMPTIONS` sets another bound.
const PREEMPTIONS: usize = 2;
const OLD: i32 = 1;
const NEW: i32 = 7;

#[test]
fn two_kernels() {
    check(update_on_device, update_on_device);
    check(update_on_device, overwrite_on_device);
}

#[test]
fn a_kernel_and_the_host() {
    check(update_on_device, update_on_host);
    check(overwrite_on_device, update_on_host);
}

#[test]
fn a_kernel_and_a_thread_that_reads_the_whole() {
    check(update_on_device, |_, crop, whole| {
        crop.fill_bits(NEW as u64).unwrap();
        whole.on_host(Access::Read).unwrap();
    });
    check(overwrite_on_device, |device, crop, whole| {
        crop.fill_bits(NEW as u64).unwrap();
        whole.copy_to_device(&device.device()).unwrap();
    });
}

#[test]
fn a_kernel_and_a_thread_that_frees_the_device() {
    check(update_on_device, |device, crop, whole| {
        device.run(crop, Access::Overwrite, |_| NEW);
        whole.device_free().unwrap();
    });
}

fn update_on_device(device: &Arc<Pretend>, crop: &View, _: &View) {
    device.run(crop, Access::Write, |value| value + NEW - OLD);
    assert_eq!(crop.to_vec(), Ok(vec![NEW; 2]));
}

fn overwrite_on_device(device: &Arc<Pretend>, crop: &View, _: &View) {
    device.run(crop, Access::Overwrite, |_| NEW);
}

fn update_on_host(_: &Arc<Pretend>, crop: &View, _: &View) {
    let at = [crop.dims()[0].min, 1];
    assert_eq!(crop.get(&at), Ok(OLD));
    crop.fill_bits(NEW as u64).unwrap();
}

/// Gives each job a column of one buffer, so that their spans interleave. Each changes its own from `OLD` to `NEW`.
fn check(left: Job, right: Job) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound.get_or_insert(PREEMPTIONS);
    for start in STARTS {
        model.check(move || spawn(move || run_side_by_side(start, [left, right])).join().unwrap());
    }
}

fn run_side_by_side(start: Start, jobs: [Job; 2]) {
    let device = Pretend::new();
    let own = Buffer::from_slice(&[OLD; 4], &[2, 2]).unwrap().view();
    let whole = match start {
        Start::InUsersArray => {
            // SAFETY: `own` outlives every view of this.
            unsafe { Buffer::from_raw(own.address(), i32::TYPE, own.dims(), false, None) }.unwrap().view()
        }
        _ => own.clone(),
    };
    match start {
        Start::OnHost => {}
        Start::OnBoth => {
            device.run(&whole, Access::Read, |value| value);
        }
        Start::OnDevice => {
            whole.fill_bits(0).unwrap();
            device.run(&whole, Access::Overwrite, |_| OLD);
        }
        Start::InUsersArray => {
            device.run(&whole, Access::Write, |value| value);
        }
    }

    let mut threads = Vec::new();
    for (column, job) in (0..).zip(jobs) {
        let device = device.clone();
        let whole = whole.clone();
        threads.push(spawn(move || job(&device, &whole.cropped(0, column, 1).unwrap(), &whole)));
    }
    for thread in threads {
        thread.join().unwrap();
    }

    assert_eq!(device.run(&whole, Access::Read, |value| value), [NEW; 4], "on the device, from {start:?}");
    assert_eq!(whole.to_vec(), Ok(vec![NEW; 4]), "on the host, from {start:?}");
    assert!(device.allocated_bytes() <= 4 * 16);
}

/// The stacks that `loom` gives by default are too small for an unoptimised build.
fn spawn(work: impl FnOnce() + Send + 'static) -> loom::thread::JoinHandle<()> {
    loom::thread::Builder::new().stack_size(1 << 15).spawn(work).unwrap()
}
