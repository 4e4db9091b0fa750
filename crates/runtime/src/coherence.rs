//! The coherence protocol: where the newest value of each element of a storage is, and what moves when.
//!
//! # State
//!
//! The host has memory for every element. A *mirror* is memory on one device for one [`Region`], with strides of its
//! own, and is made for the view that first needs it. Each mirror records two things:
//!
//! - `newer`, the parts that kernels wrote and the host has not fetched;
//! - `is_complete`, whether it has the newest value of every element of its region.
//!
//! These always hold:
//!
//! 1. An element is `newer` in at most one mirror. If it is in none, the host has its newest value.
//! 2. An element that is `newer` in one mirror is in no other that is complete.
//!
//! # Steps
//!
//! Each step concerns the region of one view, and is taken whole, under the storage's lock.
//!
//! | Step | What it does |
//! |---|---|
//! | [Use on the host](Coherence::use_on_host) | Fetches what is `newer` inside the region. Before a write, also makes each mirror that meets the region incomplete |
//! | [Claim a mirror](Coherence::claim) | Finds one that has the region's values. Failing that, fetches, and fills a mirror of just that region |
//! | [Record a write](Coherence::record_write) | Makes the region `newer` in the claimed mirror, and in no other |
//! | [Outdate](Coherence::outdate) | Makes each mirror that meets the region incomplete, since the host may have been written |
//!
//! A kernel is queued between a claim and the record of its write, with no lock held. Nor is one held while
//! a device allocates, which may call on other libraries to free memory. A run on memory that the user
//! [can reach](Coherence::is_reachable) begins by outdating it, and ends by fetching what it wrote.
//!
//! # Why threads with disjoint regions cannot harm each other
//!
//! - A fetch writes only elements that are `newer`. A thread that works on the host has left none such in its region.
//! - A write is recorded after its kernel is queued, and a device does its work in order. So a fetch that finds the
//!   record gets the kernel's values, and one that comes too early clears nothing that the kernel is yet to write.
//! - An upload fills a whole mirror, so it never goes to one that another thread has claimed.
//! - A claim keeps its memory alive. If the mirror is dropped meanwhile, recording the write brings it back.
//!
//! The tests beside this file check that with `loom`, over the interleavings of two such threads.
//!
//! # Other libraries
//!
//! A region of a mirror that is [shared](Coherence::share) with another library may be written at any time. So each
//! step first takes it to have been, and nothing may write those elements anywhere else.

#[cfg(test)]
mod interleavings;

use std::sync::{Arc, Weak};

use crate::allocation::{Allocation, HostMemory, Wanted};
use crate::region::{Region, Regions};
use crate::sharing::wait_for;
use crate::{Device, Result, Sharer, failure};

/// Bounds the time of a step.
const MOST_MIRRORS: usize = 64;

/// What is about to be done to a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Access {
    Read,
    /// Read, written, or both.
    Write,
    /// Every element is written before any is read, so the old values need not be fetched.
    Overwrite,
}

/// How much of a storage has been copied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Copies {
    pub to_device: u64,
    pub to_host: u64,
    pub bytes_to_device: u64,
    pub bytes_to_host: u64,
}

#[derive(Default)]
pub(crate) struct Coherence {
    /// The one that was used last comes last.
    mirrors: Vec<Mirror>,
    /// Host memory that arrays of the user's stand for.
    pub exposed: Vec<Region>,
    /// Foreign memory whose user has asked for its values to stay on devices.
    pub kept: Regions,
    shares: Vec<Share>,
    pub copies: Copies,
}

struct Mirror {
    /// Each claim holds a clone.
    allocation: Arc<Allocation>,
    is_complete: bool,
    newer: Regions,
}

struct Share {
    sharer: Arc<dyn Sharer>,
    region: Region,
    /// Of no mirror, if the memory is borrowed.
    allocation: Weak<Allocation>,
}

/// A mirror that work is about to be queued on.
pub(crate) struct Claim {
    pub allocation: Arc<Allocation>,
    /// False if it is to be overwritten, and holds anything until then.
    pub has_values: bool,
}

