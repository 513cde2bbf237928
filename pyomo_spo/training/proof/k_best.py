"""A bound where the decisions are the paths of a diagram, from each sample's k best ones.

Every regret is capped at that of the k-th best decision. Whatever is not listed costs at least that, so the capped
problem is a relaxation, and a run over listed decisions bounds it. A pool alone never gives such a cap.
"""

from __future__ import annotations

import numpy as np

from pyomo_spo.training.decisions.instance import charge_inseparable
from pyomo_spo.training.decisions.per_sample import PerSampleInstance
from pyomo_spo.training.decisions.pool import LP_SIZE, Pool
from pyomo_spo.training.run import Prover, Run

# The first k, and the most numbers that the lists may hold.
_FIRST_LISTED, _MAX_LISTED_VALUES = 16, 1e7


class KBest(Prover):
    """Solves the relaxation, and then doubles k."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.listed, self._bound = _FIRST_LISTED, 0.0
        self.relaxed: Run | None = None

    @classmethod
    def accepts(cls, run: Run) -> bool:
        return isinstance(run.decisions, Pool) and run.pool.diagram is not None and run.space.size <= LP_SIZE

    @property
    def bound(self) -> float:
        return self._bound

    @property
    def done(self) -> bool:
        return self.listed * self.run.pool.truth.size > _MAX_LISTED_VALUES

    def step(self) -> float:
        run, relaxed = self.run, self.relaxed
        if relaxed is None:
            return self._relax()
        relaxed.clock = run.clock
        work = 0.0 if relaxed.done else relaxed.step()
        self._bound = max(self._bound, relaxed.bound)
        if relaxed.done:
            self.listed, self.relaxed = 2 * self.listed, None
            # Its optimum brings the pool the rivals that the relaxation lacked.
            run.incumbent.offer(relaxed.incumbent.point)
        return work

    def _relax(self) -> float:
        run, pool = self.run, self.run.pool
        run.clock.check(self.listed * pool.pass_seconds)
        images, exist = pool.nearest(pool.samples.observed, self.listed)
        cap = np.where(exist[:, -1], pool.regrets(images[:, -1:])[0], np.inf)
        images = np.concatenate([images, pool.instance().exact[0][:, 1:]], axis=1)
        instance = PerSampleInstance.listing(run.space, images, np.minimum(pool.regrets(images), cap))
        charge_inseparable(instance)
        self.relaxed = Run(instance, [run.incumbent.point], run.methods, run.gap, run.seed, run.clock)
        self.relaxed.searched_elsewhere = self.relaxed.regret < 0.5 * run.regret
        return self.listed * (pool.pass_work + 10 * len(images) * pool.sample_work)
