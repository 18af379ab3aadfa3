"""Each export runs in its target, against reads of real decryptions in our own engine.

All the tests of this folder share one run of the campaign in ``reference.py``.
"""

import pytest

import xbarlab
from error_models.exports.portable import Portable

from .reference import KEYS, POINT, reads_of


@pytest.fixture(scope="session")
def folder(tmp_path_factory):
    directory = tmp_path_factory.mktemp("exports")
    (directory / "mine.toml").touch()
    return xbarlab.run(
        directory / "mine.toml", out=directory / "run", overrides=KEYS, workers=1, progress=False
    ).folder


@pytest.fixture
def export(folder, tmp_path):
    def files_by_name(target, keys=POINT):
        return {path.name: path for path in xbarlab.export(folder, to=target, out=tmp_path, overrides=keys)}

    return files_by_name


@pytest.fixture(scope="session")
def model(folder, tmp_path_factory):
    path, _ = xbarlab.export(folder, to="json", out=tmp_path_factory.mktemp("json"), overrides=POINT)
    return Portable.model_validate_json(path.read_text())


@pytest.fixture(scope="session")
def ours(folder):
    return reads_of(folder, POINT)
