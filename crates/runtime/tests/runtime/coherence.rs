//! Host and device copies, on a device whose memory is vectors.

use std::sync::{Arc, Mutex};

use kallitype_runtime::*;

use crate::{dim, ramp, values};

struct Pretend {
    info: DeviceInfo,
    memory: Mutex<Vec<Vec<u8>>>,
}

fn info() -> DeviceInfo {
    let limits = Limits {
        threads_per_block: 256,
        threads: [256, 256, 64],
        blocks: [65_535; 3],
        shared_bytes: 1000,
        buffer_bytes: 4096,
        multiprocessors: 1,
    };
    DeviceInfo { name: "Pretend".into(), kind: DeviceKind::Other, version: (1, 0), missing_types: Vec::new(), limits }
}

fn pretend() -> Arc<dyn Device> {
    Arc::new(Pretend { info: info(), memory: Mutex::default() })
}

impl Device for Pretend {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn load(&self, _: &str, _: &[&str]) -> Result<Vec<Box<dyn Kernel>>> {
        Err(failure!(Unavailable, "no kernels"))
    }

    fn allocate(&self, bytes: u64) -> Result<MemoryHandle> {
        let mut memory = lock(&self.memory);
        memory.push(vec![0xee; bytes as usize]);
        Ok(MemoryHandle(memory.len() as u64 - 1))
    }

    unsafe fn free(&self, memory: MemoryHandle) {
        lock(&self.memory)[memory.0 as usize].clear();
    }

    unsafe fn upload(&self, memory: MemoryHandle, from: &[u8]) -> Result<()> {
        lock(&self.memory)[memory.0 as usize][..from.len()].copy_from_slice(from);
        Ok(())
    }

    unsafe fn download(&self, memory: MemoryHandle, to: &mut [u8]) -> Result<()> {
        to.copy_from_slice(&lock(&self.memory)[memory.0 as usize][..to.len()]);
        Ok(())
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

/// Does what a kernel would to a one-dimensional view.
fn update_on(device: &Arc<dyn Device>, view: &View, access: Access, change: impl Fn(i32) -> i32) {
    let BufferArgument { memory, offset } = view.on_device(device, access).unwrap();
    let mut bytes = vec![0; offset as usize + view.span().end as usize];
    // SAFETY: the mirror reaches the end of the view.
    unsafe { device.download(memory, &mut bytes).unwrap() };
    let elements = bytes[offset as usize..].as_chunks_mut().0.iter_mut().step_by(view.dims()[0].stride as usize);
    elements.for_each(|element| *element = change(i32::from_ne_bytes(*element)).to_ne_bytes());
    // SAFETY: likewise.
    unsafe { device.upload(memory, &bytes).unwrap() };
}

fn copies(view: &View) -> (u64, u64) {
    let Copies { to_device, to_host } = view.storage().unwrap().copies();
    (to_device, to_host)
}

#[test]
fn each_side_sees_the_newest_values_with_no_needless_copy() {
    let (device, line) = (pretend(), ramp(&[4]));
    update_on(&device, &line, Access::Write, |value| value + 1);
    update_on(&device, &line, Access::Write, |value| value * 2);
    assert_eq!(copies(&line), (1, 0));
    assert_eq!((line.get(&[3]), values(&line)), (Ok(8), vec![2, 4, 6, 8]));
    line.on_device(&device, Access::Read).unwrap();
    assert_eq!(copies(&line), (1, 1));
    line.cropped(0, 1, 1).unwrap().fill_bits(0).unwrap();
    update_on(&device, &line, Access::Write, |value| value + 1);
    assert_eq!((values(&line), copies(&line)), (vec![3, 1, 7, 9], (2, 2)));
}

#[test]
fn only_overwriting_everything_saves_the_upload() {
    let (device, line) = (pretend(), ramp(&[4]));
    update_on(&device, &line.cropped(0, 1, 2).unwrap(), Access::Overwrite, |_| 9);
    assert_eq!((values(&line), copies(&line)), (vec![0, 9, 9, 3], (1, 1)));
    line.fill_bits(1).unwrap();
    update_on(&device, &line, Access::Overwrite, |_| 5);
    assert_eq!((values(&line), copies(&line)), (vec![5; 4], (1, 2)));
}

#[test]
fn values_pass_between_devices() {
    let ([first, second], line) = ([pretend(), pretend()], ramp(&[2]));
    for device in [&first, &second, &first] {
        update_on(device, &line, Access::Write, |value| value * 2 + 1);
    }
    assert_eq!((values(&line), copies(&line)), (vec![7, 15], (3, 3)));
}

#[test]
fn a_dropped_wrapper_fetches_its_elements_and_spares_the_gaps() {
    let (device, memory) = (pretend(), ramp(&[5]));
    // SAFETY: `memory` outlives the wrapper.
    let evens = unsafe { Buffer::from_raw(memory.address(), i32::TYPE, &[dim(0, 3, 2)], false, None) }.unwrap();
    update_on(&device, &evens.view(), Access::Write, |value| value + 10);
    memory.set(&[1], -1).unwrap();
    drop(evens);
    assert_eq!(values(&memory), [10, -1, 12, 3, 14]);
}

#[test]
fn explicit_calls_lose_nothing_unasked() {
    let (device, line) = (pretend(), ramp(&[2]));
    let storage = line.storage().unwrap();
    update_on(&device, &line, Access::Write, |_| 7);
    assert!(storage.set_host_dirty(true).is_err());
    storage.set_device_dirty(false).unwrap();
    update_on(&device, &line, Access::Write, |value| value + 1);
    // SAFETY: nothing else uses the buffer.
    unsafe { storage.device_free().unwrap() };
    assert_eq!((storage.has_device_allocation(), values(&line)), (false, vec![1, 2]));
}

#[test]
fn limits_are_named() {
    let refusal = |threads, shared| info().check_block(threads, shared).unwrap_err().message;
    assert!(refusal([32, 16, 1], 0).contains("512 threads"));
    assert!(refusal([1, 1, 65], 0).contains("65 threads along z"));
    assert!(refusal([1, 1, 1], 1001).contains("1001 bytes of shared memory"));
    assert_eq!(ramp(&[2000]).on_device(&pretend(), Access::Read).unwrap_err().kind, ErrorKind::Limit);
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
            Ok(pretend())
        }
    }
    assert!(device("mine").is_err());
    register_driver(Arc::new(Mine));
    assert!(Arc::ptr_eq(&device("mine").unwrap(), &device("mine").unwrap()));
}
