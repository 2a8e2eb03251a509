from .baselines import evaluate_baseline as evaluate_baseline
from .events import compute_event_metrics as compute_event_metrics
from .methods import evaluate_paper_method as evaluate_paper_method
from .methods import evaluate_tagger as evaluate_tagger
from .predictions import compare_methods as compare_methods
from .queries import choose_example_query as choose_example_query
from .splits import Split as Split
from .splits import make_splits as make_splits
