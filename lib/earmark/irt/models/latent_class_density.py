"""A hierarchical Dawid-Skene model for unordered answers, with every item's true class summed out.

When the truth is class c, annotator j answers k with a probability proportional to the exponential of

    confusion[c, k] + response_bias[k, j] + (k == c) * (skill + ability[j] + class_ability[c, j])

so everyone shares one confusion matrix and departs from it only as far as their own answers show. Each kind of effect
is Normal with a learned sd; an annotator's effects are taken less their weighted mean over annotators.

The sampler's vector holds the skill, the log sds, the effects in the order of `EFFECT_NAMES`, then the item prior.
"""

from typing import NamedTuple

import numpy as np

from earmark.irt.mcmc.partial_pooling import evaluate_normal
from earmark.irt.mcmc.simd import (
    VECTOR_WIDTH,
    allocate_table,
    broadcast,
    exp,
    load,
    log,
    multiply_tables,
    reduce_sum,
    store,
)
from earmark.irt.models.item_prior import ItemPrior, fill_signal, fill_signal_vjp
from earmark.irt.models.marginal_likelihood import (
    LOG_ZERO,
    Patterns,
    apply_log_softmax,
    apply_log_softmax_vjp,
    marginalize_states,
)
from earmark.utils.arrays import Floats, Ints
from earmark.utils.jit import njit_cached, njit_no_alloc

EFFECT_NAMES = ("prevalence", "confusion", "ability", "class_ability", "response_bias")
SKILL = 0  # its index in the sampler's vector
MAX_LOGIT = 35.0  # the exponential of two of them still fits single precision


class LatentClassModel(NamedTuple):
    """The data and constants of one question.

    The table has a row per (annotator, answer) pair that occurs, then per item prior, then per known class.

    Attributes:
        pair_annotator, pair_answer: (pairs,).
        hyperprior_mean, hyperprior_sd: normal priors of the skill and the log sds.
        centering_weight: (annotators,) summing to 1.
    """

    patterns: Patterns
    class_count: int
    pair_annotator: Ints
    pair_answer: Ints
    hyperprior_mean: Floats
    hyperprior_sd: Floats
    centering_weight: Floats
    item_prior_start: int
    item_prior: ItemPrior


class LatentClassWorkspace(NamedTuple):
    """Arrays that one chain reuses, each with a column per class.

    Attributes:
        confusion_logit: (answers, true classes), with `LOG_ZERO` on the diagonal; `confusion_odds` is its exponential,
            and `transposed_odds` the transpose of that.
        bias_logit: (annotators, answers); `bias_odds` is its exponential.
        correct_logit: (annotators, true classes) the logit of the correct answer.
        normalizer: (annotators, true classes) the softmax's denominator; `log_normalizer` is its logarithm.
        summed_over_annotators, summed_over_classes: the gradient's two matrix products.
    """

    confusion_logit: Floats
    confusion_odds: Floats
    transposed_odds: Floats
    bias_logit: Floats
    bias_odds: Floats
    correct_logit: Floats
    normalizer: Floats
    log_normalizer: Floats
    summed_over_annotators: Floats
    summed_over_classes: Floats
    signal: Floats
    table: Floats
    expected_counts: Floats
    posterior: Floats


@njit_cached
def allocate_workspace(model: LatentClassModel, posterior_row_count: int) -> LatentClassWorkspace:
    """Return a workspace with the known classes' rows filled. See `marginalize_states` for the posterior's rows."""
    class_count = model.class_count
    annotator_count = len(model.centering_weight)
    prior_count = len(model.item_prior.item_share)
    known_start = len(model.pair_answer) + prior_count
    table = allocate_table(known_start + class_count, class_count)
    table[:] = LOG_ZERO
    for c in range(class_count):
        table[known_start + c, c] = 0.0
    return LatentClassWorkspace(
        confusion_logit=allocate_table(class_count, class_count),
        confusion_odds=allocate_table(class_count, class_count),
        transposed_odds=allocate_table(class_count, class_count),
        bias_logit=allocate_table(annotator_count, class_count),
        bias_odds=allocate_table(annotator_count, class_count),
        correct_logit=allocate_table(annotator_count, class_count),
        normalizer=allocate_table(annotator_count, class_count),
        log_normalizer=allocate_table(annotator_count, class_count),
        summed_over_annotators=allocate_table(class_count, class_count),
        summed_over_classes=allocate_table(annotator_count, class_count),
        signal=np.zeros((prior_count, class_count), np.float32),
        table=table,
        expected_counts=allocate_table(len(table), class_count),
        posterior=allocate_table(posterior_row_count, class_count),
    )


