from .annotations.read import read_annotations as read_annotations
from .annotations.table import Annotations as Annotations
from .irt.aggregate import aggregate as aggregate
from .irt.fit import Fit as Fit
from .tagging.tagger import Tagger as Tagger
from .utils.validation import InputError as InputError
