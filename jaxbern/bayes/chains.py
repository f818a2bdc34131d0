"""One run of NumPyro's MCMC, which may go on from an earlier one or show its progress."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from numpyro import handlers
from numpyro.infer import MCMC, NUTS
from numpyro.infer.mcmc import MCMCKernel

from jaxbern.numerics.progress import advance
from jaxbern.numerics.records import Record, static


class Chains(NamedTuple):
    """The arrays of `samples` and `diverging` begin with the axes (chains, draws)."""

    samples: Any
    diverging: Array | None
    state: Any
    """Where the chains stopped."""


class Run(Record):
    """It goes into compiled code, which a new state or progress bar does not change."""

    chains: int = static()
    warmup: int = static()
    draws: int = static()
    state: Any = None
    """From which the chains go on, with no warmup."""
    bar: Any = None
    """A ticket from `compiled_progress`."""
    prior_only: bool = static(default=False)
    """Whether to draw independently from the prior. A kernel but NUTS needs a `from_prior`."""

    def __call__(
        self, kernel: Any, key: Array, *arguments: Any, start: Array | None = None
    ) -> Chains:
        """A kernel that has a potential and no model needs a `start` for each chain."""
        # NumPyro's own products would be in TF32 on a GPU.
        with jax.default_matmul_precision("highest"):
            if self.prior_only:
                return self._from_prior(kernel, key, arguments)
            mcmc = MCMC(
                _Watched(kernel, self),
                num_warmup=self.warmup,
                num_samples=self.draws,
                num_chains=self.chains,
                chain_method="vectorized",
                progress_bar=False,
            )
            mcmc.post_warmup_state = self.state
            if start is not None and self.chains == 1:
                start = start[0]
            mcmc.run(key, *arguments, init_params=start)
        diverging = mcmc.get_extra_fields(group_by_chain=True).get("diverging")
        return Chains(mcmc.get_samples(group_by_chain=True), diverging, mcmc.last_state)

    def _from_prior(self, kernel: Any, key: Array, arguments: tuple) -> Chains:
        def one(key: Array) -> Any:
            if not isinstance(kernel, NUTS):
                return kernel.from_prior(key, *arguments)
            sites = handlers.trace(handlers.seed(kernel.model, key)).get_trace(*arguments)
            return {name: site["value"] for name, site in sites.items()}

        keys = jax.random.split(key, (self.chains, self.draws))
        return Chains(jax.vmap(jax.vmap(one))(keys), jnp.zeros(keys.shape, bool), None)


class _Watched(MCMCKernel):
    """A kernel that reports its steps. NumPyro's own bar would compile anew for every call."""

    def __init__(self, kernel: Any, run: Run) -> None:
        self._kernel, self._run = kernel, run

    @property
    def sample_field(self) -> str:
        return self._kernel.sample_field

    @property
    def default_fields(self) -> tuple[str, ...]:
        return self._kernel.default_fields

    def postprocess_fn(self, model_args: Any, model_kwargs: Any) -> Any:
        return self._kernel.postprocess_fn(model_args, model_kwargs)

    def init(self, *arguments: Any, **keywords: Any) -> Any:
        fresh, earlier = self._kernel.init(*arguments, **keywords), self._run.state
        if earlier is not None and _form(fresh) != _form(earlier):
            raise ValueError(OTHER_MODEL)
        return fresh

    def sample(self, state: Any, model_args: Any, model_kwargs: Any) -> Any:
        if self._run.bar is not None:
            advance(self._run.bar)
        return self._kernel.sample(state, model_args, model_kwargs)


OTHER_MODEL = "resume needs a Posterior that was sampled from the same data, by the same model."


def _form(state: Any) -> Any:
    return jax.tree.structure(state), list(map(jnp.shape, jax.tree.leaves(state)))
