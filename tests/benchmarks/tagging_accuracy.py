"""The three recipes beside their peers on real data.

Usage: python tests/benchmarks/tagging_accuracy.py [1600] [800] [200] [freesound] [cal500] [genre] [nhs] [demo]
    [--methods default sscde ...]
A number is how many of ESC-50's training clips are tagged. All that is learned or chosen comes from training clips,
except best F's threshold. Test clips are pooled over the folds. "Untouched" clips played no part in designing the
recipes: ESC-50's fold 5, and half of the Freesound uploaders. Results are cached, so a stopped run resumes.
"""

import argparse
import warnings
from functools import partial
from itertools import product
from zlib import crc32

import numpy as np
import pandas as pd
from earmark import Tagger
from earmark.evaluation.tagging import evaluate_baseline, evaluate_tagger, make_splits, metrics
from earmark.evaluation.tagging.methods import evaluate_learner
from earmark.evaluation.tagging.predictions import Predictions
from earmark.utils.cache import cached
from earmark.workbook.clips import load_clips
from earmark.workbook.study import load_study
from scipy.stats import bootstrap
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.semi_supervised import LabelSpreading

MEASURES = ["accuracy", "best F", "F", "mean average precision", "Brier", "log loss"]
ESC50_TRAINING_CLIPS = 1600


def select_design_clips(name, clips):
    """The clips on which the recipes were designed, for the sets that keep others untouched."""
    if name == "esc50":
        return clips.folds.astype(int) < 5
    if name == "freesound":
        return clips.groups.map(lambda uploader: crc32(str(uploader).encode()) % 2 == 0)
    return None


def evaluate_best_learner(split, learners, compute_score):
    training_set = split.make_training_set()

    def cross_validate(learner):
        scores = training_set.cross_validate(lambda mask: learner(training_set[~mask], training_set.x[mask]))
        return compute_score(training_set.known_tags, scores)

    return evaluate_learner(split, max(learners, key=cross_validate))


def spread_labels(training_set, features, gamma, alpha):
    """Each distinct set of tags is a class. Spreading is linear, so this equals spreading each tag."""
    tag_sets, classes = np.unique(training_set.imputed_tags, axis=0, return_inverse=True)
    labels = np.full(len(training_set.x), -1)
    labels[training_set.tagged] = classes
    model = LabelSpreading(gamma=gamma, alpha=alpha, max_iter=100).fit(training_set.x, labels)
    return model.predict_proba(features) @ tag_sets


def evaluate_label_spreading(splits):
    """On the default recipe's features, as 100 principal components of unit length."""
    learners = [partial(spread_labels, gamma=gamma, alpha=alpha) for gamma, alpha in product((3, 10, 30), (0.1, 0.6))]
    parts = []
    for raw_split in splits:
        split = raw_split.extract_features()
        reducer = make_pipeline(StandardScaler(), PCA(min(100, *split.train.shape), random_state=0))
        train = normalize(reducer.fit_transform(split.train).astype(float))
        test = normalize(reducer.transform(split.test).astype(float))
        parts.append(evaluate_best_learner(split.replace_features(train, test), learners, metrics.compute_best_f))
    return Predictions.concatenate(parts)


def predict_one_vs_rest(training_set, features, alpha):
    scaler = StandardScaler().fit(training_set.x)
    train = scaler.transform(training_set.x)
    test = scaler.transform(features)
    scores = np.tile(training_set.frequencies.clip(1e-3, 1 - 1e-3), (len(test), 1))
    for tag in np.flatnonzero(training_set.y.std(axis=0)):
        model = LogisticRegression(alpha=alpha, solver="newton-cholesky").fit(train, training_set.y[:, tag])
        scores[:, tag] = model.predict_proba(test)[:, 1]
    return scores


def compute_log_likelihood(truth, scores):
    return -metrics.compute_log_loss(truth, scores)


def evaluate_logistic_regression(splits):
    learners = [partial(predict_one_vs_rest, alpha=alpha) for alpha in (1000, 300, 100, 30, 10, 1)]
    return Predictions.concatenate([evaluate_best_learner(split, learners, compute_log_likelihood) for split in splits])


