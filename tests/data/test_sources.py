import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from scipy import stats

import qhw
from qhw.data import downloads
from qhw.data.generators import generalised_normal
from qhw.data.sources import load_rows
from qhw.spec.models import Data
from tests.support.public_data import write_lookalikes


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Both downloads, pointed at a loopback server."""
    folder = write_lookalikes(tmp_path / "served")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def checksum(name):
        return "sha256:" + hashlib.sha256((folder / name).read_bytes()).hexdigest()

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for name in ("FASHION_URL", "PLASTICC_URL"):
        monkeypatch.setattr(downloads, name, f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setattr(downloads, "FASHION_ON_DEBIAN", tmp_path / "absent")
    monkeypatch.setattr(downloads, "FASHION_FILES", {name: checksum(name) for name in downloads.FASHION_FILES})
    monkeypatch.setattr(downloads, "PLASTICC_HASH", checksum(downloads.PLASTICC_FILE))
    yield folder
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("source", "shape", "labels"), [("plasticc", (3506, 67), [0, 1]), ("fashion_mnist", (160, 784), [0, 3])]
)
def test_a_download_is_cached_and_equals_a_local_copy(mirror, source, shape, labels):
    local, fetched = (load_rows(Data(source=source, path=path), 0) for path in (str(mirror), None))
    assert fetched.x.shape == shape and np.unique(fetched.y).tolist() == labels and (local.x == fetched.x).all()
    for file in mirror.iterdir():
        file.unlink()
    assert (load_rows(Data(source=source), 0).x == fetched.x).all()


def test_a_download_with_the_wrong_checksum_is_refused(mirror):
    np.save(mirror / downloads.PLASTICC_FILE, np.zeros((3506, 68)))
    with pytest.raises(qhw.QhwError, match=r"does not match(.|\n)*data\.path"):
        load_rows(Data(source="plasticc"), 0)


@pytest.mark.parametrize("beta", [0.1, 1, 2])
def test_the_generalised_normal_is_scipys(beta):
    expected = stats.gennorm.ppf(np.random.RandomState(10).uniform(size=(50, 3)), beta)
    np.testing.assert_allclose(generalised_normal(50, 3, beta, 0, 10), expected, rtol=1e-9)


def test_correlation_falls_off_with_distance():
    assert np.corrcoef(generalised_normal(20_000, 3, 2, 0.66, 0).T)[0] == pytest.approx([1, 0.66, 0.66**2], abs=0.02)