impl Coherence {
    pub fn use_on_host(&mut self, host: &HostMemory, region: &Region, access: Access) -> Result<()> {
        if access != Access::Read {
            self.refuse_writing_shared(region, None)?;
        }
        self.assume_shares_written(host, region);
        match access {
            Access::Overwrite => self.discard(region),
            Access::Read | Access::Write => self.fetch(host, region)?,
        }
        if access != Access::Read {
            self.outdate(host, region);
        }
        Ok(())
    }

    /// A mirror that has what is `wanted`, or none if that takes a new allocation and there is no `spare`.
    pub fn claim(
        &mut self,
        host: &HostMemory,
        wanted: &Wanted<'_>,
        access: Access,
        spare: Option<Allocation>,
    ) -> Result<Option<Claim>> {
        let region = wanted.region;
        self.assume_shares_written(host, region);
        let is_ready = |mirror: &Mirror| access == Access::Overwrite || mirror.has_values(region);
        let position = match self.best_mirror(region, |mirror| mirror.allocation.holds(wanted) && is_ready(mirror)) {
            Some(position) => position,
            None => {
                if access != Access::Overwrite {
                    self.fetch(host, region)?;
                }
                let Some(position) = self.mirror_to_fill(host, wanted, spare)? else { return Ok(None) };
                if access != Access::Overwrite {
                    self.fill(host, position)?;
                }
                position
            }
        };
        self.mirrors[position..].rotate_left(1);
        let mirror = &self.mirrors[self.mirrors.len() - 1];
        if access != Access::Read {
            self.refuse_writing_shared(region, Some(&mirror.allocation))?;
        }
        Ok(Some(Claim { allocation: mirror.allocation.clone(), has_values: mirror.has_values(region) }))
    }

    /// Notes that work which writes `region` of a claimed mirror has been queued.
    pub fn record_write(&mut self, host: &HostMemory, allocation: &Arc<Allocation>, region: &Region) {
        let position = self.position_of(allocation).unwrap_or_else(|| self.add_mirror(allocation.clone()));
        for (index, mirror) in self.mirrors.iter_mut().enumerate() {
            if index == position {
                mirror.newer.add(region);
                mirror.is_complete |= *region == allocation.region;
            } else if host.may_share(&mirror.allocation.region, region) {
                mirror.newer.remove(region);
                mirror.is_complete = false;
            }
        }
    }

    /// Notes that work on a claimed mirror failed, and may have written anything or nothing.
    pub fn record_failure(&mut self, allocation: &Arc<Allocation>) {
        if let Some(position) = self.position_of(allocation) {
            self.mirrors[position].is_complete = false;
        }
    }

    pub fn outdate(&mut self, host: &HostMemory, region: &Region) {
        for mirror in &mut self.mirrors {
            mirror.is_complete &= !host.may_share(&mirror.allocation.region, region);
        }
    }

    /// Makes the host's values in `region` the newest, whatever devices have written.
    pub fn discard(&mut self, region: &Region) {
        for mirror in self.mirrors.iter_mut().filter(|mirror| mirror.newer.meet(region)) {
            mirror.newer.remove(region);
            mirror.is_complete = false;
        }
    }

    /// Whether the user may read or write `region` on the host without saying so.
    pub fn is_reachable(&self, host: &HostMemory, region: &Region) -> bool {
        (host.is_foreign && !self.kept.cover(region)) || self.exposed.iter().any(|open| host.may_share(open, region))
    }

    /// A device that has newer values in `region` than the host.
    pub fn newer_device(&self, region: &Region) -> Option<&Arc<dyn Device>> {
        let is_newer = |mirror: &&Mirror| mirror.newer.meet(region) || self.is_shared_from(mirror, region);
        self.mirrors.iter().find(is_newer).map(|mirror| mirror.allocation.device())
    }

    /// The mirror that a claim of `region` on a `wanted` device would get with no copy, if it took any strides.
    pub fn resident(&self, region: &Region, wanted: impl Fn(&Arc<dyn Device>) -> bool) -> Option<&Arc<Allocation>> {
        let suits = |mirror: &Mirror| {
            wanted(mirror.allocation.device())
                && mirror.allocation.region.contains(region)
                && (mirror.has_values(region) || self.is_shared_from(mirror, region))
        };
        self.best_mirror(region, suits).map(|position| &self.mirrors[position].allocation)
    }

