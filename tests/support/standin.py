"""A loopback stand-in for IBM Quantum. The real client talks to it, and it really runs the circuits on Aer."""

import base64
import hashlib
import json
import math
import re
import socket
import tempfile
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field
from functools import cache, cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlparse

import numpy as np
import qiskit_ibm_runtime
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor import version_2_0 as schema
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel
from qiskit_ibm_runtime.fake_provider.executor.run_quantum_program import run_quantum_program
from qiskit_ibm_runtime.fake_provider.fake_backend import FakeBackendV2
from qiskit_ibm_runtime.options_models.simulator import SimulatorOptions
from qiskit_ibm_runtime.quantum_program.converters.converters_2_0 import quantum_program_from_2_0

TOKEN = "secret-api-key-0123456789abcdef"
FREE = "crn:v1:bluemix:public:quantum-computing:us-east:a/0:free::"
PAID = "crn:v1:bluemix:public:quantum-computing:us-east:a/0:paid::"
# The snapshot, the qubits and the queue.
DEVICES = {"ibm_small": ("kingston", 8, 3), "ibm_kingston": ("kingston", 156, 40), "ibm_quick": ("kingston", 8, 90)}
# The delay between shots, and what else a shot takes beside its gates and readout, in microseconds: as logs of real
# jobs show them for Heron and for Nighthawk r2.
PACES = defaultdict(lambda: (250, 10.0), ibm_quick=(1, 6.6))


class FastClock:
    """Sleeping only moves the hands."""

    def __init__(self):
        self.ahead = 0.0

    def now(self):
        return time.time() + self.ahead

    def sleep(self, seconds):
        self.ahead += seconds


@cache
def documents(name):
    """A snapshot's configuration and properties, cut down to its first qubits."""
    snapshot, count, _ = DEVICES[name]
    folder = Path(qiskit_ibm_runtime.__file__).parent / "fake_provider" / "backends" / snapshot
    conf, props = (json.loads((folder / f"{kind}_{snapshot}.json").read_text()) for kind in ("conf", "props"))

    def inside(pairs):
        return [pair for pair in pairs if max(pair) < count]

    conf.update(default_rep_delay=PACES[name][0])
    conf.update(backend_name=name, n_qubits=count, coupling_map=inside(conf["coupling_map"]))
    for gate in conf["gates"]:
        gate["coupling_map"] = inside(gate.get("coupling_map", [])) or [[0]]
    gates = [gate for gate in props["gates"] if max(gate["qubits"]) < count]
    for reset in (gate for gate in gates if gate["gate"] == "reset" and name == "ibm_quick"):
        reset["parameters"][0]["value"] = 400
    props.update(backend_name=name, qubits=props["qubits"][:count], gates=gates, general=[], general_qlists=[])
    return conf, props


@cache
def simulator(name):
    """Aer with Aer's own noise model of the device, so that nothing of qhw's takes part."""
    with tempfile.TemporaryDirectory() as folder:
        for file, content in zip(("conf.json", "props.json"), documents(name)):
            Path(folder, file).write_text(json.dumps(content))
        names = {"dirname": folder, "conf_filename": "conf.json", "props_filename": "props.json", "backend_name": name}
        model = NoiseModel.from_backend(type("Fake", (FakeBackendV2,), names)())
    return AerSimulator(noise_model=model, method="density_matrix", max_parallel_threads=1)


@dataclass
class Job:
    id: str
    body: dict
    instance: str
    created: float
    fate: str = "Completed"
    hidden_until: float = 0.0
    cancelled_at: float | None = None
    reply: bytes | None = None
    bits: list = field(default_factory=list)

    @property
    def program(self):
        program = quantum_program_from_2_0(schema.ParamsModel.model_validate(self.body["params"]))[0]
        for item in program.items:
            if hasattr(item, "samplex"):
                item.samplex.finalize()
        return program

    @property
    def executions(self):
        program = self.body["params"]["quantum_program"]
        shapes = [item["shape"] or item["circuit_arguments"]["shape"][:-1] for item in program["items"]]
        return program["shots"] * sum(int(np.prod(shape)) for shape in shapes)

    @property
    def delay_us(self):
        asked = self.body["params"]["options"].get("rep_delay")
        return PACES[self.device][0] if asked is None else 1e6 * asked

    @property
    def device(self):
        return self.body["backend"].replace("mock_", "ibm_")

    @cached_property
    def shot_seconds(self):
        """By the stand-in's own rule, from the circuit that was sent: 68 ns a layer of CZ and 32 one of pulses."""
        circuit = self.program.items[0].circuit
        cz, pulses = (circuit.depth(lambda item, g=g: item.name in g) for g in (("cz",), ("sx", "x")))
        return self.executions * 1e-6 * (self.delay_us + PACES[self.device][1] + 2.28 + 0.068 * cz + 0.032 * pulses)

    @property
    def seconds(self):
        return math.ceil(2.9 + self.shot_seconds)

    @property
    def content(self):
        """Equal for two submissions of the same angles."""
        items = self.body["params"]["quantum_program"]["items"]
        angles = [item.get("circuit_arguments") or item["samplex_arguments"] for item in items]
        return hashlib.sha256(json.dumps([angles, self.executions]).encode()).hexdigest()


