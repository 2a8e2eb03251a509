"""What a notebook can require of a study."""

from collections.abc import Callable, Iterable

from earmark.tagging.settings import MIN_TAGGED_GROUPS
from earmark.utils.validation import require_choice
from earmark.workbook.clips import load_clips
from earmark.workbook.settings import Settings
from earmark.workbook.study import Study

_TAGGED_CLIPS = f"audio or features with tags to learn ({MIN_TAGGED_GROUPS} unrelated clips or more)"


def _has_sound(study: Study) -> bool:
    return study.audio is not None or "features" in study.tables


def _has_kind(study: Study, kind: str) -> bool:
    return any(table.kind == kind for table in study.load_annotations())


def _has_several_questions(study: Study) -> bool:
    return any(table.kind != "class" and len(table.questions) > 1 for table in study.load_annotations())


def _has_tagged_clips(study: Study) -> bool:
    if not _has_sound(study):
        return False
    clips = load_clips(study)
    is_tagged = clips.tags.notna().any(axis=1)
    group_count = is_tagged.sum() if clips.groups is None else clips.groups[is_tagged].nunique()
    return bool(group_count >= MIN_TAGGED_GROUPS)


def _can_tag_clips(study: Study, settings: Settings) -> bool:
    if settings.tagger:
        return bool(settings.new_audio) or _has_sound(study)
    return _has_tagged_clips(study)


def _can_detect_events(study: Study, settings: Settings) -> bool:
    if settings.tagger:
        return bool(settings.new_audio or study.audio)
    learns_from_audio = study.audio is not None and "features" not in study.tables
    return learns_from_audio and (bool(settings.event_labels) or _has_tagged_clips(study))


# Each requirement's description, which follows "the study has no", and its predicate.
REQUIREMENTS: dict[str, tuple[str, Callable[[Study, Settings], bool]]] = {
    "answers": ("answers with annotator ids", lambda study, _: bool(study.answers)),
    "tags": ("yes/no answers with annotator ids", lambda study, _: _has_kind(study, "tag")),
    "ratings": ("ratings on a scale", lambda study, _: _has_kind(study, "rating")),
    "questions": ("table of tags or ratings with several questions", lambda study, _: _has_several_questions(study)),
    "conditions": ("`conditions` to compare", lambda study, _: bool(study.answers) and "conditions" in study.tables),
    "comparisons": ("paired `comparisons`", lambda study, _: bool(study.comparison_tables)),
    "clips": (_TAGGED_CLIPS, lambda study, _: _has_tagged_clips(study)),
    "sound": ("audio or features", lambda study, _: _has_sound(study)),
    "audio": ("audio files", lambda study, _: study.audio is not None),
    "tagger": (f"{_TAGGED_CLIPS}, nor a saved `tagger` and clips for it", _can_tag_clips),
    "event_tagger": ("audio with tags or `event_labels` to learn, nor a saved `tagger` and audio", _can_detect_events),
}


def get_missing_requirement(study: Study, settings: Settings, needs: Iterable[str]) -> str:
    """Return the description of the first of `needs` that the study does not meet, or "" if it meets all."""
    for name in needs:
        require_choice("requirement", name, REQUIREMENTS)
        description, is_met = REQUIREMENTS[name]
        if not is_met(study, settings):
            return description
    return ""