@njit_no_alloc
def _split_effects(vector: Floats, model: LatentClassModel) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return views of the effects in `EFFECT_NAMES`. The last two are (classes, annotators)."""
    class_count = model.class_count
    prevalence_start = len(model.hyperprior_mean)
    confusion_start = prevalence_start + class_count
    ability_start = confusion_start + class_count**2
    class_ability_start = ability_start + len(model.centering_weight)
    bias_start = class_ability_start + class_count * len(model.centering_weight)
    return (
        vector[prevalence_start:confusion_start],
        vector[confusion_start:ability_start].reshape(class_count, -1),
        vector[ability_start:class_ability_start],
        vector[class_ability_start:bias_start].reshape(class_count, -1),
        vector[bias_start : model.item_prior_start].reshape(class_count, -1),
    )


@njit_no_alloc
def _fill_logits(parameters: Floats, model: LatentClassModel, workspace: LatentClassWorkspace) -> bool:
    """Fill the workspace's logits and odds. Return False if an exponential would overflow."""
    _, confusion, ability, class_ability, response_bias = _split_effects(parameters, model)
    overflows = False
    for c in range(model.class_count):
        for k in range(model.class_count):
            workspace.confusion_logit[k, c] = confusion[c, k] if k != c else LOG_ZERO
            overflows |= confusion[c, k] > MAX_LOGIT
        for j in range(len(ability)):
            correct_logit = parameters[SKILL] + confusion[c, c] + ability[j] + class_ability[c, j] + response_bias[c, j]
            workspace.correct_logit[j, c] = correct_logit
            workspace.bias_logit[j, c] = response_bias[c, j]
            overflows |= (correct_logit > 2 * MAX_LOGIT) | (response_bias[c, j] > MAX_LOGIT)
    for q in range(0, workspace.table.shape[1], VECTOR_WIDTH):
        for k in range(model.class_count):
            store(workspace.confusion_odds, (k, q), exp(load(workspace.confusion_logit, (k, q))))
        for j in range(len(ability)):
            store(workspace.bias_odds, (j, q), exp(load(workspace.bias_logit, (j, q))))
    return not overflows


@njit_no_alloc
def compute_log_likelihood(parameters: Floats, model: LatentClassModel, workspace: LatentClassWorkspace) -> float:
    """Return the log likelihood. The table, counts and posterior stay in `workspace`."""
    if not _fill_logits(parameters, model, workspace):
        return -np.inf
    table = workspace.table
    normalizer = workspace.normalizer
    log_normalizer = workspace.log_normalizer
    multiply_tables(workspace.bias_odds, workspace.confusion_odds, normalizer)
    for j in range(len(normalizer)):
        for q in range(0, table.shape[1], VECTOR_WIDTH):
            store(normalizer, (j, q), load(normalizer, (j, q)) + exp(load(workspace.correct_logit, (j, q))))
            store(log_normalizer, (j, q), log(load(normalizer, (j, q))))
    pair_count = len(model.pair_answer)
    for row in range(pair_count):
        annotator = np.uint64(model.pair_annotator[row])
        answer = np.uint64(model.pair_answer[row])
        for q in range(0, table.shape[1], VECTOR_WIDTH):
            logit = load(workspace.confusion_logit, (answer, q)) + workspace.bias_logit[annotator, answer]
            store(table, (row, q), logit - load(log_normalizer, (annotator, q)))
        table[row, answer] = workspace.correct_logit[annotator, answer] - log_normalizer[annotator, answer]

    fill_signal(parameters[model.item_prior_start :], model.item_prior, workspace.signal)
    prevalence = _split_effects(parameters, model)[0]
    prior_table = table[pair_count : pair_count + len(workspace.signal)]
    for row in range(len(prior_table)):
        for c in range(model.class_count):
            prior_table[row, c] = prevalence[c] + workspace.signal[row, c]
    apply_log_softmax(prior_table)
    return marginalize_states(model.patterns, table, workspace.expected_counts, workspace.posterior)


