//! The environment variables that lowering obeys. Besides these it depends only on the plan and the target.

#[derive(Clone, Copy, Debug, Hash)]
pub struct Switches {
    /// `KALLITYPE_CHECK`: each load and store is tested against its buffer.
    pub checks_accesses: bool,
    /// `HL_PERMIT_FAILED_UNROLL`: a loop that cannot be unrolled runs serially, and is not refused.
    pub permits_failed_unroll: bool,
}

impl Switches {
    pub fn from_environment() -> Self {
        let is_on = |name: &str| std::env::var_os(name).is_some_and(|value| !value.is_empty() && value != "0");
        Self { checks_accesses: is_on("KALLITYPE_CHECK"), permits_failed_unroll: is_on("HL_PERMIT_FAILED_UNROLL") }
    }
}