    /// The device of each mirror that meets `region`.
    pub fn devices(&self, region: &Region) -> impl Iterator<Item = &Arc<dyn Device>> {
        let allocations = self.mirrors.iter().map(|mirror| &mirror.allocation);
        allocations.filter(|allocation| allocation.region.meets(region)).map(|allocation| allocation.device())
    }

    /// Frees the mirrors that meet `region`, after fetching what is newer in them.
    pub fn free(&mut self, host: &HostMemory, region: &Region) -> Result<()> {
        let meets = |mirror: &Mirror| mirror.allocation.region.meets(region);
        if self.mirrors.iter().any(|mirror| meets(mirror) && self.is_shared(mirror)) {
            return Err(failure!(Argument, "the buffer shares its device memory with a tensor, so cannot free it"));
        }
        while let Some(position) = self.mirrors.iter().position(meets) {
            self.evict(host, position)?;
        }
        self.kept.remove(region);
        Ok(())
    }

    fn fetch(&mut self, host: &HostMemory, region: &Region) -> Result<()> {
        for position in 0..self.mirrors.len() {
            self.fetch_from(host, position, region)?;
        }
        Ok(())
    }

    fn fetch_from(&mut self, host: &HostMemory, position: usize, region: &Region) -> Result<()> {
        for part in self.mirrors[position].newer.within(region) {
            self.wait_for_sharers()?;
            let mirror = &mut self.mirrors[position];
            self.copies.bytes_to_host += mirror.allocation.download(host, &part)?;
            self.copies.to_host += 1;
            mirror.newer.remove(&part);
        }
        Ok(())
    }

    /// The largest is best, so that crops gather in the mirror of the whole, where later work on the whole finds them.
    fn best_mirror(&self, region: &Region, suits: impl Fn(&Mirror) -> bool) -> Option<usize> {
        let merit =
            |mirror: &Mirror| (self.is_shared_from(mirror, region), mirror.has_values(region), mirror.allocation.bytes);
        let suitable = self.mirrors.iter().enumerate().filter(|(_, mirror)| suits(mirror));
        suitable.max_by_key(|(_, mirror)| merit(mirror)).map(|(position, _)| position)
    }

    /// The host must have the newest values of all of the mirror's region.
    fn fill(&mut self, host: &HostMemory, position: usize) -> Result<()> {
        let mirror = &mut self.mirrors[position];
        mirror.allocation.upload(host)?;
        mirror.is_complete = true;
        self.copies.to_device += 1;
        self.copies.bytes_to_device += mirror.allocation.bytes as u64;
        Ok(())
    }

    /// A mirror of exactly what is `wanted` that nobody has claimed.
    fn mirror_to_fill(
        &mut self,
        host: &HostMemory,
        wanted: &Wanted<'_>,
        spare: Option<Allocation>,
    ) -> Result<Option<usize>> {
        let is_reusable = |Mirror { allocation, .. }: &Mirror| {
            Arc::strong_count(allocation) == 1 && allocation.region == *wanted.region && allocation.holds(wanted)
        };
        if let Some(position) = self.mirrors.iter().position(is_reusable) {
            return Ok(Some(position));
        }
        self.make_room(host, wanted)?;
        Ok(spare.map(|allocation| self.add_mirror(Arc::new(allocation))))
    }

    /// Drops what a new mirror replaces, and keeps those on its device within twice the storage's size.
    fn make_room(&mut self, host: &HostMemory, wanted: &Wanted<'_>) -> Result<()> {
        let Wanted { device, region, .. } = *wanted;
        let bytes = wanted.span(host).len();
        for position in (0..self.mirrors.len()).rev() {
            let mirror = &self.mirrors[position];
            let is_spent = !mirror.is_complete && mirror.newer.is_empty() && !self.is_shared(mirror);
            if is_spent && mirror.allocation.region.meets(region) {
                self.mirrors.remove(position);
            }
        }
        loop {
            let here = || self.mirrors.iter().enumerate().filter(|(_, mirror)| mirror.allocation.is_on(device));
            let total = bytes + here().map(|(_, mirror)| mirror.allocation.bytes).sum::<usize>();
            let fits = here().count() < MOST_MIRRORS && total / 2 <= host.bytes;
            let oldest = here().find(|(_, mirror)| !self.is_shared(mirror));
            match oldest {
                Some((position, _)) if !fits => self.evict(host, position)?,
                _ => return Ok(()),
            }
        }
    }

