"""Builds two sets of recordings without speech, as 16 kHz FLAC: `tuning` and `held_out`.

They share no package and no recipe. Set thresholds on `tuning` only. The recorded clips come from
Debian packages, and were chosen by file name, not by listening: a stray word in a crowd or a song
is possible. Needs apt-get, dpkg-deb and ffmpeg, and installs nothing.
"""

import argparse
import re
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import soundfile
import soxr

from benchmarks import sounds
from benchmarks.sounds import RATE
from tapemill.configs.folders import home


@dataclass(frozen=True)
class RecordedClip:
    file: str  # the end of its path in the package
    seconds: float = 29  # at most, from the start
    phone: bool = False
    gain_db: float = 0


@dataclass(frozen=True)
class SyntheticClip:
    recipe: Callable[[np.random.Generator], np.ndarray]
    phone: bool = False
    gain_db: float = -10  # of the peak


@dataclass(frozen=True)
class NonspeechSet:
    packages: Mapping[str, Sequence[RecordedClip]]
    recipes: Sequence[SyntheticClip]


def whole(*files: str) -> list[RecordedClip]:
    return [RecordedClip(file) for file in files]


TUNING = NonspeechSet(
    {
        "asc-music": [
            RecordedClip("frontiers.mp3"),
            RecordedClip("time_to_strike.mp3", phone=True),
        ],
        "bambam": whole("giggle.wav"),
        "circuslinux-data": whole("applause.wav", "cheering.wav", "klovninarki.mod"),
        "lincity-ng-data": whole(
            "02 - Robert van Herk - City Blues.ogg",
            "Blacksmith1.wav",
            "Farm2.wav",
            "Fire3.wav",
            "ParklandPlane1.wav",
            "RailTrain1.wav",
            "SportsCroud1.wav",
            "TraficHigh2.wav",
        ),
        "lomiri-sounds": [
            *whole("Alarm clock.ogg", "Melody piano.ogg", "Wind chime.ogg"),
            RecordedClip("Latin.ogg", phone=True),
            RecordedClip("Harp arp.ogg", gain_db=-35),
        ],
        "minetest-data": whole("default_gravel_footstep.1.ogg"),
        "pingus-data": whole("pingus-1.it", "gd-cancn.it"),
        "scratch": whole(
            "Cat.mp3",
            "Crickets.wav",
            "Rooster.wav",
            "WolfHowl.wav",
            "BellToll.wav",
            "DoorCreak.wav",
            "MotorcyclePassing.wav",
            "SewingMachine.mp3",
            "BabyCry.mp3",
            "Cough-male.wav",
            "Footsteps-1.wav",
            "Laugh-female.wav",
            "Laugh-male2.wav",
            "Dijjeridoo.mp3",
            "Trumpet1.wav",
            "Cave.mp3",
            "DrumSet1.mp3",
            "Medieval1.mp3",
        ),
        "sonic-pi-samples": whole(
            "ambi_choir.flac",
            "ambi_haunted_hum.flac",
            "guit_em9.flac",
            "loop_3d_printer.flac",
            "loop_amen_full.flac",
            "loop_tabla.flac",
            "misc_burp.flac",
            "misc_crow.flac",
        ),
        "sound-theme-freedesktop": whole("camera-shutter.oga", "phone-incoming-call.oga"),
        "torus-trooper-data": whole("tt1.ogg", "boss_dest.wav", "shot.wav"),
    },
    [
        SyntheticClip(sounds.white),
        SyntheticClip(sounds.brown, gain_db=-45),
        SyntheticClip(sounds.pulsing_noise),
        SyntheticClip(sounds.mains_hum, gain_db=-30),
        SyntheticClip(sounds.dtmf, phone=True),
        SyntheticClip(sounds.busy_tone, phone=True),
        SyntheticClip(sounds.wailing_siren),
        SyntheticClip(sounds.clicks),
        SyntheticClip(sounds.wind),
        SyntheticClip(sounds.heartbeat),
    ],
)

