"""What each part of the default recipe is worth, and the variants that were left out of it.

Usage: python tests/benchmarks/tagging_variants.py [STUDY ...]
Only design clips are used (see tagging_accuracy.py), with nhs and the simulated demo to stand for music. To be quick,
each set has one dictionary, learned without tags from all those clips, and one gamma and alpha. So the rows compare
with each other, and not with the accuracy benchmark. Cells are mean average precision, averaged over folds.
"""

import sys

import earmark as em
import numpy as np
import pandas as pd
from earmark.audio.decode import read_audio
from earmark.features.patch_dictionary import FEATURES_PER_VIEW
from earmark.features.patches import SAMPLE_RATE, VIEWS
from earmark.tagging.inputs import encode_groups
from earmark.tagging.kernel import Landmarks
from earmark.tagging.training_set import assign_group_folds
from earmark.workbook.clips import load_clips
from earmark.workbook.study import load_study
from tagging_accuracy import compute_mean_average_precision, select_design_clips

PART_SIZES = dict.fromkeys([*VIEWS, "fast modulation", "slow modulation"], FEATURES_PER_VIEW)
PART_SIZES |= {"rhythm": 285, "intervals": 312}
SEMITONE_RATE_CHANGE = 960  # 6% of the sample rate


def extract_pitch_shifted_features(tagger, paths):
    """Return the features of each clip played a semitone lower or higher."""
    rates = SAMPLE_RATE + np.resize([-SEMITONE_RATE_CHANGE, SEMITONE_RATE_CHANGE], len(paths))
    waveforms = [(read_audio(path, int(rate)), SAMPLE_RATE) for path, rate in zip(paths, rates, strict=True)]
    return tagger.extract_features(waveforms).to_numpy()


def compute_distances(x):
    return Landmarks.from_features(x, len(x)).compute_distances(x)


def evaluate_variants(name):
    clips = load_clips(load_study(name))
    is_design = select_design_clips(name, clips)
    rows = np.arange(len(clips.tags)) if is_design is None else np.flatnonzero(is_design)
    paths = [clips.source[row] for row in rows]
    tags = clips.tags.iloc[rows].astype(float)
    groups = encode_groups(clips.groups, len(clips.tags))[rows]
    folds = assign_group_folds(groups, 5, 0) if clips.folds is None else clips.folds.iloc[rows].to_numpy()
    tagger = em.Tagger().fit(paths, tags.to_numpy(), groups)
    gamma = tagger.model_.gamma
    alpha = tagger.model_.alpha
    x = tagger.extract_features(paths).to_numpy()
    y = tags.fillna(tags.mean()).to_numpy()
    part_names = np.array(list(PART_SIZES))
    part_sizes = np.array(list(PART_SIZES.values()))
    part_distances = np.array([compute_distances(part) for part in np.hsplit(x, part_sizes.cumsum()[:-1])])

    def compute_kernel(part_weights):
        return np.exp(-gamma * np.tensordot((part_weights / part_weights.sum()).astype(np.float32), part_distances, 1))

    def make_predictor(kernel, noise_correlation=None):
        system = kernel + alpha * (np.eye(len(x)) if noise_correlation is None else noise_correlation)

        def predict(train, test):
            return kernel[test][:, train] @ np.linalg.solve(system[train][:, train], y[train] - y[train].mean(axis=0))

        return predict

    kernel = compute_kernel(part_sizes)
    augmented_kernel = np.exp(-gamma * compute_distances(np.r_[x, extract_pitch_shifted_features(tagger, paths)]))

    def predict_augmented(train, test):
        both_copies = np.tile(train, 2)
        system = augmented_kernel[both_copies][:, both_copies] + 2 * alpha * np.eye(both_copies.sum())
        coefficients = np.linalg.solve(system, np.tile(y[train] - y[train].mean(axis=0), (2, 1)))
        return augmented_kernel[: len(x)][test][:, both_copies] @ coefficients

    def predict_with_co_occurrence(train, test):
        """Correct each tag's score by a ridge regression on the held-out scores of all tags."""
        predict = make_predictor(kernel)
        held_out = np.zeros(y.shape)
        for fold in np.unique(folds[train]):
            held_out[folds == fold] = predict(train & (folds != fold), folds == fold)
        gram = held_out.T @ held_out
        residuals = y - y[train].mean(axis=0) - held_out
        correction = np.linalg.solve(gram + 0.5 * np.trace(gram) * np.eye(len(gram)), held_out.T @ residuals)
        scores = predict(train, test)
        return scores + scores @ correction

    def cross_validate(predict):
        test_masks = [folds == fold for fold in np.unique(folds)]
        return np.mean([compute_mean_average_precision(tags[test], predict(~test, test)) for test in test_masks])

    kernel_sum = np.tensordot(part_sizes / part_sizes.sum(), np.exp(-gamma * part_distances), 1)
    variants = {
        "as built": make_predictor(kernel),
        **{f"without {part}": make_predictor(compute_kernel(part_sizes * (part_names != part))) for part in part_names},
        f"one view only ({part_names[1]})": make_predictor(compute_kernel(part_names == part_names[1])),
        "a sum of one kernel per part": make_predictor(kernel_sum),
        "noise shared within a group": make_predictor(kernel, (np.eye(len(x)) + (groups[:, None] == groups)) / 2),
        "tag co-occurrence": predict_with_co_occurrence,
        "copies at another speed": predict_augmented,
    }
    return {variant: cross_validate(predict) for variant, predict in variants.items()}


if __name__ == "__main__":
    names = sys.argv[1:] or ["esc50", "freesound", "nhs", "demo"]
    table = pd.DataFrame({name: evaluate_variants(name) for name in names})
    print(table[:1].round(3).to_string(), (table[1:] - table.iloc[0]).map("{:+.3f}".format).to_string(), sep="\n")
