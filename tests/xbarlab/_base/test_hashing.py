"""Cached work must not outlive a change to any source file, however deep it lies."""

from pathlib import Path

import pytest

from xbarlab._base.hashing import code_digest


@pytest.mark.parametrize(
    "edited",
    [
        "saber_link/engines/sparse/thinning.py",
        "saber_link/costs/components.toml",
        "netlists/circuits/column.cir",
        "xbarlab/_hardware/blocks/identity.py",
    ],
)
def test_an_edit_in_a_sub_package_changes_the_digest_of_the_code(edited, monkeypatch):
    before = code_digest.__wrapped__()
    read_bytes = Path.read_bytes
    monkeypatch.setattr(Path, "read_bytes", lambda path: read_bytes(path) + b"\n" * path.match(edited))
    assert code_digest.__wrapped__() != before
