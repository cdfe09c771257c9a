"""Time and memory to plan 500 points on 8 qubits and to prepare its jobs, against the tests' stand-in."""

import json
import tempfile
from pathlib import Path

import tests.conftest  # noqa: F401 (confines this process and its children to loopback)
from benchmarks.common import command, header, normal_spec, row
from tests.support.standin import StandIn

# The collector's clock is replaced so that the five submissions a minute cost no time.
SUBMIT = """
import qhw
from qhw.execution import tracker
tracker.clock.sleep = lambda seconds: None
qhw.run("spec.yaml", yes=True, wait=False)
"""

if __name__ == "__main__":
    spec = normal_spec(500, 8, 0.15, shots={"max_qpu_seconds": 1e5})
    spec["backend"] = {"kind": "ibm", "device": "kingston", "instance": "my-premium"}
    header("500 points, 8 qubits", "seconds", "peak GB")
    with StandIn() as service, tempfile.TemporaryDirectory() as folder:
        service.queue_seconds = 1e6
        Path(folder, "spec.yaml").write_text(json.dumps(spec))
        row("qhw plan", *command("-m", "qhw", "plan", "spec.yaml", cwd=folder, **service.environment()))
        taken = command("-c", SUBMIT, cwd=folder, **service.environment())
        payload = max(len(json.dumps(job.body)) for job in service.jobs.values()) / 1e6
        row(f"prepare and submit {len(service.jobs)} jobs, of up to {payload:.0f} MB", *taken)
