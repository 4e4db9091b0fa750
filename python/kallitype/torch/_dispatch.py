"""The one operator, `kallitype::run`, as which PyTorch's dispatcher knows every program, and its rules.

The rules belong to the operator, as those of PyTorch's own do. So they compose in any order, and also hold in a graph
that was traced, or loaded in another process.
"""

from __future__ import annotations

import functools
import itertools
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from .._errors import error
from .._program import FORWARD, REVERSE, Program, Shape, Step
from ._keys import find, keep_for_graphs, key_of
from ._run import allocate, device_of, dtype_of, fill, run

_Key = torch._C.DispatchKey

# `kinds` has a letter for each of the program's arguments, which says which of the next three lists has it. Making a
# tensor of a number would have Inductor run a C++ compiler, even for a graph that is all on the GPU.
_SCHEMA = (
    "run(str key, str kinds, Tensor[] tensors, float[] floats, SymInt[] integers, SymInt[] sizes, SymInt[] batch)"
    " -> Tensor[]"
)


def call(program: Program, values: Sequence[Any], shapes: Sequence[Shape], batch: Shape = ()) -> Sequence[torch.Tensor]:
    """Goes through the dispatcher, unless that would do nothing but take its time."""
    tensors = [value for value in values if isinstance(value, torch.Tensor)]
    if not _are_plain(tensors):
        if torch.jit.is_tracing():
            raise error("torch.jit.trace cannot record an operator; use torch.export")
        if get_proxy_mode() is not None:
            keep_for_graphs(program)
        return dispatch(key_of(program), values, shapes, batch)
    if _needs_autograd(tensors):
        compute = functools.partial(run, program, values, shapes, batch)
        return _Differentiable.apply(compute, program, shapes, batch, *values)  # type: ignore[no-any-return]
    return run(program, values, shapes, batch)


def call_into(program: Program, values: Sequence[Any], outputs: Sequence[torch.Tensor]) -> None:
    """As `call`. The results are copied only if something has to see the call."""
    tensors = [value for value in (*values, *outputs) if isinstance(value, torch.Tensor)]
    if _are_plain(tensors) and not _needs_autograd(tensors):
        return fill(program, values, outputs)
    for output, result in zip(outputs, call(program, values, [output.shape for output in outputs])):
        output.copy_(result)


def dispatch(key: str, values: Sequence[Any], shapes: Sequence[Shape], batch: Shape = ()) -> Sequence[torch.Tensor]:
    kinds = ""
    lists: dict[str, list[Any]] = {"T": [], "F": [], "I": []}
    for value in values:
        if isinstance(value, torch.Tensor):
            kind = "T"
        else:
            kind = "I" if isinstance(value, (int, torch.SymInt, numbers.Integral)) else "F"
        kinds += kind
        lists[kind].append(value)
    sizes = [size for shape in shapes for size in shape]
    return _operator(key, kinds, lists["T"], lists["F"], lists["I"], sizes, list(batch))  # type: ignore[no-any-return]


def _unpack(
    key: str, kinds: str, tensors: list[Any], floats: list[float], integers: list[int], sizes: list[int], batch: Shape
) -> tuple[Program, list[Any], list[Shape], Shape]:
    """The arguments of `call`, from those of the operator."""
    program = find(key)
    lists = {"T": iter(tensors), "F": iter(floats), "I": iter(integers)}
    remaining = iter(sizes)
    shapes: list[Shape] = [list(itertools.islice(remaining, rank)) for rank in program.ranks]
    return program, [next(lists[kind]) for kind in kinds], shapes, batch


def _bits(*keys: Any) -> int:
    bits = 0
    for key in keys:
        bits |= torch._C.DispatchKeySet(key).raw_repr()
    return bits


_PLAIN_THREAD = _bits(_Key.BackendSelect, _Key.ADInplaceOrView)
_PLAIN_TENSOR = _bits(
    _Key.CPU, _Key.CUDA, _Key.ADInplaceOrView, _Key.AutogradCPU, _Key.AutogradCUDA, _Key.AutocastCPU, _Key.AutocastCUDA
)


