"""Locks."""

import errno
import os

import pytest

from vitlib.files import locked


@pytest.mark.filterwarnings("ignore:flock not supported")
@pytest.mark.parametrize("code", [None, errno.ENOSYS])
def test_a_lock_has_one_holder_even_on_a_share_without_locks(code, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    if code:
        monkeypatch.setattr("fcntl.flock", refuse)
    path = tmp_path / "new" / "lock"
    with locked(path) as first, locked(path, wait=False) as second:
        assert first and not second
    with locked(path, wait=False) as third:
        assert third
