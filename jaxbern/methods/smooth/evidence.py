"""What the rows say about the probabilities of some bins."""

from typing import NamedTuple, Self

import numpy as np
from jax import Array

from jaxbern.numerics.arrays import Numbers, library
from jaxbern.numerics.either import scan, stored
from jaxbern.numerics.precision import TINY

_EM_STEPS = 40
"""Where four rows in five are censored, they leave a ten-thousandth of the first error."""

_LEAST_EXPOSURE = 0.5
"""In rows. It keeps a bin that few rows could have shown from taking all the mass."""


class Covering(NamedTuple):
    """Spans of bins. Each adds mass x log(cover @ probabilities + beside) to the log-likelihood."""

    cover: Array
    """Shape (spans, bins): the share of each bin that lies in the span."""
    mass: Array
    """Negative for a window of truncation."""
    beside: Array
    """The probability of the point masses in the span, over that of the continuous part."""
    across: Array
    """The transpose of `cover`."""

    @classmethod
    def of(cls, cover: Array, mass: Array, beside: Array) -> Self:
        return cls(cover, mass, beside, cover.T)

    def stored(self) -> Self:
        """For repeated use. A CPU multiplies by a stored transpose several times faster."""
        return self._replace(across=stored(self.across))

    def chances(self, probabilities: Array) -> Array:
        return probabilities @ self.across + self.beside + 1e-100

    def rates(self, probabilities: Array) -> Array:
        """The slopes of their log-likelihood."""
        return (self.mass / self.chances(probabilities)) @ self.cover


class Evidence(NamedTuple):
    """Probabilities may have leading axes, over several estimates."""

    counts: Array
    """Of the exact rows."""
    spans: Covering | None = None

    def scaled(self, factor: Array) -> Self:
        spans = self.spans and self.spans._replace(mass=self.spans.mass * factor)
        return self._replace(counts=self.counts * factor, spans=spans)

    def sharing_out(self, mass: Array, shape: Array) -> Self:
        """With so much of each span's mass made exact, in proportion to `shape` within it."""
        assert self.spans is not None
        taken = self.spans._replace(mass=mass, beside=library(self).zeros(()))
        rest = self.spans._replace(mass=self.spans.mass - mass)
        return self._replace(counts=self.counts + shape * taken.rates(shape), spans=rest)

    def log_likelihood(self, logs: Array) -> Array:
        xp = library(logs)
        if self.spans is None:
            return logs @ self.counts
        return logs @ self.counts + xp.log(self.spans.chances(xp.exp(logs))) @ self.spans.mass

    def completed(self, probabilities: Array) -> Array:
        """The expected counts, with those of the rows that truncation hid (Turnbull 1976)."""
        xp = library(probabilities)
        if self.spans is None:
            return self.counts
        hidden = -xp.sum(
            xp.minimum(self.spans.mass, 0) / self.spans.chances(probabilities), -1, keepdims=True
        )
        return self.counts + probabilities * xp.maximum(self.spans.rates(probabilities) + hidden, 0)

    def newton_terms(self, shares: Array, designs: Array, logs: Array) -> tuple[Array, Array]:
        """For a weighted regression of the step from `logs` on `designs`: X'WX and X'Wy.

        `designs` has shape (estimates, terms, bins). X is that, centred under `shares`.
        """
        xp = library(shares)
        centres = xp.matvec(designs, shares)
        centred = designs - centres[..., None]
        if self.spans is None:
            # With one factor centred, the other need not be, and so `centred` is never stored.
            size = self.counts.sum()
            weighted = centred * (size * shares)[:, None]
            slopes = designs @ self.counts - size * centres
            return weighted @ designs.mT, xp.matvec(weighted, logs) + slopes
        logs = logs - xp.vecdot(logs, shares)[:, None]
        shared = shares * self.spans.rates(shares)
        total = self.counts.sum() + shared.sum(axis=1, keepdims=True)
        # The observed information, but that no bin's own term is negative.
        weights = xp.maximum(total * shares - shared, 0)
        both = xp.concatenate([centred, logs[:, None]], axis=1)
        means = (both * shares[:, None]) @ self.spans.across / self.spans.chances(shares)[:, None]
        products = (both * weights[:, None]) @ both.mT + (means * self.spans.mass) @ means.mT
        pull = products[:, :-1, -1] + xp.matvec(centred, self.counts + shared)
        return products[:, :-1, :-1], pull


def self_consistent(counts: Numbers, cover: Numbers, mass: Numbers) -> Array:
    """Nearly the likeliest probabilities, by EM. A bin that no row may lie in gets 0."""
    xp = library(counts, cover)
    spans = Covering.of(xp.asarray(cover), mass, xp.zeros(())).stored()
    rows_and_windows = spans._replace(mass=xp.maximum(xp.stack([mass, -mass]), 0))
    untruncated = xp.maximum(counts.sum() + mass.sum(), 0)

    def step(probabilities: Array, _: None) -> tuple[Array, None]:
        shown, possible = rows_and_windows.rates(probabilities)
        exposure = xp.maximum(untruncated + possible, _LEAST_EXPOSURE)
        probabilities = (counts + probabilities * shown) / exposure
        return probabilities / (probabilities.sum() + TINY), None

    return scan(step, xp.asarray(np.ones(len(counts)) / len(counts)), length=_EM_STEPS)[0]