def evaluate_methods(splits, tagged_share, methods):
    masked = [split.mask_labels(tagged_share) for split in splits]
    jobs = {recipe: (evaluate_tagger, masked, Tagger(recipe)) for recipe in ("default", "sscde", "paper")}
    jobs["label spreading"] = (evaluate_label_spreading, masked)
    jobs["random forest"] = (evaluate_baseline, masked, "random forest")
    if isinstance(splits[0].train, list):
        jobs["H-GMM"] = (evaluate_baseline, masked, "H-GMM")
    else:
        jobs["logistic regression"] = (evaluate_logistic_regression, masked)
    jobs["tag frequency"] = (evaluate_baseline, masked, "tag frequency")
    if tagged_share < 0.5:  # here the untagged clips are not even used to learn the features
        jobs["default, no untagged"] = (evaluate_tagger, [split.drop_untagged() for split in masked], Tagger())
    return {name: cached(job[0])(*job[1:]) for name, job in jobs.items() if not methods or name in methods}


def format_gain(candidate, control, metric, resample_count=1000):
    """With a 95% interval from resampling the test clips' groups."""
    group_rows = list(pd.Series(control.groups).groupby(control.groups).indices.values())
    truth = control.truth.to_numpy()

    def compute_gain(groups):
        rows = np.concatenate([group_rows[group] for group in groups])
        return metric(truth[rows], candidate.scores[rows]) - metric(truth[rows], control.scores[rows])

    groups = np.arange(len(group_rows))
    result = bootstrap([groups], compute_gain, n_resamples=resample_count, method="percentile", rng=0)
    low, high = result.confidence_interval
    return f"{compute_gain(groups):+.4f} ({low:+.4f} to {high:+.4f})"


def compute_mean_average_precision(truth, scores):
    return metrics.compute_ranking_metrics(truth, scores)["average precision"].mean()


def print_results(job, methods):
    name, tagged_share = ("esc50", int(job) / ESC50_TRAINING_CLIPS) if job.isdigit() else (job, 1)
    clips = load_clips(load_study(name))
    splits = make_splits(clips.source, clips.tags, groups=clips.groups, folds=clips.folds, split_count=5)
    results = evaluate_methods(splits, tagged_share, methods)
    is_design = select_design_clips(name, clips)
    rows = {}
    for method, result in results.items():
        row = result.compute_metrics()[MEASURES]
        # Pooling also compares scores across folds, which penalises a method for learning each fold's frequencies.
        row["mAP per fold"] = result.compute_split_metrics()[:, "mean average precision"].mean()
        if is_design is not None:
            untouched = result.select_clips(~is_design[result.truth.index].to_numpy())
            row = pd.concat([row, untouched.compute_metrics()[MEASURES[:4]].add_prefix("untouched ")])
        rows[method] = row.rename(lambda measure: measure.replace("mean average precision", "mAP"))
    print(f"\n{name}, {job} tagged" if job.isdigit() else f"\n{name}")
    print(pd.DataFrame(rows).T.round(4).to_string())
    if "default" not in results:
        return
    if control := results.get("default, no untagged"):
        gain = format_gain(results["default"], control, metrics.compute_top_tag_accuracy)
        print(f"Accuracy gained from untagged clips: {gain}")
    if control := results.get("logistic regression"):
        for measure, metric in {
            "log loss": metrics.compute_log_loss,
            "Brier": metrics.compute_brier_score,
            "best F": metrics.compute_best_f,
            "mAP": compute_mean_average_precision,
        }.items():
            gain = format_gain(results["default"], control, metric, resample_count=200)
            print(f"Default minus logistic regression, {measure}: {gain}")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The number of unique classes")  # sets of tags are many
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*")
    parser.add_argument("--methods", nargs="+")
    options = parser.parse_args()
    for job in options.jobs or ["1600", "800", "200", "freesound", "cal500", "genre", "nhs", "demo"]:
        print_results(job, options.methods)
