"""Opens the report from disk in a real browser."""

import os
import shutil

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tapemill.commands.forget import forget
from tapemill.configs.errors import UsageError
from tapemill.store.report import write_report
from tests.support import run_directly, table, tapemill

AWKWARD = "<img src=x onerror=alert(1)> #1 50%?.wav"


@pytest.fixture(scope="module")
def out(clips, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    for name in ("archive", "cache"):
        shutil.copytree(clips / name, folder / name)
    (folder / "archive/0.wav").rename(folder / "archive" / AWKWARD)
    (folder / "archive/1.wav").rename(folder / "archive" / os.fsdecode(b"caf\xe9.wav"))
    (folder / "archive/empty.wav").touch()
    soundfile.write(folder / "archive/odd.aiff", np.zeros(16000), 16000)
    (folder / "2.rttm").write_text(
        "SPEAKER 2 1 0 1 <NA> <NA> Ann <NA> <NA>\nSPEAKER 2 1 1 2 <NA> <NA> <i>Bo <NA> <NA>\n"
        "SPEAKER 2 1 3 1 <NA> <NA> Ann <NA> <NA>\n"
    )
    rules = {"morning": "</span><b>morning</b>"}
    run_directly(folder / "archive", folder, replace=rules, speakers_from=folder)
    result = tapemill("report", folder / "out")
    assert (result.returncode, "report/index.html" in result.stdout) == (0, True)
    return folder / "out"


@pytest.fixture
def page(browser, out):
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on(
        "request", lambda asked: asked.url.startswith(("file:", "data:")) or faults.append(asked)
    )
    page.goto((out / "report/index.html").as_uri())
    yield page
    page.close()
    assert faults == []


def test_what_failed_comes_first_and_the_list_can_be_filtered(page):
    links = page.locator("#rows a")
    expect(links).to_have_count(8)
    expect(page.locator("#rows tr").first).to_contain_text("The file is empty")
    page.fill("#search", "ONERROR")
    expect(links).to_have_text([AWKWARD])
    page.fill("#search", "english")
    expect(links).to_have_count(6)
    page.fill("#search", "")
    page.check("[value=failed]")
    expect(links).to_have_text(["empty.wav"])


def test_a_click_on_a_word_seeks_and_the_text_follows_the_audio(page, out):
    words = [word for word in table(out, "words") if word["path"] == AWKWARD]
    page.get_by_text(AWKWARD).click()
    expect(page.locator("[data-end]")).to_have_text([word["word"] for word in words])
    assert page.locator("img, #text b").count() == 0
    page.wait_for_function("document.querySelector('audio')?.readyState >= 1")
    page.locator("[data-end]").nth(3).click()
    expect(page.locator(".now")).to_have_text(words[3]["word"])
    time = page.evaluate("document.querySelector('audio').currentTime")
    assert time == pytest.approx(words[3]["start_time"], abs=0.002)
    page.evaluate("document.querySelector('audio').play()")
    page.wait_for_function("document.querySelector('.now')?.dataset.start > " + str(time + 0.3))
    expect(page.locator("#unplayable")).to_be_hidden()


def test_a_name_that_is_not_utf8_plays(page):
    page.get_by_text("caf\\xe9.wav").click()
    page.wait_for_function("document.querySelector('audio')?.readyState >= 1")


def test_the_list_fits_a_phone(page):
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    assert page.locator("#rows td").first.bounding_box()["width"] > 250


def test_a_page_says_when_the_browser_cannot_play_its_source(page):
    page.get_by_text("odd.aiff").click()
    expect(page.locator("#unplayable")).to_be_visible()


def test_pages_are_written_when_their_recording_changes_and_go_when_it_is_forgotten(done):
    run_directly(done / "archive", done)
    assert [write_report(done / "out") for _ in range(2)] == [6, 0]
    assert write_report(shutil.copytree(done / "out", done / "moved/out")) == 0
    before = {page: page.stat().st_ino for page in done.glob("out/report/recordings/*/*")}
    run_directly(done / "archive/1.wav", done, "export")
    assert sum(page.stat().st_ino != inode for page, inode in before.items()) == 1
    assert write_report(done / "out") == 0
    forget(done / "out", ["2.wav"])
    assert not any("2.wav" in f.read_text() for f in (done / "out/report").rglob("*.*"))


def test_somebody_elses_folder_is_left_alone(done):
    (done / "out/report").mkdir()
    (done / "out/report/index.html").write_text("mine")
    with pytest.raises(UsageError, match="not written by tapemill"):
        write_report(done / "out")


def test_each_speaker_has_a_lane_of_their_turns(page):
    page.get_by_role("link", name="2.wav").click()
    lanes = page.locator(".lane.speaker")
    expect(lanes).to_have_text(["Ann", "<i>Bo"])
    expect(lanes.first.locator("i")).to_have_count(2)
    lane, turn = lanes.last.bounding_box(), lanes.last.locator("i").bounding_box()
    assert (turn["x"] - lane["x"]) / lane["width"] == pytest.approx(0.25, abs=0.01)
    assert turn["width"] / lane["width"] == pytest.approx(0.5, abs=0.01)
    expect(page.locator("#text b").first).to_have_text("<i>Bo")
