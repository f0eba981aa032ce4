import pytest

from pneumojax import InputError, recipes
from pneumojax.core.settings import override
from pneumojax.pipeline.experiment import defaults


def test_text_is_read_as_the_settings_type():
    changes = {
        "network.hidden": "64, 32",
        "train.balance": "False",
        "train.learning_rate": "1e-2",
        "transforms": "",
    }
    experiment = override(defaults(), changes)
    assert (experiment.network.hidden, experiment.transforms) == ((64, 32), ())
    assert (experiment.train.balance, experiment.train.learning_rate) == (False, 0.01)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("graph.kk", 3, "Did you mean 'graph.k'"),
        ("graph.k", "2.5", "whole number of at least 1"),
        ("graph.scope", "sorted", "bank, cohort, batch"),
        ("network.dropout", "nan", "from 0 to 0.95"),
        ("network.backbone", "resnet19", "Did you mean 'resnet18'"),
    ],
)
def test_bad_settings_name_what_is_allowed(key, value, message):
    with pytest.raises(InputError, match=message):
        recipes.resolve("cgnet", "quick", {key: value})


def test_the_paper_preset_is_table_3():
    paper = recipes.resolve("cgnet", "paper", {})
    assert (paper.train.epochs, paper.gnet.epochs, paper.train.batch_size) == (20, 40, 8)
    assert (paper.graph.scope, paper.graph.batch_size, paper.part("transform", "graph").degree) == (
        "batch",
        128,
        96,
    )


def test_a_network_without_public_weights_is_trained_unless_the_user_freezes_it():
    network = recipes.resolve("cgnet", "quick", {"network.backbone": "aoctnet"}).network
    assert (network.weights, network.frozen) == ("random", False)
    changes = {"network.weights": "random", "network.frozen": True}
    assert recipes.resolve("cgnet", "quick", changes).network.frozen


def test_a_stored_config_does_not_pass_its_random_weights_to_another_backbone():
    stored = {"network.backbone": "aoctnet", "network.weights": "random"}
    with pytest.raises(InputError, match="another backbone"):
        recipes.resolve("cgnet", "quick", {"network.backbone": "resnet18"}, stored)
