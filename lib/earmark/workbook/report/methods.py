"""The report's methods paragraph: what this run did, with its references."""

from pathlib import Path

from earmark.workbook.report.blocks import Section
from earmark.workbook.report.sources import CONDITION_INTERVAL_PROBABILITY, Sources

# Keyed by the citation as the paragraph spells it. A reference is listed if its key occurs there.
REFERENCES = {
    "Bradley & Terry, 1952": "Bradley, R. A., & Terry, M. E. (1952). Rank analysis of incomplete block designs: I. The "
    "method of paired comparisons. Biometrika, 39(3/4), 324-345.",
    "Dawid & Skene, 1979": "Dawid, A. P., & Skene, A. M. (1979). Maximum likelihood estimation of observer error-rates "
    "using the EM algorithm. Applied Statistics, 28(1), 20-28.",
    "Hoffman & Gelman, 2014": "Hoffman, M. D., & Gelman, A. (2014). The No-U-Turn sampler: Adaptively setting path "
    "lengths in Hamiltonian Monte Carlo. Journal of Machine Learning Research, 15, 1593-1623.",
    "Krippendorff, 1980": "Krippendorff, K. (1980). Content analysis: An introduction to its methodology. Sage.",
    "Nakano & Goto, 2023": "Nakano, T., & Goto, M. (2023). 複数人による音楽アノテーション結果の項目反応理論に基づく"
    "統合と機械学習への応用 [Aggregating several people's music annotations by item response theory, and its "
    "application to machine learning]. In Japanese.",
    "Samejima, 1969": "Samejima, F. (1969). Estimation of latent ability using a response pattern of graded scores. "
    "Psychometrika Monograph Supplement, 17.",
    "Takagi et al., 2010": "Takagi, J., Ohishi, Y., Kimura, A., Sugiyama, M., Yamada, M., & Kameoka, H. (2010). "
    "Automatic audio tagging and retrieval using semi-supervised canonical density estimation. In Japanese.",
    "Vehtari et al., 2021": "Vehtari, A., Gelman, A., Simpson, D., Carpenter, B., & Bürkner, P.-C. (2021). "
    "Rank-normalization, folding, and localization: An improved R-hat for assessing convergence of MCMC. Bayesian "
    "Analysis, 16(2), 667-718.",
}
_RESPONSE_MODELS = {
    "tag": "a two-parameter logistic model for yes-or-no answers",
    "rating": "a graded response model (Samejima, 1969) for ratings",
}
_PRIORS = {"auto": "hierarchical priors on the annotators' parameters", "paper": "that paper's fixed priors"}
_RECIPES = {
    "default": "kernel ridge regression with calibrated probabilities",
    "sscde": "semi-supervised canonical density estimation (Takagi et al., 2010) with cross-validated settings",
    "paper": "semi-supervised canonical density estimation (Takagi et al., 2010), with beta {beta}, gamma {gamma}, "
    "mu {mu} and at most {dimensions} dimensions",
}


def build_methods_section(sources: Sources) -> Section:
    """Describe the analyses whose tables the run wrote."""
    record = sources.record
    sentences = [f"The analysis used Earmark {record['versions']['earmark']} with the random seed {record['seed']}."]
    if sources.has_table("questions"):
        sentences.append(
            "Agreement was measured with Krippendorff's alpha (Krippendorff, 1980), ordinal for ratings and nominal "
            "otherwise."
        )
    if sources.has_table("scores"):
        sentences += _describe_scores(sources)
    if sources.has_table("condition_scores"):
        sentences.append(
            "Conditions were compared with a linear mixed model, with random effects for listeners, items and their "
            "interactions as far as the design separates them. Variance components were estimated by the method of "
            f"moments. Intervals are {sources.format_interval_probability(CONDITION_INTERVAL_PROBABILITY)}, with "
            "Satterthwaite's degrees of freedom; those of differences are Tukey-Kramer intervals over all pairs of a "
            "question. No listener was excluded."
        )
    if sources.has_table("pair_scores"):
        sentences.append(
            "Paired comparisons were scaled with a Bayesian extension of the Bradley-Terry model (Bradley & Terry, "
            "1952), with ordered answers, in which annotators differ in discrimination and taste."
        )
    if sources.has_table("question_correlations"):
        sentences.append(
            "Correlations between questions come from a joint model, which separates the correlation of the items' "
            "scores from that of one annotator's errors on one item."
        )
    if sources.has_table("saved_tagger_metrics"):
        sentences += _describe_tagger(sources)
    paragraph = " ".join(sentences)
    return Section("Methods", [paragraph, *(text for citation, text in REFERENCES.items() if citation in paragraph)])


def _describe_scores(sources: Sources) -> list[str]:
    parameters = sources.record["parameters"]
    model = parameters["model"]
    kinds = {table.kind for table in sources.annotations}
    sentences = []
    if models := [text for kind, text in _RESPONSE_MODELS.items() if kind in kinds]:
        priors = _PRIORS.get(model, f"the reduced parameterisation {model!r}")
        sentences.append(
            f"Answers were combined {'jointly across questions' if parameters['joint'] else 'question by question'} "
            f"by Bayesian item response theory (Nakano & Goto, 2023), using {' and '.join(models)}, with {priors}."
        )
    if "class" in kinds:
        sentences.append(
            "Choices among classes were fitted with a Bayesian latent class model (after Dawid & Skene, 1979)."
            if model == "auto"
            else "Each class was fitted as a yes-or-no question, and an item's class probabilities were normalised."
        )
    if "known" in sources.study.tables:
        sentences.append("Probabilities were calibrated to items with known answers.")
    if "pool_by" in sources.study.tables:
        sentences.append("Items of one group shared a prior.")
    is_nuts = parameters["sampler"] == "nuts"
    sampler = "the No-U-Turn sampler (Hoffman & Gelman, 2014)" if is_nuts else "Hamiltonian Monte Carlo"
    sentences.append(
        f"Missing answers were left out. Scores are posterior means with {sources.format_interval_probability()} "
        f"intervals, sampled with {sampler}; convergence was checked with R-hat and effective sample size (Vehtari "
        "et al., 2021)."
    )
    return sentences


def _describe_tagger(sources: Sources) -> list[str]:
    parameters = sources.record["parameters"]
    tables = sources.study.tables
    if "features" in tables:
        features = "the study's features"
    elif parameters["recipe"] == "paper":
        features = f"histograms of {parameters['codewords']} MFCC codewords"
    else:
        features = "spectrogram patch, rhythm and chroma features"
    if parameters["encoder"]:
        features += f" and the embeddings of {Path(parameters['encoder']).name}"
    splits = "the study's folds" if "folds" in tables else "random splits"
    grouping = ", keeping each group of related clips on one side" if "groups" in tables else ""
    return [
        f"The tagger used {_RECIPES[parameters['recipe']].format(**parameters)}, on {features}.",
        f"It was evaluated on {splits}{grouping}; its settings and thresholds were chosen on training clips only.",
    ]
