"""Checks a large archive and a long recording in a real browser, as a person would."""

import functools
import re
import threading
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect

from tapemill.store.report import write_report
from tapemill.store.report.flags import MEANINGS
from tapemill.store.report.recording import page_name
from tapemill.store.tables.folder import OutputFolder
from tapemill.store.tables.rows import RegionRow
from tests.support import folder_of, transcript

IS_IN_VIEW = """node => {
  const { top, bottom } = node.getBoundingClientRect();
  return top >= document.querySelector('.player').getBoundingClientRect().bottom
    && bottom <= innerHeight;
}"""


@pytest.fixture(scope="module")
def out(clips, tmp_path_factory):
    """One real transcript's rows, laid out as an hour with flaws, and as 450 other recordings."""
    folder = tmp_path_factory.mktemp("checking")
    with OutputFolder(clips / "out") as real:
        one = real.transcripts(["0.wav"])["0.wav"]
    soundfile.write(folder / "hour.wav", np.zeros(3600 * 4000, np.int16), 4000, "PCM_U8")
    soundfile.write(folder / "odd.aiff", np.zeros(16000), 16000)

    def bare(path, **columns):
        columns = {"flags": (), "confidence": 0.9, "source": str(folder / path)} | columns
        row = replace(one.recording, path=path, **columns)
        return replace(one, recording=row, segments=(), words=(), regions=())

    def at(row, start, **columns):
        return replace(row, path="hour.wav", start_time=start, end_time=start + 1, **columns)

    starts = [start for start in range(0, 3600, 6) if not 1800 < start < 2400]
    flags = {100: ("low_confidence",)}
    hour = replace(
        bare("hour.wav", duration=3600.0, flags=("low_confidence", "missed")),
        segments=[
            at(one.segments[0], start, segment=n, text=f"w{start}", flags=flags.get(n, ()))
            for n, start in enumerate(starts)
        ],
        words=[
            at(one.words[0], start, segment=n, word=f"w{start}") for n, start in enumerate(starts)
        ],
        regions=[at(one.regions[0], 3003, kind="missed")],
    )
    many = [
        bare(f"calls/{n:03}.wav", metadata={"agent": "<b>Ann" if n % 3 else "Bo"})
        for n in range(450)
    ]
    others = [bare("cut.wav", flags=("truncated",)), bare("odd.aiff", flags=("corrected",))]
    with OutputFolder(folder / "out") as output:
        output.commit([hour, *many, *others, bare("far.wav", source="s3://bucket/far.wav")])
    write_report(folder / "out")
    return folder / "out"


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 1000, "height": 700}), []
    page.on("pageerror", faults.append)
    yield page
    page.close()
    assert faults == []


@pytest.fixture
def hour(page, out):
    page.goto((out / "report" / page_name("hour.wav")).as_uri())
    page.wait_for_function("document.querySelector('audio')?.readyState >= 1")
    return page


def time_of(page):
    return page.evaluate("document.querySelector('audio').currentTime")


def wait_until_in_view(page, selector):
    page.wait_for_function(IS_IN_VIEW, arg=page.locator(selector).element_handle(), timeout=3000)


@pytest.mark.parametrize("by_link", [True, False])
def test_going_back_keeps_the_filters_the_rows_and_the_place(page, out, by_link):
    page.goto((out / "report/index.html").as_uri())
    page.fill("#search", "calls")
    page.select_option("select", "<b>Ann")
    page.check("[value=ok]")
    page.click("#more")
    link = page.get_by_role("link", name="calls/400.wav")
    link.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    link.click()
    expect(page.locator("h1")).to_have_text("calls/400.wav")
    page.click("#back") if by_link else page.go_back()
    expect(page.locator("#shown")).to_have_text("Showing 300 of 300.")
    expect(page.locator("#search")).to_have_value("calls")
    expect(page.locator("[value=ok]")).to_be_checked()
    expect(link).to_be_focused()
    expect(page.locator("#rows tr").first).to_contain_text("agent: <b>Ann")
    assert page.evaluate("scrollY") == place > 5000


