//! A driver of the user's own takes the place of a built-in one.

use std::sync::Arc;

use kallitype::device::{self, Device, DeviceInfo, Driver};
use kallitype::*;

use crate::{Blur, fails};

struct NoCards;

impl Driver for NoCards {
    fn api(&self) -> &str {
        "cuda"
    }

    fn list(&self) -> device::Result<Vec<DeviceInfo>> {
        Err(device::Error { kind: device::ErrorKind::Unavailable, message: "the card is unplugged".into() })
    }

    fn open(&self, _: usize) -> device::Result<Arc<dyn Device>> {
        unreachable!("there is no device to open")
    }
}

#[test]
fn no_gpu_is_an_error_and_the_processor_still_works() -> Result<()> {
    // SAFETY: it has no devices.
    unsafe { device::register(Arc::new(NoCards)) };
    assert_eq!(device::drivers().iter().filter(|driver| driver.api() == "cuda").count(), 1);
    let blur = Blur::new();
    let cuda = Target::host().with("cuda")?;
    let mut schedule = Schedule::new(&blur.pipeline);
    let line = line!() + 1;
    schedule.of(&blur.out).gpu_tile([blur.x, blur.y], vars(["xi", "yi"]), [8, 8]);
    fails(blur.pipeline.compile(&schedule, &cuda), ErrorKind::Target, "the card is unplugged", line!());
    fails(blur.pipeline.compile(&schedule, &Target::host()), ErrorKind::Schedule, "GPU", line);
    blur.check(&Schedule::new(&blur.pipeline), &Target::host())
}
