"""Calling a user's model without changing it, and reading its outputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from orbitwise._core.errors import Error


@contextmanager
def in_mode(model: Any, *, training: bool) -> Iterator[None]:
    """Training or evaluation mode for a while; afterwards every submodule is as it was."""
    modules = model.modules() if isinstance(model, nn.Module) else ()
    switched = [module for module in modules if module.training != training]
    for module in switched:
        module.training = training
    try:
        yield
    finally:
        for module in switched:
            module.training = not training


def output_tensor(output: Any) -> Tensor:
    """The tensor itself, or the scores within what libraries wrap around it."""
    if isinstance(output, dict) and output:
        output = output.get("logits", next(iter(output.values())))
    elif isinstance(output, tuple | list) and output and hasattr(output[0], "shape"):
        output = output[0]
    output = getattr(output, "logits", output)
    try:
        return output if isinstance(output, Tensor) else torch.as_tensor(output)
    except (TypeError, ValueError, RuntimeError):
        raise Error(f"The model returned a {type(output).__name__}. Return a tensor.") from None


def are_probabilities(scores: Tensor) -> Tensor:
    """Whether the model ends in a softmax already. A tensor, so that tracing can keep it."""
    coarse = scores.dtype in (torch.bfloat16, torch.float16)
    sums_to_one = (scores.sum(-1, dtype=torch.float32) - 1).abs() <= (2e-2 if coarse else 1e-5)
    return sums_to_one.all() & (scores >= 0).all() & (scores.shape[-1] > 1)


def log_probabilities(scores: Tensor) -> Tensor:
    """Along the last axis, from logits or probabilities. One score is the logit of class 1."""
    given = are_probabilities(scores)
    scores = scores if scores.dtype == torch.float64 else scores.float()
    if scores.shape[-1] == 1:
        return functional.logsigmoid(torch.cat((-scores, scores), dim=-1))
    floor = torch.finfo(torch.float32).tiny
    return torch.where(given, scores.clamp(min=floor).log(), scores).log_softmax(-1)


def divergences(scores: Tensor, others: Tensor) -> Tensor:
    """The KL from what ``scores`` predict to what ``others`` do. Classes are the last axis."""
    p, q = log_probabilities(scores), log_probabilities(others)
    return (p.exp() * (p - q)).sum(-1)
