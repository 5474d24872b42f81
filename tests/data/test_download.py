import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from hotprop.data.download import DATASETS, Dataset, fetch_dataset
from hotprop.data.idx import find_idx_pairs
from hotprop.errors import DataError

IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
FILES = {
    IMAGES: bytes([0, 0, 8, 3, 0, 0, 0, 1, 0, 0, 0, 1, 0, 0, 0, 2, 10, 20]),
    LABELS: bytes([0, 0, 8, 1, 0, 0, 0, 1, 7]),
}


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    """Serves a data set named "tiny" on loopback."""
    (tmp_path / "tiny").mkdir()
    for name, content in FILES.items():
        (tmp_path / "tiny" / f"{name}.gz").write_bytes(gzip.compress(content))
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_port}/"
        checksums = {name: hashlib.md5(content).hexdigest() for name, content in FILES.items()}
        monkeypatch.setitem(DATASETS, "tiny", Dataset(url + "moved", checksums))
        monkeypatch.setenv("HOTPROP_MIRROR", url)
        monkeypatch.setenv("HOTPROP_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "cache" / "datasets" / "tiny"


def test_downloads_once(folder):
    downloads = []
    assert fetch_dataset("tiny", downloads.append) == fetch_dataset("tiny", downloads.append) == folder
    assert len(downloads) == len(FILES)
    images, labels = find_idx_pairs(folder)["train"].read()
    assert (images.tolist(), labels.tolist()) == ([[[10, 20]]], [7])


def test_accepts_files_placed_by_hand(folder):
    folder.mkdir(parents=True)
    (folder / "train-images.idx3-ubyte").write_bytes(FILES[IMAGES])
    (folder / f"{LABELS}.gz").write_bytes(gzip.compress(FILES[LABELS], compresslevel=1))
    downloads = []
    fetch_dataset("tiny", downloads.append)
    assert downloads == []


def test_accepts_files_that_the_server_has_unzipped(tmp_path):
    (tmp_path / "tiny" / f"{IMAGES}.gz").write_bytes(FILES[IMAGES])
    assert {path.name: path.read_bytes() for path in fetch_dataset("tiny").iterdir()} == FILES


def test_a_wrong_download_is_not_kept(tmp_path, folder):
    (tmp_path / "tiny" / f"{IMAGES}.gz").write_bytes(b"<html>Please sign in</html>")
    with pytest.raises(DataError, match="wrong checksum"):
        fetch_dataset("tiny")
    assert list(folder.iterdir()) == []


def test_a_wrong_cached_file_is_named_and_left_alone(folder):
    (fetch_dataset("tiny") / LABELS).write_bytes(b"mine")
    with pytest.raises(DataError, match=f"{LABELS}.*checksum differs"):
        fetch_dataset("tiny")
    assert (folder / LABELS).read_bytes() == b"mine"


def test_offline_says_which_files_go_where(server, folder):
    server.shutdown()
    server.server_close()
    with pytest.raises(DataError) as refusal:
        fetch_dataset("tiny")
    assert f"{IMAGES}.gz, {LABELS}.gz another way and put them in {folder}" in str(refusal.value)
