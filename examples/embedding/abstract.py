"""Train on an instance of an AbstractModel, with its data in a .dat file and with units, which need pint."""

from pathlib import Path

import pandas as pd
import pyomo.environ as pyo
from pyomo.environ import units

import pyomo_spo as spo

model = pyo.AbstractModel()
model.fuels = pyo.Set()
model.intensity = pyo.Param(model.fuels, units=units.kg / units.MWh)
model.need = pyo.Param(units=units.MWh)
model.burn = pyo.Var(model.fuels, within=pyo.NonNegativeReals, units=units.MWh)
model.meet = pyo.Constraint(rule=lambda m: pyo.summation(m.burn) == m.need)
model.emissions = pyo.Objective(rule=lambda m: pyo.summation(m.intensity, m.burn))
m = model.create_instance(str(Path(__file__).with_name("fuels.dat")))

wind = pd.DataFrame({"wind": [0.1, 0.3, 0.6, 0.9]})
intensity = pd.DataFrame({"grid": [520, 450, 300, 120], "gas": [400, 410, 390, 400]})
t = pyo.TransformationFactory("spo.exact").create_using(m, cost=m.burn, features=wind, observed=intensity)
print(spo.solve(t))
