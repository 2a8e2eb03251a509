from .annotators import plot_response_curves as plot_response_curves
from .comparisons import plot_forest as plot_forest
from .comparisons import plot_posterior_predictive as plot_posterior_predictive
from .comparisons import plot_samplers as plot_samplers
from .scores import plot_scores as plot_scores
from .theme import get_color as get_color
