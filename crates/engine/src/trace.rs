//! Gives the events of a trace to a program's handler, in Halide's form.

use std::ffi::{c_char, c_void};
use std::ptr::{null, null_mut};

use kallitype_ir::{TraceEvent, TraceKind, Value};

use crate::convert::element_type;

/// `halide_trace_event_t`.
#[repr(C)]
#[derive(Debug)]
pub struct RawTraceEvent {
    func: *const c_char,
    value: *mut c_void,
    coordinates: *mut i32,
    trace_tag: *const c_char,
    code: u8,
    bits: u8,
    lanes: u16,
    event: u32,
    parent_id: i32,
    value_index: i32,
    dimensions: i32,
}

/// The events that one thread is inside, outermost first, with the ids that the handler gave them.
#[derive(Clone, Default)]
pub(crate) struct OpenEvents<'a>(Vec<(&'a TraceEvent, i32)>);

impl<'a> OpenEvents<'a> {
    /// `shown` has the event's coordinates and then any value, each for all the lanes. `handle` gives the event an id.
    pub fn report(&mut self, event: &'a TraceEvent, shown: &[Value], handle: impl FnOnce(&RawTraceEvent) -> i32) {
        let is_parent = |open: &TraceEvent| open.source == event.source || open.kind == TraceKind::BeginPipeline;
        let parent = self.0.iter().rposition(|(open, _)| is_parent(open));
        let (index, ty) = event.reported_value();
        let (coordinates, values) = shown.split_at(shown.len() - usize::from(ty.lanes));
        let mut coordinates: Vec<i32> = coordinates.iter().map(|value| value.as_int() as i32).collect();
        let mut packed = vec![0u64; values.len()];
        for (lane, value) in values.iter().enumerate() {
            let bit = 8 * lane * ty.bytes();
            packed[bit / 64] |= (value.to_slot() & u64::MAX >> (64 - ty.bits)) << (bit % 64);
        }
        let func = c_text(&event.source);
        let tag = event.tag.as_deref().map(c_text);
        let id = handle(&RawTraceEvent {
            func: func.as_ptr(),
            value: if packed.is_empty() { null_mut() } else { packed.as_mut_ptr().cast() },
            coordinates: coordinates.as_mut_ptr(),
            trace_tag: tag.as_ref().map_or(null(), |tag| tag.as_ptr()),
            code: element_type(ty.element()).code as u8,
            bits: ty.bits,
            lanes: ty.lanes,
            event: event.kind as u32,
            parent_id: parent.map_or(0, |position| self.0[position].1),
            value_index: index as i32,
            dimensions: coordinates.len() as i32,
        });
        if event.kind.begins() {
            self.0.push((event, id));
        } else if let Some(position) = parent.filter(|_| event.kind.ends()) {
            self.0.remove(position);
        }
    }
}

/// C's text ends at the first zero.
pub(crate) fn c_text(text: &str) -> std::ffi::CString {
    std::ffi::CString::new(text.split('\0').next().unwrap_or_default()).unwrap_or_default()
}
