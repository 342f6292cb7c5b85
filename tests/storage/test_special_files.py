"""``save`` treats read-only files and pipes as ``open`` does."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from treelearn import CARTRegressor, load, save

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")
MODEL = CARTRegressor().fit([[0], [1]], [3, 5])


def test_a_read_only_file_is_kept():
    user = os.geteuid()
    with TemporaryDirectory() as folder:
        path = Path(folder, "model.treelearn")
        save(MODEL, path)
        path.write_bytes(b"precious")
        path.chmod(0o444)
        path.parent.chmod(0o777)
        # The superuser may write to any file, so the test acts as another user.
        os.seteuid(user or 65534)
        try:
            with pytest.raises(PermissionError):
                save(MODEL, path)
        finally:
            os.seteuid(user)
        assert path.read_bytes() == b"precious"


def test_a_model_is_written_through_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with ThreadPoolExecutor(1) as executor:
        received = executor.submit(pipe.read_bytes)
        save(MODEL, pipe)
        (tmp_path / "copy").write_bytes(received.result(60))
    assert pipe.is_fifo()
    assert load(tmp_path / "copy").predict([[1]]).tolist() == [5]
