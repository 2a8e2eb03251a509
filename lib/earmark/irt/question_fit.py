"""The fit of one question."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from earmark.irt.mcmc.diagnostics import Convergence
from earmark.irt.mcmc.sampler import thin_draws
from earmark.irt.models.latent_class_target import LatentClassTarget
from earmark.irt.models.ordinal_target import OrdinalTarget
from earmark.irt.response_data import ResponseData
from earmark.irt.summary import Summary
from earmark.utils.arrays import Floats

if TYPE_CHECKING:
    import pymc as pm
    from xarray import DataTree


@dataclass(frozen=True)
class QuestionFit:
    """One model's posterior.

    Attributes:
        draws: (chains, draws, parameters) of the sampler's vector, thinned.
        trace: from NUTS, if it ran.
        presence_fit: for a tag under `auto`, the latent class model that takes it as present or absent.
    """

    target: OrdinalTarget | LatentClassTarget
    draws: Floats
    summary: Summary
    convergence: Convergence
    trace: "DataTree | None" = None
    presence_fit: "QuestionFit | None" = None

    @property
    def data(self) -> ResponseData:
        """The answers, as index arrays."""
        return self.target.data

    @property
    def is_nominal(self) -> bool:
        """Whether the latent state is a class, and not theta."""
        return isinstance(self.target, LatentClassTarget)

    @property
    def states(self) -> Floats:
        """(states,) the grid of theta, or the class numbers."""
        return self.summary.states

    @property
    def item_posterior(self) -> Floats:
        """(items, states) each item's posterior probabilities."""
        return self.summary.item_posterior

    @property
    def response_probabilities(self) -> Floats:
        """(annotators, answers, states) the posterior mean of each annotator's response curves."""
        return self.data.fix_ignored_responses(self.summary.response_probabilities)

    def iterate_conditionals(self, max_draws: int) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Yield, for up to `max_draws` draws, the items' posterior and prior and the response probabilities."""
        target = self.target
        for draw in thin_draws(self.draws, max_draws):
            posterior, prior, responses = target.compute_conditionals(draw)
            yield posterior[target.pattern_idx], prior[target.prior_idx], self.data.fix_ignored_responses(responses)

    def build_pymc_model(self) -> "pm.Model":
        """Return the same model in PyMC, with theta as a parameter."""
        from earmark.irt.pymc_models import build_pymc_model  # PyMC takes seconds to import

        return build_pymc_model(self.target)
