"""The Chebyshev GCN as a classifier: trained on the training rows' graph, which it stores."""

import dataclasses
import functools
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.tree_util import Partial

from pneumojax import training
from pneumojax.backbones.named_arrays import from_arrays, to_arrays
from pneumojax.classifiers.estimators import Softmax
from pneumojax.classifiers.known_sites import site_hashes, site_numbers
from pneumojax.core.errors import InputError
from pneumojax.core.scaling import standardise, standardiser
from pneumojax.core.settings import setting
from pneumojax.core.steps import NO_GRAPH, RANDOM_GRAPH, Arrays, Neighbors, Step
from pneumojax.data import attributes
from pneumojax.data.dataset import Features, seeded_hashes
from pneumojax.graphs import GCN, Laplacian, laplacian, sites
from pneumojax.graphs.laplacians import scaled
from pneumojax.graphs.neighborhood import Neighborhood
from pneumojax.graphs.sites import UNKNOWN, Nodes, Similarity
from pneumojax.kernels import chebyshev_basis
from pneumojax.kernels.chebyshev import as_times

NEIGHBORS_WITHOUT_SITES = 20


@dataclasses.dataclass(frozen=True)
class GraphClassifier(Neighborhood, Step):
    """A GCN on all the rows, joined by their features alone.

    A step takes the whole graph. The last epoch is kept, so no held-out label is seen.

    Attributes:
        random: The control. The graph keeps its shape, and rows take random places in it.
    """

    order: int = setting(3, "Degree of a GCN's Chebyshev filters", 0, 16, key="graph.order")
    sigma: float | None = setting(
        None,
        "Width of a GCN's similarities; by default each distance's mean",
        1e-6,
        1e6,
        key="graph.sigma",
    )
    hidden: int = setting(32, "Width of the hidden layer", 1, 1024, key="gcn.hidden")
    dropout: float = setting(
        0.1, "Share of the hidden values dropped in training", 0, 0.95, key="gcn.dropout"
    )
    l2: float = setting(
        5e-4, "Half this times the squared kernels is added to the loss", 0, key="gcn.l2"
    )
    learning_rate: float = setting(5e-3, "Adam's constant rate", 0, key="gcn.learning_rate")
    epochs: int = setting(200, "Steps over the whole graph", 1, 100_000, key="gcn.epochs")
    balance: bool = setting(
        True, "Weight the loss so that every class counts equally", key="gcn.balance"
    )
    random: bool = dataclasses.field(default=False, metadata={"internal": True})

    @property
    def degree(self) -> int | None:
        return NEIGHBORS_WITHOUT_SITES if super().degree is None else super().degree

    def check(self, training_sites: np.ndarray, held_out: Mapping[str, int]) -> None:
        if self.scope == "batch":
            raise InputError("A GCN has no batches. Set graph.scope to bank or cohort.")
        if self.degree is None:
            sites.check_complete(training_sites)
        else:
            self.checked_degree(len(training_sites))

    def controls(self) -> dict[str, Any]:
        alone = dataclasses.replace(self, k=1, k_fraction=None, scope="bank", order=0)
        return {NO_GRAPH: alone, RANDOM_GRAPH: dataclasses.replace(self, random=True)}

    def describe(self, where: str = "across sites") -> str:
        edges = f"each row's {self.degree} strongest edges" if self.degree else "all edges"
        return f"Chebyshev filters of order {self.order} on {edges} {where} (scope {self.scope})"

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> Arrays:
        self.check(train.sites, {})
        start_key, train_key = jax.random.split(key)
        seed = int(jax.random.key_data(key)[-1])
        state = standardiser(train.vectors) | {"seed": np.array([seed])}
        state |= self._learnt(train, labels, key)
        nodes = self._nodes(state, train, train.vectors, labels)
        order = np.argsort(nodes.sites, kind="stable")
        state |= {"rows": order, "vectors": train.vectors[order]}
        state |= {name: own for name, own in nodes.take(order)._asdict().items() if own is not None}
        sigmas = sites.mean_distances(nodes) if self.sigma is None else [self.sigma] * 2
        state["similarity"] = np.array([*self._shares(), *sigmas], np.float32)
        if self.random:
            order = np.random.default_rng(seed).permutation(order)

        widths = (train.vectors.shape[1], self.hidden, int(labels.max()) + 1)
        with ThreadPoolExecutor(1) as thread:  # Each takes a second to compile, on one core.
            start = thread.submit(_network, widths, self.order, self.dropout, start_key)
            graph = self._laplacian(state, _stored(state))
            first = chebyshev_basis(graph, _inputs(state, train.vectors[order]), self.order)
        labelled = np.flatnonzero(labels[order] != UNKNOWN)
        config = training.TrainConfig(
            self.epochs,
            len(labelled),
            learning_rate=self.learning_rate,
            schedule="constant",
            balance=self.balance,
        )
        model, _ = training.fit_classifier(
            start.result(),
            training.Examples(labelled, labels[order][labelled]),
            None,
            config,
            train_key,
            name="the GCN",
            objective=Partial(_loss, graph, first, np.float32(self.l2)),
        )
        return (
            state
            | to_arrays(model)
            | {
                "first_terms": np.asarray(first),
                "second_terms": np.stack(_second_terms(model, graph, first)),
                "inverse_roots": np.asarray(graph.scale),
                "largest": np.asarray(graph.largest)[None],
            }
        )

    def predict(self, state: Arrays, held_out: Features) -> np.ndarray:
        widths = (len(state["mean"]), len(state["first.bias"]), len(state["second.bias"]))
        model = from_arrays(lambda: GCN(*widths, self.order, rngs=nnx.Rngs(0)), state)
        nodes, x = self._held_out(state, held_out), _inputs(state, held_out.vectors)
        logits = self._from_bank(state, model, nodes, x)
        if self.scope == "cohort" and (known := nodes.sites != UNKNOWN).any():
            first, back = held_out.take(known).distinct()
            rows = np.flatnonzero(known)[first]
            logits[known] = self._jointly(state, model, nodes.take(rows), x[rows])[back]
        return training.probabilities(logits)

    def neighbors(self, state: Arrays, rows: Features, most: int) -> Neighbors:
        similarity, nodes = Similarity(*state["similarity"]), self._held_out(state, rows)
        found, shares = [], []
        for start in range(0, len(rows), sites.HELD_OUT_ROWS):
            part = nodes.take(slice(start, start + sites.HELD_OUT_ROWS))
            edges = np.asarray(sites.pair_weights(part, _stored(state), similarity))
            strongest = np.argsort(-edges, 1, kind="stable")[:, : self.degree]
            kept = np.take_along_axis(edges, strongest, 1)
            found.append(state["rows"][strongest[:, :most]])
            shares.append(kept[:, :most] / np.maximum(kept.sum(1, keepdims=True), 1e-30))
        return Neighbors(np.concatenate(found), np.concatenate(shares), in_training=True)

    def _learnt(self, train: Features, labels: np.ndarray, key: Array) -> Arrays:
        """What `_nodes` needs in the state."""
        return {}

    def _shares(self) -> tuple[float, float]:
        """Of an edge's weight: the features', and the class scores'."""
        return 1, 0

    def _nodes(self, state: Arrays, rows: Features, bank: np.ndarray, labels: Any = None) -> Nodes:
        points = np.asarray(sites.correlation_points(rows.vectors, bank))
        unknown = np.full(len(rows), UNKNOWN, np.int32)
        return Nodes(points, np.zeros((len(rows), 1), np.float32), unknown, 0 * unknown)

    def _held_out(self, state: Arrays, rows: Features) -> Nodes:
        nodes = self._nodes(state, rows, state["vectors"])
        if not self.random:
            return nodes
        places = seeded_hashes(rows.digests, int(state["seed"][0])) % len(state["vectors"])
        drawn = _stored(state).take(places)
        site = np.where(nodes.sites == UNKNOWN, UNKNOWN, drawn.sites)
        return drawn._replace(classes=nodes.classes, sites=site)

    def _laplacian(self, state: Arrays, nodes: Nodes) -> Laplacian:
        if not self.order:  # Filters of order 0 never touch the graph.
            return Laplacian((), jnp.zeros((len(nodes.sites), 1)), jnp.float32(1))
        return laplacian(sites.connect(nodes, Similarity(*state["similarity"]), self.degree))

    def _from_bank(self, state: Arrays, model: GCN, nodes: Nodes, x: np.ndarray) -> np.ndarray:
        sent = [*state["first_terms"][:-1], *state["second_terms"][:-1]]
        received: list[np.ndarray] = []
        if sent:
            similarity, scale = Similarity(*state["similarity"]), state["inverse_roots"]
            joined = sites.received(
                nodes, _stored(state), similarity, self.degree, scale, np.hstack(sent)
            )
            received = np.split(joined, np.cumsum([term.shape[1] for term in sent[:-1]]), 1)
        return np.array(_attached(model, state["largest"][0], received, x))

    def _jointly(self, state: Arrays, model: GCN, nodes: Nodes, x: np.ndarray) -> np.ndarray:
        everyone = jax.tree.map(lambda *parts: np.concatenate(parts), _stored(state), nodes)
        order = np.argsort(everyone.sites, kind="stable")
        graph = self._laplacian(state, everyone.take(order))
        logits = _forward(model, graph, np.vstack([state["first_terms"][0], x])[order])
        return np.asarray(logits)[np.argsort(order)][-len(x) :]


