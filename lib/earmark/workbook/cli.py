"""The `earmark` command."""

import argparse
import io
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from earmark.utils.validation import InputError

EXIT_FAILURE = 1
EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130
_RESULTS_UNCHANGED = "Earlier results are unchanged."


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command with the arguments `argv`, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a redirected Windows stream cannot encode every name
    arguments = _build_parser().parse_args(argv)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        status: int = arguments.command(arguments)
    except InputError as error:
        return _report_error(str(error), EXIT_INVALID_INPUT)
    except OSError as error:
        return _report_error(f"{error}. {_RESULTS_UNCHANGED}", EXIT_FAILURE)
    except KeyboardInterrupt:
        return _report_error(f"Interrupted. {_RESULTS_UNCHANGED} A rerun reuses the finished work.", EXIT_INTERRUPTED)
    return status


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="earmark", description="Combine people's labels of music, and tag audio.")
    parser.add_argument("--version", action="version", version=version("earmark"))
    commands = parser.add_subparsers(required=True, metavar="{run,init,compile}")
    run = commands.add_parser("run", help="run a study's notebooks and write its report")
    run.set_defaults(command=_run_study)
    run.add_argument("study", nargs="?", default="demo", help="a built-in name or a YAML file (default: demo)")
    run.add_argument("-p", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"), help="set a parameter")
    run.add_argument("--results-only", action="store_true", help="leave out the teaching notebooks and cells")
    run.add_argument("--only", default="", metavar="02,04", help="run only these notebooks")
    run.add_argument("--out", type=Path, metavar="DIR", help="the output directory (default: outputs/<study>)")
    run.add_argument("--notebooks", type=Path, metavar="DIR", help="run your own copy of the notebooks")
    run.add_argument("--force", action="store_true", help="run even if the results are up to date")
    init = commands.add_parser("init", help="copy the notebooks and a commented study into a directory")
    init.set_defaults(command=_init_project)
    init.add_argument("directory", type=Path)
    compile_command = commands.add_parser("compile", help="compile the samplers now instead of in the first fit")
    compile_command.set_defaults(command=_compile_kernels)
    return parser


def _run_study(arguments: argparse.Namespace) -> int:
    from earmark.workbook.settings import Settings

    changes = dict(arguments.p)
    Settings().apply_changes(changes)  # refuses an invalid parameter before the slow imports below

    from earmark.utils.paths import get_project_directory
    from earmark.workbook.execution import NotebookError
    from earmark.workbook.runner import RunOptions, run_study
    from earmark.workbook.study import load_study
    from earmark.workbook.sweep import run_sweep

    study = load_study(arguments.study)
    settings = study.settings.apply_changes(changes)
    output_directory = (arguments.out or get_project_directory() / "outputs" / study.name).expanduser().resolve()
    options = RunOptions(
        only=[number.strip().partition("_")[0].zfill(2) for number in arguments.only.split(",") if number.strip()],
        notebook_directory=arguments.notebooks and arguments.notebooks.expanduser().resolve(),
        results_only=arguments.results_only,
        force=arguments.force,
    )
    try:
        if sweep := {name: values for name, values in study.sweep.items() if name not in changes}:
            run_sweep(study, settings, sweep, output_directory, options)
        else:
            run_study(study, settings, output_directory, options)
    except NotebookError as error:
        return _report_error(f"{error}\n{_RESULTS_UNCHANGED}", EXIT_FAILURE)
    return 0


def _init_project(arguments: argparse.Namespace) -> int:
    from earmark.workbook.starter import format_next_steps, write_starter

    directory = arguments.directory.expanduser()
    for path in write_starter(directory):
        print(f"Kept your {path}")
    print(format_next_steps(directory, is_windows=sys.platform == "win32"))
    return 0


def _compile_kernels(_: argparse.Namespace) -> int:
    from earmark.workbook.precompile import compile_kernels

    compile_kernels()
    return 0


def _report_error(message: str, status: int) -> int:
    print(f"earmark: {message}", file=sys.stderr)
    return status
