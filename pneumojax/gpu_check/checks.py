"""Every path that depends on the device, run with no download."""

import functools
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import numpy as np
from flax import nnx
from scipy.spatial.distance import cdist

from pneumojax import kernels
from pneumojax.benchmarks import reference, run_suite
from pneumojax.benchmarks.cases import SUITES, backbones
from pneumojax.core import settings
from pneumojax.data import phantom
from pneumojax.pipeline import storage
from pneumojax.pipeline.commands import run
from pneumojax.pipeline.experiment import defaults
from pneumojax.report import benchmark as page
from pneumojax.training import checkpoints, search, sharding

Check = Callable[[Path], str]
SETTINGS = {
    "network.weights": "random",
    "network.image_size": 48,
    "train.epochs": 4,
    "train.batch_size": 32,
    "augment.shift": 0.03,
}


def check_kernels(out: Path) -> str:
    close = np.testing.assert_allclose
    for name, x in reference.awkward_inputs(1237, 67).items():
        for k in (1, 10, 96):
            indices, distances = reference.nearest_neighbors(x, k)
            found = kernels.nearest_neighbors(x, k)
            close(found.distances, distances, rtol=1e-5, err_msg=name)
            # Float32 may swap two neighbours whose distances agree to its last digits.
            np.testing.assert_array_less(np.mean(np.asarray(found.indices) != indices), 1e-3, name)
        few = x[:301]
        close(kernels.pairwise_distances(few), cdist(few, few), rtol=1e-4, err_msg=name)
        close(kernels.knn_adjacency(few, 7), reference.knn_adjacency(few, 7), err_msg=name)
        exact = reference.reconstruct_features(few, 96, 128)
        ours = kernels.reconstruct_features(few, 96, batch_size=128)
        close(ours, exact, atol=1e-5 * np.abs(exact).max(), err_msg=name)
    laplacian, x = reference.scaled_laplacian(301), reference.awkward_inputs(301, 30)["plain"]
    close(
        kernels.chebyshev_basis(laplacian, x, 3),
        reference.chebyshev_basis(laplacian, x, 3),
        atol=2e-5,
    )
    return "all five agree with float64 on odd sizes, duplicates, ties and offsets"


def check_search(out: Path) -> str:
    x = reference.awkward_inputs(4099, 16)["plain"]
    _, distances = search.nearest(x, 10, None, "euclidean")
    np.testing.assert_allclose(distances, reference.nearest_neighbors(x, 10)[1], rtol=1e-5)
    return f"k-NN over {jax.device_count()} device(s) agrees with float64"


def check_training(out: Path, precision: str = "float32") -> str:
    experiment = settings.override(defaults(), SETTINGS | {"network.precision": precision})
    record = {"recipe": "cgnet", "preset": "", "command": "scripts/gpu-check"}
    results = run.run(experiment, "phantom", out / "run", record=record, overwrite=True)
    auc = results.metrics["validation"]["auc"]
    np.testing.assert_array_less(0.65, auc, "The network did not learn.")
    row, drawn = results.predictions.iloc[-1], phantom.draw()
    alone = storage.load_model(out / "run").predict(drawn["images"][drawn["ids"] == row["id"]])
    np.testing.assert_allclose(alone["p_pneumonia"], row["p_pneumonia"], atol=1e-4)
    return f"ResNet-18 reached validation AUC {auc:.3f} on synthetic images; its stored copy agrees"


def check_checkpoint(out: Path) -> str:
    mesh = sharding.data_mesh(jax.device_count())
    network = storage.load_model(out / "run").folds[0].network
    state = jax.device_put(nnx.state(network), sharding.replicated(mesh))
    with tempfile.TemporaryDirectory() as folder:
        checkpoints.save(Path(folder), 1, state)
        _, restored = checkpoints.restore(Path(folder), jax.tree.map(lambda x: x * 0, state))
    jax.tree.map(np.testing.assert_array_equal, restored, state)
    return f"an Orbax checkpoint restored bit for bit on {mesh.size} device(s)"


def check_speed(out: Path, suite: str = "kernels", cases: Sequence[str] = ()) -> str:
    page.write(out, rows := run_suite(suite, cases=cases, rounds=1))
    return "".join(
        f"\n  {row['case']}: {page.duration(row['seconds'])}"
        + (f", {row['speedup']:.2f}× {row['peer']}" if row["peer"] else "")
        for row in rows
    )


def _speed(suite: str, cases: Sequence[str] = ()) -> dict[str, Check]:
    return {"speed": functools.partial(check_speed, suite=suite, cases=cases)}


# Each is meant to take under 8 minutes on a GPU. Compilation is most of a backbone's time.
PARTS: dict[str, dict[str, Check]] = {
    "core": {
        "kernels": check_kernels,
        "search": check_search,
        "training in the fastest precision": functools.partial(check_training, precision="auto"),
        "training": check_training,
        "checkpoint": check_checkpoint,
    },
    **{suite: _speed(suite) for suite in SUITES if suite != "backbones"},
    **{
        f"{name}-{kind}": _speed("backbones", [f"{name} {kind}"])
        for name in backbones.names()
        for kind in ("inference", "training")
    },
}
