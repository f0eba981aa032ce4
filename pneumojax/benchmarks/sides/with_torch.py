"""PyTorch's kernels, in full float32."""

import torch

from pneumojax.benchmarks.cases.kernels import (
    Adjacency,
    Distances,
    Knn,
    Reconstruction,
    SparseBasis,
)
from pneumojax.benchmarks.sides.with_numpy import chebyshev


def distances(case: Distances, x: torch.Tensor) -> torch.Tensor:
    return torch.cdist(x, x)


def adjacency(case: Adjacency, x: torch.Tensor) -> torch.Tensor:
    return x.new_zeros(len(x), len(x)).scatter_(1, knn(case, x)[0], 1)


def sparse_basis(
    case: SparseBasis, indices: torch.Tensor, weights: torch.Tensor, x: torch.Tensor
) -> list[torch.Tensor]:
    starts = torch.arange(0, indices.numel() + 1, case.edges, dtype=torch.int32, device=x.device)
    matrix = torch.sparse_csr_tensor(starts, indices.ravel(), weights.ravel(), (case.rows,) * 2)
    return chebyshev(case, [matrix], [x])[0]


def knn(case: Knn, x: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    norms, found = x.square().sum(1), []
    step = 16384 if x.is_cuda else 512
    for start in range(0, len(x), step):
        block = torch.addmm(norms, x[start : start + step], x.T, alpha=-2)
        block.diagonal(start).fill_(torch.inf)
        found.append(block.topk(case.k, largest=False))
    values, indices = (torch.cat(parts) for parts in zip(*found, strict=True))
    return indices, (values + norms[:, None]).sqrt()


def reconstruction(case: Reconstruction, x: torch.Tensor) -> torch.Tensor:
    return reconstruct_batches(x.view(case.batches, case.batch_size, -1), case.ks)


def reconstruct_batches(batches: torch.Tensor, ks: list[int]) -> torch.Tensor:
    """`[ks, batches, size, width]`. Several `k` share one sort and one product."""
    keys = torch.baddbmm(batches.square().sum(2)[:, None], batches, batches.mT, alpha=-2)
    if len(ks) == 1:
        farthest = keys.topk(batches.shape[1] - ks[0] - 1, sorted=False).indices
        return (torch.full_like(keys, 1 / max(ks[0], 1)).scatter_(2, farthest, 0) @ batches)[None]
    shares = keys.new_tensor(ks).clamp(1).reciprocal()[:, None, None]
    weights = (keys[:, None] <= keys.sort().values[..., ks].mT[..., None]) * shares
    return (weights.flatten(1, 2) @ batches).unflatten(1, (len(ks), -1)).transpose(0, 1)
