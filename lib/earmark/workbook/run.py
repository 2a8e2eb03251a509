"""`Run`: a notebook's access to its study, its settings, the cache and its output directory."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

import earmark
from earmark.annotations.table import Annotations
from earmark.plotting.export import save_figure
from earmark.tagging.settings import PAPER_DEFAULTS
from earmark.utils import cache
from earmark.utils.progress import send_to_runner
from earmark.utils.tables import write_table
from earmark.utils.validation import InputError
from earmark.workbook.clips import Clips, load_clips
from earmark.workbook.display import show_image, show_markdown, show_notice
from earmark.workbook.requirements import get_missing_requirement
from earmark.workbook.settings import Settings
from earmark.workbook.study import Study
from earmark.workbook.tables import read_table

# These modules load numba or scikit-learn, which take seconds, so each method imports the ones that it needs.
if TYPE_CHECKING:
    from earmark.evaluation.tagging.splits import Split
    from earmark.irt.fit import Fit
    from earmark.tagging.tagger import Tagger
    from earmark.workbook.batches import Batches
    from earmark.workbook.new_clips import NewClips


@dataclass
class Run:
    """What `open_run` returns.

    After an input is refused, a notebook's variables still hold the earlier data. The run is then invalid: whatever
    loads, fits or writes raises InputError, so that later cells cannot produce results from that data.
    """

    study: Study
    settings: Settings
    output_directory: Path = field(metadata={"in_cache_key": False})
    input_error: str = field(default="", repr=False)

    @property
    def name(self) -> str:
        """The study's name."""
        return self.study.name

    @property
    def simulated(self) -> bool:
        """Whether the study's data is simulated."""
        return self.study.simulated

    @property
    def credit(self) -> str:
        """Who made the study's data, and under which licence."""
        return self.study.credit

    @property
    def audio_directory(self) -> Path | None:
        """The directory of the study's audio files, if it has any."""
        return self.study.audio

    def has(self, requirement: str) -> bool:
        """Return whether the study meets `requirement`, such as "ratings" or "audio"."""
        with self._guard_input():
            return not get_missing_requirement(self.study, self.settings, [requirement])

    def load_annotations(self, *, with_sound: bool = False) -> list[Annotations]:
        """Return the study's tables of answers. `with_sound` omits those whose items have no audio or features."""
        with self._guard_input():
            return self.study.load_annotations(with_sound=with_sound)

    def load_comparisons(self) -> list[Any]:
        """Return the study's tables of paired comparisons."""
        with self._guard_input():
            return self.study.load_comparisons()

    def load_table(self, key: str) -> Any:
        """Return the study's table `key`, or None if it has none.

        "truth" and "known" are DataFrames of item, question and answer; "truth" is for evaluation only, and has theta
        in simulations. "pool_by" and "conditions" are Series indexed by item.
        """
        with self._guard_input():
            return self.study.load_table(key)

    def load_clips(self) -> Clips:
        """Return the study's audio or features, aligned with their tags, groups and folds."""
        with self._guard_input():
            return load_clips(self.study)

    def load_new_clips(self) -> "NewClips":
        """Return the clips to tag: those in `new_audio`, or else clips that the tagger is not trained on."""
        from earmark.workbook.new_clips import load_new_clips

        with self._guard_input():
            return load_new_clips(self.study, self.settings, self.output_directory)

    def load_batches(self) -> "Batches":
        """Return the study's batches of clips for a person to label."""
        from earmark.workbook.batches import load_batches

        with self._guard_input():
            return load_batches(self.study, self.output_directory)

    def cached[**P, R](self, function: Callable[P, R]) -> Callable[P, R]:
        """Memoize `function` on disk. The key covers its source, its arguments and the variables that it reads."""
        self._require_valid()
        return cache.cached(function)

    def aggregate(self, annotations: Any, **options: Any) -> "Fit":
        """Call `earmark.aggregate` through the cache, with `options` overriding the run's settings.

        Warnings are not raised; they remain in the fit's `notes`.
        """
        from earmark.irt.aggregate import FitWarning

        settings = {name: getattr(self.settings, name) for name in ("model", "sampler", "seed", "draws")}
        settings["interval_probability"] = self.settings.interval_probability
        # Omitting None gives equivalent calls one cache key.
        options = {name: value for name, value in sorted((settings | options).items()) if value is not None}
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            fit: Fit = self.cached(earmark.aggregate)(annotations, **options)
        return fit

    def fit_study(self, annotations: Annotations, **options: Any) -> "Fit":
        """Fit as for scores.csv: with the study's `joint`, and those of its known answers and groups that apply.

        The notes of a fit to one of the study's whole tables, without `options`, also reach the report.
        """
        known = self.load_table("known")
        if known is not None:
            known = known[known["question"].isin(annotations.questions)]
        pool_by = self.load_table("pool_by")
        tables = self.load_annotations()
        if pool_by is not None and len(tables) > 1 and not annotations.table["item"].isin(pool_by.index).any():
            pool_by = None  # it describes the items of another table
        study_options = {"known": None if known is None or known.empty else known, "pool_by": pool_by}
        if self.settings.joint and annotations.kind != "class" and len(annotations.questions) > 1:
            study_options["joint"] = True
        fit = self.aggregate(annotations, **study_options | options)
        if not options and any(annotations.table.equals(table.table) for table in tables):
            for note in fit.notes:
                send_to_runner(note=note)
        return fit

    def make_splits(self, max_clips: int | None = None) -> list["Split"]:
        """Split the study's clips for testing taggers, with at most `most_clips` or `max_clips` training clips."""
        from earmark.evaluation.tagging.splits import attach_index, make_splits

        clips = self.load_clips()
        limit = min(self.settings.most_clips, max_clips or self.settings.most_clips)
        if len(clips.items) > limit:
            remedy = " Raise `most_clips` to use more." if limit == self.settings.most_clips else ""
            show_markdown(
                f"The study has {len(clips.items):,} clips. To bound the time, each split trains on at most {limit:,} "
                f"random ones, and all splits together test on no more.{remedy}"
            )
        return make_splits(
            attach_index(clips.source, clips.items),
            clips.tags,
            groups=clips.groups,
            folds=clips.folds,
            split_count=self.settings.splits,
            seed=self.settings.seed,
            max_clips=limit,
        )

    def make_tagger(self) -> "Tagger":
        """Return an unfitted Tagger with those of the run's settings that its recipe reads."""
        names = ["recipe", "seed", *(PAPER_DEFAULTS if self.settings.recipe == "paper" else [])]
        options = {name: getattr(self.settings, name) for name in names}
        if encoder := self.settings.encoder:
            # As a Path, a model directory's files are part of every cache key that holds the tagger.
            options["encoder"] = Path(encoder) if Path(encoder).is_dir() else encoder
        return earmark.Tagger(**options)

    def fit_tagger(self, clips: Any, tags: pd.DataFrame, groups: Any = None) -> "Tagger":
        """Fit `make_tagger()` through the cache. A list or array of `clips` is in the row order of `tags`."""
        from earmark.evaluation.tagging.splits import attach_index

        if isinstance(clips, list | np.ndarray):
            clips = attach_index(clips, tags.index)
        return self.cached(self.make_tagger().fit)(clips, tags, groups=groups)

    def get_output_path(self, name: str) -> Path:
        """Return the path of `name` in the output directory, whose parent then exists."""
        self._require_valid()
        path = self.output_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        """Write `table` to <name>.csv in the output directory. A named index is written as columns."""
        write_table(self.get_output_path(f"{name}.csv"), table)

    def read_table(self, name: str) -> pd.DataFrame:
        """Read <name>.csv from the output directory."""
        path = self.get_output_path(f"{name}.csv")
        if not path.is_file():
            raise InputError(f"{path} does not exist. First run the notebook that writes it (see docs/parameters.md).")
        return read_table(path)

    def save_figure(self, name: str, figure_or_axes: Any) -> None:
        """Save a figure, or the figure of some axes, as figures/<name>.png and .svg, and show it."""
        artist = figure_or_axes.flat[0] if isinstance(figure_or_axes, np.ndarray) else figure_or_axes
        path = self.get_output_path(f"figures/{name}.png")
        save_figure(artist.figure, path)
        show_image(path)

    def add_note(self, text: str) -> None:
        """Show a reason to distrust the results. `earmark run` repeats it in the terminal, run.json and the report."""
        show_notice(text)
        send_to_runner(note=text)

    def show_fit_notes(self, *fits: "Fit") -> None:
        """Show how many of the fits' questions converged, and the fits' notes."""
        convergence = pd.concat([fit.convergence for fit in fits])
        notes = dict.fromkeys(note for fit in fits for note in fit.notes)
        show_markdown(
            f"Fits that converged: {convergence['converged'].sum()} of {len(convergence)}. The highest R-hat is "
            f"{convergence['r_hat'].max():.4f} and the lowest effective sample size {convergence['ess'].min():,.0f}."
        )
        for note in notes:
            show_notice(note)

    def show_versions(self) -> None:
        """Show the versions of Earmark and of the libraries that affect its results."""
        versions = ", ".join(f"{name} {version}" for name, version in cache.get_library_versions().items())
        show_markdown(f"Made with {versions}.")

    def _require_valid(self) -> None:
        if self.input_error:
            raise InputError(
                f"An earlier cell's input was refused: {self.input_error}\n"
                "Fix it, then run the notebook again from the cell that calls open_run."
            )

    @contextmanager
    def _guard_input(self) -> Iterator[None]:
        """Invalidate the run if the block refuses an input."""
        self._require_valid()
        try:
            yield
        except InputError as error:
            self.input_error = str(error)
            raise