class StandIn:
    """`faults[route]` queues what goes wrong on the next requests of a route, named as the methods below."""

    def __init__(self):
        self.clock = FastClock()
        self.jobs, self.batches, self.requests = {}, {}, []
        self.faults = defaultdict(deque)
        self.instances = {FREE: "open", PAID: "premium"}
        self.allowance, self.allowance_kind, self.only_units = 600.0, "limit", False
        self.dead_qubits, self.phantom_jobs = set(), 0
        self.queue_seconds, self.tag_lag, self.accounting_lag, self.slowness, self.page = 0.0, 0.0, 0.0, 1.0, 100
        self.shot_slowness, self.times_shots, self.has_mocks, self.dry_runs = 1.0, False, False, {}
        self.spoils = lambda job, circuit, qubit: 0.0  # the chance that a measured bit is flipped, beyond Aer's noise
        self.on_request = lambda route, after: None
        self.double_submissions = []
        self._lock = threading.RLock()

    def __enter__(self):
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), type("Handler", (_Handler,), {"standin": self}))
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.server.shutdown()
        self.server.server_close()

    def environment(self):
        url = f"http://127.0.0.1:{self.server.server_port}"
        return {
            "IAM_URL": url,
            "GLOBAL_SEARCH_URL": url,
            "GLOBAL_CATALOG_URL": f"{url}/catalog",
            "QISKIT_IBM_URL": f"{url}/experimental/api/v1",  # the client takes a URL with this word as it is
            "QISKIT_IBM_TOKEN": TOKEN,
            "QISKIT_IBM_CHANNEL": "ibm_quantum_platform",
        }

    def needs(self, job):
        """`slowness` stretches a whole job, and `shot_slowness` only its shots."""
        return self.slowness * math.ceil(2.9 + self.shot_slowness * job.shot_seconds)

    def find(self, id):
        return self.jobs.get(id) or self.dry_runs[id]

    def state(self, job):
        start = job.created + self.queue_seconds
        if job.cancelled_at is not None:
            return {"status": "Cancelled"}
        if self.clock.now() < start + self.queue_seconds / 4:
            return {"status": "Queued" if self.clock.now() < start else "Running"}
        if job.fate == "Timeout" or (job.fate == "Completed" and self.needs(job) > job.body["cost"]):
            return {"status": "Cancelled", "reason": "RAN TOO LONG", "reason_code": 1305}
        return {"status": job.fate, "reason": f"It broke, with the key {TOKEN}" if job.fate == "Failed" else None}

    def charge(self, job):
        state = self.state(job)
        if state.get("reason_code"):
            return job.body["cost"]
        started = job.cancelled_at is not None and job.cancelled_at >= job.created + self.queue_seconds
        return min(self.needs(job), job.body["cost"]) * (1 if state["status"] == "Completed" else 0.5 * started)

    @property
    def charged(self):
        return sum(map(self.charge, self.jobs.values()))

    def describe(self, job):
        body, state = job.body, self.state(job)
        fixed = {"program": {"id": "executor"}, "created": "2027-01-01T00:00:00Z"}
        return {"id": job.id, "backend": body["backend"], "tags": body["tags"], "state": state, **fixed}

    def accept(self, body, instance, fate="Completed"):
        job = Job(f"job{len(self.jobs):03d}", body, instance, self.clock.now(), fate)
        self.jobs[job.id] = job
        return job

    # Routes. Each gets the path's parts, and returns a status and a body.

    def token(self, request):
        claims = {"iat": int(time.time()), "exp": int(time.time()) + 3600}
        parts = (base64.urlsafe_b64encode(json.dumps(part).encode()).rstrip(b"=") for part in ({"alg": "none"}, claims))
        return 200, {"access_token": b".".join([*parts, b"c2ln"]).decode()}

    def search(self, request):
        extras = {"tags": [], "doc": {"extensions": {"quantum": 1}}}
        items = [
            {"crn": crn, "name": f"my-{plan}", "service_plan_unique_id": plan, **extras}
            for crn, plan in self.instances.items()
        ]
        return 200, {"items": items[::-1]}

    def catalog(self, request, plan):
        pricing = {"type": "free" if plan == "open" else "subscription"}
        return 200, {"overview_ui": {"en": {"display_name": plan}}, "metadata": {"pricing": pricing}}

    def backends(self, request):
        online = {"status": {"name": "online"}}
        devices = [{"name": n, "qubits": q, "queue_length": w, **online} for n, (_, q, w) in DEVICES.items()]
        mocks = [{**device, "name": device["name"].replace("ibm_", "mock_"), "class": "mock"} for device in devices]
        return 200, {"devices": devices + mocks * (self.has_mocks and request.instance == PAID)}

    def backend(self, request, asked, what):
        name = asked.replace("mock_", "ibm_")
        if what == "status":
            return 200, {"state": True, "status": "active", "length_queue": DEVICES[name][2]}
        document = {**documents(name)[what == "properties"], "backend_name": asked}
        if what == "properties":
            dead = [{"name": "operational", "value": 0, "unit": "", "date": document["last_update_date"]}]
            qubits = [records + dead * (at in self.dead_qubits) for at, records in enumerate(document["qubits"])]
            document = {**document, "qubits": qubits}
        return 200, document

    def usage(self, request):
        seconds = {
            "consumed": self.charged,
            **({} if request.instance == PAID else {self.allowance_kind: self.allowance}),
        }
        units = {f"usage_{name}_ru": value / 60 for name, value in seconds.items()}
        return 200, units | {f"usage_{name}_seconds": value for name, value in seconds.items() if not self.only_units}

    def submit(self, request):
        body, fault = request.json, request.fault
        if body["backend"].startswith("mock_"):
            job = Job(f"dry{len(self.dry_runs)}", {**body, "cost": math.inf}, request.instance, -math.inf)
            self.dry_runs[job.id] = job
            return 200, {"id": job.id, "backend": body["backend"]}
        if fault == "closed" and body.get("session_id"):
            self.batches[body["session_id"]]["open"] = False
        if body.get("session_id") and not self.batches[body["session_id"]]["open"]:
            return 409, {"errors": [{"message": "The session is closed"}]}
        earlier = list(self.jobs.values())
        job = self.accept(body, request.instance, fault if fault in ("Failed", "Timeout", "Cancelled") else "Completed")
        if job.executions > 10_000_000 or len(body["tags"]) > 8 or max(map(len, body["tags"])) > 86:
            del self.jobs[job.id]
            return 400, {"errors": [{"message": "Past the limits"}]}
        self.double_submissions += [
            (other.id, job.id)
            for other in earlier
            if other.content == job.content and self.state(other)["status"] in ("Queued", "Running", "Completed")
        ]
        if fault == "twice":  # as the client's own retry would make it
            self.accept(body, request.instance)
        if fault == "late":
            job.hidden_until = self.clock.now() + 200
        if fault in ("late", "accept_then_drop"):
            return None
        return (502, {}) if fault == "accept_then_502" else (200, {"id": job.id, "backend": body["backend"]})

    def listing(self, request):
        tags, now = set(request.query.get("tags", [])), self.clock.now()
        jobs = [
            job
            for job in reversed(self.jobs.values())
            if job.instance == request.instance
            and tags <= set(job.body["tags"])
            and now >= max(job.hidden_until, job.created + self.tag_lag * bool(tags))
        ]
        offset, limit = int(request.query.get("offset", [0])[0]), min(int(request.query["limit"][0]), self.page)
        return 200, {
            "jobs": [self.describe(job) for job in jobs[offset : offset + limit]],
            "count": len(jobs) + self.phantom_jobs,
        }

    def job(self, request, id):
        return 200, self.describe(self.find(id))

    def metrics(self, request, id):
        job = self.find(id)
        settled = self.clock.now() >= job.created + 1.25 * self.queue_seconds + self.accounting_lag
        seconds = settled * self.charge(job)
        usage = {"status": "complete" if settled else "pending", "value": seconds / 60}
        timed = {"circuits_execution_time_ns": 1e9 * self.slowness * self.shot_slowness * job.shot_seconds}
        usage |= {} if self.only_units else {"qpu_charge_time_seconds": seconds}
        return 200, {"usage": usage, **(timed if self.times_shots else {})}

    def _spoil(self, job, circuit, registers, rng):
        for item in (item for item in circuit.data if item.name == "measure"):
            register, bit = circuit.find_bit(item.clbits[0]).registers[0]
            if chance := self.spoils(job, circuit, circuit.find_bit(item.qubits[0]).index):
                bits = registers[register.name] = np.array(registers[register.name])
                bits[..., bit] ^= rng.random(bits.shape[:-1]) < chance

    def results(self, request, id):
        job = self.jobs[id]
        if self.state(job)["status"] != "Completed":
            return 200, b""
        if job.reply is None:
            program, options = job.program, SimulatorOptions(seed_simulator=int(job.content[:7], 16))
            job.bits = [dict(item) for item in run_quantum_program(simulator(job.body["backend"]), program, options)]
            rng = np.random.default_rng(options.seed_simulator)
            for item, registers in zip(program.items, job.bits):
                self._spoil(job, item.circuit, registers, rng)
            tensors = [
                {name: CompressedTensorModel.from_numpy(np.asarray(bits)) for name, bits in item.items()}
                for item in job.bits
            ]
            echoed = {key: job.body["params"]["quantum_program"][key] for key in ("passthrough_data", "semantic_role")}
            data = [{"results": item, "metadata": {}} for item in tensors]
            job.reply = (
                schema.QuantumProgramResultModel(data=data, metadata={"chunk_timing": []}, **echoed)
                .model_dump_json()
                .encode()
            )
        return 200, {"truncated": job.reply[: len(job.reply) // 2], "empty": b""}.get(request.fault, job.reply)

    def cancel(self, request, id):
        if self.state(self.jobs[id])["status"] not in ("Queued", "Running"):
            return 409, {}
        self.jobs[id].cancelled_at = self.clock.now()
        return 204, b""

    def open_batch(self, request):
        if request.json["mode"] != "batch":
            return 403, {"errors": [{"message": "This plan has no dedicated mode"}]}
        self.batches[id := f"batch{len(self.batches)}"] = {"open": True}
        return 200, {"id": id}

    def close_batch(self, request, id):
        self.batches[id]["open"] = False
        return 204, b""


ROUTES = {
    "POST /identity/token": "token",
    "POST /v3/resources/search": "search",
    r"GET /catalog/(\w+)": "catalog",
    "GET /backends": "backends",
    r"GET /backends/(\w+)/(\w+)": "backend",
    "GET /instances/usage": "usage",
    "POST /jobs": "submit",
    "GET /jobs": "listing",
    r"GET /jobs/(\w+)": "job",
    r"GET /jobs/(\w+)/metrics": "metrics",
    r"GET /jobs/(\w+)/results": "results",
    r"POST /jobs/(\w+)/cancel": "cancel",
    "POST /sessions": "open_batch",
    r"PATCH /sessions/(\w+)": "close_batch",
}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self):
        url, standin = urlparse(self.path), self.standin
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.json = json.loads(content) if content.startswith(b"{") else None
        self.query, self.instance = parse_qs(url.query), self.headers.get("Service-CRN")
        line = f"{self.command} {url.path.removeprefix('/experimental/api/v1')}"
        route, match = next((name, found) for pattern, name in ROUTES.items() if (found := re.fullmatch(pattern, line)))
        with standin._lock:
            standin.requests.append(route)
            self.fault = standin.faults[route].popleft() if standin.faults[route] else None
            if standin.on_request(route, False) or self.fault == "drop":
                reply = None
            elif isinstance(self.fault, int):  # a careless service quotes the credentials back
                reply = self.fault, {"errors": [{"message": f"No: {self.headers.get('Authorization')} {TOKEN}"}]}
            else:
                reply = getattr(standin, route)(self, *match.groups())
                reply = None if standin.on_request(route, True) else reply
        if reply is None:
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        body = reply[1] if isinstance(reply[1], bytes) else json.dumps(reply[1]).encode()
        self.send_response(reply[0])
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PATCH = answer