HELD_OUT = NonspeechSet(
    {
        "asterisk-moh-opsound-wav": [
            RecordedClip("macroform-cold_day.wav", 75),
            RecordedClip("macroform-the_simplicity.wav", 90),
            RecordedClip("manolo_camp-morning_coffee.wav", phone=True),
        ],
        "drascula-music": [
            RecordedClip("track11.ogg"),
            RecordedClip("track23.ogg", gain_db=-35),
        ],
        "fretsonfire-songs-sectoid": whole("Metal madness/song.ogg", "Feelings/guitar.ogg"),
        "linphone-common": whole("four_hands_together.mkv", "oldphone-mono.wav"),
        "oxygen-sounds": whole("Oxygen-Sys-Log-In-Long.ogg", "Oxygen-Im-Nudge.ogg"),
        "ri-li-data": whole("jeu1.xm", "menu.mod", "crash.wav"),
        "tuxfootball": whole("crowdboo.wav", "crowdcheer.wav", "refwhistleend.wav"),
        "tuxpaint-stamps-default": whole(
            "frog.ogg",
            "duck.ogg",
            "hen.ogg",
            "owl.ogg",
            "seagull.ogg",
            "mosquito.ogg",
            "chimp.ogg",
            "dolphin.ogg",
            "cow.ogg",
            "goat.ogg",
            "sheep.ogg",
            "lion.ogg",
            "dog.ogg",
            "donkey.ogg",
            "horse.ogg",
            "pig.ogg",
        ),
    },
    [
        SyntheticClip(sounds.pink),
        SyntheticClip(sounds.tape_hiss, gain_db=-45),
        SyntheticClip(sounds.chattering_noise),
        SyntheticClip(sounds.buzzing_fly),
        SyntheticClip(sounds.ring_tone, phone=True),
        SyntheticClip(sounds.fax, phone=True),
        SyntheticClip(sounds.two_tone_horn),
        SyntheticClip(sounds.vinyl_crackle, gain_db=-25),
        SyntheticClip(sounds.keyboard),
        SyntheticClip(sounds.rain_and_thunder),
    ],
)

SETS = {"tuning": TUNING, "held_out": HELD_OUT}
DEFAULT_FOLDER = home() / "benchmarks" / "nonspeech"


def unpack(package: str, folder: Path) -> None:
    subprocess.run(["apt-get", "-qq", "download", package], cwd=folder, check=True)
    subprocess.run(["dpkg-deb", "-x", *folder.glob("*.deb"), folder], check=True)


def read(clip: RecordedClip, folder: Path) -> np.ndarray:
    found = sorted(folder.rglob(clip.file))
    if not found:
        raise SystemExit(f"The package has no {clip.file}. Build the sets on Debian 12.")
    options = f"-t {clip.seconds} -ac 1 -ar {RATE} -f s16le -".split()
    command = ["ffmpeg", "-nostdin", "-v", "error", "-i", found[0], *options]
    raw = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return np.frombuffer(raw, np.int16) / 32768


def through_phone(samples: np.ndarray) -> np.ndarray:
    """Simulates a phone line: 300 to 3400 Hz, sampled at 8 kHz, in 8-bit mu-law."""
    hertz = np.fft.rfftfreq(len(samples), 1 / RATE)
    banded = np.fft.irfft(np.fft.rfft(samples) * ((hertz >= 300) & (hertz <= 3400)))[::2]
    codes = np.round(127 * np.log1p(255 * np.abs(banded)) / np.log(256))
    return soxr.resample(np.sign(banded) * (256 ** (codes / 127) - 1) / 255, RATE // 2, RATE)


def write(folder: Path, name: str, samples: np.ndarray, clip: RecordedClip | SyntheticClip) -> None:
    samples = samples * 10 ** (clip.gain_db / 20)
    if clip.phone:
        name, samples = f"{name}-phone", through_phone(samples)
    name = re.sub(r"[^a-z0-9]+", "-", name.lower())
    soundfile.write(folder / f"{name}.flac", samples.clip(-1, 1), RATE)


def build(name: str, parent: Path) -> Path:
    """Returns the set's folder, building it if it is missing. It appears only once complete."""
    if (parent / name).exists():
        return parent / name
    parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=parent) as scratch:
        folder = Path(scratch, name)
        folder.mkdir()
        for package, clips in SETS[name].packages.items():
            with tempfile.TemporaryDirectory() as unpacked:
                unpack(package, Path(unpacked))
                for clip in clips:
                    samples = read(clip, Path(unpacked))
                    write(folder, f"{package}-{Path(clip.file).with_suffix('')}", samples, clip)
        for synthetic in SETS[name].recipes:
            recipe = synthetic.recipe.__name__
            samples = synthetic.recipe(np.random.default_rng(zlib.crc32(recipe.encode())))
            write(folder, f"synthetic-{recipe}", samples / np.abs(samples).max(), synthetic)
        return folder.rename(parent / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=DEFAULT_FOLDER)
    parent = parser.parse_args().folder
    for name in SETS:
        folder = build(name, parent)
        print(f"{len(list(folder.iterdir()))} recordings in {folder}")


if __name__ == "__main__":
    main()
