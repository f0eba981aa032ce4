import numpy as np
from scipy import special

from pneumojax.adaptation import choice
from pneumojax.adaptation.candidates import METHODS
from pneumojax.adaptation.correction import Inputs
from pneumojax.metrics.decision import Decided


def adapted(shift, differs):
    """Of a site whose logits are all too high by `shift`, from 12 labels."""
    labels, rng = np.arange(200) % 2, np.random.default_rng(0)
    logits = np.outer(2 * labels - 1 + rng.standard_normal(200) + shift, [-0.5, 0.5])
    inputs = Inputs(np.stack([logits] * 3, 2), np.c_[np.ones(200), np.zeros((200, 2))])
    base = Decided(special.softmax(logits, 1), logits.argmax(1))
    site = choice.Site({"real": inputs}, base, labels, np.arange(200), 1, differs, None)
    state = choice.fit(site, METHODS["result"], np.arange(12))
    return choice.apply(state, inputs, base).probabilities


def test_where_the_images_differ_the_size_of_a_shift_does_not_matter():
    np.testing.assert_allclose(adapted(6, True), adapted(12, True), atol=1e-3)
    assert np.abs(adapted(6, False) - adapted(12, False)).max() > 0.1
