//! Orders one use of some storages with the work of all the libraries that [share](crate::sharing) them.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::sharing::{hand_back, wait_for};
use crate::{Device, Result, Storage, Turn};

/// Shared storages, from when their sharers were waited for until this is [finished](Turns::finish).
#[must_use]
pub struct Turns(SmallVec<[Awaited; 2]>);

struct Awaited {
    device: Arc<dyn Device>,
    work: Turn,
}

impl Turns {
    /// Makes work that is queued from now on wait for that of all who share `storages`.
    pub fn take<'a>(storages: impl IntoIterator<Item = &'a Storage>) -> Result<Self> {
        let mut awaited: SmallVec<[Awaited; 2]> = SmallVec::new();
        for storage in storages {
            for sharer in storage.sharers()? {
                let device = sharer.device();
                let work = sharer.turn()?;
                if !awaited.iter().any(|known| Arc::ptr_eq(&known.device, device) && known.work == work) {
                    wait_for(device, work)?;
                    awaited.push(Awaited { device: device.clone(), work });
                }
            }
        }
        Ok(Self(awaited))
    }

    /// Lets the others see what has been queued.
    pub fn finish(self) -> Result<()> {
        for Awaited { device, work } in &self.0 {
            hand_back(device, *work)?;
        }
        Ok(())
    }
}
