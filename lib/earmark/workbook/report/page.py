"""Assembling the sections of a report into report.html."""

import base64
import hashlib
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from earmark.workbook.report import annotators, blocks, data, listening_tests, scores, tagging
from earmark.workbook.report.methods import build_methods_section
from earmark.workbook.report.sources import Sources
from earmark.workbook.results import Record
from earmark.workbook.study import Study


def write_report(directory: Path, study: Study, record: Record) -> None:
    """Write report.html from the tables and notebooks in `directory`. A section without its table is left out."""
    sources = Sources(directory, study, record)
    candidates = [
        listening_tests.build_conditions_section(sources),
        listening_tests.build_pairs_section(sources),
        scores.build_scores_section(sources),
        listening_tests.build_correlations_section(sources),
        annotators.build_annotators_section(sources),
        tagging.build_tagger_section(sources),
        tagging.build_predictions_section(sources),
        tagging.build_events_section(sources),
        tagging.build_labeling_section(sources),
        data.build_data_section(sources),
        build_methods_section(sources),
    ]
    sections = [section for section in candidates if section]
    cautions = [*study.notices, *record["notes"], *(caution for section in sections for caution in section.cautions)]
    if study.simulated:
        cautions.insert(0, "This study is simulated. It shows how the methods behave, not how people hear music.")

    environment = Environment(loader=PackageLoader(__package__, ""), autoescape=True, undefined=StrictUndefined)
    environment.filters["format_cell"] = blocks.format_cell
    environment.tests["instance"] = isinstance
    # The page's security policy allows this one script, by its hash, and no request to any server.
    script = Path(__file__).with_name("sort.js").read_text("utf-8")
    page = environment.get_template("page.html.j2").render(
        study=study,
        record=record,
        sections=sections,
        cautions=cautions,
        types=blocks,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    (directory / "report.html").write_text(page, "utf-8", newline="\n")
