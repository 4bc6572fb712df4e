import hashlib

import numpy as np
import pytest

import ocbook as oc
from ocbook.applied.tables import driven


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Put a table in a subfolder of OCBOOK_DATA, as if it were the published file."""
    monkeypatch.setenv("OCBOOK_DATA", str(tmp_path))
    (tmp_path / "driven").mkdir()

    def write(name, text):
        (tmp_path / "driven" / "table.csv").write_bytes(text.encode())
        digest = hashlib.sha256(text.encode()).hexdigest()
        monkeypatch.setitem(driven.FILES, name, ("published/table.csv", digest))

    return write


def test_the_tanks_columns_are_dealt_to_their_records(publish):
    publish("tanks", '"uEst","uVal","yEst","yVal","Ts",\n1,2,3,4,4,\n5,6,7,8,,\n')
    train, test = oc.load_driven("tanks").values()
    assert train.outputs_only and train.dt == 4
    assert np.hstack([*train.inputs, *train.outputs]).tolist() == [[1, 3], [5, 7]]
    assert np.hstack([*test.inputs, *test.outputs]).tolist() == [[2, 4], [6, 8]]


def test_no_silverbox_test_shares_a_row_with_training(publish):
    publish("silverbox", '"V1","V2",\n' + "".join(f"{row},{-row},\n" for row in range(131072)))
    records = oc.load_driven("silverbox")
    train = records.pop("train")
    assert (train.inputs[0] == -train.outputs[0]).all() and train.lengths == (65062,)
    assert not any(np.isin(test.inputs[0], train.inputs[0]).any() for test in records.values())


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match="'silverbox' or 'tanks'"):
        oc.load_driven("Tanks")


def test_the_wiener_hammerstein_test_follows_its_training_record(publish):
    rows = "".join(f"{row},{-row},,\n" for row in range(188000))
    publish("wiener_hammerstein", '"uBenchMark","yBenchMark","fs",\n' + rows)
    train, test = oc.load_driven("wiener_hammerstein").values()
    assert (train.lengths, test.lengths) == ((100_000,), (78_800,))
    assert test.inputs[0][0] == 1 - train.outputs[0][-1]
