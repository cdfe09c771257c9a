import pytest

from qhw.providers import limits


@pytest.fixture
def spec():
    """Quick on the stand-in: two qubits, two copies, no twirling."""
    return {
        "data": {"source": "iris", "train": 6, "test": 2, "features": 2, "classes": ["setosa", "virginica"]},
        "feature_map": {"kind": "iqp", "bandwidth": 0.4},
        "backend": {"kind": "ibm", "device": "small", "pack": 2, "twirling": False, "decoupling": False},
        "shots": {"per_entry": 100},
        "compare": [],
        "analysis": {"bootstrap": 0},
    }


@pytest.fixture
def three_jobs(monkeypatch):
    """Lowers the limit on executions, so that `spec` needs three jobs."""
    monkeypatch.setattr(limits, "MAX_EXECUTIONS", 1000)
