"""PyTorch's rules for writing into a tensor's memory. This is imported only if the program has imported PyTorch."""

from __future__ import annotations

import torch
from torch.autograd import forward_ad


def prepare_write(tensor: torch.Tensor) -> None:
    """Does what PyTorch's own operations do before they write in place."""
    if (tensor.requires_grad and torch.is_grad_enabled()) or _has_tangent(tensor):
        raise RuntimeError(
            "a tensor that requires grad or has a tangent is being used in an in-place operation that autograd cannot "
            "follow; use kallitype.torch.Operator, or write into tensor.detach()"
        )
    if torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) or torch._C._is_tracing():
        raise RuntimeError("a traced graph would leave out this write into a tensor; use kallitype.torch.Operator")
    # A backward pass that saved the tensor then fails, where it would have used the new values.
    torch.autograd.graph.increment_version(tensor)


def _has_tangent(tensor: torch.Tensor) -> bool:
    if forward_ad._current_level < 0:
        return False
    # Inside an operator's kernel, tangents are that operator's concern, and cannot even be asked for.
    if torch._C._dispatch_tls_is_dispatch_key_excluded(torch._C.DispatchKey.AutogradFunctionality):
        return False
    return forward_ad.unpack_dual(tensor).tangent is not None
