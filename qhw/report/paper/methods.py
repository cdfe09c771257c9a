"""The methods section. It says only what the stored runs did; where they differ, it lists their values."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qhw.analysis.tasks import BY_ROW, C_GRID, RIDGE_GRID
from qhw.common import Json
from qhw.evaluation.naming import Origin, describe_metric, get_origin
from qhw.report.paper.latex import escape
from qhw.report.paper.mitigation import describe_mitigation
from qhw.report.paper.phrases import in_some, listed, series
from qhw.report.paper.references import Citations
from qhw.report.paper.row_selection import describe_row_selection, has_seeded_rows
from qhw.report.paper.stored import StoredRun
from qhw.report.tables import number
from qhw.spec.given_rows import GIVEN_PREFIX
from qhw.spec.maps import Pretrained
from qhw.spec.models import Experiment, Imported

_CITED = {
    **dict.fromkeys(("iqp", "classical_iqp", "heisenberg", "gennorm"), "slattery"),
    **dict.fromkeys(("zz", "pauli"), "havlicek"),
    **dict.fromkeys(("covariant", "cosets"), "glick"),
    **dict.fromkeys(("linearly_separable", "hidden_manifold", "two_curves"), "bowles"),
    **dict.fromkeys(("damping", "amplitude_damping", "phase_damping"), "tancara"),
    **{"qaoa": "lloyd", "reuploading": "hubregtsen", "amplitude": "mottonen", "fashion_mnist": "fashion"},
    **{"plasticc": "peters", "forest": "breiman", "boosting": "friedman"},
}
_SCALES = {"standard": "z-scores", "minmax": "a fixed range", "robust": "medians and quartiles"}
_CIRCUITS = {
    "inversion": "the compute-uncompute circuit",
    "tomography": "a fit of each point's state to its counts in product bases",
}
_TASKS = {"svc": "a support vector classifier", "svr": "support vector regression", "ridge": "kernel ridge regression"}
_TASKS |= {"cluster": "kernel clustering", "pca": "kernel PCA", "fidelity": "the fidelity classifier"}
_TASKS |= {"helstrom": "the Helstrom classifier", "variational": "a variational head"}
_KERNELS = {
    "fidelity": r"the fidelity $k(x,x') = |\langle\psi(x)|\psi(x')\rangle|^2$",
    "projected": r"the projected kernel $k(x,x') = \exp(-\gamma \sum_s \|\rho_s(x) - \rho_s(x')\|_F^2)$"
    " of reduced states",
    "local": r"the local fidelity $\sum_s \mathrm{tr}\,\rho_s(x)\rho_s(x')$"
    " of reduced states, scaled to a unit diagonal",
}
_ORIGIN_SENTENCES = {
    Origin.SIMULATOR: r"The noisy results are \textbf{{simulated}}, on a classical noise model of {}; no quantum "
    "processor ran them.",
    Origin.QPU: "The circuits ran on the quantum processor {}.",
    Origin.UNKNOWN_BACKEND: "The circuits ran on the backend {}; whether it is a device or an emulator is not on "
    "record.",
    Origin.SUPPLIED_COUNTS: "The counts were supplied from outside, for {}; whether a device or an emulator gave them "
    "is not on record.",
}


def _subsystems(groups: list[list[int]] | None) -> str:
    if groups is None:
        return "single qubits"
    return f"the {len(groups)} groups of {listed(map(len, groups))} qubits in the table of settings"


def _data_name(source: str) -> str:
    return "that we supplied" if Path(source).name.startswith(GIVEN_PREFIX) else Path(source).name


@dataclass(frozen=True)
class Methods:
    runs: list[StoredRun]
    cite: Citations
    ranked: bool = False

    def _each(self, get: Callable[[Any], Any], section: str = "results") -> list[Any]:
        """Return the values that the runs have, from their results or, where they have a feature map, their spec."""
        own = (run for run in self.runs if section == "results" or isinstance(run.spec, Experiment))
        return [value for run in own if (value := get(getattr(run, section))) not in (None, False, [], {})]

    def _spec(self, get: Callable[[Any], Any]) -> list[Any]:
        return self._each(get, "spec")

    def _data(self) -> list[str]:
        train, test = (listed(run.results["data"][half] for run in self.runs) for half in ("train", "test"))
        if not (sources := self._spec(lambda spec: spec.data.source)):
            return [f"The data have {train} training and {test} test rows."]
        names = listed(map(_data_name, sources), "and") + self.cite(*map(_CITED.get, sources))
        specs = self._spec(lambda spec: spec)
        seeds = listed(spec.seed for spec in specs if has_seeded_rows(spec))
        said = [
            f"We used the data {names}, with {train} training and {test} test rows{f' (seed {seeds})' * bool(seeds)}.",
            *describe_row_selection(specs),
        ]
        if files := self._spec(lambda spec: spec.data.test_source):
            said.append(f"The test rows are those of the data {listed(map(_data_name, files))}.")
        pretrained = self._spec(lambda spec: isinstance(spec.feature_map, Pretrained))
        if folds := self._spec(lambda spec: spec.folds):
            anew = "" if pretrained else ", and every choice below was made anew in each"
            said.append(f"These are the {listed(folds)} folds of an outer cross-validation{anew}.")
        if groups := self._spec(lambda spec: spec.data.groups is not None and str(spec.data.groups)):
            said.append(f"Rows with the same value in column {listed(groups)} stayed on one side of every split.")
        if pretrained:
            said.append(
                f"The preprocessing and the map were taken unchanged from an earlier run"
                f"{in_some(len(pretrained), len(self.runs))}. No row that shaped them was a test row."
            )
        return said + self._preprocessing() * (len(pretrained) < len(self.runs))

    def _preprocessing(self) -> list[str]:
        steps = [
            run.folder.read_json("embedding.json")["preprocessing"]
            for run in self.runs
            if run.folder.has("embedding.json")
        ]
        fitted = ["median filling of any missing cells"] * any("fill" in own for own in steps)
        fitted += ["one-hot encoding of categories"] * any("categories" in own for own in steps)
        if scales := self._spec(lambda spec: _SCALES.get(spec.data.scale)):
            ends = self._spec(
                lambda spec: spec.data.scale == "minmax" and [float(f"{end:.5g}") for end in spec.data.range or (0, 1)]
            )
            fitted.append(f"scaling by {listed(scales)} {listed(ends)}".strip() + in_some(len(scales), len(steps)))
        if kept := self._spec(lambda spec: spec.data.select):
            fitted.append(f"the selection of {listed(kept)} columns")
        if reduced := [
            len(own["weights"][0]) for own in steps if isinstance(own["weights"][0], list) and "selected" not in own
        ]:
            fitted.append(f"PCA to {listed(reduced)} components")
        return [f"Preprocessing was fitted on training rows alone: {series(fitted)}."] * bool(fitted)

    def _kernel(self) -> list[str]:
        if not (maps := self._each(lambda results: results["feature_map"])):
            return []
        kinds, layers = [own["kind"] for own in maps], self._each(lambda results: results.get("layers"))
        shape = f"{listed(run.results['circuit']['qubits'] for run in self.runs)} qubits" + (
            f" and {listed(layers)} layer" + "s" * (set(layers) != {1})
        ) * bool(layers)
        if bandwidths := listed(own["bandwidth"] for own in maps if own["kind"] != "amplitude"):
            shape += f", at a bandwidth of {bandwidths}"
        said = [f"The feature map was {listed(kinds)}{self.cite(*map(_CITED.get, kinds))}, with {shape}."]
        wanted = self._spec(lambda spec: getattr(spec.feature_map, "bandwidth", None))
        chosen = {
            "bandwidth": [own for own in wanted if isinstance(own, list)],
            "number of layers": self._each(lambda own: own.layers_tried, "manifest"),
        }
        chosen["value of gamma"] = self._spec(lambda spec: isinstance(spec.kernel.gamma, list) and spec.kernel.gamma)
        said += [
            f"The {what} was chosen from {listed(lists)} by cross-validation on training rows."
            for what, lists in chosen.items()
            if lists
        ]
        if scores := self._each(lambda own: own.chosen_by, "manifest"):
            said.append(f"The map was judged by {listed(scores)} in that choice.")
        if targets := [own.gamma_max for own in wanted if hasattr(own, "gamma_max")]:
            said.append(
                rf"The bandwidth was set so that the ideal training kernel over $N$ has a largest eigenvalue "
                rf"of {listed(targets)}."
            )
        forms = list(dict.fromkeys(self._each(lambda results: results["kernel"]["kind"])))
        formulas = [_KERNELS[form] + self.cite("huang" if form == "projected" else None) for form in forms]
        said.append(f"The kernel was {series(formulas, 'or')}.")
        kernels = (run.results["kernel"] for run in self.runs)
        if subsystems := [_subsystems(own.get("subsystems")) for own in kernels if own["kind"] != "fidelity"]:
            said.append(f"Here $s$ runs over {series(list(dict.fromkeys(subsystems)), 'or')}.")
        if gammas := self._each(lambda results: results["kernel"].get("gamma")):
            said.append(rf"$\gamma$ was {listed(gammas)}.")
        if outer := self._each(lambda results: results["kernel"]["outer"] != "none" and results["kernel"]["outer"]):
            said.append(f"Each entry passed through the {listed(outer)} outer function{self.cite('tancara')}.")
        if trained := self._each(lambda results: results["training"]):
            where = listed(
                "measured entries" if own["sampled"] else "simulated entries without noise" for own in trained
            )
            said.append(
                f"The map was trained on the {listed(own['objective'] for own in trained)} loss "
                f"by {listed(own['optimizer'] for own in trained)}, on {where}."
            )
        return said

    def _origin(self) -> list[str]:
        said = []
        if methods := self._each(
            lambda results: results["ideal"] and results["feature_map"] and results["ideal"]["method"]
        ):
            said.append(
                f"Ideal kernels were simulated on a classical computer, without noise or shots "
                f"(method: {listed(methods)})."
            )
        for origin, sentence in _ORIGIN_SENTENCES.items():
            if devices := [run.results["device"] for run in self.runs if get_origin(run.results) is origin]:
                dated = (
                    own["name"] + (f" (calibration of {own['date'][:10]})" if own.get("date") else "")
                    for own in devices
                )
                said.append(sentence.format(listed(dated, "and")))
        if any(isinstance(run.spec, Imported) for run in self.runs):
            said.append(
                "The kernel was measured elsewhere and imported; whether a quantum processor gave it is not on record."
            )
        if engines := self._each(lambda results: results.get("simulation")):
            cut = max(own["truncation"] for own in engines)
            profile = listed(self._spec(lambda spec: spec.backend.kind == "aer" and spec.backend.noise.profile))
            said.append(
                f"The noise profile was {profile}, and the engine {listed(own['engine'] for own in engines)}"
                + f", with a truncation error of about {cut:.1g} at most" * bool(cut)
                + "."
            )
        return said

    def _circuits(self) -> list[str]:
        if not (measured := [run for run in self.runs if run.results["circuit"].get("two_qubit_gates") is not None]):
            return []
        circuits, shots = (
            [run.results["circuit"] for run in measured],
            [run.results["forecast"]["shots_per_entry"] or "infinitely many" for run in measured],
        )
        ways = [run.spec.kernel.scheme for run in measured]
        named = (
            _CIRCUITS.get(way, "counts in Pauli bases" if way == "projected" else f"the {way} test") for way in ways
        )
        cited = self.cite(
            *({"tomography": "haug", "inversion": "havlicek", "projected": None}.get(way, "cincio") for way in ways)
        )
        copies = [circuit["copies"] for circuit in circuits]
        packing = f"in {listed(copies)} copies side by side, " * (set(copies) != {1})
        said = [
            f"Entries were estimated from {listed(named)}{cited}, compiled with Qiskit{self.cite('qiskit')} to "
            f"{listed(own['two_qubit_gates'] for own in circuits)} two-qubit gates at a depth "
            f"of {listed(own['two_qubit_depth'] for own in circuits)}, "
            f"{packing}with {listed(shots)} shots a circuit."
        ]
        said += (
            [f"Gates and measurements were Pauli-twirled{self.cite('wallman')}."]
            if any(run.spec.backend.twirling for run in measured)
            else []
        )
        if pilot_count := sum(any(planned.focus for planned in run.manifest.rounds) for run in measured):
            said.append(
                "After a pilot round, entries near the classifier's margin received more shots than the others"
                f"{in_some(pilot_count, len(measured))}."
            )
        said += ["Idle qubits were dynamically decoupled."] * any(run.spec.backend.decoupled for run in measured)
        for charged, wording in ((True, "were charged"), (False, "is the forecast for a device")):
            own = [
                run.results["cost"]
                for run in measured
                if bool(run.results.get("charged")) == charged and not run.manifest.copied_from
            ]
            if executions := sum(cost["shots"] for cost in own):
                seconds, jobs = (sum(cost[key] for cost in own) for key in ("qpu_seconds", "jobs"))
                said.append(
                    f"There were {executions:,} executions in {jobs} job{'s' * (jobs != 1)}; "
                    f"{number(seconds)} QPU seconds {wording}."
                )
        return said

    def _learning(self) -> list[str]:
        if not (tasks := self._each(lambda results: _TASKS.get(results["task"]) and results["task"])):
            return []
        cited = self.cite("cortes" if {"svc", "svr"} & set(tasks) else None, "sklearn")
        said = [
            f"The model was {listed(map(_TASKS.get, tasks))}{cited}, scored "
            f"by {listed(self._each(lambda results: results['score'] and describe_metric(results)))}."
        ]
        for key, grid in (("C", C_GRID), ("ridge", RIDGE_GRID)):
            if own := [
                run
                for run in self.runs
                if run.results["kernels"]["final"].get(key) and run.results["task"] != "fidelity"
            ]:
                given = [getattr(run.spec.task, key) for run in own]
                tuned = [
                    wanted or (sorted(grid) if run.results["task"] != "svr" else "multiples of the targets' spread")
                    for wanted, run in zip(given, own)
                    if not isinstance(wanted, float)
                    and not (run.results["training"] and run.results["kernels"]["final"]["cv_score"] is None)
                ]
                how = f", chosen from {listed(tuned)} by cross-validation on training rows" * bool(tuned)
                said.append(
                    f"For the final kernel, {key} "
                    f"was {listed(run.results['kernels']['final'][key] for run in own)}{how}."
                )
        weights = (
            run.spec.task.class_weight or ("balanced" if run.results["score"] == "balanced accuracy" else None)
            for run in self.runs
        )
        if sample_sizes := self._each(lambda results: results.get("tuning_sample_size")):
            said.append(f"Tuning and spectra used a random sample of {listed(sample_sizes)} training rows.")
        if named := listed(weight for weight in weights if weight != "none"):
            said.append(f"Class weights were {named}.")
        if rivals := [name for run in self.runs for name in run.results["baselines"] if name != "constant"]:
            named = series([escape(name) + self.cite(_CITED.get(name)) for name in dict.fromkeys(rivals)])
            said.append(
                "The classical baselines were a constant guess and, tuned by cross-validation on the same training "
                f"rows, {named}."
            )
        return said

    def _statistics(self) -> list[str]:
        said, verdicts = [], self._each(lambda results: results["verdict"])
        if ridges := [own["ridge"] for own in verdicts if "ridge" in own]:
            said.append(
                f"The geometric difference $g${self.cite('huang')} has a ridge of {listed(ridges)}, and is the least "
                f"over each classical family's bandwidths."
            )
        if self._spec(lambda spec: spec.folds):
            said.append(
                rf"Intervals and comparisons use the scores of the folds, by the corrected resampled "
                rf"$t$-test{self.cite('nadeau')}."
            )
            if len({(run.spec.seed, run.spec.shots.seed) for run in self.runs}) > 1:
                said.append(
                    "Repeated cross-validations were assigned the standard error of a single one, and only folds with "
                    "distinct test rows counted as degrees of freedom."
                )
        elif tested := [run for run in self.runs if (run.results["verdict"] or {}).get("p_value") is not None]:
            by_row = all(run.spec.task.metric in BY_ROW and "groups" not in run.results["data"] for run in tested)
            test = (
                "McNemar's exact test or its weighted form for classes, and Wilcoxon's signed-rank test for quantities"
                if by_row
                else "a jackknife over blocks of whole groups or rows"
            )
            said.append(f"Models were compared in pairs on the test rows, by {test}.")
        if any(own.get("p_value") is not None for own in verdicts):
            said.append(
                r"A quantum lead must hold against every baseline at the 5\,\% level, and a classical lead after "
                r"Bonferroni's correction."
            )
        if self.ranked:
            said.append(
                f"Methods were ranked on each data set, and compared by Friedman's test and Nemenyi's critical "
                f"difference{self.cite('demsar')}."
            )
        if any(own.get("simulable") for own in verdicts):
            said.append(
                "The ideal entries were computed classically in seconds or less, so no lead here is a quantum "
                "advantage."
            )
        return said

    def _software(self) -> list[str]:
        def named(versions: Json) -> str:
            return ", ".join(f"{name} {version}" for name, version in versions.items() if isinstance(version, str))

        now, before = (
            [named(run.results["versions"]) for run in self.runs],
            [named(run.manifest.versions) for run in self.runs],
        )
        earlier = f" Measurement began under {listed(before)}." * (set(before) != set(now))
        return [f"The software was {listed(now)}.{earlier}"]

    def latex(self) -> str:
        paragraphs = {
            "Data": self._data(),
            "Kernel": self._kernel(),
            "Execution": self._origin() + self._circuits() + describe_mitigation(self.runs, self.cite),
            "Learning": self._learning(),
            "Statistics": self._statistics(),
            "Software": self._software(),
        }
        parts = (f"\\paragraph{{{title}}}\n" + "\n".join(said) + "\n" for title, said in paragraphs.items() if said)
        return "\n".join(["\\section{Methods}\n", *parts])
