//! What a page is about.

use kallitype_engine::Run;
use kallitype_ir::Target;
use kallitype_lang::check::Checked;
use kallitype_lang::schedule::Schedule;

/// A scheduled pipeline, and what is known of how it is called.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub checked: &'a Checked,
    pub schedule: &'a Schedule,
    pub target: &'a Target,
    /// Of each output. Without them, those of the run, or else those scheduled for, or estimates, or a guess.
    pub sizes: Option<&'a [i32]>,
    /// A profiled run of this plan. It is left out if it had other sizes.
    pub run: Option<&'a Run>,
}
