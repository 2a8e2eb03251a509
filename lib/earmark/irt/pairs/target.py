"""The sampler's target for one question of paired comparisons."""

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from earmark.annotations.comparisons import Comparisons
from earmark.irt.mcmc.hmc import HMCConfig, Trace, run_chain
from earmark.irt.mcmc.mass_matrix import InverseMassMatrix
from earmark.irt.mcmc.partial_pooling import ParameterLayout
from earmark.irt.pairs.density import EFFECTS, LOG_GAP_START, THETA, PairModel, Workspace, compute_log_density
from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_cached

# The median of each effect's log-normal sd, and the SD of its logarithm.
EFFECT_SD_PRIORS = {
    "theta": (1.0, 0.7),
    "taste": (0.3, 0.7),
    "slope_offset": (0.3, 0.5),
    "position_offset": (0.2, 0.7),
    "cutpoint_log_scale": (0.5, 0.5),
}
POSITION_BIAS_SD = 0.5
OUTER_CUTPOINT_MEDIAN = 0.7  # per positive cutpoint's gap: two equal items then tie a third of the time
LOG_GAP_SD = 1.0
COMPARISON_INFORMATION = 0.15  # the rough precision of one comparison about a preference
INITIAL_HYPERPARAMETER_SCALE = 0.1


class PairTarget:
    """One question's comparisons under the model of `pairs.density`.

    Attributes:
        items, annotators: the ids, sorted.
        taste_keys: the sorted `annotator index * items + item index` of the pairs that have a taste effect.
        component_idx: (items,) each item's connected component in the graph of comparisons.
        item_counts, annotator_counts: the number of comparisons of each.
    """

    def __init__(self, comparisons: Comparisons) -> None:
        table = comparisons.table
        self.is_ordered = comparisons.ordered
        item_idx, self.items = pd.factorize(pd.concat([table["first"], table["second"]]), sort=True)
        annotator_idx, self.annotators = pd.factorize(table["annotator"], sort=True)
        item_count = len(self.items)
        annotator_count = len(self.annotators)
        level_count = len(comparisons.levels)
        self.taste_keys, taste_idx = np.unique(np.tile(annotator_idx, 2) * item_count + item_idx, return_inverse=True)
        self.item_counts = np.bincount(item_idx)
        self.annotator_counts = np.bincount(annotator_idx)
        edges = item_idx.reshape(2, -1)
        graph = coo_array((np.ones(len(table)), tuple(edges)), (item_count, item_count))
        self.component_idx = connected_components(graph, directed=False)[1]

        gap_count = (level_count - 1) // 2
        sd_medians, log_sd_sds = zip(*(EFFECT_SD_PRIORS[name] for name in EFFECTS), strict=True)
        prior_mean = np.r_[np.log(sd_medians), 0.0, np.full(gap_count, np.log(OUTER_CUTPOINT_MEDIAN))]
        prior_sd = np.r_[log_sd_sds, POSITION_BIAS_SD, np.full(gap_count, LOG_GAP_SD)]
        # The comparisons behind each effect, and its centring weight. Centring theta and the slopes fixes the origin
        # and the unit of the scale.
        effects = [
            (self.item_counts, 1 / item_count),
            (np.bincount(taste_idx), 0.0),
            (self.annotator_counts, 1 / annotator_count),
            (self.annotator_counts if self.is_ordered else np.empty(0), 0.0),
            (self.annotator_counts if gap_count else np.empty(0), 0.0),
        ]
        self.layout = ParameterLayout.concatenate(
            ParameterLayout.from_unpooled(prior_mean, INITIAL_HYPERPARAMETER_SCALE),
            *(
                ParameterLayout.from_pooled(COMPARISON_INFORMATION * counts, log_sd_idx, weight)
                for log_sd_idx, (counts, weight) in enumerate(effects)
            ),
        )
        effect_start = np.cumsum([len(prior_mean), *(len(counts) for counts, _ in effects)])
        columns = np.vstack([edges, taste_idx.reshape(2, -1), annotator_idx, comparisons.level_idx])
        rows, count = np.unique(columns, axis=1, return_counts=True)
        first, second, first_taste, second_taste, annotator, level = np.ascontiguousarray(rows)
        self.model = PairModel(
            first,
            second,
            first_taste,
            second_taste,
            annotator,
            level,
            count,
            level_count,
            effect_start,
            prior_mean,
            prior_sd,
        )
        self.hyperparameter_count = len(prior_mean)
        self.block_idx: Ints = np.empty((0, 0), int)

    def get_effects(self, draws: Floats, effect: int) -> Floats:
        """Return the columns of (draws, parameters) that hold the block `EFFECTS[effect]`."""
        return draws[:, self.model.effect_start[effect] : self.model.effect_start[effect + 1]]

    def compute_cutpoints(self, draws: Floats) -> Floats:
        """Return the (draws, levels - 1) cutpoints of a typical annotator, which are symmetric about 0."""
        positive = np.exp(draws[:, LOG_GAP_START : self.model.effect_start[THETA]]).cumsum(axis=1)
        middle = np.zeros((len(draws), 1 - self.model.level_count % 2))
        return np.hstack([-positive[:, ::-1], middle, positive])

    def run_chain(
        self,
        layout: ParameterLayout,
        start: Floats,
        mass: InverseMassMatrix,
        config: HMCConfig,
        rng: np.random.Generator,
    ) -> Trace:
        """See `mcmc.chains.Target`."""
        return _run_chain(self.model, self.allocate_workspace(), layout, start, mass, config, rng)

    def allocate_workspace(self) -> Workspace:
        """Return the scratch arrays of `compute_log_density`."""
        cutpoint_count = self.model.level_count - 1
        return Workspace(np.empty(cutpoint_count), np.empty(cutpoint_count), np.empty(len(self.annotators)))

    def refine_quadrature(self, draws: Floats) -> bool:
        """Return True: the model has no integral."""
        return True

    def get_monitored_parameters(self, draws: Floats) -> Floats:
        """Return the hyperparameters and theta."""
        return draws[:, : self.model.effect_start[THETA + 1]]


@njit_cached
def _run_chain(
    model: PairModel,
    workspace: Workspace,
    layout: ParameterLayout,
    start: Floats,
    mass: InverseMassMatrix,
    config: HMCConfig,
    rng: np.random.Generator,
) -> Trace:
    return run_chain(compute_log_density, model, workspace, layout, start, mass, config, rng)
