//! One lowered form of a plan, and a run of it with arguments that have been admitted.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use kallitype_compile::{Lowered, without_panic};
use kallitype_ir::{Memory, Result, Target, Value};
use kallitype_lang::plan::Plan;
use kallitype_runtime::{View, lock};

use crate::admit::{self, title};
use crate::code::Code;
use crate::convert::IntoCompilerError;
use crate::devices::with_card;
use crate::once::CompiledOnce;
use crate::profile::{self, Run};
use crate::recorder::{self, Recorder};
use crate::signature::{Signature, Slots};
use crate::{context, layout};

pub(crate) struct Variant {
    pub lowered: Lowered,
    pub signature: Signature,
    code: CompiledOnce<Code>,
    /// Only if the target asks for a profile.
    last_run: Mutex<Option<Arc<Run>>>,
}

impl Variant {
    /// Leaves the making of machine code until [`Variant::code`] is called.
    pub fn lower(plan: &Plan, target: &Target) -> Result<Self> {
        without_panic(|| {
            let has_fragments = plan.funcs.iter().any(|func| func.memory == Memory::GpuFragment);
            let lowered = Lowered::new(plan, &if has_fragments { with_card(target) } else { target.clone() })?;
            let signature = Signature::new(lowered.module().clone())?;
            Ok(Self { lowered, signature, code: CompiledOnce::new(), last_run: Mutex::default() })
        })
    }

    pub fn code(&self) -> Result<&Code> {
        self.code.get_or_compile(|| without_panic(|| Code::compile(&self.lowered)))
    }

    pub fn last_run(&self) -> Option<Arc<Run>> {
        lock(&self.last_run).clone()
    }

    /// `slots` has the shapes of `views`, as [`admit::check_shapes`] left them.
    pub fn run(&self, slots: &mut Slots, views: &[Arc<View>]) -> Result<()> {
        let buffers = &self.signature.module.buffers;
        let separated = admit::separate(buffers, views)?;
        let views = separated.as_deref().unwrap_or(views);
        for (buffer, view) in buffers.iter().zip(views) {
            admit::check_memory(buffer, view)?;
        }
        let code = self.code()?;
        if code.device_arguments.is_empty() {
            self.run_code(code, slots, views)
        } else {
            self.run_with_devices(code, slots, views)
        }
    }

    /// However the run ends, memory that the user can reach is left with the newest values.
    fn run_with_devices(&self, code: &Code, slots: &mut Slots, views: &[Arc<View>]) -> Result<()> {
        let buffers = &self.signature.module.buffers;
        for argument in &code.device_arguments {
            views[argument.buffer].begin_run().about(title(&buffers[argument.buffer]))?;
        }
        let stand_ins = layout::tighten(&self.signature, &code.device_arguments, &code.kernels, views, slots)?;
        let mut used = Cow::Borrowed(views);
        for stand_in in &stand_ins {
            used.to_mut()[stand_in.buffer] = stand_in.view.clone();
        }
        let mut outcome = self.run_code(code, slots, &used);
        for stand_in in &stand_ins {
            let buffer = &buffers[stand_in.buffer];
            if buffer.is_output && outcome.is_ok() {
                outcome = views[stand_in.buffer].copy_from(&stand_in.view).about(title(buffer));
            }
        }
        for argument in &code.device_arguments {
            let buffer = &buffers[argument.buffer];
            if buffer.is_output {
                let ended = views[argument.buffer].end_run().about(title(buffer));
                outcome = outcome.and(ended);
            }
        }
        outcome
    }

    fn run_code(&self, code: &Code, slots: &mut Slots, views: &[Arc<View>]) -> Result<()> {
        let module = &self.signature.module;
        for (index, view) in views.iter().enumerate() {
            slots[self.signature.address_slot(index)] = view.address().expose_provenance() as u64;
        }
        // SAFETY: the slots were admitted, and hold the addresses of views with those shapes that do not overlap.
        let run = |recorder: Option<&Recorder>| unsafe { context::run(&self.signature, code, slots, views, recorder) };
        if !module.target.is_profiled() {
            return run(None);
        }
        let profile = recorder::record(module, |recorder| {
            code.kernels.synchronize()?;
            run(Some(recorder))
        })?;
        profile::report(&profile);
        let scalars = module.scalars.iter().zip(&*slots).map(|(each, slot)| Value::from_slot(each.ty, *slot)).collect();
        let shapes = views.iter().map(|view| view.dims().into()).collect();
        *lock(&self.last_run) = Some(Arc::new(Run { profile, scalars, shapes, when: Instant::now() }));
        Ok(())
    }
}
