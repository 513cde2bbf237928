"""How far linear forms range over a program's linear relaxation."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from pyomo_spo.data.tables import Array
from pyomo_spo.lp.highs import LinearModel
from pyomo_spo.lp.matrices import Matrices
from pyomo_spo.lp.tightening import conditioned
from pyomo_spo.lp.units import Units


def extents(matrices: Matrices, forms: Array | sparse.sparray) -> Array:
    """(m, 2) limits on each of ``forms`` (m, variables) over all decisions: lower and upper, or infinite."""
    units = Units.of(matrices)
    scaled, forms = conditioned(matrices, units), sparse.csr_array(forms)
    model = LinearModel(scaled.rows, scaled.row_bounds, scaled.bounds, presolve="off")

    def least(form: Array) -> float:
        scale = abs(form).max(initial=0.0) or 1.0
        model.set_cost(form / scale)
        return scale * model.objective if model.solve() == "optimal" else -math.inf

    each = (forms[[i]].toarray()[0] * units.variables for i in range(forms.shape[0]))
    return np.array([(least(form), -least(-form)) for form in each]).reshape(-1, 2)
