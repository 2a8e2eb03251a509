"""The choices of `aggregate`, in a module of their own so that checking a study imports no numerical code."""

# The reduced models combine: a slope or none, own or shared parameters, free or evenly spaced thresholds.
MODELS = (
    "auto",
    "paper",
    "even",
    "shared",
    "shared-even",
    "no-slope",
    "no-slope-even",
    "no-slope-shared",
    "no-slope-shared-even",
)
SAMPLERS = ("fast", "nuts")
