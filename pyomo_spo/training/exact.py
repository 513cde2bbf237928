"""The methods of exact training, in their order."""

from __future__ import annotations

from pyomo_spo.training.baselines.methods import LeastSquares
from pyomo_spo.training.method import Method
from pyomo_spo.training.minibatch import MinibatchDescent
from pyomo_spo.training.search_and_proof import SearchAndProof


def exact_methods() -> tuple[Method, Method, SearchAndProof]:
    """Least squares shows how long a pass takes. One of the other two has the time, as passes are slow or quick."""
    return LeastSquares(), MinibatchDescent(), SearchAndProof()
