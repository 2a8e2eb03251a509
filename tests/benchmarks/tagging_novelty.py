"""What a tagger trained on a few ESC-50 classes says about the other classes, and about digital silence.

Usage: python tests/benchmarks/tagging_novelty.py
Each set of classes is trained on folds 1 to 4 and tested on fold 5. The first is ESC-10, and the others are random.
"Without" is the same tagger with its novelty detector removed.
"""

from dataclasses import replace

import earmark as em
import numpy as np
import pandas as pd
from earmark.tagging.clip_features import ClipFeatures
from earmark.workbook.clips import load_clips
from earmark.workbook.study import load_study
from sklearn.metrics import roc_auc_score

ESC_10 = "chainsaw clock_tick crackling_fire crying_baby dog helicopter rain rooster sea_waves sneezing"
SET_SIZES = (5, 5, 6, 7, 8, 9, 10)
SILENCE = (np.zeros(80_000), 16_000)


def measure_class_set(paths, labels, groups, is_test, classes):
    is_known = labels.isin(classes)
    train = is_known & ~is_test
    tagger = em.Tagger().fit(paths[train], labels[train], groups[train])
    probabilities = tagger.predict_proba(paths[is_test])
    is_tagged = tagger.predict(paths[is_test]) != ""
    features = ClipFeatures(tagger.extract_features(paths[is_test]).to_numpy())
    without = replace(tagger.state_, novelty_detector=None, cue_model=None).predict(features).probabilities
    known = is_known[is_test].to_numpy()
    truth = probabilities.columns.get_indexer(labels[is_test][known])
    row = {
        "other classes tagged": is_tagged[~known].mean(),
        "familiar clips tagged": is_tagged[known].mean(),
        "silence tagged": float(tagger.predict([SILENCE]).item() != ""),
        "AUC of score_novelty": roc_auc_score(~known, tagger.score_novelty(paths[is_test])),
    }
    for suffix, values in {"": probabilities.to_numpy(), ", without": without}.items():
        row[f"other classes over .9{suffix}"] = np.mean(values[~known].max(axis=1) > 0.9)
        row[f"accuracy{suffix}"] = np.mean(values[known].argmax(axis=1) == truth)
        row[f"log loss{suffix}"] = -np.log(values[np.flatnonzero(known), truth]).mean()
    return row


if __name__ == "__main__":
    clips = load_clips(load_study("esc50"))
    labels = clips.tags.idxmax(axis=1)
    paths = pd.Series(clips.source, labels.index)
    rng = np.random.default_rng(0)
    class_sets = [ESC_10.split(), *(rng.choice(clips.tags.columns, size, replace=False) for size in SET_SIZES)]
    rows = [measure_class_set(paths, labels, clips.groups, clips.folds.astype(int) == 5, each) for each in class_sets]
    table = pd.DataFrame(rows, ["ESC-10", *SET_SIZES]).T
    print(table.assign(mean=table.mean(axis=1)).round(3).to_string())
