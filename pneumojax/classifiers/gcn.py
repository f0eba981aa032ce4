"""The Chebyshev GCN as a classifier: trained on the training rows' graph, which it stores."""

import dataclasses
import functools
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from jax import Array
from jax.tree_util import Partial

from pneumojax import training
from pneumojax.backbones import weights
from pneumojax.classifiers.estimators import Softmax, standardise, standardiser
from pneumojax.classifiers.simple import site_hashes, site_numbers
from pneumojax.core.errors import InputError
from pneumojax.core.settings import setting
from pneumojax.data.dataset import Features, Rows, seeded_hashes
from pneumojax.graphs import GraphConfig, sites
from pneumojax.graphs.chebyshev import GCN
from pneumojax.graphs.laplacian import Laplacian, laplacian, scaled
from pneumojax.graphs.sites import UNKNOWN, Nodes, Similarity
from pneumojax.kernels.chebyshev import recurrence

Arrays = dict[str, np.ndarray]
NEIGHBORS_WITHOUT_SITES = 20


@dataclasses.dataclass(frozen=True)
class GCNConfig:
    """A step takes the whole graph. The last epoch is kept, so no held-out label is seen."""

    hidden: int = setting(32, "Width of the hidden layer", 1, 1024)
    dropout: float = setting(0.1, "Share of the hidden values dropped in training", 0, 0.95)
    l2: float = setting(5e-4, "Half this times the squared kernels is added to the loss", 0)
    learning_rate: float = setting(5e-3, "Adam's constant rate", 0)
    epochs: int = setting(200, "Steps over the whole graph", 1, 100_000)
    balance: bool = setting(True, "Weight the loss so that every class counts equally")


