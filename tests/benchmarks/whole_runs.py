"""The time of whole runs, from an empty result cache and with the samplers compiled.

Usage: python tests/benchmarks/whole_runs.py [--results-only] STUDY... A name such as genre*10 enlarges the study;
genre*10:01,04 also chooses notebooks. Each run is followed by an unchanged rerun. With --results-only, the study's
item fits and saved tagger are also timed as plain calls in a new process, imports included.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import yaml
from earmark.irt.fitting import fit_briefly
from earmark.irt.posterior_draws import sample_categorical
from earmark.utils.paths import get_cache_directory
from earmark.workbook.clips import load_clips
from earmark.workbook.study import load_study

FIT_SCRIPT = """import sys
from earmark.workbook import open_run
run = open_run(sys.argv[1])
for annotations in run.load_annotations():
    run.fit_study(annotations)
if run.has("clips"):
    clips = run.load_clips()
    run.fit_tagger(clips.source, clips.tags, clips.groups)
"""


def simulate_answers(annotations, factor, rng):
    """Yield tables in which the fitted annotators answer about each item anew, given a state from its posterior.

    Exact copies would count the same evidence several times, which drives slopes to values that no panel has.
    """
    fits = fit_briefly(annotations).questions
    levels = np.array(annotations.discretize().levels, object)
    for question in annotations.questions:
        data = fits[question].data
        posterior, _, responses = next(fits[question].iterate_conditionals(1))
        columns = {"annotator": data.annotators[data.annotator_idx], "question": question}
        for copy in range(factor):
            state_idx = sample_categorical(posterior, np.arange(len(data.items)), rng)[data.item_idx]
            level_idx = sample_categorical(responses[data.annotator_idx, :, state_idx], np.arange(len(state_idx)), rng)
            yield pd.DataFrame({"item": f"{copy}-" + data.items[data.item_idx], **columns, "answer": levels[level_idx]})


def enlarge_study(study, factor, directory):
    """Write a study with `factor` copies of every item. Each annotator becomes three, who share the work at random."""
    rng = np.random.default_rng(0)
    entries = {"annotations": [], "simulated": "yes"}
    for index, (options, annotations) in enumerate(zip(study.answers, study.load_annotations(), strict=True)):
        table = pd.concat(simulate_answers(annotations, factor, rng))
        assignment_idx = table.groupby(["item", "annotator"])["item"].ngroup().to_numpy()
        table["annotator"] += rng.choice(["-a", "-b", "-c"], len(table))[assignment_idx]
        table.to_csv(directory / f"answers{index}.csv", index=False)
        entry = {"file": f"answers{index}.csv", "question": "question", "value": "answer", "repeats": "keep"}
        entry["sound"] = options.get("sound", True)
        if annotations.kind != "tag":
            entry["scale"] = "classes" if annotations.kind == "class" else list(annotations.discretize().levels)
        entries["annotations"].append(entry)
    for key in study.tables:
        table = study.load_table(key)
        entries[key] = {"file": f"{key}.csv"} | ({"column": key} if table.ndim == 1 else {})
        if key not in {"truth", "known"}:
            table = (table.rename(key) if table.ndim == 1 else table).rename_axis("item").reset_index()
        table = pd.concat([table.assign(item=f"{copy}-" + table["item"]) for copy in range(factor)])
        if key == "features":
            values = table.iloc[:, 1:].to_numpy(float)
            table[table.columns[1:]] = values + 0.1 * values.std(axis=0) * rng.normal(size=values.shape)
        if key == "groups":
            table[key] = np.arange(factor).repeat(len(table) // factor).astype(str) + "-" + table[key]
        table.to_csv(directory / f"{key}.csv", index=False)
    if study.audio:
        clips = load_clips(study)
        entries["audio"] = "audio"
        for copy in range(factor):
            for item, path in zip(clips.items, clips.paths, strict=True):
                link = directory / "audio" / f"{copy}-{item.removesuffix(path.suffix)}{path.suffix}"
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(path)
    (directory / "large.yml").write_text(yaml.safe_dump({key: value for key, value in entries.items() if value}))
    return directory / "large.yml"


def time_python(arguments, cache_directory):
    """Return the wall time of a Python process that uses `cache_directory` for all but compiled code."""
    environment = {"NUMBA_CACHE_DIR": str(get_cache_directory() / "compiled"), **os.environ}
    environment["EARMARK_CACHE"] = str(cache_directory)
    start_time = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, stdout=sys.stderr)
    return time.perf_counter() - start_time


def time_run(request, directory, results_only):
    sized_name, _, only = request.partition(":")
    name, _, factor = sized_name.partition("*")
    study = enlarge_study(load_study(name), int(factor), directory) if factor else name
    arguments = ["-m", "earmark", "run", study, "--out", directory / "out", "--only", only]
    if results_only:
        arguments.append("--results-only")
    time_python(["-m", "earmark", "compile"], directory / "cache")
    seconds = time_python(arguments, directory / "cache")
    summary = f"{request}: {seconds:.0f} s; rerun {time_python(arguments, directory / 'cache'):.1f} s"
    if results_only:
        summary += f"; fits alone {time_python(['-c', FIT_SCRIPT, study], directory / 'fit-cache'):.0f} s"
    notebooks = json.loads((directory / "out" / "run.json").read_text("utf-8"))["notebooks"]
    details = ", ".join(f"{stem[:2]} {notebooks[stem]['seconds']:.0f}" for stem in sorted(notebooks))
    print(f"{summary}; by notebook: {details}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", nargs="+", metavar="STUDY")
    parser.add_argument("--results-only", action="store_true")
    options = parser.parse_args()
    for request in options.requests:
        with tempfile.TemporaryDirectory() as directory:
            time_run(request, Path(directory), options.results_only)
