"""Projection and its transpose as steps that PyTorch can differentiate.

with tomod.Projector(theta, volume_shape=(1, 128, 128)) as A:
    loss = (tomod.torch.project(A, volume) - measured).square().sum()
    loss.backward()
"""

from typing import Any

import torch

from tomod._projector import Projector


class _Apply(torch.autograd.Function):  # type: ignore[misc, unused-ignore]
    @staticmethod
    def forward(context: Any, tensor: Any, projector: Projector, adjoint: bool) -> Any:
        context.others = projector, not adjoint
        result = (projector.adjoint if adjoint else projector.forward)(tensor)
        return result.double() if tensor.dtype == torch.float64 else result

    @staticmethod
    def backward(context: Any, gradient: Any) -> Any:
        return _Apply.apply(gradient, *context.others), None, None


def project(projector: Projector, volume: Any) -> Any:
    """As `projector.forward`. The result is float32, or float64 if the tensor is."""
    return _Apply.apply(volume, projector, False)


def backproject(projector: Projector, projections: Any) -> Any:
    """Likewise for `projector.adjoint`."""
    return _Apply.apply(projections, projector, True)
