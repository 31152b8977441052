import av
import numpy as np
import pytest
import soundfile

from tapemill.stages.audio import AudioReader


@pytest.fixture(scope="session")
def reader():
    with AudioReader() as shared:
        yield shared


@pytest.fixture(scope="session")
def read(reader):
    def samples_and_info(path):
        blocks = []
        info = reader.read(path, blocks.append)
        samples = np.concatenate(blocks)
        assert (samples.dtype, samples.shape) == (np.float32, (info.samples,))
        return samples, info

    return samples_and_info


@pytest.fixture(scope="session")
def flac(examples):
    return examples / "orchard" / "apples.flac"


@pytest.fixture(scope="session")
def speech(flac):
    """Returns ten seconds of speech at 16 kHz."""
    return soundfile.read(flac, 160_000, dtype="int16")[0] / np.float32(32768)


@pytest.fixture
def encode(tmp_path):
    """Writes 16 kHz samples to a file. `clock` maps a packet's true time to its timestamp."""

    def write(name, samples, codec, rate=16000, layout="mono", clock=None, video=False):
        path = tmp_path / name
        with av.open(path, "w") as container:
            audio = container.add_stream(codec, rate, layout=layout) if codec else None
            if video:
                picture = container.add_stream("mpeg4", 5, width=16, height=16)
                black = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
                container.mux(picture.encode(black) + picture.encode(None))
            if audio:
                planes = np.tile(samples, (audio.layout.nb_channels, 1))
                packets = []
                for start in range(0, len(samples), 320):
                    block = planes[:, start : start + 320].copy()
                    frame = av.AudioFrame.from_ndarray(block, format="fltp", layout=layout)
                    frame.sample_rate, frame.pts = 16000, start
                    packets += audio.encode(frame)
                for packet in packets + audio.encode(None):
                    if clock:
                        time = clock(float(packet.pts * packet.time_base))
                        packet.pts = packet.dts = round(time / packet.time_base)
                    container.mux(packet)
        return path

    return write