def test_the_chart_and_the_list_agree_and_a_truncated_recording_is_to_check(page, out):
    page.goto((out / "report/index.html").as_uri())
    expect(page.locator("#rows tr").first.locator(".tag")).to_have_text(["truncated"])
    expect(page.locator(".figures dd")).to_have_text(["1.5 h", "90%", "2", "1"])
    page.check("[value=ok]")
    expect(page.locator("#shown")).to_have_text("Showing 200 of 452.")
    expect(page.locator(".bars tr", has_text=re.compile(r"^\s*ok"))).to_contain_text("452")
    page.check("[value=corrected]")
    expect(page.locator("#rows a")).to_have_text(["odd.aiff"])
    page.goto((out / "report" / page_name("cut.wav")).as_uri())
    expect(page.locator(".facts .tag")).to_have_text(["truncated"])
    page.click("summary")
    expect(page.get_by_text(MEANINGS["truncated"]).first).to_be_visible()


def test_the_next_thing_to_check_is_the_doubtful_line_and_then_the_missed_stretch(hour):
    hour.click("#next")
    expect(hour.locator(".check:has(:focus)")).to_contain_text(["w600"])
    hour.keyboard.press("n")
    expect(hour.locator(":focus")).to_contain_text("0:50:03 to 0:50:04 · missed")
    wait_until_in_view(hour, ":focus")
    assert time_of(hour) == 3003
    hour.keyboard.press("n")
    assert time_of(hour) == 600
    hour.click(".gap button")
    assert time_of(hour) == 3003


def test_a_click_on_a_lane_moves_the_text_where_there_are_no_words(hour):
    lane = hour.locator(".lane").first
    lane.click(position={"x": lane.bounding_box()["width"] * 2350 / 3600, "y": 5})
    wait_until_in_view(hour, "text=w2400")
    assert hour.locator(".lane .missed").bounding_box()["width"] >= 6
    hour.click(".lane .missed")
    wait_until_in_view(hour, ".gap button")


def test_the_keyboard_plays_and_steps_and_its_focus_is_never_under_the_player(hour):
    hour.keyboard.press("p")
    for key, word in ("ArrowRight", "w3006"), ("ArrowRight", "w3012"), ("ArrowLeft", "w3006"):
        hour.keyboard.press(key)
        expect(hour.locator(":focus")).to_have_text(word)
    for paused in False, True:
        hour.keyboard.press("Space")
        assert hour.evaluate("document.querySelector('audio').paused") == paused
    for key in ["Shift+Tab"] * 15 + ["ArrowLeft"] * 25:
        hour.keyboard.press(key)
        wait_until_in_view(hour, ":focus")


@pytest.mark.parametrize(
    ("served", "path", "reason"),
    [
        (None, "odd.aiff", "does not know its format"),
        (None, "cut.wav", "The file is not there"),
        (None, "far.wav", "It is in S3"),
        ("..", "odd.aiff", "does not know its format"),
        ("report", "hour.wav", "The web server does not have it"),
        ("..", "hour.wav", None),
    ],
)
def test_a_file_that_cannot_be_played_gets_the_true_reason(page, out, served, path, reason):
    root, file = (out / (served or "")).resolve(), out / "report" / page_name(path)
    handler = functools.partial(SimpleHTTPRequestHandler, directory=root)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/{file.relative_to(root)}"
        page.goto(url if served else file.as_uri())
        if reason:
            expect(page.locator("#unplayable span:visible")).to_contain_text(reason)
        else:  # this server sends no ranges
            page.wait_for_function("audio.readyState && audio.seekable.end(0)")
            page.click("#next")
            assert time_of(page) == 600
        server.shutdown()


