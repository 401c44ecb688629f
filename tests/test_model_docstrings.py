"""The worked examples in the docstrings of the models' array routines are true."""

import doctest
import importlib

import pytest

MODULES = [
    "smartai.models.networks.convolution",
    "smartai.models.networks.convolution_kernels",
    "smartai.models.networks.transformer",
    "smartai.models.passages.encoder",
    "smartai.models.passages.pooling",
    "smartai.models.passages.recurrent",
    "smartai.models.prompted.prompt_tree",
    "smartai.models.prompted.server",
    "smartai.models.tokens.cleaning",
    "smartai.models.tokens.sequences",
    "smartai.support.table_files",
]


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_examples_give_what_they_show(name):
    results = doctest.testmod(importlib.import_module(name), verbose=False)
    assert results.attempted > 0
    assert results.failed == 0