@dataclasses.dataclass(frozen=True)
class GraphClassifier:
    """
    Attributes:
        by_site: Use the multi-site graph. Otherwise all rows are joined, by features alone.
        random: The control. The graph keeps its shape, and rows take random places in it.
    """

    graph: GraphConfig = GraphConfig(k=None)
    gcn: GCNConfig = GCNConfig()
    by_site: bool = True
    random: bool = False

    @property
    def k(self) -> int | None:
        default = None if self.by_site else NEIGHBORS_WITHOUT_SITES
        return default if self.graph.neighbors is None else self.graph.neighbors

    def check(self, training_sites: np.ndarray) -> None:
        if self.graph.scope == "batch":
            raise InputError("A GCN has no batches. Set graph.scope to bank or cohort.")
        if self.by_site and not self.graph.a + self.graph.b:
            raise InputError("graph.a and graph.b are both 0, which leaves no edge. Raise one.")
        if self.k is None:
            sites.check_complete(training_sites)
        else:
            dataclasses.replace(self.graph, k=self.k).checked_neighbors(len(training_sites))

    def fit(self, train: Features, labels: np.ndarray, key: Array) -> Arrays:
        self.check(train.sites)
        start_key, train_key = jax.random.split(key)
        seed = int(jax.random.key_data(key)[-1])
        state = standardiser(train.vectors) | {"seed": np.array([seed])}
        if self.by_site:
            state |= Softmax().fit(train, labels, key)
            state["known_sites"] = np.unique(site_hashes(train.sites))
        classes = labels if self.graph.status else np.full_like(labels, UNKNOWN)
        nodes = self._nodes(state, train, train.vectors, classes)
        order = np.argsort(nodes.sites, kind="stable")
        state |= {"rows": order, "vectors": train.vectors[order], **nodes.take(order)._asdict()}
        sigmas = sites.mean_distances(nodes) if self.graph.sigma is None else [self.graph.sigma] * 2
        shares = (self.graph.a, self.graph.b) if self.by_site else (1, 0)
        state["similarity"] = np.array([*shares, *sigmas], np.float32)
        if self.random:
            order = np.random.default_rng(seed).permutation(order)

        widths = (train.vectors.shape[1], self.gcn.hidden, int(labels.max()) + 1)
        with ThreadPoolExecutor(1) as thread:  # Each takes a second to compile, on one core.
            start = thread.submit(_network, widths, self.graph.order, self.gcn.dropout, start_key)
            graph = self._laplacian(state, _stored(state))
            first = _terms(graph, _inputs(state, train.vectors[order]), self.graph.order)
        config = training.TrainConfig(
            self.gcn.epochs,
            len(train),
            learning_rate=self.gcn.learning_rate,
            schedule="constant",
            balance=self.gcn.balance,
        )
        model, _ = training.fit(
            start.result(),
            training.Examples(Rows.all_of(np.arange(len(train))), labels[order]),
            None,
            config,
            train_key,
            name="the GCN",
            objective=Partial(_loss, graph, first, np.float32(self.gcn.l2)),
        )
        return (
            state
            | weights.to_arrays(model)
            | {
                "first_terms": np.stack(first),
                "second_terms": np.stack(_forward(model, graph, first)[1]),
                "inverse_roots": np.asarray(graph.scale),
                "largest": np.asarray(graph.largest)[None],
            }
        )

    def predict(self, state: Arrays, held_out: Features) -> np.ndarray:
        widths = (len(state["mean"]), len(state["first.bias"]), len(state["second.bias"]))
        model = weights.from_arrays(lambda: GCN(widths, self.graph.order, 0, nnx.Rngs(0)), state)
        nodes, x = self._held_out(state, held_out), _inputs(state, held_out.vectors)
        logits = self._from_bank(state, model, nodes, x)
        if self.graph.scope == "cohort" and (known := nodes.sites != UNKNOWN).any():
            # Copies count once, and the rows' order is that of their content.
            names = np.char.add(held_out.digests, held_out.sites)[known]
            _, first, back = np.unique(names, return_index=True, return_inverse=True)
            rows = np.flatnonzero(known)[first]
            logits[known] = self._jointly(state, model, nodes.take(rows), x[rows])[back]
        return training.probabilities(logits)

    def neighbors(self, state: Arrays, held_out: Features, most: int) -> tuple[np.ndarray, ...]:
        """The training rows that each row draws most on, `[rows, most]`, and their shares."""
        similarity, nodes = Similarity(*state["similarity"]), self._held_out(state, held_out)
        found, shares = [], []
        for start in range(0, len(held_out), sites.HELD_OUT_ROWS):
            part = nodes.take(slice(start, start + sites.HELD_OUT_ROWS))
            edges = np.asarray(sites.edge_weights(part, _stored(state), similarity))
            rows = np.argsort(-edges, 1, kind="stable")[:, : self.k]
            kept = np.take_along_axis(edges, rows, 1)
            found.append(state["rows"][rows[:, :most]])
            shares.append(kept[:, :most] / np.maximum(kept.sum(1, keepdims=True), 1e-30))
        return np.concatenate(found), np.concatenate(shares)

    def _nodes(self, state: Arrays, rows: Features, bank: np.ndarray, classes: np.ndarray) -> Nodes:
        points = np.asarray(sites.correlation_points(rows.vectors, bank))
        unknown = np.full(len(rows), UNKNOWN, np.int32)
        if not self.by_site:
            return Nodes(points, np.zeros((len(rows), 1), np.float32), unknown, 0 * unknown)
        scores = Softmax().predict(state, rows).astype(np.float32)
        return Nodes(points, scores, classes, site_numbers(state["known_sites"], rows.sites))

    def _held_out(self, state: Arrays, rows: Features) -> Nodes:
        nodes = self._nodes(state, rows, state["vectors"], np.full(len(rows), UNKNOWN, np.int32))
        if not self.random:
            return nodes
        places = seeded_hashes(rows.digests, int(state["seed"][0])) % len(state["vectors"])
        drawn = _stored(state).take(places)
        site = np.where(nodes.sites == UNKNOWN, UNKNOWN, drawn.sites)
        return drawn._replace(classes=nodes.classes, sites=site)

    def _laplacian(self, state: Arrays, nodes: Nodes) -> Laplacian:
        if not self.graph.order:  # Filters of order 0 never touch the graph.
            return Laplacian((), jnp.zeros((len(nodes.sites), 1)), jnp.float32(1))
        return laplacian(sites.site_graph(nodes, Similarity(*state["similarity"]), self.k))

    def _from_bank(self, state: Arrays, model: GCN, nodes: Nodes, x: np.ndarray) -> np.ndarray:
        sent = [*state["first_terms"][:-1], *state["second_terms"][:-1]]
        received: list[np.ndarray] = []
        if sent:
            similarity, scale = Similarity(*state["similarity"]), state["inverse_roots"]
            joined = sites.received(
                nodes, _stored(state), similarity, self.k, scale, np.hstack(sent)
            )
            received = np.split(joined, np.cumsum([term.shape[1] for term in sent[:-1]]), 1)
        return np.array(_attached(model, state["largest"][0], received, x))

    def _jointly(self, state: Arrays, model: GCN, nodes: Nodes, x: np.ndarray) -> np.ndarray:
        everyone = Nodes(*map(np.concatenate, zip(_stored(state), nodes, strict=True)))
        order = np.argsort(everyone.sites, kind="stable")
        graph = self._laplacian(state, everyone.take(order))
        first = _terms(graph, np.vstack([state["first_terms"][0], x])[order], self.graph.order)
        return np.asarray(_forward(model, graph, first)[0])[np.argsort(order)][-len(x) :]


def _stored(state: Arrays) -> Nodes:
    return Nodes(*(state[name] for name in Nodes._fields))


def _inputs(state: Arrays, vectors: np.ndarray) -> np.ndarray:
    return standardise(state, vectors).astype(np.float32)


_terms = jax.jit(recurrence, static_argnums=2)
_forward = jax.jit(GCN.__call__)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _network(widths: tuple[int, int, int], order: int, dropout: float, key: Array) -> GCN:
    return GCN(widths, order, dropout, nnx.Rngs(key))


def _loss(
    graph: Laplacian,
    first: list[Array],
    l2: Array,
    model: GCN,
    rows: Array,
    labels: Array,
    key: Array,
) -> tuple[Array, Array]:
    logits = model.training_logits(graph.__call__, first, key)[rows]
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
    return model(second, model.first.terms(first, x))[0]
