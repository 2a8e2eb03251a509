"""The seconds that each public call takes on a study. Nothing is cached, and the samplers are compiled first.

Usage: python tests/benchmarks/public_calls.py STUDY... A name such as genre*10 enlarges the study.
`aggregate` and `posterior` take the first question. The tagger learns from all clips, then tags a tenth of them.
"""

import sys
import tempfile
import time
import warnings
from pathlib import Path

import earmark as em
from earmark.evaluation.tagging.splits import attach_index
from earmark.workbook.clips import load_clips
from earmark.workbook.requirements import get_missing_requirement
from earmark.workbook.study import load_study
from whole_runs import enlarge_study


def time_calls(study, directory):
    seconds = {}

    def time_call(name, function, *arguments, **options):
        start_time = time.perf_counter()
        result = function(*arguments, **options)
        seconds[name] = time.perf_counter() - start_time
        return result

    if study.answers:
        options = {name: value for name, value in study.answers[0].items() if name not in {"file", "sound"}}
        table = time_call("read_annotations", em.read_annotations, study.answers[0]["file"], **options)
        question = table.questions[0]
        annotations = table.only(question)
        em.aggregate(annotations.where(annotations.table.index < 30), most_draws=10).posterior(question)
        fit = time_call("aggregate", em.aggregate, annotations)
        time_call("posterior", fit.posterior, question)
    if not get_missing_requirement(study, study.settings, ["clips"]):
        clips = load_clips(study)
        source = attach_index(clips.source, clips.items)
        tagger = time_call("fit", em.Tagger(cache=False).fit, source, clips.tags, clips.groups)
        time_call("predict_proba", tagger.predict_proba, source[::10])
        time_call("search", tagger.search, clips.tags.columns[0], source[::10])
        time_call("save", tagger.save, directory / "tagger.npz")
        time_call("load", em.Tagger.load, directory / "tagger.npz")
    return seconds


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)
    for request in sys.argv[1:]:
        name, _, factor = request.partition("*")
        with tempfile.TemporaryDirectory() as directory:
            study = load_study(enlarge_study(load_study(name), int(factor), Path(directory)) if factor else name)
            seconds = time_calls(study, Path(directory))
        print(f"{request}: " + ", ".join(f"{call} {value:.2f}" for call, value in seconds.items()), flush=True)
