import shutil

import pytest

from cyclegan.data import synthetic
from cyclegan.training.tasks import PAIRED

from .helpers import train


@pytest.fixture(scope="session")
def unpaired(tmp_path_factory):
    root = tmp_path_factory.mktemp("unpaired")
    synthetic.write_set(root, paired=False, counts={"train": 8, "test": 4})
    return root


@pytest.fixture(scope="session")
def paired(tmp_path_factory):
    root = tmp_path_factory.mktemp("paired")
    synthetic.write_set(root, paired=True, counts={"train": 8, "test": 4})
    return root


@pytest.fixture
def paired_copy(paired, tmp_path):
    return shutil.copytree(paired, tmp_path / "data")


@pytest.fixture(scope="session")
def trained(unpaired, tmp_path_factory):
    return train(unpaired, tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="session")
def trained_paired(paired, tmp_path_factory):
    return train(paired, tmp_path_factory.mktemp("run"), PAIRED)
