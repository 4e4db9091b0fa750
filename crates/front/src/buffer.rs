//! Buffers that can be reshaped in place, and that an algorithm can read directly.

use std::sync::{Arc, Mutex};

use kallitype_engine::{IntoCompilerError, element_type, scalar_type};
use kallitype_ir::{Field, Result, Value, error};
use kallitype_lang::algorithm::Input;
use kallitype_runtime::{self as runtime, Dim, Dims, View, lock};

use crate::Caller;

/// The type of Halide's `Expr()` and `Buffer()`, which no value has.
pub const UNDEFINED: kallitype_ir::Type = kallitype_ir::Type::HANDLE.with_bits(0);

pub struct Buffer {
    handle: runtime::Buffer,
    /// What stands for it in expressions, once one has read it.
    input: Mutex<Option<Input>>,
}

impl From<runtime::Buffer> for Buffer {
    fn from(handle: runtime::Buffer) -> Self {
        Self { handle, input: Mutex::default() }
    }
}

impl Buffer {
    pub fn undefined() -> Result<Self> {
        Ok(runtime::Buffer::unallocated(element_type(UNDEFINED), &[]).lift()?.into())
    }

    pub fn handle(&self) -> &runtime::Buffer {
        &self.handle
    }

    pub fn is_defined(&self) -> bool {
        self.view().is_ok()
    }

    pub fn view(&self) -> Result<Arc<View>> {
        let view = self.handle.view();
        if view.ty().bits == UNDEFINED.bits {
            return Err(error!(Argument, "the Buffer is undefined; make it from an array, or a type and sizes"));
        }
        Ok(view)
    }

    /// The input that stands for this buffer in expressions.
    pub fn input(&self, caller: impl Caller) -> Result<Input> {
        if let Some(input) = &*lock(&self.input) {
            return Ok(input.clone());
        }
        let made = self.new_input(&self.handle.name(), caller)?;
        Ok(lock(&self.input).get_or_insert(made).clone())
    }

    /// Another input that stands for this buffer, and that has its present shape for good.
    pub fn new_input(&self, name: &str, caller: impl Caller) -> Result<Input> {
        let view = self.view()?;
        let binding = Arc::new(self.handle.clone());
        let input = Input::embedded(name, scalar_type(view.ty()), view.dims().len(), binding, caller.location())?;
        assume_shape(&input, &view)?;
        Ok(input)
    }

    /// Makes this buffer another view. Algorithms that already read it follow, unless its rank changes.
    pub fn reshape(&self, view: Arc<View>) -> Result<()> {
        self.handle.assign(view.clone());
        let input = lock(&self.input).take();
        if let Some(input) = input
            && input.rank() == view.dims().len()
        {
            assume_shape(&input, &view)?;
            *lock(&self.input) = Some(input);
        }
        Ok(())
    }

    /// The same elements, with dimension `d` moved to `places[d]`.
    pub fn transposed(&self, places: &[i64]) -> Result<View> {
        let view = self.view()?;
        let rank = view.dims().len();
        let order: Option<Vec<usize>> = (0..rank as i64).map(|dim| places.iter().position(|to| *to == dim)).collect();
        match order {
            Some(order) if places.len() == rank => view.permuted(&order).lift(),
            _ => Err(error!(Argument, "{places:?} is not an order of the {rank} dimensions of {}", self.handle.name())),
        }
    }
}

/// Makes what is bound to `input` another view. If the algorithm names that buffer directly, it follows the new shape.
pub fn rebind(input: &Input, bound: &runtime::Buffer, view: Arc<View>) -> Result<()> {
    if input.is_embedded() && view.dims() != bound.view().dims() && view.dims().len() == input.rank() {
        assume_shape(input, &view)?;
    }
    bound.assign(view);
    Ok(())
}

/// Lets the compiler rely on the bounds of `view`, and on its rows being dense if they are.
fn assume_shape(input: &Input, view: &View) -> Result<()> {
    let shape = input.shape();
    for (index, dim) in view.dims().iter().enumerate() {
        shape.constrain(index, Field::Min, Some(dim.min.into()))?;
        shape.constrain(index, Field::Extent, Some(dim.extent.into()))?;
        shape.constrain(index, Field::Stride, (index == 0 && dim.stride == 1).then(|| 1.into()))?;
    }
    Ok(())
}

/// The same elements, with the first dimensions starting at these coordinates.
pub fn with_mins(view: &View, mins: &[i32]) -> Result<View> {
    let mut moved = view.clone();
    for (dim, min) in mins.iter().enumerate() {
        moved = moved.with_min(dim, *min).lift()?;
    }
    Ok(moved)
}

/// The same values with these strides, which is a copy unless `view` has them already.
pub fn with_strides(view: &Arc<View>, strides: &[i64]) -> Result<Arc<View>> {
    let dims: Dims = view.dims().iter().zip(strides).map(|(dim, &stride)| Dim { stride, ..*dim }).collect();
    if dims[..] == *view.dims() {
        return Ok(view.clone());
    }
    let copy = runtime::Buffer::with_dims(view.ty(), &dims).lift()?.view();
    copy.copy_from(view).lift()?;
    Ok(copy)
}

/// Whether every element equals `wanted`. Floats compare as numbers, and not as bits.
pub fn all_equal(view: &View, wanted: Value) -> Result<bool> {
    let is_float = wanted.ty().is_float();
    Ok(values(view)?.all(|found| if is_float { found.as_float() == wanted.as_float() } else { found == wanted }))
}

/// A copy of the newest values, with dimension 0 changing fastest.
pub(crate) fn values(view: &View) -> Result<impl Iterator<Item = Value> + Clone + use<>> {
    let ty = scalar_type(view.ty());
    let bytes = Arc::new(view.to_bytes().lift()?);
    Ok((0..bytes.len()).step_by(ty.bytes()).map(move |start| {
        let mut slot = [0; 8];
        slot[..ty.bytes()].copy_from_slice(&bytes[start..start + ty.bytes()]);
        Value::from_slot(ty, u64::from_le_bytes(slot))
    }))
}
