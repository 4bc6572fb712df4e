import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest

from ocbook.applied.tables import plates

HOURS = [0, 0.19, 0.4]
# Each reading is its block's level times the read's number times the well's.
LEVELS = {"EYFP": 300, "OD": 0.1, "ECFP": 5000, "mRFP1": 20}


def plate_bytes():
    header = [f"Raw Data ({name}) {read} - 0 h " for name in LEVELS for read in (1, 2, 3)]
    readings = np.outer(list(LEVELS.values()), [1, 2, 3]).ravel()
    rows = [
        ["Content", "Colony", "Well Col", "Well Row", "Content", *header],
        [""] * 5 + HOURS * 4,
        ["R33S32", "", 1, "A", "C6=25000", *readings],
        ["R33S34", "", 12, "H", "C12=0", *(2 * readings)],
    ]
    return "\n".join(",".join(map(str, row)) for row in rows).encode()


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A folder that a loopback server publishes in place of the real address."""
    folder = tmp_path / "served"
    folder.mkdir()
    (folder / "proc140916.csv").write_bytes(plate_bytes())
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    monkeypatch.setattr(plates, "ADDRESS", f"http://127.0.0.1:{server.server_port}/")
    monkeypatch.setitem(plates.SHA256, "140916", hashlib.sha256(plate_bytes()).hexdigest())
    monkeypatch.setattr("pooch.os_cache", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("OCBOOK_DATA", raising=False)
    yield folder
    server.shutdown()
    server.server_close()


def test_blocks_are_found_by_name_and_logged(served):
    data = plates.load_plate("140916")
    assert data.state_names == ("log mRFP1", "log EYFP", "log ECFP")
    assert data.output_names == ("log OD",)
    assert data.run_names == ("A1 R33S32 C6=25000", "H12 R33S34 C12=0")
    assert (data.dt, data.time_unit) == (pytest.approx(0.2), "h")
    np.testing.assert_allclose(np.exp(data.states[1]), np.outer([2, 4, 6], [20, 300, 5000]))
    np.testing.assert_allclose(np.exp(data.outputs[0]), [[0.1], [0.2], [0.3]])


def test_a_second_load_needs_no_server(served):
    plates.load_plate("140916")
    (served / "proc140916.csv").unlink()
    assert len(plates.load_plate("140916")) == 2


def test_a_damaged_cache_is_downloaded_again(served):
    plates.plate_file("140916").write_bytes(b"cut short")
    assert plates.plate_file("140916").read_bytes() == plate_bytes()


def test_an_altered_download_is_refused_and_not_kept(served, tmp_path):
    (served / "proc140916.csv").write_bytes(plate_bytes() + b"0")
    with pytest.raises(OSError, match="OCBOOK_DATA"):
        plates.load_plate("140916")
    assert not list((tmp_path / "cache").iterdir())


def test_a_failed_download_names_the_remedy(served):
    with pytest.raises(OSError, match="proc140930.csv.*OCBOOK_DATA"):
        plates.load_plate("140930")


def test_a_named_folder_is_read_and_never_written(served, tmp_path, monkeypatch):
    own = tmp_path / "own" / "proc140916.csv"
    own.parent.mkdir()
    monkeypatch.setenv("OCBOOK_DATA", str(own.parent))
    with pytest.raises(OSError, match="proc140916.csv"):
        plates.load_plate("140916")
    own.write_bytes(b"my notes")
    with pytest.raises(OSError, match="unaltered"):
        plates.load_plate("140916")
    assert own.read_bytes() == b"my notes"
    own.write_bytes(plate_bytes())
    assert plates.plate_file("140916") == own
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize("plate", ["1409", 140916, "../140916"])
def test_an_unknown_plate_lists_the_known_ones(served, plate):
    with pytest.raises(ValueError, match="'140916' or '140930'"):
        plates.load_plate(plate)
