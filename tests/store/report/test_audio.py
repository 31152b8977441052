"""The player plays the sound of the word that was clicked. The pitch tells the time."""

import functools
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler

import av
import numpy as np
import pytest
import soundfile

from tapemill.commands.forget import forget
from tapemill.store.report import write_report
from tapemill.store.report.recording import page_name
from tapemill.store.tables.rows import RegionRow
from tests.inputs.gateways import serving
from tests.support import folder_of, transcript

RATE, SECONDS, STEPS = 16000, 600, 10
# Plays from the clicked word, and returns the pitch and the clock at each moment.
LISTEN = """async word => {
  if (!window.analyser) {
    window.sound = new AudioContext();
    window.analyser = new AnalyserNode(sound, { fftSize: 2048, smoothingTimeConstant: 0 });
    sound.createMediaElementSource(audio).connect(analyser).connect(sound.destination);
  }
  word.click();
  await Promise.all([sound.resume(), audio.play()]);
  const [heard, levels] = [[], new Float32Array(1024)];
  while (audio.currentTime < Number(word.dataset.start) + 0.7) {
    await new Promise((next) => setTimeout(next, 20));
    analyser.getFloatFrequencyData(levels);
    heard.push([audio.currentTime, levels.indexOf(Math.max(...levels)) * sound.sampleRate / 2048]);
  }
  audio.pause();
  return heard;
}"""


def pitch(time):
    return 500 + 60 * (np.floor(time * STEPS) % 97)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    """Tones, some under noise, which makes the variable bit rate swing."""
    folder, times = tmp_path_factory.mktemp("tones"), np.arange(SECONDS * RATE) / RATE
    noise = np.random.default_rng(0).normal(0, 0.05, len(times)) * (np.sin(times**1.3 / 40) > 0.3)
    samples = 0.4 * np.sin(2 * np.pi * np.cumsum(pitch(times)) / RATE) + noise
    for name, mode, count in ("a.mp3", "VARIABLE", None), ("b.mp3", "CONSTANT", 30 * RATE):
        soundfile.write(
            folder / name, samples[:count], RATE, bitrate_mode=mode, compression_level=0.5
        )
    return folder


def rows_of(file, regions=()):
    columns = {
        "source": str(file),
        "size": file.stat().st_size,
        "codec": "mp3",
        "sample_rate": RATE,
    }
    rows = transcript(file.name, "word " * (SECONDS - 2), **columns)
    return replace(rows, regions=regions)


def test_a_click_in_a_variable_bit_rate_mp3_plays_the_sound_of_that_time(
    browser, archive, tmp_path
):
    write_report(folder_of(tmp_path, rows_of(archive / "a.mp3")))
    with serving(functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as port:
        page = browser.new_page()  # a page on disk may play its audio, but not hear it
        page.goto(f"http://127.0.0.1:{port}/report/{page_name('a.mp3')}")
        page.wait_for_function("audio.readyState && audio.seekable.end(0)")
        page.click("h1")
        for second in 37, 150, 288, 420, 571:
            clock, heard = np.array(page.locator("[data-end]").nth(second).evaluate(LISTEN)).T
            steps = ((heard - pitch(clock)) / 60 + 48) % 97 - 48
            assert abs(np.median(steps[clock > second + 0.3])) / STEPS <= 0.2
        page.close()


def test_only_such_a_file_is_copied_without_its_secrets_and_until_it_is_forgotten(
    archive, tmp_path
):
    place = {"path": "a.mp3", "result_key": "k", "channel": 0}
    secret = RegionRow(**place, start_time=10, end_time=12, kind="redacted")
    out = folder_of(tmp_path, rows_of(archive / "a.mp3", [secret]), rows_of(archive / "b.mp3"))
    write_report(out)
    (file,) = out.rglob("*.m4a")
    with av.open(file) as container:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    levels = [samples[second * RATE :][:RATE].std() for second in (8, 10, 11, 13)]
    assert levels == pytest.approx([0.28, 0, 0, 0.28], abs=0.02)
    forget(out, ["a.mp3"])
    assert list(out.rglob("*.m4a")) == []


def test_new_rows_keep_the_copy_unless_they_have_a_secret(archive, tmp_path):
    place, stamps = {"path": "a.mp3", "result_key": "k", "channel": 0}, []
    secret = RegionRow(**place, start_time=10, end_time=12, kind="redacted")
    for run_id, regions in ("1", []), ("2", []), ("3", [secret]):
        rows = rows_of(archive / "a.mp3", regions)
        rows = replace(rows, recording=replace(rows.recording, run_id=run_id))
        assert write_report(folder_of(tmp_path, rows)) == 1
        stamps += [file.stat().st_ctime_ns for file in tmp_path.rglob("*.m4a")]
    first, second, third = stamps
    assert first == second != third
