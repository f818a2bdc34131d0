"""The estimates that the default fit averages.

No one kind is best. Small families win near their own members, mixtures on separate modes and
peaks, and Gaussian processes on all else. These were picked by their MISE on
`experiments.truths.TUNING`, and `experiments.ablation` shows what each adds.
"""

from typing import NamedTuple

from jaxbern.methods.smooth.scales import Family, Scale


class Parametric(NamedTuple):
    """A family of two parameters, widened by up to two shrunken terms."""

    family: Family
    widening: int = 0


class Process(NamedTuple):
    """A family times the exponential of a Gaussian process on a scale.

    Its j-th cosine has a variance in proportion to (1 + (j / reach)^2 / decay)^-decay.
    """

    family: Family
    scale: Scale
    reach: float
    """About how many cosines it uses."""
    decay: float
    """2 gives a rough curve, and 9 a very smooth one."""
    deviation: float
    """Of the log-density, under the prior."""


class Mixture(NamedTuple):
    """Of normals on a scale."""

    scale: Scale
    components: int
    on_peak: bool
    """Whether one component starts on the highest peak, and not all evenly across the data."""


class Members(NamedTuple):
    parametric: tuple[Parametric, ...]
    processes: tuple[Process, ...]
    mixtures: tuple[Mixture, ...]
    cosines: int
    newton_steps: int
    em_steps: int


USUAL = Members(
    parametric=(
        Parametric(Family.NORMAL),
        Parametric(Family.NATURAL),
        Parametric(Family.NATURAL, widening=2),
        Parametric(Family.LOGNORMAL),
        Parametric(Family.GENTLE),
        Parametric(Family.GENTLE, widening=2),
        Parametric(Family.HEAVY, widening=1),
        Parametric(Family.SKEWED),
        Parametric(Family.SKEWED, widening=1),
        Parametric(Family.SOFT_SKEWED, widening=2),
    ),
    processes=(
        Process(Family.NORMAL, Scale.LINEAR, reach=2, decay=9, deviation=1.5),
        Process(Family.NORMAL, Scale.LINEAR, reach=4, decay=9, deviation=3.0),
        Process(Family.NATURAL, Scale.GENTLE, reach=1.5, decay=3, deviation=3.0),
        Process(Family.NATURAL, Scale.GENTLE, reach=2, decay=9, deviation=2.0),
        Process(Family.SOFT, Scale.GENTLE, reach=2, decay=2, deviation=4.0),
        Process(Family.SOFT, Scale.STRONG, reach=4, decay=9, deviation=1.5),
        Process(Family.SOFT, Scale.SOFT, reach=3, decay=4, deviation=0.7),
        Process(Family.NATURAL, Scale.INDEX, reach=2, decay=2, deviation=4.0),
        Process(Family.NATURAL, Scale.INDEX, reach=1.4, decay=9, deviation=4.0),
    ),
    mixtures=(
        Mixture(Scale.LINEAR, 2, on_peak=False),
        Mixture(Scale.LINEAR, 2, on_peak=True),
        Mixture(Scale.STRONG, 2, on_peak=True),
        Mixture(Scale.SOFT, 2, on_peak=False),
        Mixture(Scale.SOFT, 6, on_peak=False),
    ),
    cosines=16,
    newton_steps=4,
    em_steps=12,
)

FINE = Members(
    parametric=(),
    processes=(
        Process(Family.NATURAL, Scale.GENTLE, reach=8, decay=9, deviation=1.5),
        Process(Family.NATURAL, Scale.GENTLE, reach=1, decay=2, deviation=1.0),
        Process(Family.SOFT, Scale.STRONG, reach=8, decay=9, deviation=1.5),
        Process(Family.SOFT, Scale.INDEX, reach=20, decay=9, deviation=1.0),
    ),
    mixtures=(Mixture(Scale.LINEAR, 2, on_peak=True), Mixture(Scale.LINEAR, 4, on_peak=True)),
    cosines=52,
    newton_steps=5,
    em_steps=70,
)
"""These join for a large sample of a shape that is not simple."""

LARGE_SAMPLE = 1500
"""The effective number of observations from which the fine members repay their time."""
