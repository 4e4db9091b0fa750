//! The compile cache, which outlives the process. It keeps code, pipelines and the winners of tuning.
//!
//! *Code* is what LLVM made of a [`Source`], which holds no names or lines. A *pipeline* is the interface of a lowered
//! plan, with the key of its code. Messages quote names and lines, so these are part of a pipeline's key: a program
//! that only moved or renamed something is lowered again, and then finds its code.

mod store;

use std::hash::Hash;

use kallitype_ir::{Module, Result, Target};
use kallitype_lang::plan::Plan;
use kallitype_lang::stored::{load_interface, plan_bytes, save_interface};
use kallitype_llvm::{JitCode, Source};
use siphasher::sip128::{Hasher128, SipHasher13};

use crate::dump::timed;
use store::{Key, Store};

/// What [`Source::compile`] gives, from the cache if it is there.
pub fn compile_source(source: &Source) -> Result<Vec<Vec<u8>>> {
    compile_and_keep(source, |_| {})
}

/// Like [`compile_source`]. If the cache is on, tells `kept` the key that the code is under.
pub(crate) fn compile_and_keep(source: &Source, kept: impl FnOnce(Key)) -> Result<Vec<Vec<u8>>> {
    let compile = || timed("LLVM", || source.compile());
    let Some(store) = Store::from_environment() else { return compile() };
    let key = key("code", source)?;
    let parts = match store.read(key) {
        Some(parts) => parts,
        None => {
            let parts = compile()?;
            store.write(key, &parts);
            parts
        }
    };
    kept(key);
    Ok(parts)
}

fn key(kind: &str, content: impl Hash) -> Result<Key> {
    let mut hasher = SipHasher13::new();
    (env!("KALLITYPE_BUILD"), kallitype_llvm::version()?, kind, content).hash(&mut hasher);
    Ok(hasher.finish128().as_u128())
}

/// The number that [`remember_tuning`] was given with the same arguments, if the cache still has it.
pub fn recall_tuning(plan: &Plan, target: &Target, conditions: &str) -> Result<Option<u64>> {
    let key = tuning_key(plan, target, conditions)?;
    let parts = Store::from_environment().and_then(|store| store.read(key));
    Ok(parts.and_then(|parts| Some(u64::from_le_bytes(parts.concat().try_into().ok()?))))
}

/// Keeps which variation of an automatic schedule ran fastest. `plan` is that of the first.
pub fn remember_tuning(plan: &Plan, target: &Target, conditions: &str, variation: u64) -> Result<()> {
    let key = tuning_key(plan, target, conditions)?;
    if let Some(store) = Store::from_environment() {
        store.write(key, &[variation.to_le_bytes().into()]);
    }
    Ok(())
}

fn tuning_key(plan: &Plan, target: &Target, conditions: &str) -> Result<Key> {
    key("tuning", (plan_bytes(plan), target, conditions))
}

/// The place in the cache of one plan for one target.
pub(crate) struct PipelineEntry {
    store: Store,
    key: Key,
}

/// A pipeline as the cache has it.
pub(crate) struct Restored {
    /// As [`load_interface`] gives it.
    pub module: Module,
    pub code: JitCode,
}

impl PipelineEntry {
    /// Nothing if the cache is off.
    pub fn of(plan: &Plan, target: &Target) -> Result<Option<Self>> {
        let Some(store) = Store::from_environment() else { return Ok(None) };
        let key = key("pipeline", (plan_bytes(plan), target, kallitype_lower::Switches::from_environment()))?;
        Ok(Some(Self { store, key }))
    }

    pub fn restore(&self, target: &Target) -> Option<Restored> {
        let [interface, code_key] = self.store.read(self.key)?.try_into().ok()?;
        let objects = self.store.read(Key::from_le_bytes(code_key.try_into().ok()?))?;
        timed("loading from the cache", || {
            let module = load_interface(&interface, target).ok()?;
            let code = JitCode::link(&objects).ok()?;
            Some(Restored { module, code })
        })
    }

    /// A module with kernels is not kept: they are compiled for the device at hand, some only when first launched.
    pub fn keep(&self, module: &Module, code_key: Key) {
        if module.kernels.is_empty() {
            self.store.write(self.key, &[save_interface(module), code_key.to_le_bytes().into()]);
        }
    }
}
