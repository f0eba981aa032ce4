import jax
import numpy as np
import pytest
from flax import nnx

from pneumojax.backbones import BACKBONES
from pneumojax.benchmarks import cases
from pneumojax.benchmarks.cases.ablation import CELLS
from pneumojax.benchmarks.cases.backbones import Pass
from pneumojax.benchmarks.cases.graph import Gcn
from pneumojax.benchmarks.sides import jax_features, jax_networks, with_numpy


def named(suite, scale, *words):
    chosen = cases.choose(suite, scale, words, {})
    return pytest.mark.parametrize("case", chosen, ids=lambda case: case.name)


@named("kernels", 0.02)
def test_a_kernels_check_tells_right_from_wrong(case):
    kernel, (*fixed, x) = getattr(with_numpy, case.sides["numpy"].split(".")[1]), case.inputs()
    assert case.error(kernel(case, *fixed, x)) < 1e-5
    off = [1.001 * part for part in x] if isinstance(x, list) else np.float32(1.001) * x
    off = x[::-1] if "adjacency" in case.name else off  # It does not depend on the scale.
    assert case.error(kernel(case, *fixed, off)) > 5e-4


@named("convolutions", 0.1, "dilation 5", "grouped")
def test_a_convolutions_check_covers_the_output_and_both_gradients(case):
    result = jax.device_get(jax_networks.convolution(case, *case.inputs())())
    assert case.error(result) < 1e-5
    for wrong in range(3):
        assert case.error([a * (1.001 if i == wrong else 1) for i, a in enumerate(result)]) > 5e-4


def test_the_gcns_check_tells_right_from_wrong():
    case = Gcn(200, epochs=2)
    *weights, largest, logits = jax_features.gcn(case, *case.inputs())
    assert case.error([*weights, largest, logits]) < 1e-5
    assert case.error([*weights, 2, logits]) > case.tolerance


def test_the_workloads_are_the_papers():
    assert len(set(CELLS)) == 36
    assert [sum(case.sites) for case in cases.choose("graph", 1, (), {})] == [11_312] * 2 + [
        113_120
    ]
    assert Pass("resnet18", False, 100, 224).work()[0] == pytest.approx(100 * 2 * 1.774e9, rel=0.01)


def test_sizes_multiply_the_cases_that_have_them():
    chosen = cases.choose("kernels", 1, ["k-NN"], {"rows": [100, 200], "k": [5], "width": [8]})
    assert [(case.rows, case.k) for case in chosen] == [(100, 5), (200, 5)]


@pytest.mark.slow
def test_the_papers_networks_have_the_same_parameters_in_pytorch():
    torch = pytest.importorskip("torch")
    from pneumojax.benchmarks.sides.torch_papers import NETWORKS

    for name, build in NETWORKS.items():
        ours = nnx.eval_shape(lambda name=name: BACKBONES[name](nnx.Rngs(0)))
        sizes = sorted(leaf.size for leaf in jax.tree.leaves(nnx.state(ours, nnx.Param)))
        assert sorted(p.numel() for p in build().parameters()) == sizes, name
        maps = jax.eval_shape(lambda net: net(np.zeros((2, 128, 128, 1)), train=False), ours)
        assert build()(torch.zeros(2, 3, 128, 128)).permute(0, 2, 3, 1).shape == maps.shape
