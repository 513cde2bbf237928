"""The folder of finished runs. A file appears in it whole or not at all."""

import csv
import io
import json
import os
from typing import NamedTuple

from design import Setting

import pyomo_spo as spo


class Run(NamedTuple):
    """One method on one instance."""

    setting: Setting
    seed: int
    method: str

    @property
    def name(self):
        return "_".join(str(part) for part in (*self.setting, self.seed, self.method) if part is not None)


def _write(path, text):
    scratch = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    with scratch.open("w", encoding="utf-8", newline="") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    scratch.replace(path)


def open_folder(folder, conditions):
    """Create `folder`, or check that its runs were made under the same `conditions`."""
    (folder / "runs").mkdir(parents=True, exist_ok=True)
    record = folder / "conditions.json"
    if not record.exists():
        _write(record, json.dumps(conditions, indent=1))
    earlier = json.loads(record.read_text(encoding="utf-8"))
    changes = [
        f"{key} was {earlier.get(key)}, and is {new}" for key, new in conditions.items() if earlier.get(key) != new
    ]
    if changes:
        raise SystemExit(f"{folder} holds runs made otherwise: {'; '.join(changes)}. Name another --output.")


def _measures_file(folder, run):
    return folder / "runs" / f"{run.name}.json"


def _predictor_file(folder, run):
    return folder / "runs" / f"{run.name}.predictor.json"


def is_finished(folder, run):
    return _measures_file(folder, run).exists()


def save(folder, run, measures, predictor):
    # The measures mark a run as finished, so they go last.
    predictor.save(_predictor_file(folder, run))
    _write(_measures_file(folder, run), json.dumps(measures))


def measures_of(folder, run):
    return json.loads(_measures_file(folder, run).read_text(encoding="utf-8"))


def predictor_of(folder, run):
    return spo.load(_predictor_file(folder, run))


def write_csv(folder, runs):
    """Gather `runs` in one table, and return its path."""
    rows = [
        {**run.setting._asdict(), "seed": run.seed, "method": run.method, **measures_of(folder, run)} for run in runs
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    path = folder / "experiments.csv"
    _write(path, text.getvalue())
    return path