def _are_plain(tensors: list[torch.Tensor]) -> bool:
    """Every transform, mode, tracer and special kind of tensor shows as a key, or as a `__torch_function__`."""
    if torch._C._dispatch_tls_local_include_set().raw_repr() & ~_PLAIN_THREAD:
        return False
    if torch._C._is_any_autocast_enabled() or torch.overrides.has_torch_function(tensors):
        return False
    keys = 0
    for tensor in tensors:
        keys |= torch._C._dispatch_keys(tensor).raw_repr()
    return not keys & ~_PLAIN_TENSOR


def _needs_autograd(tensors: list[torch.Tensor]) -> bool:
    if torch.is_grad_enabled() and torch._C._any_requires_grad(tensors):
        return True
    return forward_ad._current_level >= 0  # type: ignore[no-any-return]


class _Differentiable(torch.autograd.Function):
    """Records a call for both modes of differentiation."""

    @staticmethod
    def forward(
        ctx: Any, compute: Callable[[], Any], program: Program, shapes: Sequence[Shape], batch: Shape, *values: Any
    ) -> tuple[torch.Tensor, ...]:
        ctx.program = program
        ctx.shapes = shapes
        ctx.batch = batch
        ctx.numbers = [None if isinstance(value, torch.Tensor) else value for value in values]
        tensors = [value if isinstance(value, torch.Tensor) else None for value in values]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.set_materialize_grads(False)
        return tuple(compute())

    @staticmethod
    def backward(ctx: Any, *adjoints: Any) -> tuple[Any, ...]:
        program = ctx.program
        batch = ctx.batch
        values = [number if tensor is None else tensor for tensor, number in zip(ctx.saved_tensors, ctx.numbers)]
        wanted = tuple(itertools.compress(itertools.count(), ctx.needs_input_grad[_LEADING:]))
        derived, positions = program.derive(Step(REVERSE, wanted))
        gradients: list[Any] = [None] * len(values)
        if derived is not None:
            given = list(values)
            for adjoint, shape, dtype in zip(adjoints, ctx.shapes, map(dtype_of, program.types)):
                if adjoint is not None:
                    given.append(adjoint)
                elif dtype.is_floating_point:
                    given.append(torch.zeros((*batch, *shape), dtype=dtype, device=device_of(program, values)))
            shapes = [values[at].shape[len(batch) :] if program.is_image[at] else () for at in positions]
            for at, gradient in zip(positions, call(derived, given, shapes, batch)):
                gradients[at] = gradient if program.is_image[at] else gradient.to(values[at]).reshape(values[at].shape)
        return *[None] * _LEADING, *gradients

    @staticmethod
    def jvp(ctx: Any, *all_tangents: Any) -> tuple[Any, ...]:
        program = ctx.program
        tangents = all_tangents[_LEADING:]
        moving = tuple(at for at, tangent in enumerate(tangents) if tangent is not None and program.is_float[at])
        derived, positions = program.derive(Step(FORWARD, moving))
        results: list[Any] = [None] * len(program.types)
        if derived is None:
            return tuple(results)
        # PyTorch turns forward mode off here, which would make the tangent a constant for any transform further out.
        with forward_ad._set_fwd_grad_enabled(True):
            given = []
            for tensor, number in zip(ctx.saved_tensors, ctx.numbers):
                given.append(number if tensor is None else forward_ad.unpack_dual(tensor, level=0).primal)
            given += [tangents[at] for at in moving]
            shapes = [ctx.shapes[at] for at in positions]
            for at, tangent in zip(positions, call(derived, given, shapes, ctx.batch)):
                results[at] = tangent
        return tuple(results)


_LEADING = 4
"""How many arguments of `_Differentiable.forward` come before the program's own."""


def _compute(*arguments: Any) -> list[torch.Tensor]:
    program, values, shapes, batch = _unpack(*arguments)
    return run(program, values, shapes, batch)


def _pretend(*arguments: Any) -> list[torch.Tensor]:
    program, values, shapes, batch = _unpack(*arguments)
    return allocate(program, values, shapes, batch)


