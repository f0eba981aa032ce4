import jax
import numpy as np
import pytest

from pneumojax.benchmarks import reference
from pneumojax.kernels import chebyshev_basis


@pytest.mark.parametrize(("n", "width", "order"), [(2, 1, 0), (13, 2, 1), (101, 30, 5)])
def test_matches_an_eigendecomposition(n, width, order):
    laplacian = reference.scaled_laplacian(n)
    for x in reference.awkward_inputs(n, width).values():
        exact = reference.chebyshev_basis(laplacian, x, order)
        np.testing.assert_allclose(
            chebyshev_basis(laplacian, x, order), exact, atol=1e-5 * np.abs(x).max()
        )


def test_gradient_under_vmap_is_the_same_filter():
    laplacian, xs = reference.scaled_laplacian(9), np.zeros((2, 9, 1), np.float32)
    gradients = jax.vmap(jax.grad(lambda x: chebyshev_basis(laplacian, x, 3)[3].sum()))(xs)
    exact = reference.chebyshev_basis(laplacian, np.ones((9, 1)), 3)[3]
    np.testing.assert_allclose(gradients, [exact, exact], atol=1e-5)


def test_shapes_must_agree():
    with pytest.raises(ValueError, match=r"shape \(3, 3\)"):
        chebyshev_basis(np.eye(4), np.ones((3, 2)), 1)
