"""A JupyterLab widget that plays each clip of a batch, takes its tags and saves after every answer."""

import io
import re
from collections.abc import Iterable
from pathlib import Path

import ipywidgets
import numpy as np
from IPython.display import display
from scipy.io import wavfile

from earmark.audio.decode import read_audio
from earmark.audio.matching import match_audio
from earmark.utils.validation import InputError
from earmark.workbook.batches import parse_tags, read_batch, save_answer

SAMPLE_RATE = 44_100
MAX_SECONDS = 120  # about 10 MB of WAV for the browser
NAVIGATION = ("Back", "Skip", "No tag applies", "Save and next")


def show_labeling_widget(batch: str | Path, audio_directory: str | Path, tags: Iterable[object] = ()) -> None:
    """Show a form for labelling a batch. It resumes at the first clip without an answer.

    Args:
        batch: A CSV file with the columns `item` and `tags`. It is rewritten after every answer.
        audio_directory: Holds the files that `item` names.
        tags: Offered as buttons, along with those already in the batch. Others can be typed.
    """
    display(LabelingForm(Path(batch).expanduser(), Path(audio_directory).expanduser(), map(str, tags)).container)


class LabelingForm:
    """The widget's controls and its position in the batch. The answers live only in the file."""

    def __init__(self, batch: Path, audio_directory: Path, tags: Iterable[str]) -> None:
        self.batch = batch
        self.items = [item for item in read_batch(batch)["item"] if item]
        self.paths = match_audio(self.items, audio_directory)
        self.position = 0
        self.status = ipywidgets.Label(f"Clips to label in {batch.name}: {len(self._find_unanswered())}.")
        self.error = ipywidgets.Label(style={"text_color": "#D55E00"})
        self.player = ipywidgets.Audio(format="wav", autoplay=True, loop=False)
        self.tag_buttons: dict[str, ipywidgets.ToggleButton] = {}
        self.tag_box = ipywidgets.HBox(layout={"flex_flow": "row wrap", "max_height": "16em", "overflow": "auto"})
        self.new_tags = ipywidgets.Text(placeholder="new tags, separated by commas")
        self._add_tag_buttons(tags)

        self.buttons = {name: ipywidgets.Button(description=name) for name in ("Start", *NAVIGATION)}
        self.buttons["Save and next"].button_style = "primary"
        self.buttons["Start"].on_click(lambda _: self._show_clip(min(self._find_unanswered(), default=len(self.items))))
        self.buttons["Back"].on_click(lambda _: self._show_clip(max(self.position - 1, 0)))
        self.buttons["Skip"].on_click(lambda _: self._show_clip(self.position + 1))
        self.buttons["Save and next"].on_click(lambda _: self._save_chosen_tags())
        self.buttons["No tag applies"].on_click(lambda _: self._save_and_advance([]))
        # Audio loads only after a click: browsers block autoplay before one, and a headless run should store none.
        self.container = ipywidgets.VBox([self.status, self.buttons["Start"]])

    def _read_answers(self) -> dict[str, str]:
        table = read_batch(self.batch)
        return dict(zip(table["item"], table["tags"], strict=True))

    def _find_unanswered(self) -> list[int]:
        answers = self._read_answers()
        return [position for position, item in enumerate(self.items) if answers.get(item) == ""]

    def _add_tag_buttons(self, tags: Iterable[str]) -> None:
        for tag in tags:
            if tag not in self.tag_buttons:
                self.tag_buttons[tag] = ipywidgets.ToggleButton(description=tag, layout={"width": "auto"})
        self.tag_box.children = list(self.tag_buttons.values())

    def _show_clip(self, position: int) -> None:
        self.position = min(position, len(self.items))
        self.error.value = ""
        if self.position == len(self.items):
            self.status.value = (
                f"End of {self.batch.name}. Clips without an answer: {len(self._find_unanswered())}. "
                "Run the notebook again to learn from the answers."
            )
            self.container.children = [self.status, self.buttons["Back"]]
            return
        item = self.items[self.position]
        answers = self._read_answers()
        self._add_tag_buttons(tag for text in answers.values() for tag in parse_tags(text))
        for tag, button in self.tag_buttons.items():
            button.value = tag in parse_tags(answers.get(item, ""))
        self.new_tags.value = ""
        self.status.value = f"Clip {self.position + 1} of {len(self.items)}: {item}"
        self._load_audio(self.paths[self.position])
        navigation = ipywidgets.HBox([self.buttons[name] for name in NAVIGATION])
        self.container.children = [self.status, self.player, self.tag_box, self.new_tags, navigation, self.error]

    def _load_audio(self, path: Path) -> None:
        try:
            samples = read_audio(path, SAMPLE_RATE, seconds=MAX_SECONDS)
        except InputError as error:
            samples = np.zeros(1)  # so that the previous clip is not labelled in its place
            self.error.value = str(error)
        if len(samples) >= MAX_SECONDS * SAMPLE_RATE:
            self.status.value += f" (only the first {MAX_SECONDS} s are played)"
        buffer = io.BytesIO()
        wavfile.write(buffer, SAMPLE_RATE, (np.clip(samples, -1, 1) * np.iinfo(np.int16).max).astype(np.int16))
        self.player.value = buffer.getvalue()

    def _save_chosen_tags(self) -> None:
        chosen = [tag for tag, button in self.tag_buttons.items() if button.value]
        typed = [tag.strip() for tag in re.split("[,;、]", self.new_tags.value) if tag.strip()]
        if chosen or typed:
            self._save_and_advance(list(dict.fromkeys(chosen + typed)))
        else:  # otherwise a double click would record the next clip as having no tag
            self.error.value = 'Choose or type a tag, or press "No tag applies".'

    def _save_and_advance(self, tags: list[str]) -> None:
        if self.position == len(self.items):  # a click that was sent before the end of the batch was shown
            return
        try:
            save_answer(self.batch, self.items[self.position], tags)
        except (InputError, OSError) as error:  # a callback's exception would only reach JupyterLab's log
            self.error.value = f"Not saved. If the file is open in another program, close it. {error}"
            return
        self._show_clip(self.position + 1)
