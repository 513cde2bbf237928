"""Ways to split the samples into subsets that keep many conflicts whole."""

from __future__ import annotations

import numpy as np

from pyomo_spo.data.tables import Array
from pyomo_spo.training.decisions.instance import Instance

# Random starts of the exchanges, for up to this many samples in all.
_TRIED_SAMPLES = 2000
# The exchanges take quadratic time, so only the heaviest conflicts count, with up to about this many samples.
_MOST_SAMPLES = 1500


def by_nearest_rival(instance: Instance, point: Array, random: np.random.Generator) -> Array:
    """An order of the samples, grouped by the line from their best decision to its nearest rival at ``point``.

    Short conflicts are among the samples of one line.
    """
    samples, scores = np.arange(instance.count), instance.scores(point)
    best = instance.winners(instance.regrets)[instance.part_of]
    margins = scores - scores[best, samples]
    rivals = np.where(instance.regrets > instance.regrets[best, samples], margins, np.inf).argmin(axis=0)
    directions = instance.images(samples, rivals)[0] - instance.images(samples, best[rivals, samples])[0]
    lengths = np.linalg.norm(directions, axis=1)
    lines = abs(directions @ random.normal(size=directions.shape[1])) / np.where(lengths > 0, lengths, 1.0)
    return np.lexsort((random.random(len(samples)), lines.round(9)))


def by_conflicts(
    count: int, conflicts: list[tuple[Array, float]], parts: int, random: np.random.Generator
) -> list[Array]:
    """Partition ``count`` samples into so many equal ``parts``, and cut little of the weight of the ``conflicts``.

    Each conflict is its samples and its weight. Samples that are in none are dealt out at random.
    """
    flags, kept = np.zeros(count, dtype=bool), []
    for conflict in sorted(conflicts, key=lambda conflict: -conflict[1]):
        if np.count_nonzero(flags) < _MOST_SAMPLES:
            flags[conflict[0]] = True
            kept.append(conflict)
    used = np.flatnonzero(flags)
    affinity = np.zeros((len(used), len(used)))
    for samples, weight in kept:
        places = np.searchsorted(used, samples)
        affinity[np.ix_(places, places)] += weight / len(samples)
    np.fill_diagonal(affinity, 0.0)
    starts = 1 + min(_TRIED_SAMPLES // len(used), 10)
    tried = [_exchanged(affinity, random.permutation(len(used)) % parts) for _ in range(starts)]
    labels = random.permutation(count) % parts
    labels[used] = max(tried, key=lambda split: affinity[split[:, None] == split].sum())
    return [np.flatnonzero(labels == part) for part in np.unique(labels)]


def _exchanged(affinity: Array, labels: Array) -> Array:
    """Local search: swap each sample with its best partner in another part, until no swap gains."""
    everyone, least = np.arange(len(labels)), 1e-9 * affinity.max()
    pulls = affinity @ np.eye(labels.max() + 1)[labels]
    for _ in range(10):
        before = labels.copy()
        for one, row in enumerate(affinity):
            label = labels[one]
            gains = pulls[one, labels] - pulls[one, label] + pulls[:, label] - pulls[everyone, labels] - 2 * row
            other = gains.argmax()
            if gains[other] > least:
                pulls[:, [label, labels[other]]] += np.outer(affinity[other] - row, [1, -1])
                labels[one], labels[other] = labels[other], label
        if (labels == before).all():
            break
    return labels
