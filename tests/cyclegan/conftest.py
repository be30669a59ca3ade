import shutil

import pytest

from bench.simulated_sets import kelvin_pair, write_set
from cyclegan.data import synthetic
from cyclegan.training import folder

from .helpers import train


@pytest.fixture(scope="session", autouse=True)
def _curves_only_if_exhaustive(request):
    """Drawing its curves takes most of a tiny run's time. The runs that tests start as commands always draw them."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.config.getoption("--exhaustive"):
            patch.setattr(folder, "curve_figure", lambda _: b"")
        yield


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
    return train(paired, tmp_path_factory.mktemp("run"), paired=True)


@pytest.fixture(scope="session")
def trained_paper(unpaired, tmp_path_factory):
    return train(unpaired, tmp_path_factory.mktemp("run"), preset="case3")


@pytest.fixture(scope="session")
def kelvin(tmp_path_factory):
    return write_set(tmp_path_factory.mktemp("kelvin"), kelvin_pair, counts={"train": 12, "test": 4})


@pytest.fixture(scope="session")
def trained_kelvin(kelvin, tmp_path_factory):
    return train(kelvin, tmp_path_factory.mktemp("run"), size=32, width=8, steps=60)
