//! Buffers: named handles to views, and the ways to make one.

use std::any::Any;
use std::fmt;
use std::sync::{Arc, Mutex};

use crate::shape::{self, element_count};
use crate::storage::Memory;
use crate::{Access, Dim, Element, ElementType, Owner, Result, Sharer, Storage, View, dense_dims, failure, lock};

/// A handle to a [`View`]. Clones share it, so all of them see an [`assign`](Buffer::assign).
///
/// As with a NumPy array, nothing stops two threads from writing the same element. A safe API built on this must.
#[derive(Clone)]
pub struct Buffer(Arc<Mutex<Named>>);

struct Named {
    name: String,
    view: Arc<View>,
    describer: Option<Arc<dyn Any + Send + Sync>>,
}

impl Buffer {
    /// Zeroed, with dimension 0 innermost.
    pub fn new(ty: ElementType, extents: &[i32]) -> Result<Self> {
        Self::with_dims(ty, &dense_dims(extents, 0..extents.len())?)
    }

    /// Zeroed, with any mins and strides; see [`dense_dims`] for a storage order.
    pub fn with_dims(ty: ElementType, dims: &[Dim]) -> Result<Self> {
        shape::check(dims, ty.bytes())?;
        Ok(View::whole(ty, Storage::zeroed(dims, ty.bytes())?).into())
    }

    /// A shape with no memory, as for a bounds query.
    pub fn unallocated(ty: ElementType, dims: &[Dim]) -> Result<Self> {
        shape::check(dims, ty.bytes())?;
        Ok(View::new(ty, dims, None).into())
    }

    /// Wraps foreign memory, given the address of the element at the minimum coordinates. Each run keeps it in step
    /// with the devices, since its owner may use it at any other time.
    ///
    /// # Safety
    /// All from the lowest element to the highest can be read, and unless `read_only` the elements can be written,
    /// for as long as `owner` lives; or, if there is none, for as long as this buffer or any view of it does.
    pub unsafe fn from_raw(
        first: *mut u8,
        ty: ElementType,
        dims: &[Dim],
        read_only: bool,
        owner: Option<Owner>,
    ) -> Result<Self> {
        shape::check(dims, ty.bytes())?;
        Ok(View::whole(ty, Storage::new(first, dims, ty.bytes(), read_only, Memory::Foreign(owner))).into())
    }

    /// Wraps another library's device memory, given the address of the element at the minimum coordinates. Only that
    /// device can write to the buffer, and the host can only copy from it. Running a pipeline needs [`Turns`](crate::Turns).
    ///
    /// # Safety
    /// As for [`Buffer::from_raw`], on the lender's device and for as long as the lender lives.
    pub unsafe fn from_device(
        first: u64,
        ty: ElementType,
        dims: &[Dim],
        read_only: bool,
        lender: Arc<dyn Sharer>,
    ) -> Result<Self> {
        shape::check(dims, ty.bytes())?;
        let first = std::ptr::without_provenance_mut(first as usize);
        Ok(View::whole(ty, Storage::new(first, dims, ty.bytes(), read_only, Memory::Borrowed(lender))).into())
    }

    /// Takes over `values`, in which dimension 0 is innermost.
    pub fn from_vec<T: Element>(mut values: Vec<T>, extents: &[i32]) -> Result<Self> {
        let dims = dense_dims(extents, 0..extents.len())?;
        shape::check(&dims, size_of::<T>())?;
        if element_count(&dims) != values.len() as u64 {
            return Err(failure!(Argument, "{} values do not fill the extents {extents:?}", values.len()));
        }
        let first = values.as_mut_ptr().cast();
        let memory = Memory::Own { _owner: Box::new(values) };
        Ok(View::whole(T::TYPE, Storage::new(first, &dims, size_of::<T>(), false, memory)).into())
    }

    /// A copy of `values`, in which dimension 0 is innermost.
    pub fn from_slice<T: Element>(values: &[T], extents: &[i32]) -> Result<Self> {
        // SAFETY: an element has no padding.
        let bytes = unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) };
        Self::from_bytes(T::TYPE, bytes, extents)
    }

    /// A copy of elements that are laid out as [`View::to_bytes`] gives them.
    pub fn from_bytes(ty: ElementType, bytes: &[u8], extents: &[i32]) -> Result<Self> {
        let buffer = Self::new(ty, extents)?;
        let view = buffer.view();
        if view.span().len() != bytes.len() {
            return Err(failure!(Argument, "{} bytes do not fill a buffer that is {view}", bytes.len()));
        }
        // SAFETY: the new buffer is dense, and has as many bytes.
        unsafe { view.on_host(Access::Write)?.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(buffer)
    }

    /// What the handle stands for now.
    #[inline]
    pub fn view(&self) -> Arc<View> {
        lock(&self.0).view.clone()
    }

    /// Makes this handle and its clones stand for another view. This is how a buffer is reshaped in place.
    pub fn assign(&self, view: impl Into<Arc<View>>) {
        let old = std::mem::replace(&mut lock(&self.0).view, view.into());
        // Outside the lock, since an owner may run any code.
        drop(old);
    }

    pub fn name(&self) -> String {
        lock(&self.0).name.clone()
    }

    pub fn set_name(&self, name: &str) {
        lock(&self.0).name = name.into();
    }

    /// An object of another language that says what the handle is to stand for, and may change its mind between runs.
    pub fn describer<T: Any + Send + Sync>(&self) -> Option<Arc<T>> {
        lock(&self.0).describer.clone()?.downcast().ok()
    }

    pub fn set_describer(&self, describer: Arc<dyn Any + Send + Sync>) {
        lock(&self.0).describer = Some(describer);
    }

    /// Whether the two are clones of one handle.
    pub fn same_as(&self, other: &Buffer) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl From<View> for Buffer {
    fn from(view: View) -> Self {
        Arc::new(view).into()
    }
}

impl From<Arc<View>> for Buffer {
    fn from(view: Arc<View>) -> Self {
        Self(Arc::new(Mutex::new(Named { name: String::new(), view, describer: None })))
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({:?}, {})", self.name(), self.view())
    }
}
