//! What PyTorch expects of code that uses a tensor's memory, beyond what DLPack says.

use std::sync::Mutex;

use kallitype_ir::error;
use kallitype_runtime::lock;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::Result;
use crate::holder::Holder;

/// The parts of PyTorch that every call needs.
struct Torch {
    module: Py<PyModule>,
    tensor_class: Py<PyAny>,
    prepare_write: Py<PyAny>,
}

static TORCH: PyOnceLock<Torch> = PyOnceLock::new();

/// The stream that was used last, and PyTorch's object for it, which is slow to make.
static LAST_STREAM: Mutex<Option<(u64, Py<PyAny>)>> = Mutex::new(None);

impl Torch {
    /// None unless the program has imported it.
    fn get(py: Python<'_>) -> PyResult<Option<&'static Self>> {
        if TORCH.get(py).is_none() && !py.import("sys")?.getattr("modules")?.contains("torch")? {
            return Ok(None);
        }
        let find = || {
            let module = py.import("torch")?;
            PyResult::Ok(Self {
                tensor_class: module.getattr("Tensor")?.unbind(),
                prepare_write: py.import("kallitype._tensors")?.getattr("prepare_write")?.unbind(),
                module: module.unbind(),
            })
        };
        TORCH.get_or_try_init(py, find).map(Some)
    }
}

/// A tensor whose memory a view shares.
pub struct TorchTensor {
    torch: &'static Torch,
    /// What the user gave, which knows whether it takes part in autograd.
    given: Py<PyAny>,
    /// Only for a view that outlives the call.
    alias: Option<Alias>,
}

/// A second tensor of the same storage and version counter. The first can be given another storage, as by `set_` or
/// `Module.half`; this one is ours, and keeps the old storage alive.
struct Alias {
    tensor: Py<PyAny>,
    /// Where its elements were. A storage can still move them, or free them.
    address: usize,
}

impl TorchTensor {
    /// None if `object` is another library's.
    pub fn of(object: &Bound<'_, PyAny>, holder: Holder) -> Result<Option<Self>> {
        let py = object.py();
        let Some(torch) = Torch::get(py)? else { return Ok(None) };
        if !object.is_instance(torch.tensor_class.bind(py))? {
            return Ok(None);
        }
        // PyTorch exports the memory of such a view, and says nothing of the sign.
        if object.call_method0(intern!(py, "is_neg"))?.is_truthy()? {
            return Err(
                error!(Argument, "the tensor is a negated view of its memory; pass tensor.resolve_neg()").into()
            );
        }
        let mut alias = None;
        if holder != Holder::Call {
            let tensor = object.call_method0(intern!(py, "detach"))?;
            alias = Some(Alias { address: address_of(&tensor)?, tensor: tensor.unbind() });
        }
        Ok(Some(Self { torch, given: object.clone().unbind(), alias }))
    }

    /// Whether PyTorch has freed the memory that the view has.
    pub(super) fn has_moved(&self) -> PyResult<bool> {
        let Some(alias) = &self.alias else { return Ok(false) };
        Ok(Python::attach(|py| address_of(alias.tensor.bind(py)))? != alias.address)
    }

    pub(super) fn prepare_write(&self, py: Python<'_>) -> PyResult<()> {
        self.torch.prepare_write.call1(py, (&self.given,))?;
        Ok(())
    }

    /// The tensor that has the view's memory.
    pub fn tensor<'a, 'py>(&'a self, py: Python<'py>) -> &'a Bound<'py, PyAny> {
        self.alias.as_ref().map_or(&self.given, |alias| &alias.tensor).bind(py)
    }

    /// Makes PyTorch refuse to resize a storage on the host. `Tensor.numpy` is the only way to ask for that.
    pub fn fix_size(&self, py: Python<'_>) -> PyResult<()> {
        let byte = self.torch.module.bind(py).getattr("uint8")?;
        let nothing = self.tensor(py).call_method1("as_strided", ((0,), (1,), 0))?;
        nothing.call_method1("view", (byte,))?.call_method0("numpy").map(drop)
    }

    /// Tells PyTorch's allocator that `stream`, the current one, uses the memory. If the tensor was made on another
    /// and is then freed, the memory would otherwise go to a new tensor at once.
    pub fn record_stream(&self, py: Python<'_>, ordinal: i32, stream: u64) -> PyResult<()> {
        let last = lock(&LAST_STREAM).as_ref().filter(|last| last.0 == stream).map(|last| last.1.clone_ref(py));
        let object = match last {
            Some(object) => object,
            None => {
                let object = self.torch.module.getattr(py, "cuda")?.call_method1(py, "current_stream", (ordinal,))?;
                *lock(&LAST_STREAM) = Some((stream, object.clone_ref(py)));
                object
            }
        };
        self.tensor(py).call_method1(intern!(py, "record_stream"), (object,)).map(drop)
    }
}

fn address_of(tensor: &Bound<'_, PyAny>) -> PyResult<usize> {
    tensor.call_method0(intern!(tensor.py(), "data_ptr"))?.extract()
}
