"""The posterior of one question of paired comparisons: its tables and predictions."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from earmark.irt.flags import VAGUE_SLOPE_RATIO
from earmark.irt.mcmc.diagnostics import Convergence
from earmark.irt.pairs.density import CUTPOINT_SCALE, POSITION, POSITION_BIAS_IDX, SLOPE, TASTE, THETA
from earmark.irt.pairs.target import PairTarget
from earmark.irt.summary import compute_interval
from earmark.utils.arrays import Floats, Ints

PREDICTION_CHUNK = 2000  # comparisons at a time, which bounds memory


@dataclass(frozen=True)
class PairPosterior:
    """`draws` is (draws, parameters), thinned over all chains."""

    target: PairTarget
    draws: Floats
    convergence: Convergence

    @property
    def theta(self) -> Floats:
        """(draws, items), in log odds and with a mean of 0 in each draw."""
        return self.target.get_effects(self.draws, THETA)

    def build_scores(self, interval_probability: float) -> pd.DataFrame:
        """Return a row per item. Ranks count from 1, the most preferred, within each connected component."""
        target = self.target
        lower, _, upper = compute_interval(self.theta, interval_probability)
        scores = pd.DataFrame(
            {
                "item": target.items,
                "n": target.item_counts,
                "theta": self.theta.mean(axis=0, dtype=float),
                "sd": self.theta.std(axis=0, dtype=float),
                "lower": lower.astype(float),
                "upper": upper.astype(float),
                "component": target.component_idx + 1,
            }
        )
        return scores.assign(rank=scores.groupby("component")["theta"].rank(method="min", ascending=False).astype(int))

    def build_annotators(self, interval_probability: float) -> pd.DataFrame:
        """Return a row per annotator."""
        target = self.target
        model = target.model
        slope = 1 + target.get_effects(self.draws, SLOPE).astype(float)
        lower, median, upper = compute_interval(slope, interval_probability)
        position_bias: Floats | float = np.nan
        if target.is_ordered:
            position_bias = (self.draws[:, [POSITION_BIAS_IDX]] + target.get_effects(self.draws, POSITION)).mean(axis=0)
        is_tie = 2 * model.level_idx == model.level_count - 1
        return pd.DataFrame(
            {
                "annotator": target.annotators,
                "n": target.annotator_counts,
                "slope": slope.mean(axis=0),
                "slope_lower": lower,
                "slope_upper": upper,
                "position_bias": position_bias,
                "tie_rate": np.bincount(model.annotator_idx, model.occurrences * is_tie) / target.annotator_counts,
                "flag": np.select(
                    [upper < 0, upper < VAGUE_SLOPE_RATIO * np.median(median)], ["reversed", "vague"], ""
                ),
            }
        )

    def build_parameters(self, interval_probability: float) -> pd.DataFrame:
        """Return a row per parameter of the whole panel."""
        draws = self.draws.astype(float)
        columns = {
            name: np.exp(draws[:, effect])
            for name, effect in (("item_sd", THETA), ("taste_sd", TASTE), ("slope_sd", SLOPE))
        }
        if self.target.is_ordered:
            columns["position_bias"] = draws[:, POSITION_BIAS_IDX]
        positive_cutpoints = self.target.compute_cutpoints(draws).T[self.target.model.level_count // 2 :]
        columns |= {f"cutpoint_{k + 1}": cutpoint for k, cutpoint in enumerate(positive_cutpoints)}
        lower, median, upper = compute_interval(np.column_stack(list(columns.values())), interval_probability)
        return pd.DataFrame({"parameter": list(columns), "estimate": median, "lower": lower, "upper": upper})

    def predict(self, table: pd.DataFrame) -> Floats:
        """Return the (comparisons, levels) probabilities for the columns first, second and annotator of `table`."""
        rng = np.random.default_rng(0)
        starts = range(0, len(table), PREDICTION_CHUNK)
        return np.concatenate([self._predict_chunk(table.iloc[n : n + PREDICTION_CHUNK], rng) for n in starts])

    def _predict_chunk(self, table: pd.DataFrame, rng: np.random.Generator) -> Floats:
        target = self.target

        def sample_effects(effect: int, index: Ints) -> Floats:
            """Return (draws, comparisons). An index of -1 is an unseen level, which is drawn from the prior."""
            values = target.get_effects(self.draws, effect)[:, index].astype(float)
            is_unseen = index < 0
            values[:, is_unseen] = np.exp(self.draws[:, [effect]]) * rng.standard_normal((len(values), is_unseen.sum()))
            return values

        annotator_idx = target.annotators.get_indexer(table["annotator"])
        slope = 1 + sample_effects(SLOPE, annotator_idx)
        preference = np.zeros_like(slope)
        for column, sign in (("first", 1), ("second", -1)):
            item_idx = target.items.get_indexer(table[column])
            keys = np.where((item_idx < 0) | (annotator_idx < 0), -1, annotator_idx * len(target.items) + item_idx)
            taste = sample_effects(TASTE, pd.Index(target.taste_keys).get_indexer(keys))
            preference += sign * (slope * sample_effects(THETA, item_idx) + taste)
        if target.is_ordered:
            preference += self.draws[:, [POSITION_BIAS_IDX]] + sample_effects(POSITION, annotator_idx)
        scale = np.exp(sample_effects(CUTPOINT_SCALE, annotator_idx)) if target.model.level_count > 2 else 1.0
        cutpoints = target.compute_cutpoints(self.draws).T
        cumulative = [expit(preference + scale * cutpoint[:, None]).mean(axis=0) for cutpoint in cutpoints]
        return np.diff(np.column_stack(cumulative), prepend=0, append=1)
