"""Copy the training model, and hand it to CBC as an LP and as an MPS file."""

import pickle
import re
import subprocess
import tempfile
from pathlib import Path

import pyomo.environ as pyo

import pyomo_spo as spo

m = spo.library.classification(2)
t = pyo.TransformationFactory("spo.exact").create_using(
    m, cost=m.cost, features=[0, 1, 2, 3], observed=[[1, 4], [5, 2], [2, 3], [6, 1]], objective=False
)
t.goal = pyo.Objective(expr=t.spo.regret)  # spo.objective is only a multiple of the regret
print(f"clone  {spo.solve(t.clone()).objective:.3f}")
print(f"pickle {spo.solve(pickle.loads(pickle.dumps(t))).objective:.3f}")

pyo.TransformationFactory("gdp.bigm").apply_to(t)
with tempfile.TemporaryDirectory() as folder:
    for form in ("lp", "mps"):
        path = str(Path(folder, f"training.{form}"))
        t.write(path, io_options={"symbolic_solver_labels": True})
        log = subprocess.run(["cbc", path, "solve"], capture_output=True, text=True, check=True).stdout
        optimum = float(re.search(r"Objective value: +(\S+)", log)[1])
        print(f"{form:<7}{optimum:.3f}")
