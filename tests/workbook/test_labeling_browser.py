"""The labelling widget in a real JupyterLab. Skipped unless Playwright is installed and Chromium is on the PATH."""

import json
import os
import shutil
import subprocess
import sys
import time

import nbformat
import numpy as np
import pytest
from earmark.workbook.batches import read_batch
from scipy.io import wavfile

playwright = pytest.importorskip("playwright.sync_api")
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")

TIMEOUT_SECONDS = 90
MARKUP_TAG = "<b>loud</b>"
CELL = f"""from earmark.workbook.labeling import show_labeling_widget
show_labeling_widget("batch.csv", "audio", ["dog", "rain", "{MARKUP_TAG}"])"""


@pytest.fixture
def notebook_url(tmp_path):
    (tmp_path / "audio").mkdir()
    for seconds in (1, 2, 3):
        samples = 8000 * np.sin(np.arange(8000 * seconds) / seconds)
        wavfile.write(tmp_path / f"audio/clip{seconds}.wav", 8000, samples.astype(np.int16))
    (tmp_path / "batch.csv").write_text("item,tags\nclip1.wav,\nclip2.wav,\nclip3.wav,\n")
    kernelspec = {"name": "python3", "display_name": "Python 3"}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(CELL)], metadata={"kernelspec": kernelspec})
    nbformat.write(notebook, tmp_path / "label.ipynb")
    state_directory = tmp_path / "jupyter"
    environment = dict.fromkeys(["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR"], str(state_directory))
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--expose-app-in-browser"]
    offline_options = [
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options, *offline_options]
    with subprocess.Popen(command, cwd=tmp_path, env=os.environ | environment) as server:
        try:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while not list(state_directory.glob("jpserver-*-open.html")):
                assert server.poll() is None and time.monotonic() < deadline
                time.sleep(0.2)
            info = json.loads(next(state_directory.glob("jpserver-*.json")).read_text())
            yield f"{info['url']}lab/tree/label.ipynb?reset&token={info['token']}"
        finally:
            server.terminate()


def start_labeling(browser, url):
    page = browser.new_page()
    page.set_default_timeout(1000 * TIMEOUT_SECONDS)
    page.goto(url)
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    page.get_by_role("button", name="Start", exact=True).click()
    return page


def wait_until_played(page, seconds):
    page.wait_for_function(
        "seconds => { const audio = document.querySelector('audio');"
        " return audio && Math.abs(audio.duration - seconds) < 0.05 && audio.currentTime > 0; }",
        arg=seconds,
    )


def test_answers_survive_a_closed_tab(notebook_url, tmp_path):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"))
        page = start_labeling(browser, notebook_url)
        wait_until_played(page, 1)
        page.get_by_role("button", name=MARKUP_TAG, exact=True).click()
        page.get_by_placeholder("new tags").fill("bell")
        page.get_by_role("button", name="Save and next").click()
        wait_until_played(page, 2)
        page.close()
        assert read_batch(tmp_path / "batch.csv")["tags"].tolist() == [f"{MARKUP_TAG}; bell", "", ""]

        page = start_labeling(browser, notebook_url)
        wait_until_played(page, 2)
        page.get_by_role("button", name="No tag applies").click()
        wait_until_played(page, 3)
        page.get_by_role("button", name="bell", exact=True).click()
        page.screenshot(path=tmp_path / "widget.png")
        page.get_by_role("button", name="Save and next").click()
        page.get_by_text("Clips without an answer: 0").wait_for()
    assert read_batch(tmp_path / "batch.csv")["tags"].tolist() == [f"{MARKUP_TAG}; bell", "none", "bell"]
