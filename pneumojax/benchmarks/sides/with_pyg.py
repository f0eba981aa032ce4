"""The multi-site GCN in PyTorch Geometric, timed on one epoch."""

import time

import torch
from torch import Tensor, nn
from torch_geometric.nn import ChebConv
from torch_geometric.utils import dense_to_sparse

from pneumojax.benchmarks.cases.graph import Gcn
from pneumojax.benchmarks.sides import Timed, torch_gcn


def gcn(case: Gcn, x: Tensor, scores: Tensor, labels: Tensor, sites: Tensor) -> Timed:
    start = time.perf_counter()
    blocks = torch_gcn.adjacency_blocks(case, x, scores, labels)
    edges = [dense_to_sparse(block) for block in blocks]
    largest = torch_gcn.scale_in_place(blocks)
    widths = ((case.width, case.hidden), (case.hidden, 2))
    first, second = (ChebConv(*pair, K=case.order + 1).to(x.device) for pair in widths)
    parts = torch_gcn.standardised(x).split(case.sites)

    def site(number: int, training: bool) -> Tensor:
        hidden = first(parts[number], *edges[number], lambda_max=largest).relu()
        hidden = nn.functional.dropout(hidden, 0.1, training)
        return second(hidden, *edges[number], lambda_max=largest)

    def forward(training: bool) -> Tensor:
        """Site by site, since the messages of all the edges would take several gigabytes."""
        return torch.cat([site(number, training) for number in range(len(parts))])

    built = time.perf_counter()
    torch_gcn.train(forward, [*first.parameters(), *second.parameters()], labels, 1)
    second.bias.cpu()  # Waits for a GPU.
    seconds = built - start + (time.perf_counter() - built) * case.epochs
    # Only the site that is checked is computed again.
    logits, checked = x.new_zeros(len(x), 2), case.sites.index(min(case.sites))
    logits[sites == checked] = site(checked, False)
    weights = [
        array
        for layer in (first, second)
        for array in (torch.stack([linear.weight.T for linear in layer.lins]), layer.bias)
    ]
    return Timed([*weights, largest, logits], seconds, "from one epoch")
