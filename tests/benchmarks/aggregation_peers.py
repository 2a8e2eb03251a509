"""Other people's aggregators. Each is an optional install, and is left out with a note if it is absent."""

import io
import shutil
import subprocess
from importlib.util import find_spec

import numpy as np
import pandas as pd

MIRT_SCRIPT = """
suppressMessages(library(mirt))
answers <- read.csv(file("stdin"))
for (rows in split(answers, answers$fit)) {
  wide <- tapply(rows$level, list(rows$item, rows$annotator), identity)
  wide <- wide[, apply(wide, 2, function(x) length(unique(na.omit(x))) > 1), drop = FALSE]  # mirt refuses the others
  wide <- wide[rowSums(!is.na(wide)) > 0, , drop = FALSE]
  wide <- as.data.frame(apply(wide, 2, function(x) as.integer(factor(x))), row.names = rownames(wide))
  pars <- mirt(wide, 1, "graded", pars = "values")
  pars[pars$name == "a1", c("prior.type", "prior_1", "prior_2")] <- list("lnorm", 0.5, 0.5)
  pars[grepl("^d", pars$name), c("prior.type", "prior_1", "prior_2")] <- list("norm", 0, 3)
  pars$value[pars$name == "a1"] <- 1.5
  fit <- mirt(wide, 1, "graded", pars = pars, verbose = FALSE, TOL = 1e-3, technical = list(warn = FALSE))
  write.table(cbind(rows$fit[1], rownames(wide), fscores(fit)[, 1]), sep = ",", col.names = FALSE, row.names = FALSE)
}
"""


def convert_to_crowd_kit(annotations):
    table = annotations.table
    answers = pd.DataFrame({"task": table["item"], "worker": table["annotator"], "label": annotations.level_idx})
    return answers.astype({"task": object, "worker": object})


def fit_crowd_kit(annotations):
    """Return, by method, one question's probabilities as items by levels."""
    if not find_spec("crowdkit"):
        print("crowd-kit is not installed: pip install '.[peers]'")
        return {}
    from crowdkit.aggregation import GLAD, MACE, DawidSkene

    answers = convert_to_crowd_kit(annotations)
    results = {}
    for name, method in {"Dawid-Skene": DawidSkene(), "GLAD": GLAD(), "MACE": MACE()}.items():
        scores = method.fit_predict_proba(answers).reindex(columns=range(len(annotations.levels)), fill_value=0.0)
        results[f"{name} (crowd-kit)"] = scores.div(scores.sum(axis=1), axis=0)
    return results


def fit_mirt(tables):
    """Return theta for each table of one question, with priors on slopes and intercepts. An unscored item gets 0."""
    if not shutil.which("Rscript"):
        print("R is not on the PATH: micromamba create -n mirt -c conda-forge r-mirt")
        return []
    frames = []
    item_ids = []
    for fit_idx, annotations in enumerate(tables):
        item_idx, items = pd.factorize(annotations.table["item"])
        annotator_idx, _ = pd.factorize(annotations.table["annotator"])
        columns = {"fit": fit_idx, "item": item_idx, "annotator": annotator_idx, "level": annotations.level_idx}
        frames.append(pd.DataFrame(columns))
        item_ids.append(items)
    command = ["Rscript", "-e", MIRT_SCRIPT]
    process = subprocess.run(command, input=pd.concat(frames).to_csv(), stdout=subprocess.PIPE, text=True, check=True)
    theta = pd.read_csv(io.StringIO(process.stdout), names=["fit", "item", "theta"], index_col=["fit", "item"])["theta"]
    return [
        theta[fit_idx].reindex(np.arange(len(items)), fill_value=0).set_axis(items)
        for fit_idx, items in enumerate(item_ids)
    ]