def test_every_flag_in_the_manual_is_explained():
    docs = Path(__file__).parents[3] / "docs"
    for name in ("audio.md", "tables.md"):
        section = (docs / name).read_text().partition("## Flags")[2].partition("\n## ")[0]
        cells = "".join(re.findall(r"^\| (`.*?) \|", section, re.M))
        assert set() < set(re.findall(r"`(\w+)`", cells)) <= set(MEANINGS)


def test_p_goes_back_while_playing_and_the_speed_can_be_set(hour):
    hour.select_option("#speed", "2")
    for key in "nnk":
        hour.keyboard.press(key)
    hour.wait_for_function("audio.currentTime > 3003.3")
    hour.keyboard.press("p")
    assert (600 <= time_of(hour) < 605, hour.evaluate("audio.playbackRate")) == (True, 2)


def test_the_arrows_work_after_a_click_on_play_and_tab_is_not_pulled_back(hour):
    hour.click("text=w12")
    for _ in range(2):
        hour.click("audio", position={"x": 25, "y": 20})
        hour.wait_for_function("document.activeElement !== audio")
    hour.keyboard.press("ArrowRight")
    expect(hour.locator(":focus")).to_have_text("w18")
    hour.keyboard.press("k")
    for _ in range(3):
        hour.keyboard.press("Shift+Tab")
    hour.dispatch_event("audio", "play")  # on a busy machine, the browser's own comes this late
    hour.evaluate("audio.playbackRate = 0.1; audio.currentTime = 23.95")  # or a poll may miss w24
    expect(hour.locator(".now")).to_have_text("w24")
    expect(hour.locator(":focus")).to_have_text("0:00:06")


def test_show_more_leads_to_the_new_rows_and_a_reload_keeps_the_place(page, out):
    page.goto((out / "report/index.html").as_uri())
    page.click("#more")
    expect(page.locator("#rows a").nth(200)).to_be_focused()
    expect(page.locator("#rows a").nth(200)).to_be_in_viewport()
    page.evaluate("scrollTo(0, 9000)")
    page.reload()
    page.wait_for_function("scrollY === 9000")


def test_a_reload_keeps_the_time_and_the_line(hour):
    hour.click("#next")
    hour.reload()
    hour.wait_for_function("audio.currentTime === 600")
    wait_until_in_view(hour, ".check.doubtful")


def test_a_flag_leaves_its_line_the_width_of_a_phone(hour):
    hour.set_viewport_size({"width": 375, "height": 700})
    hour.click("#next")
    assert hour.locator(".check.doubtful p").bounding_box()["width"] > 280


def test_the_chart_the_filters_and_the_pages_agree_and_channels_have_their_names(page, tmp_path):
    call = transcript("call.wav", ("Hello.", "caller"), flags=("missed", "truncated"))
    names = '{"audio.channel_names": ["caller", "agent"]}'
    spans = ({"channel": n, "kind": kind} for n, kind in enumerate(("speech", "missed")))
    own = {"path": "call.wav", "result_key": "k", "start_time": 0, "end_time": 1}
    row = replace(call.recording, settings=names)
    call = replace(call, recording=row, regions=[RegionRow(**own, **each) for each in spans])
    fine = transcript("fine.wav", "So so.", flags=("low_confidence",), confidence=0.9)
    fine = replace(fine, segments=[replace(fine.segments[0], flags=("low_confidence",))])
    write_report(out := folder_of(tmp_path, call, fine))
    page.goto((out / "report/index.html").as_uri())
    for tag in "truncated", "missed", "ok":
        expect(page.locator(f".bars tr:has(.bar.{tag}) .faint")).to_have_text("1")
        expect(page.locator(f"label:has([value={tag}]) span")).to_have_text("1")
    page.goto((out / "report" / page_name("fine.wav")).as_uri())
    expect(page.locator("#next, .check")).to_have_count(0)
    page.goto((out / "report" / page_name("call.wav")).as_uri())
    expect(page.locator(".gap.missed")).to_contain_text(", agent · missed")
    name, mark = (page.locator(f".lane {tag}").first.bounding_box() for tag in "bi")
    assert name["y"] + name["height"] <= mark["y"]
