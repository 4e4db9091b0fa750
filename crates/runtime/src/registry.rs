//! The drivers that the process knows, and the one device that it uses of each.

use std::sync::{Arc, Mutex};

use crate::{Device, Driver, PerProcess, Result, failure, lock};

static DRIVERS: Mutex<Vec<Arc<dyn Driver>>> = Mutex::new(Vec::new());

struct Opened {
    driver: Arc<dyn Driver>,
    device: Arc<dyn Device>,
}

static OPENED: PerProcess<Mutex<Vec<Opened>>> = PerProcess::new(Mutex::default);

/// Adds a driver. Pipelines compiled from now on use it in place of any other for the same API.
pub fn register_driver(driver: Arc<dyn Driver>) {
    let mut drivers = lock(&DRIVERS);
    drivers.retain(|known| known.api() != driver.api());
    drivers.push(driver);
}

pub fn drivers() -> Vec<Arc<dyn Driver>> {
    lock(&DRIVERS).clone()
}

/// The device of an API that `HL_GPU_DEVICE` picks, or else its best. It is started on first use, and again if it is lost.
pub fn device_for(api: &str) -> Result<Arc<dyn Device>> {
    let driver = drivers().into_iter().find(|driver| driver.api() == api);
    let driver = driver.ok_or_else(|| failure!(Unavailable, "this build has no {api} back end"))?;
    let mut opened = lock(OPENED.get());
    opened.retain(|known| !known.device.is_lost());
    if let Some(known) = opened.iter().find(|known| Arc::ptr_eq(&known.driver, &driver)) {
        return Ok(known.device.clone());
    }
    let count = driver.list()?.len();
    if count == 0 {
        return Err(failure!(Unavailable, "no {api} device was found"));
    }
    let index = match std::env::var("HL_GPU_DEVICE").as_deref().map(str::trim) {
        Err(_) | Ok("" | "-1") => 0,
        Ok(text) => text.parse().ok().filter(|&index| index < count).ok_or_else(|| {
            failure!(Unavailable, "HL_GPU_DEVICE is {text:?}, but the {api} devices are numbered 0 to {}", count - 1)
        })?,
    };
    let device = driver.open(index)?;
    opened.push(Opened { driver, device: device.clone() });
    Ok(device)
}

/// The devices that have been started.
pub fn open_devices() -> Vec<Arc<dyn Device>> {
    lock(OPENED.get()).iter().map(|opened| opened.device.clone()).collect()
}
