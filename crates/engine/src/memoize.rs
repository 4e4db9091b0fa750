//! The values of memoized Funcs, kept between calls in one bounded cache.

use std::collections::{BTreeMap, HashMap};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex, OnceLock};

use kallitype_ir::{Array, Result, Symbol};
use kallitype_runtime::{Access, PerProcess, View, lock};
use siphasher::sip128::{Hasher128, SipHasher13};

use crate::convert::IntoCompilerError;
use crate::exchange::Exchange;

const DEFAULT_LIMIT: usize = 64 << 20;
/// What an array costs beside its values.
const OVERHEAD: usize = 768;

struct Cache {
    entries: HashMap<u128, Entry>,
    /// Identities by when they were last used.
    ages: BTreeMap<u64, u128>,
    clock: u64,
    bytes: usize,
    limit: usize,
}

struct Entry {
    owner: u64,
    eviction_key: Option<u64>,
    /// On the cache's clock.
    last_used: u64,
    bytes: usize,
    values: Arc<[View]>,
}

static CACHE: PerProcess<Mutex<Cache>> = PerProcess::new(|| {
    Mutex::new(Cache { entries: HashMap::new(), ages: BTreeMap::new(), clock: 0, bytes: 0, limit: DEFAULT_LIMIT })
});

/// Sets how many bytes of memoized values are kept; 64 MiB at first. Those used least recently go first.
pub fn set_memoization_limit(bytes: usize) {
    let mut cache = lock(CACHE.get());
    cache.limit = bytes;
    cache.trim();
}

/// Forgets the values that were memoized with this eviction key.
pub fn evict_memoized(key: u64) {
    lock(CACHE.get()).forget(|entry| entry.eviction_key == Some(key));
}

impl Cache {
    fn take(&mut self, identity: u128) -> Option<Entry> {
        let entry = self.entries.remove(&identity)?;
        self.ages.remove(&entry.last_used);
        self.bytes -= entry.bytes;
        Some(entry)
    }

    /// Adds an entry as the newest.
    fn put(&mut self, identity: u128, entry: Entry) {
        self.take(identity);
        self.clock += 1;
        self.bytes += entry.bytes;
        self.ages.insert(self.clock, identity);
        self.entries.insert(identity, Entry { last_used: self.clock, ..entry });
        self.trim();
    }

    fn get(&mut self, identity: u128) -> Option<Arc<[View]>> {
        let entry = self.take(identity)?;
        let values = entry.values.clone();
        self.put(identity, entry);
        Some(values)
    }

    fn trim(&mut self) {
        while self.bytes > self.limit
            && let Some((_, &oldest)) = self.ages.first_key_value()
        {
            self.take(oldest);
        }
    }

    fn forget(&mut self, unwanted: impl Fn(&Entry) -> bool) {
        let identities: Vec<_> = self.entries.iter().filter(|(_, entry)| unwanted(entry)).map(|(id, _)| *id).collect();
        for identity in identities {
            self.take(identity);
        }
    }
}

/// A hash of the shape and values of each input of one call. No input changes during a call, so each is read once.
pub(crate) struct Digests<'a> {
    views: &'a [Arc<View>],
    /// Made by the first look-up, so that other calls pay nothing.
    known: OnceLock<Vec<OnceLock<Result<u128>>>>,
}

impl<'a> Digests<'a> {
    pub fn of(views: &'a [Arc<View>]) -> Self {
        Self { views, known: OnceLock::new() }
    }

    pub fn get(&self, input: usize) -> Result<u128> {
        let known = self.known.get_or_init(|| vec![OnceLock::new(); self.views.len()]);
        known[input].get_or_init(|| digest(&self.views[input])).clone()
    }
}

fn digest(input: &View) -> Result<u128> {
    let mut hasher = SipHasher13::new();
    input.dims().hash(&mut hasher);
    let span = input.span();
    // A strip of a large image is mostly gaps.
    if span.len() as u64 > input.len().saturating_mul(2 * input.ty().bytes() as u64) {
        hasher.write(&input.to_bytes().lift()?);
    } else if !span.is_empty() {
        let first = input.on_host(Access::Read).lift()?;
        // SAFETY: all of a view's span can be read.
        hasher.write(unsafe { std::slice::from_raw_parts(first.offset(span.start), span.len()) });
    }
    Ok(hasher.finish128().as_u128())
}

/// One pipeline's share of the cache, which goes when this does.
pub(crate) struct Memoized {
    owner: u64,
}

impl Memoized {
    pub fn new() -> Self {
        Self { owner: Symbol::unique_id() }
    }

    /// `inputs` has the [`Digests`] of what the Func depends on.
    ///
    /// # Safety
    /// The arguments are as [`Service::Recall`](kallitype_ir::Service::Recall) describes.
    pub unsafe fn recall(
        &self,
        keys: usize,
        inputs: impl Iterator<Item = Result<u128>>,
        arrays: &[Array],
        mut args: Exchange,
    ) -> Result<()> {
        let mut hasher = SipHasher13::new_with_keys(self.owner, keys as u64);
        for _ in 0..keys {
            hasher.write_u64(args.next());
        }
        for digest in inputs {
            hasher.write_u128(digest?);
        }
        // SAFETY: by this function's contract.
        let views = arrays.iter().map(|array| unsafe { args.array(*array) }).collect::<Result<Vec<_>>>()?;
        for dim in views.iter().flat_map(|view| view.dims()) {
            hasher.write_i32(dim.min);
            hasher.write_i32(dim.extent);
        }
        let identity = hasher.finish128().as_u128();
        let known = lock(CACHE.get()).get(identity);
        for (view, known) in views.iter().zip(known.as_deref().unwrap_or_default()) {
            view.copy_from(known).lift()?;
        }
        args.reply([known.is_some().into(), identity as u64, (identity >> 64) as u64]);
        Ok(())
    }

    /// # Safety
    /// The arguments are as [`Service::Remember`](kallitype_ir::Service::Remember) describes.
    pub unsafe fn remember(&self, arrays: &[Array], evictable: bool, mut args: Exchange) -> Result<()> {
        let low = u128::from(args.next());
        let high = u128::from(args.next());
        let identity = high << 64 | low;
        // SAFETY: by this function's contract.
        let views = arrays.iter().map(|array| unsafe { args.array(*array) }).collect::<Result<Vec<_>>>()?;
        let bytes = views.iter().map(|view| view.len() as usize * view.ty().bytes() + OVERHEAD).sum();
        let fits = bytes <= lock(CACHE.get()).limit;
        // With no memory to spare, the values are just computed again.
        if fits && let Ok(values) = views.iter().map(|view| view.copy()).collect() {
            let eviction_key = evictable.then(|| args.next());
            let entry = Entry { owner: self.owner, eviction_key, last_used: 0, bytes, values };
            lock(CACHE.get()).put(identity, entry);
        }
        Ok(())
    }
}

impl Drop for Memoized {
    fn drop(&mut self) {
        lock(CACHE.get()).forget(|entry| entry.owner == self.owner);
    }
}
