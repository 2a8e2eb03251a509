"""Local search over a grid of hyperparameters, which needs far fewer fits than an exhaustive search."""

from collections.abc import Callable, Mapping, Sequence

MIN_IMPROVEMENT = 0.002  # relative; a smaller gain in held-out loss is taken as noise


def descend_grid(
    compute_loss: Callable[..., float], grid: Mapping[str, Sequence[float]], start: Mapping[str, float]
) -> dict[str, float]:
    """Return a local minimum of `compute_loss(**point)`, which should be cached.

    Each step moves to the better adjacent value of the first hyperparameter in `grid` that lowers the loss.
    Hyperparameters of `start` that are not in `grid` stay fixed.
    """
    point = dict(start)
    while True:
        for name, values in grid.items():
            index = values.index(point[name])
            neighbors = [point | {name: value} for value in values[max(index - 1, 0) : index + 2]]
            best = min(neighbors, key=lambda neighbor: compute_loss(**neighbor))
            if compute_loss(**best) < (1 - MIN_IMPROVEMENT) * compute_loss(**point):
                point = best
                break
        else:
            return point