@dataclasses.dataclass(frozen=True)
class SiteGraphClassifier(GraphClassifier):
    """A GCN on the multi-site graph, which joins each site's rows by features and class scores."""

    a: float = setting(0.5, "Weight of feature similarity in a site's edges", 0, 1e6, key="graph.a")
    b: float = setting(0.5, "Weight of score similarity in a site's edges", 0, 1e6, key="graph.b")
    status: bool = setting(
        True, "Double a site's edges between training rows of one class", key="graph.status"
    )

    attributes: tuple[str, ...] = setting(
        (),
        "Strengthen a site's edges between rows alike in these, such as sex,age",
        key="graph.attributes",
    )

    degree = Neighborhood.degree  # With no `k`, its sites are complete.

    def check(self, training_sites: np.ndarray, held_out: Mapping[str, int]) -> None:
        super().check(training_sites, held_out)
        if not self.a + self.b:
            raise InputError("graph.a and graph.b are both 0, which leaves no edge. Raise one.")

    def describe(self, where: str = "within each site") -> str:
        alike = f", stronger between rows of one {' or '.join(self.attributes)}"
        return super().describe(where + alike * bool(self.attributes))

    def reads_attributes(self) -> tuple[str, ...]:
        return self.attributes

    def new_sites(self, state: Arrays, sites: np.ndarray) -> np.ndarray:
        return site_numbers(state["known_sites"], sites) < 0

    def _learnt(self, train: Features, labels: np.ndarray, key: Array) -> Arrays:
        labelled = np.flatnonzero(labels != UNKNOWN)
        return Softmax().fit(train.take(labelled), labels[labelled], key) | {
            "known_sites": np.unique(site_hashes(train.sites))
        }

    def _shares(self) -> tuple[float, float]:
        return self.a, self.b

    def _nodes(self, state: Arrays, rows: Features, bank: np.ndarray, labels: Any = None) -> Nodes:
        nodes = super()._nodes(state, rows, bank)
        return nodes._replace(
            scores=Softmax().predict(state, rows).astype(np.float32),
            classes=labels if self.status and labels is not None else nodes.classes,
            sites=site_numbers(state["known_sites"], rows.sites),
            attributes=_codes(rows, self.attributes) if self.attributes else None,
        )


