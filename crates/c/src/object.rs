//! Values that C holds by pointer, with a count of references.

use std::ptr::NonNull;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::abi::{CType, Declarations};

/// A type that C knows only by its name.
pub trait Opaque: Clone + Send + Sync + 'static {
    const NAME: &str;
}

/// What every object starts with.
#[repr(C)]
pub struct Header {
    references: AtomicUsize,
    destroy: unsafe fn(NonNull<Header>),
}

#[repr(C)]
pub struct Object<T> {
    header: Header,
    pub value: T,
}

// SAFETY: it is a pointer to a struct that is declared here.
unsafe impl<T: Opaque> CType for *const Object<T> {
    fn spelling(header: &mut Declarations) -> String {
        format!("const {} *", header.define(T::NAME, &format!("typedef struct {0} {0};\n\n", T::NAME)))
    }
}

/// One reference to an object.
pub struct Reference(NonNull<Header>);

impl Reference {
    pub fn new<T: Opaque>(value: T) -> Self {
        unsafe fn destroy<T>(header: NonNull<Header>) {
            // SAFETY: it is the header of the box below, to which no reference is left.
            drop(unsafe { Box::from_raw(header.cast::<Object<T>>().as_ptr()) });
        }
        let header = Header { references: 1.into(), destroy: destroy::<T> };
        Self(NonNull::from(Box::leak(Box::new(Object { header, value }))).cast())
    }

    pub fn as_ptr<T>(&self) -> *const Object<T> {
        self.0.cast().as_ptr()
    }
}

impl Drop for Reference {
    fn drop(&mut self) {
        // SAFETY: this reference keeps the object alive until it is counted off, and only the last one destroys it.
        unsafe {
            let destroy = self.0.as_ref().destroy;
            if self.0.as_ref().references.fetch_sub(1, Ordering::AcqRel) == 1 {
                destroy(self.0);
            }
        }
    }
}

/// # Safety
/// `object` is null, or alive.
#[unsafe(no_mangle)]
unsafe extern "C" fn kallitype_retain(object: Option<NonNull<Header>>) {
    if let Some(header) = object {
        // SAFETY: by this function's contract.
        unsafe { header.as_ref() }.references.fetch_add(1, Ordering::Relaxed);
    }
}

/// # Safety
/// `object` is null, or the program has retained it once more than it has released it.
#[unsafe(no_mangle)]
unsafe extern "C" fn kallitype_release(object: Option<NonNull<Header>>) {
    drop(object.map(Reference));
}
