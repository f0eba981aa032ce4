"""How each side's library places arrays and waits for them. Only the one in use is imported."""

import sys
from typing import Any

import numpy as np


class Host:
    device = "cpu"
    compiles = False

    def place(self, array: np.ndarray) -> Any:
        return array

    def fetch(self, array: Any) -> np.ndarray:
        return np.asarray(array)

    def wait(self, result: Any) -> None:
        """The result is ready already."""


class Unknown(Host):
    """A user's function of NumPy arrays. It may hand them to JAX, which returns before it ends."""

    def wait(self, result: Any) -> None:
        if jax := sys.modules.get("jax"):
            jax.block_until_ready(result)


class Jax(Host):
    compiles = True

    def __init__(self) -> None:
        import jax

        self.jax, self.device = jax, jax.devices()[0].device_kind

    def place(self, array: np.ndarray) -> Any:
        return self.jax.device_put(array)

    def wait(self, result: Any) -> None:
        self.jax.block_until_ready(result)


class Torch(Host):
    def __init__(self) -> None:
        import torch

        self.torch, self.gpu = torch, torch.cuda.is_available()
        self.device = torch.cuda.get_device_name() if self.gpu else "cpu"
        torch.backends.cudnn.benchmark = True
        torch.manual_seed(0)
        # The first optimiser imports much of PyTorch, which is no part of a job.
        torch.optim.Adam([torch.zeros(1)])

    def place(self, array: np.ndarray) -> Any:
        return self.torch.tensor(array, device="cuda" if self.gpu else "cpu")

    def fetch(self, array: Any) -> np.ndarray:
        return self.torch.as_tensor(array).detach().cpu().numpy()

    def wait(self, result: Any) -> None:
        if self.gpu:
            self.torch.cuda.synchronize()
