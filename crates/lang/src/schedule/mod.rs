//! Schedules as data.

#[derive(Clone, Debug, Default)]
pub struct FuncSchedule {}
