"""What passes between ranktrial and Hydra arrives unchanged, and one module knows Hydra's internals."""

import re
from pathlib import Path

import pytest
from omegaconf import OmegaConf

import ranktrial
from ranktrial.config.composer import Composer
from ranktrial.config.trees import as_yaml


def test_one_module_imports_the_private_parts_of_hydra_and_omegaconf():
    private = re.compile(r"(from|import) (hydra|omegaconf)\._")
    sources = Path(ranktrial.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text())] == ["hydra_internals.py"]


@pytest.mark.parametrize("name", ["it's", "a=b\\", "a=\\'b", "a=b\\\n"])
def test_a_value_that_needs_quotes_arrives_as_it_was_typed(name):
    assert Composer().job([f"name={name}"]).config.name == name


def test_yaml_is_written_as_omegaconf_writes_it():
    texts = ["1e3", "007", "1_000", "nan", "-inf", " 1", "y", "N", "Off", "oFF", "true", "null", "", "1.5.0", "é: b"]
    tree = {"texts": texts, "1e3": 1e3}
    assert as_yaml(tree) == OmegaConf.to_yaml(tree)
    assert OmegaConf.create(as_yaml(tree)) == tree