def _differentiate(keys: Any, *arguments: Any) -> list[torch.Tensor]:
    """`torch.library.register_autograd` has no forward mode, and does not work under `torch.func`."""
    has_grad = torch.is_grad_enabled()
    has_forward_grad = torch._C._is_fwd_grad_enabled()

    def compute() -> Any:
        # A Function runs with both modes off, but the transforms further out need them.
        with (
            torch.set_grad_enabled(has_grad),
            forward_ad._set_fwd_grad_enabled(has_forward_grad),
            torch._C._AutoDispatchBelowAutograd(),
        ):
            return _operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    if not has_grad and not has_forward_grad:
        return list(compute())
    program, values, shapes, batch = _unpack(*arguments)
    # Each transform comes here in turn, so this call must be recorded for the current one alone.
    with enable_single_level_autograd_function():
        return list(super(torch.autograd.Function, _Differentiable).apply(compute, program, shapes, batch, *values))


def _map(info: Any, axes: Sequence[Any], key: str, kinds: str, tensors: list[Any], *rest: Any) -> tuple[Any, list[int]]:
    """The rule for `vmap`, which adds an axis to the batch."""
    stacked = []
    for tensor, axis in zip(tensors, axes[2]):
        stacked.append(tensor.expand(info.batch_size, *tensor.shape) if axis is None else tensor.movedim(axis, 0))
    results = _operator(key, kinds, stacked, *rest[:-1], [info.batch_size, *rest[-1]])
    return results, [0] * len(results)


def _map_gradients(key: str, kinds: str, tensors: list[Any], *rest: Any) -> list[torch.Tensor]:
    """The rule for PyTorch's older `vmap`, which `is_grads_batched` and `jacobian(vectorize=True)` still use."""
    levels: list[int] = []
    batch: list[int] = []
    # How deeply it is nested cannot be asked on the thread that runs a backward pass for a GPU.
    for level in itertools.count(1):
        if not any(map(torch._C._functorch.is_legacy_batchedtensor, tensors)):
            break
        sizes = [size for tensor in tensors if (size := _size_at_level(tensor, level)) is not None]
        if sizes:
            tensors = [torch._remove_batch_dim(tensor, level, sizes[0], 0) for tensor in tensors]
            levels.insert(0, level)
            batch.insert(0, sizes[0])
    results: list[torch.Tensor] = _operator(key, kinds, tensors, *rest[:-1], [*batch, *rest[-1]])
    for axis, level in reversed(list(enumerate(levels))):
        results = [torch._add_batch_dim(result, axis, level) for result in results]
    return results


def _size_at_level(tensor: torch.Tensor, level: int) -> int | None:
    """A tensor that is not batched at the level gets an axis of whatever size is proposed."""
    first, second = [torch._remove_batch_dim(tensor, level, proposed, 0).size(0) for proposed in (1, 2)]
    return int(first) if first == second else None


def _autocast(dispatch_key: Any, key: str, kinds: str, tensors: list[Any], *rest: Any) -> Any:
    """Under autocast the layers before choose their own precision, so floats are cast to what the pipeline declares."""
    program = find(key)
    positions = [at for at, kind in enumerate(kinds) if kind == "T"]
    converted = []
    for tensor, at in zip(tensors, positions):
        is_eligible = program.is_image[at] and program.is_float[at] and tensor.is_floating_point()
        converted.append(tensor.to(dtype_of(program.arguments[at].type())) if is_eligible else tensor)
    with torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(dispatch_key)):
        return _operator(key, kinds, converted, *rest)


_library = torch.library.Library("kallitype", "DEF")
# Inductor would put the operator in a CUDA graph unasked, where a Param or a Buffer could no longer change.
_library.define(_SCHEMA, tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe))
_operator = torch.ops.kallitype.run.default
_library.impl("run", _compute, "CompositeExplicitAutograd")
_library.impl("run", _differentiate, "Autograd", with_keyset=True)
_library.impl("run", _map_gradients, "Batched")
_library.impl("run", functools.partial(_autocast, _Key.AutocastCPU), "AutocastCPU")
_library.impl("run", functools.partial(_autocast, _Key.AutocastCUDA), "AutocastCUDA")
torch.library.register_fake(_operator, _pretend, lib=_library)
torch.library.register_vmap(_operator, _map, lib=_library)
