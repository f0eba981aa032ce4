"""PyTorch, on a GPU if it has one, in full float32."""

import numpy as np
import torch

from pneumojax.benchmarks import cases
from pneumojax.benchmarks.sides.with_numpy import chebyshev

__all__ = ["chebyshev", "device", "fetch", "knn", "place", "reconstruction", "wait"]

GPU = torch.cuda.is_available()


def device() -> str:
    return torch.cuda.get_device_name() if GPU else "cpu"


def place(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, device="cuda" if GPU else "cpu")


def fetch(tensor: torch.Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def wait(result: object) -> None:
    if GPU:
        torch.cuda.synchronize()


def knn(case: cases.Knn, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    norms, found = x.square().sum(1), []
    step = 16384 if GPU else 512
    for start in range(0, len(x), step):
        block = torch.addmm(norms, x[start : start + step], x.T, alpha=-2)
        block.diagonal(start).fill_(torch.inf)
        found.append(block.topk(case.k, largest=False))
    values, indices = (torch.cat(parts) for parts in zip(*found, strict=True))
    return indices, (values + norms[:, None]).sqrt()


def reconstruction(case: cases.Reconstruction, x: torch.Tensor) -> torch.Tensor:
    batches = x.view(case.batches, case.batch_size, -1)
    keys = torch.baddbmm(batches.square().sum(2)[:, None], batches, batches.mT, alpha=-2)
    farthest = keys.topk(case.batch_size - case.k - 1, sorted=False).indices
    return torch.full_like(keys, 1 / case.k).scatter_(2, farthest, 0) @ batches
