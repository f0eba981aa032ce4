"""Every setting of a run, in one frozen value, and the parts that those settings make."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, Literal

from pneumojax import classifiers, transforms  # noqa: F401 (They register the built-in parts.)
from pneumojax.backbones import NetworkConfig
from pneumojax.core import registry, settings
from pneumojax.core.errors import InputError
from pneumojax.core.registry import Kind
from pneumojax.core.settings import setting
from pneumojax.data.config import DataConfig
from pneumojax.data.preprocessing.augmentation import Augmentation
from pneumojax.data.preprocessing.enhancement import Enhancement
from pneumojax.data.splits import SplitConfig
from pneumojax.metrics.decision import Decision
from pneumojax.training import NetworkTraining, Supervision

Choice = tuple[Kind, str]


@dataclasses.dataclass(frozen=True)
class Experiment:
    """The settings that belong to no part. `defaults` adds a section for those of each part."""

    seed: int = setting(0, "Seed of weights, batches, dropout and augmentation", 0, 2**31 - 1)
    seeds: int = setting(1, "Models to train and average, with seeds from that one up", 1, 100)
    data: DataConfig = DataConfig()
    split: SplitConfig = SplitConfig()
    enhance: Enhancement = Enhancement()
    network: NetworkConfig = NetworkConfig()
    augment: Augmentation = Augmentation()
    train: NetworkTraining = NetworkTraining()
    supervision: Supervision = Supervision()
    texture: Literal["none", "joined", "alone"] = setting(
        "none", "Haralick features: beside the network's, or in place of a network"
    )
    transforms: tuple[str, ...] = setting(
        ("graph",), "Steps on the features, in order", part="transform"
    )
    classifier: str = setting("gnet", "What classifies the features", part="classifier")
    decision: Decision = Decision()

    def __reduce__(self) -> tuple[Any, ...]:
        """Its class is made at run time, so joblib could not find that by name."""
        return _rebuilt, ({entry.key: entry.value for entry in settings.walk(self)},)

    def part(self, kind: Kind, name: str) -> Any:
        """A registered part with its settings, and with any part that one of those names."""
        registered, values = registry.get(kind, name), {}
        for key, field in keyed_fields(name, registered):
            value, inner = settings.value_of(self, key), field.metadata.get("part")
            values[field.name] = self.part(inner, value) if inner else value
        return dataclasses.replace(registered, **values)

    @property
    def loss(self) -> Any:
        return self.part("loss", self.train.loss)

    def has_network(self, images: bool) -> bool:
        return images and self.texture != "alone"

    def each_seed(self) -> list["Experiment"]:
        """The single models of its ensemble."""
        return [dataclasses.replace(self, seed=self.seed + n, seeds=1) for n in range(self.seeds)]

    def choices(self) -> Iterator[Choice]:
        """Every part with settings that it names, directly or through another."""

        def named(kind: Kind, name: str) -> Iterator[Choice]:
            yield kind, name
            for key, field in keyed_fields(name, registry.get(kind, name)):
                if inner := field.metadata.get("part"):
                    yield from named(inner, settings.value_of(self, key))

        for name in self.transforms:
            yield from named("transform", name)
        yield from named("classifier", self.classifier)
        yield from named("loss", self.train.loss)

    def check(self) -> None:
        """Refuse what no data could make valid."""
        self.network.check()
        self.split.check()
        list(self.choices())
        if len(set(self.transforms)) < len(self.transforms):
            raise InputError("A transform can be named once in `transforms`.")
        if self.supervision.weight and self.network.frozen:
            layer = self.network.features
            if layer == "pooled" or (layer == "hidden" and not self.network.hidden):
                raise InputError(
                    "Supervision cannot move a frozen backbone's pooled features. Take features "
                    "from a hidden layer, or set supervision.weight=none."
                )


def keyed_fields(name: str, part: Any) -> list[tuple[str, dataclasses.Field[Any]]]:
    """A part's fields with their keys. A field may give its own, to share it with other parts."""
    fields = (field for field in dataclasses.fields(part) if not field.metadata.get("internal"))
    return [(field.metadata.get("key") or f"{name}.{field.name}", field) for field in fields]


def defaults() -> Experiment:
    """An `Experiment` with a section for the settings of every registered part."""
    return _with_sections(
        tuple(item for kind in registry.METHODS for item in registry.PARTS[kind].items())
    )


def _rebuilt(values: dict[str, Any]) -> Experiment:
    known = (entry.key for entry in settings.walk(defaults()))
    return settings.override(defaults(), {key: values[key] for key in known if key in values})


@functools.lru_cache(1)  # Experiments are equal only if they are of one class.
def _with_sections(parts: tuple[tuple[str, Any], ...]) -> Experiment:
    fields: dict[str, dict[str, tuple[str, Any, Any]]] = {}
    owners: dict[str, list[Any]] = {}
    for name, part in parts:
        for key, field in keyed_fields(name, part):
            section, _, leaf = key.partition(".")
            kind, value = field.type, getattr(part, field.name)
            if inner := field.metadata.get("part"):
                kind, value = str, next(n for n, p in registry.PARTS[inner].items() if p == value)
            described = dataclasses.field(default=value, metadata=field.metadata)
            fields.setdefault(section, {}).setdefault(leaf, (leaf, kind, described))
            owners.setdefault(section, []).append(part if key == f"{name}.{field.name}" else None)
    sections = []
    for name, own in fields.items():
        part = owners[name][0]
        plain = not any(field.metadata.get("part") for _, _, field in own.values())
        if not (plain and part and owners[name] == [part] * len(dataclasses.fields(part))):
            part = dataclasses.make_dataclass(name, own.values(), frozen=True)()
        sections.append((name, type(part), part))
    return dataclasses.make_dataclass("Experiment", sections, bases=(Experiment,), frozen=True)()
