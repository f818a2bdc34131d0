"""Known densities: a set that the default fit was tuned on, a fresh one, and Marron and Wand's."""

import numpy as np
from scipy import stats

UNIT, HALF, LINE = (0.0, 1.0), (0.0, np.inf), (-np.inf, np.inf)


class Truth:
    """A mixture of SciPy distributions, cut to a support. Give weights and parts in turn."""

    def __init__(self, support, *mixture):
        mixture = mixture if len(mixture) > 1 else (1.0, *mixture)
        self.support, self.parts = support, mixture[1::2]
        self.ends = np.array([part.cdf(support) for part in self.parts])
        self.weights = np.array(mixture[::2]) / np.sum(mixture[::2])
        levels = (1 - np.cos(np.linspace(0.004, np.pi - 0.004, 1200 // len(self.parts)))) / 2
        knots = np.concatenate([self._quantiles(k, levels) for k in range(len(self.parts))])
        reach = np.ptp(knots) / 2
        even = np.linspace(*np.clip([knots.min() - reach, knots.max() + reach], *support), 600)
        edges = np.unique(np.concatenate([knots, even]))
        self.grid, self.widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        self.heights = self.pdf(self.grid)

    def pdf(self, x):
        shares = self.weights / np.diff(self.ends)[:, 0]
        return sum(share * part.pdf(x) for share, part in zip(shares, self.parts, strict=True))

    def between(self, first, last, count):
        """Evenly spaced points between the quantiles at two levels."""
        levels = np.cumsum(self.heights * self.widths)
        return np.linspace(*np.interp([first, last], levels, self.grid), count)

    def sample(self, rng, n):
        counts = rng.multinomial(n, self.weights)
        draws = [self._quantiles(k, rng.random(count)) for k, count in enumerate(counts)]
        return rng.permutation(np.concatenate(draws))

    def squared_error(self, heights):
        """The integrated squared error of an estimate, from its values on `grid`."""
        return (np.asarray(heights, float) - self.heights) ** 2 @ self.widths

    def _quantiles(self, k, levels):
        return self.parts[k].ppf(self.ends[k, 0] + levels * np.diff(self.ends[k]))


N = stats.norm
TUNING = {
    "skewed beta": Truth(UNIT, stats.beta(2.5, 7.3)),
    "cut exponential": Truth(UNIT, stats.expon(0, 0.4)),
    "cut normal": Truth(UNIT, N(0.4, 0.35)),
    "two betas": Truth(UNIT, 0.6, stats.beta(4.5, 12.2), 0.4, stats.beta(14.3, 5.5)),
    "peak on a floor": Truth(UNIT, 0.6, stats.uniform(), 0.4, N(0.6, 0.04)),
    "dome": Truth(UNIT, stats.beta(1.5, 1.4)),
    "triangle": Truth(UNIT, stats.triang(0.3)),
    "logit-normal": Truth(UNIT, stats.johnsonsb(0.4, 0.9)),
    "valley": Truth(UNIT, 0.5, stats.expon(0, 0.15), 0.5, N(1.0, 0.25)),
    "ripples": Truth(UNIT, 2, stats.uniform(), 0.4, N(0.2, 0.08), 0.4, N(0.55, 0.08)),
    "narrow t": Truth(UNIT, stats.t(8, 0.35, 0.02)),
    "semicircle": Truth(UNIT, stats.semicircular(0.45, 0.6)),
    "cut Gumbel": Truth(UNIT, stats.gumbel_l(0.7, 0.12)),
    "cut Laplace": Truth(UNIT, stats.laplace(0.4, 0.2)),
    "gamma": Truth(HALF, stats.gamma(2.5)),
    "lognormal": Truth(HALF, stats.lognorm(0.7)),
    "exponential": Truth(HALF, stats.expon()),
    "Weibull": Truth(HALF, stats.weibull_min(1.7)),
    "two gammas": Truth(HALF, 0.6, stats.gamma(3), 0.4, stats.gamma(30, 0, 0.3)),
    "Lomax": Truth(HALF, stats.lomax(3)),
    "half-t": Truth(HALF, stats.t(6)),
    "Burr": Truth(HALF, stats.burr12(3, 1.5)),
    "Rice": Truth(HALF, stats.rice(1.8)),
    "Frechet": Truth(HALF, stats.invweibull(3)),
    "shoulder": Truth(HALF, 0.6, stats.weibull_min(1.3), 0.4, stats.logistic(2.5, 0.4)),
    "normal": Truth(LINE, N()),
    "t, 5": Truth(LINE, stats.t(5)),
    "two modes": Truth(LINE, 0.5, N(-1, 2 / 3), 0.5, N(1, 2 / 3)),
    "skew-normal": Truth(LINE, stats.skewnorm(4)),
    "Laplace": Truth(LINE, stats.laplace()),
    "claw": Truth(LINE, 5, N(), *[v for k in range(5) for v in (1, N(k / 2 - 1, 0.1))]),
    "kurtotic": Truth(LINE, 2, N(), 1, N(0, 0.1)),
    "apart": Truth(LINE, 0.7, stats.logistic(0, 0.5), 0.3, stats.gumbel_r(6, 0.5)),
    "Moyal": Truth(LINE, stats.moyal()),
    "log-gamma": Truth(LINE, stats.loggamma(3)),
    "strongly skewed": Truth(
        LINE, *[v for k in range(6) for v in (1, N(3 * (2 / 3) ** k, (2 / 3) ** k))]
    ),
    "flat top": Truth(LINE, stats.gennorm(4)),
    "Kumaraswamy-like": Truth(UNIT, stats.exponweib(2.2, 1.4, scale=0.3)),
    "rising": Truth(UNIT, stats.powerlaw(2.6)),
    "cut Cauchy": Truth(UNIT, stats.cauchy(0.3, 0.15)),
    "three modes": Truth(UNIT, 3, N(0.15, 0.06), 4, N(0.5, 0.1), 3, stats.beta(25.5, 4.5)),
    "trapezoid": Truth(UNIT, stats.trapezoid(0.2, 0.7)),
    "Bradford": Truth(UNIT, stats.bradford(3)),
    "narrow peak": Truth(UNIT, stats.logistic(0.7, 0.01)),
    "inverse Gaussian": Truth(HALF, stats.invgauss(0.6)),
    "half-normal": Truth(HALF, N()),
    "chi-square, 7": Truth(HALF, stats.chi2(7)),
    "log-logistic": Truth(HALF, stats.fisk(3.5)),
    "Gompertz": Truth(HALF, stats.gompertz(0.3)),
    "decay and bump": Truth(HALF, 0.7, stats.expon(), 0.3, stats.lognorm(0.15, scale=4)),
    "logistic": Truth(LINE, stats.logistic()),
    "Gumbel": Truth(LINE, stats.gumbel_r()),
    "t, 3": Truth(LINE, stats.t(3)),
    "unequal modes": Truth(LINE, 0.75, N(), 0.25, N(1.5, 1 / 3)),
    "three humps": Truth(LINE, 9, N(-1.2, 0.6), 9, N(1.2, 0.6), 2, N(0, 0.25)),
    "normal and exponential": Truth(LINE, stats.exponnorm(2.5)),
    "hyperbolic secant pair": Truth(LINE, 0.5, stats.hypsecant(-2, 0.6), 0.5, stats.hypsecant(1.5)),
    "J-shaped beta": Truth(UNIT, stats.beta(1, 3.4)),
    "bell on a slope": Truth(UNIT, 2, stats.triang(0.999), 1, N(0.3, 0.06)),
    "cut Weibull": Truth(UNIT, stats.weibull_min(2.4, 0, 0.7)),
    "plateau": Truth(UNIT, stats.kappa3(5, 0, 0.4)),
    "anglit": Truth(UNIT, stats.anglit(0.5, 0.55)),
    "two shares": Truth(UNIT, 3, stats.beta(2, 14), 2, stats.beta(9, 3)),
    "rare share": Truth(UNIT, stats.beta(3.5, 160)),
    "cut sech": Truth(UNIT, stats.hypsecant(0.65, 0.12)),
    "Maxwell": Truth(HALF, stats.maxwell()),
    "inverse gamma": Truth(HALF, stats.invgamma(4.5)),
    "F": Truth(HALF, stats.f(7, 12)),
    "half-logistic": Truth(HALF, stats.halflogistic()),
    "cut logistic": Truth(HALF, stats.logistic(1.4, 0.6)),
    "noncentral chi-square": Truth(HALF, stats.ncx2(4, 3)),
    "short and long waits": Truth(HALF, 1, stats.gamma(2, 0, 0.3), 1, stats.gamma(6, 0, 2)),
    "two lognormals": Truth(HALF, 3, stats.lognorm(0.45), 1, stats.lognorm(0.2, scale=3.5)),
    "noncentral t": Truth(LINE, stats.nct(7, 1.5)),
    "power-normal": Truth(LINE, stats.powernorm(6)),
    "Johnson SU": Truth(LINE, stats.johnsonsu(-0.7, 1.6)),
    "contaminated": Truth(LINE, 9, N(), 1, N(1, 4)),
    "close pair": Truth(LINE, 3, stats.logistic(0, 0.5), 2, stats.t(6, 2.6, 0.8)),
    "three groups": Truth(LINE, 2, stats.t(8, -6), 3, stats.gumbel_l(0), 1, N(7, 0.6)),
    "raised cosine": Truth(LINE, stats.cosine()),
    "small far group": Truth(LINE, 9, stats.logistic(), 1, N(16, 0.8)),
    "reflected gamma": Truth(LINE, stats.pearson3(-0.8)),
}

FRESH = {
    "left-leaning beta": Truth(UNIT, stats.beta(6.1, 2.7)),
    "falling ramp": Truth(UNIT, stats.bradford(5)),
    "three shares": Truth(UNIT, 2, stats.beta(3, 25), 2, stats.beta(30, 30), 1, stats.beta(20, 3)),
    "spike on a beta": Truth(UNIT, 4, stats.beta(2, 3), 1, stats.logistic(0.75, 0.012)),
    "cut lognormal": Truth(UNIT, stats.lognorm(0.8, scale=0.3)),
    "bathtub": Truth(UNIT, 1, stats.beta(1, 5), 1, stats.beta(4, 1)),
    "tight share": Truth(UNIT, stats.beta(410, 90)),
    "sharp Cauchy": Truth(UNIT, stats.cauchy(0.3, 0.1)),
    "Nakagami": Truth(HALF, stats.nakagami(1.3)),
    "log-Laplace": Truth(HALF, stats.loglaplace(4)),
    "Dagum": Truth(HALF, stats.burr(3.5, 0.7)),
    "exponentiated Weibull": Truth(HALF, stats.exponweib(3, 0.8)),
    "hyperexponential": Truth(HALF, 3, stats.expon(), 1, stats.expon(0, 8)),
    "early and late failures": Truth(HALF, 1, stats.expon(0, 0.7), 3, stats.weibull_min(5, 0, 6)),
    "wide lognormal": Truth(HALF, stats.lognorm(1.15)),
    "two incomes": Truth(HALF, 2, stats.gamma(5), 1, stats.fisk(6, 0, 14)),
    "normal with a delay": Truth(LINE, stats.exponnorm(2.2)),
    "t, 2.5": Truth(LINE, stats.t(2.5)),
    "generalised logistic": Truth(LINE, stats.genlogistic(0.4)),
    "pointed": Truth(LINE, stats.gennorm(1.35)),
    "flat-topped": Truth(LINE, stats.gennorm(3.3)),
    "rare low readings": Truth(LINE, 12, stats.t(9), 1, stats.gumbel_l(-9, 0.7)),
    "four groups": Truth(LINE, 3, N(-5), 2, N(-1, 0.5), 3, stats.t(7, 3), 1, N(8, 0.7)),
    "narrow beside wide": Truth(LINE, 1, stats.gumbel_r(0, 0.3), 2, N(2.5, 1.8)),
}


def _normals(*components):
    """Each is a weight, a mean and a deviation."""
    return Truth(LINE, *[v for weight, *rest in components for v in (weight, N(*rest))])


_PAIR = [(1, -1, 2 / 3), (1, 1, 2 / 3)]
MARRON_WAND = {
    "Gaussian": _normals((1, 0, 1)),
    "skewed unimodal": _normals((1, 0, 1), (1, 1 / 2, 2 / 3), (3, 13 / 12, 5 / 9)),
    "strongly skewed": _normals(*[(1, 3 * ((2 / 3) ** k - 1), (2 / 3) ** k) for k in range(8)]),
    "kurtotic unimodal": _normals((2, 0, 1), (1, 0, 0.1)),
    "outlier": _normals((1, 0, 1), (9, 0, 0.1)),
    "bimodal": _normals(*_PAIR),
    "separated bimodal": _normals((1, -1.5, 0.5), (1, 1.5, 0.5)),
    "skewed bimodal": _normals((3, 0, 1), (1, 1.5, 1 / 3)),
    "trimodal": _normals((9, -1.2, 0.6), (9, 1.2, 0.6), (2, 0, 0.25)),
    "claw": _normals((5, 0, 1), *[(1, k / 2 - 1, 0.1) for k in range(5)]),
    "double claw": _normals(*_PAIR, *[(1 / 350 / 0.49, (k - 3) / 2, 0.01) for k in range(7)]),
    "asymmetric claw": _normals(
        (0.5, 0, 1), *[(2 ** (1 - k) / 31, k + 0.5, 2.0**-k / 10) for k in range(-2, 3)]
    ),
    "asymmetric double claw": _normals(
        *_PAIR,
        *[(1 / 138, -k / 2, 0.01) for k in (1, 2, 3)],
        *[(7 / 138, k / 2, 0.07) for k in (1, 2, 3)],
    ),
    "smooth comb": _normals(
        *[(2 ** (5 - k), (65 - 96 / 2**k) / 21, 32 / 63 / 2**k) for k in range(6)]
    ),
    "discrete comb": _normals(
        *[(6, (12 * k - 15) / 7, 2 / 7) for k in range(3)],
        *[(1, 2 * k / 7, 1 / 21) for k in (8, 9, 10)],
    ),
}
"""Marron & Wand (1992), Exact mean integrated squared error, Annals of Statistics."""