@njit_no_alloc
def _fill_response_table_vjp(gradient: Floats, model: LatentClassModel, workspace: LatentClassWorkspace) -> None:
    """Add the gradient for the skill and the response effects. Overwrites the workspace's logits.

    The gradient for each logit of the softmax is its observed count less its predicted count. With n[j, c] the count of
    annotator j's items of class c, the predicted count of a wrong answer k is
    n[j, c] / normalizer[j, c] * bias_odds[j, k] * confusion_odds[k, c], whose sums are two matrix products.
    """
    _, confusion, ability, class_ability, response_bias = _split_effects(gradient, model)
    counts = workspace.expected_counts
    observed = workspace.confusion_logit  # (answers, true classes)
    exposure = workspace.log_normalizer  # n, and then n / normalizer
    predicted_correct = workspace.correct_logit
    observed[:] = 0.0
    exposure[:] = 0.0
    for row in range(len(model.pair_answer)):
        annotator = np.uint64(model.pair_annotator[row])
        answer = np.uint64(model.pair_answer[row])
        count_sum = broadcast(0)
        for q in range(0, counts.shape[1], VECTOR_WIDTH):
            count = load(counts, (row, q))
            store(exposure, (annotator, q), load(exposure, (annotator, q)) + count)
            store(observed, (answer, q), load(observed, (answer, q)) + count)
            count_sum += count
        class_ability[answer, annotator] = counts[row, answer]
        response_bias[answer, annotator] = reduce_sum(count_sum)
    for j in range(len(ability)):
        for q in range(0, counts.shape[1], VECTOR_WIDTH):
            store(exposure, (j, q), load(exposure, (j, q)) / load(workspace.normalizer, (j, q)))
            store(predicted_correct, (j, q), load(exposure, (j, q)) * exp(load(workspace.correct_logit, (j, q))))
    for c in range(model.class_count):
        for k in range(model.class_count):
            workspace.transposed_odds[c, k] = workspace.confusion_odds[k, c]
    summed_over_annotators = workspace.summed_over_annotators
    summed_over_classes = workspace.summed_over_classes
    multiply_tables(workspace.bias_odds.T, exposure, summed_over_annotators)
    multiply_tables(exposure, workspace.transposed_odds, summed_over_classes)
    for c in range(model.class_count):
        for k in range(model.class_count):
            confusion[c, k] = observed[k, c] - workspace.confusion_odds[k, c] * summed_over_annotators[k, c]
        predicted_sum = 0.0
        for j in range(len(ability)):
            predicted_sum += predicted_correct[j, c]
            class_ability[c, j] -= predicted_correct[j, c]
            ability[j] += class_ability[c, j]
            gradient[SKILL] += class_ability[c, j]
            response_bias[c, j] -= predicted_correct[j, c] + workspace.bias_odds[j, c] * summed_over_classes[j, c]
        confusion[c, c] -= predicted_sum


@njit_no_alloc
def compute_log_density(
    parameters: Floats, gradient: Floats, model: LatentClassModel, workspace: LatentClassWorkspace
) -> float:
    """Return the log posterior without the pooled effects' prior, and fill `gradient`."""
    log_density = compute_log_likelihood(parameters, model, workspace)
    gradient[:] = 0.0
    _fill_response_table_vjp(gradient, model, workspace)
    prior_rows = slice(len(model.pair_answer), len(model.pair_answer) + len(workspace.signal))
    logit_gradient = workspace.expected_counts[prior_rows]
    apply_log_softmax_vjp(workspace.table[prior_rows], logit_gradient)
    signal_gradient = workspace.signal
    prevalence_gradient = _split_effects(gradient, model)[0]
    for row in range(len(signal_gradient)):
        for c in range(model.class_count):
            signal_gradient[row, c] = logit_gradient[row, c]
            prevalence_gradient[c] += logit_gradient[row, c]
    split = model.item_prior_start
    log_density += fill_signal_vjp(parameters[split:], model.item_prior, signal_gradient, gradient[split:])
    for n in range(len(model.hyperprior_mean)):
        log_prior, derivative = evaluate_normal(parameters[n], model.hyperprior_mean[n], model.hyperprior_sd[n])
        log_density += log_prior
        gradient[n] += derivative
    return log_density


@njit_no_alloc
def fill_response_probabilities(workspace: LatentClassWorkspace, responses: Floats) -> None:
    """Fill the (annotators, answers, true classes) `responses`, after `compute_log_likelihood`."""
    annotator_count, class_count, _ = responses.shape
    for j in range(annotator_count):
        for k in range(class_count):
            for c in range(class_count):
                responses[j, k, c] = (
                    workspace.confusion_odds[k, c] * workspace.bias_odds[j, k] / workspace.normalizer[j, c]
                )
            responses[j, k, k] = np.exp(workspace.correct_logit[j, k]) / workspace.normalizer[j, k]