def _codes(rows: Features, names: tuple[str, ...]) -> np.ndarray:
    """A number for each value that is the same in any company."""
    texts = np.full(len(rows), "") if rows.attributes is None else rows.attributes
    columns = attributes.chosen(texts, names).values()
    codes = [np.where(v == "", UNKNOWN, (site_hashes(v) >> 33).astype(np.int32)) for v in columns]
    return np.stack(codes, 1)


def _stored(state: Arrays) -> Nodes:
    return Nodes(*(state.get(name) for name in Nodes._fields))


def _inputs(state: Arrays, vectors: np.ndarray) -> np.ndarray:
    return standardise(state, vectors, np.float32)


_forward = jax.jit(GCN.__call__)


@jax.jit
def _second_terms(model: GCN, graph: Laplacian, first: Array) -> list[Array]:
    return model.second.terms(as_times(graph), model.hidden(list(first)))


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _network(widths: tuple[int, int, int], order: int, dropout: float, key: Array) -> GCN:
    return GCN(*widths, order, dropout=dropout, rngs=nnx.Rngs(key))


def _loss(
    graph: Laplacian, first: Array, l2: Array, model: GCN, rows: Array, labels: Array, key: Array
) -> tuple[Array, Array]:
    logits = model.relative_logits(as_times(graph), list(first), key)[rows]
    squares = sum(jnp.sum(layer.kernel[...] ** 2) for layer in (model.first, model.second))
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
    return logits, losses + l2 / 2 * squares


@jax.jit
def _attached(model: GCN, largest: Array, received: list[Array], x: Array) -> Array:
    """Logits of rows that have `received` the training rows' terms: the first layer's, then the
    second's."""
    order = model.first.order
    layers = (received[:order], received[order:])
    first, second = (lambda own, j, r=r: scaled(largest, own, jnp.stack(r)[j]) for r in layers)
    return model.second.filtered(second, model.hidden(model.first.terms(first, x)))