    fn evict(&mut self, host: &HostMemory, position: usize) -> Result<()> {
        let region = self.mirrors[position].allocation.region.clone();
        self.fetch_from(host, position, &region)?;
        self.mirrors.remove(position);
        Ok(())
    }

    fn add_mirror(&mut self, allocation: Arc<Allocation>) -> usize {
        self.mirrors.push(Mirror { allocation, is_complete: false, newer: Regions::default() });
        self.mirrors.len() - 1
    }

    fn position_of(&self, allocation: &Arc<Allocation>) -> Option<usize> {
        self.mirrors.iter().position(|mirror| Arc::ptr_eq(&mirror.allocation, allocation))
    }
}

/// Memory that another library has too.
impl Coherence {
    pub fn share(&mut self, sharer: Arc<dyn Sharer>, region: &Region, allocation: Weak<Allocation>) {
        self.shares.push(Share { sharer, region: region.clone(), allocation });
    }

    pub fn unshare(&mut self, host: &HostMemory, sharer: &Arc<dyn Sharer>) {
        if let Some(position) = self.shares.iter().position(|share| Arc::ptr_eq(&share.sharer, sharer)) {
            let share = self.shares.remove(position);
            if let Some(allocation) = share.allocation.upgrade() {
                self.record_write(host, &allocation, &share.region);
            }
        }
    }

    pub fn sharers(&self) -> impl Iterator<Item = &Arc<dyn Sharer>> {
        self.shares.iter().map(|share| &share.sharer)
    }

    pub fn is_any_shared(&self, region: &Region) -> bool {
        self.shares.iter().any(|share| share.region.meets(region))
    }

    fn is_shared(&self, mirror: &Mirror) -> bool {
        self.is_shared_from(mirror, &mirror.allocation.region)
    }

    fn is_shared_from(&self, mirror: &Mirror, region: &Region) -> bool {
        self.shares.iter().any(|share| share.is_of(&mirror.allocation) && share.region.meets(region))
    }

    fn assume_shares_written(&mut self, host: &HostMemory, region: &Region) {
        for position in 0..self.shares.len() {
            let share = &self.shares[position];
            if let Some(part) = share.region.intersection(region)
                && let Some(allocation) = share.allocation.upgrade()
            {
                self.record_write(host, &allocation, &part);
            }
        }
    }

    /// Refuses a write that a tensor would not see: one to the host, or to another mirror than its own.
    fn refuse_writing_shared(&self, region: &Region, written: Option<&Arc<Allocation>>) -> Result<()> {
        let sees_write = |share: &Share| written.is_some_and(|allocation| share.is_of(allocation));
        match self.shares.iter().find(|share| share.region.meets(region) && !sees_write(share)) {
            None => Ok(()),
            Some(share) => Err(failure!(
                Argument,
                "the buffer shares its memory on {} with a tensor, which would not see this write; write through the \
                 tensor, delete the tensor first, or write to a copy of the buffer",
                share.sharer.device().info().name
            )),
        }
    }

    /// For a copy, which the host waits for, so that there is nothing to finish.
    fn wait_for_sharers(&self) -> Result<()> {
        for sharer in self.sharers() {
            wait_for(sharer.device(), sharer.turn()?)?;
        }
        Ok(())
    }
}

impl Mirror {
    /// Whether it has the newest values of `region`, which is inside its own.
    fn has_values(&self, region: &Region) -> bool {
        self.is_complete || self.newer.cover(region)
    }
}

impl Share {
    fn is_of(&self, allocation: &Arc<Allocation>) -> bool {
        self.allocation.as_ptr() == Arc::as_ptr(allocation)
    }
}
