"""Every setting, with its type, its limits and its default."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
)

from tapemill.configs import values
from tapemill.configs.folders import home
from tapemill.text.readers.glossary import MOST_TERMS, Terms
from tapemill.text.readers.patterns import normalise_rule
from tapemill.text.readers.rttm import RttmFile
from tapemill.text.readers.rules import ReplacementRules, as_rules

SEGMENTATION_MODEL = "onnx-community/pyannote-segmentation-3.0/onnx/model.onnx"
EMBEDDING_MODEL = (
    "csukuangfj/speaker-embedding-models/"
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
)
PASSAGE_MODEL = "Xenova/all-MiniLM-L6-v2"

_NEUTRAL = object()  # marks a setting that changes how rows are made but never what they hold


_Text = Annotated[str, Field(max_length=10_000, coerce_numbers_to_str=True)]
_Threshold = Annotated[float | None, BeforeValidator(values.off)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def affecting_rows(self) -> dict[str, Any]:
        dumped = self.model_dump(mode="json")
        fields = type(self).model_fields
        return {key: value for key, value in dumped.items() if _NEUTRAL not in fields[key].metadata}


class ModelSettings(_Section):
    name: Annotated[str, Field(min_length=1)] = "small"
    fallback: Annotated[str, Field(min_length=1)] = "small"  # Whisper, for what Parakeet cannot do
    draft: Annotated[str, Field(min_length=1), _NEUTRAL] = "auto"


class EngineSettings(_Section):
    name: Literal["auto", "cpu", "mlx"] = "auto"
    precision: Literal["auto", "int8", "float32", "float16"] = "auto"
    sample_padding: bool = True
    merge_frames: Annotated[float | Literal["auto", "none"], BeforeValidator(values.share)] = "auto"
    threads: Annotated[int, Field(ge=0, le=1024), _NEUTRAL] = 0
    tile: Annotated[
        Literal["auto", "amx", "vnni512", "vnni256", "avx512", "avx2", "sdot", "portable"], _NEUTRAL
    ] = "auto"


class AudioSettings(_Section):
    track: Annotated[int | str | None, BeforeValidator(values.track)] = None
    channels: Annotated[int | Literal["mix", "split"], BeforeValidator(values.channels)] = "mix"
    channel_names: Annotated[tuple[_Text, ...], BeforeValidator(values.as_list)] = ()
    timeout: Annotated[float, Field(gt=0, le=86_400), _NEUTRAL] = 120

    @property
    def split(self) -> bool:
        """Whether channels are transcribed apart. Names or `--track all` imply that."""
        implied = self.track == "all" or bool(self.channel_names)
        return self.channels == "split" or (self.channels == "mix" and implied)


class VadSettings(_Section):
    method: Literal["pyannote", "energy", "silero", "none"] = "pyannote"
    weights: Path | None = None  # Silero's
    clips: Annotated[tuple[float, ...], BeforeValidator(values.clips)] = ()
    margin_db: Annotated[float, Field(ge=0, le=60)] = 6
    padding: Annotated[
        Annotated[float, Field(ge=0, le=10)] | None, BeforeValidator(values.auto)
    ] = None
    min_silence: Annotated[
        Annotated[float, Field(ge=0, le=3600)] | None, BeforeValidator(values.auto)
    ] = None

    @property
    def spacing(self) -> tuple[float, float]:
        """The padding and the shortest silence that is cut out, as given or as suits the method."""
        padding, min_silence = (0.15, 0.4) if self.method == "pyannote" else (0.3, 2)
        return (
            padding if self.padding is None else self.padding,
            min_silence if self.min_silence is None else self.min_silence,
        )


class WindowSettings(_Section):
    max_seconds: Annotated[
        Annotated[float, Field(ge=5, le=30)] | None, BeforeValidator(values.auto)
    ] = None


class DecodeSettings(_Section):
    language: Annotated[tuple[str, ...], BeforeValidator(values.languages)] = ()
    language_scope: Literal["auto", "recording", "window"] = "auto"
    task: Literal["transcribe", "translate"] = "transcribe"
    prompt: _Text = ""
    glossary: Annotated[
        tuple[_Text, ...],
        Field(max_length=MOST_TERMS),
        AfterValidator(Terms),
        PlainSerializer(lambda terms: terms.summary, when_used="json"),
    ] = Terms()
    timestamps: bool = False
    beam_size: Annotated[int, Field(ge=1, le=32)] = 1
    patience: Annotated[float, Field(gt=0, le=10)] = 1.0
    length_penalty: Annotated[
        Annotated[float, Field(ge=0, le=2)] | None, BeforeValidator(values.off)
    ] = None
    best_of: Annotated[int, Field(ge=1, le=32)] = 1
    temperatures: Annotated[
        tuple[Annotated[float, Field(ge=0, le=2)], ...],
        BeforeValidator(values.as_list),
        Field(min_length=1, max_length=32),
    ] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
    logprob_threshold: _Threshold = -1.0
    compression_ratio_threshold: _Threshold = 2.4
    no_speech_threshold: _Threshold = 0.6
    second_pass: bool = True
    batch_size: Annotated[int, Field(ge=1, le=256), _NEUTRAL] = 6
    draft_tokens: Annotated[int, Field(ge=1, le=32), _NEUTRAL] = 4

    @property
    def context(self) -> str:
        """The glossary and the prompt, as one text for Whisper to read before every window."""
        terms = f"{', '.join(self.glossary)}." if self.glossary else ""
        return f"{terms} {self.prompt.strip()}".strip()

    @property
    def hypotheses(self) -> int:
        """The most that a window has at a time, as beams or as samples."""
        return max(self.beam_size, self.best_of if any(self.temperatures) else 1)


class AlignSettings(_Section):
    enabled: bool = True
    method: Literal["refined", "openai"] = "refined"
    median_width: Annotated[int, Field(ge=1, le=31), AfterValidator(values.odd)] = 7


class SpeakerSettings(_Section):
    enabled: bool = False
    count: Annotated[values.SpeakerCount | None, BeforeValidator(values.speaker_count)] = None
    threshold: Annotated[float, Field(ge=0, le=1)] = 0.7
    names: Annotated[tuple[_Text, ...], BeforeValidator(values.as_list)] = ()
    segmentation_model: Annotated[str, Field(min_length=1)] = SEGMENTATION_MODEL
    embedding_model: Annotated[str, Field(min_length=1)] = EMBEDDING_MODEL
    rttm: Annotated[
        RttmFile | None,
        PlainValidator(RttmFile.of),
        PlainSerializer(lambda file: file and file.digest, when_used="json"),
    ] = None
    rttm_dir: Annotated[Path | None, _NEUTRAL] = None  # a recording counts its own file instead

    @property
    def wanted(self) -> bool:
        """Whether speakers are asked for, from the models or from RTTM files."""
        return self.enabled or self.rttm is not None or self.rttm_dir is not None

    @property
    def diarize(self) -> bool:
        """Whether the models are run. An RTTM file makes that needless."""
        return self.enabled and self.rttm is None


class ExportSettings(_Section):
    script: Literal["auto", "simplified", "traditional"] = "auto"
    # Only a summary is written out: every row of `recordings` holds the settings.
    replace: Annotated[
        ReplacementRules,
        PlainValidator(as_rules),
        PlainSerializer(lambda rules: rules.summary, when_used="json"),
    ] = ReplacementRules()
    # It is laid over finished rows, so it makes none stale.
    redact: Annotated[
        tuple[Annotated[str, AfterValidator(normalise_rule)], ...],
        BeforeValidator(values.one_or_more),
        _NEUTRAL,
    ] = ()
    formats: Annotated[tuple[values.Format, ...], BeforeValidator(values.formats), _NEUTRAL] = ()
    name: Annotated[_Text, AfterValidator(values.template), _NEUTRAL] = "{path}.{format}"
    paragraphs: Annotated[bool, _NEUTRAL] = False


class SubtitleSettings(_Section):
    line_length: Annotated[int, Field(ge=1, le=1000), _NEUTRAL] = 42
    line_words: Annotated[int, Field(ge=0, le=1000), _NEUTRAL] = 0
    lines: Annotated[int, Field(ge=1, le=4), _NEUTRAL] = 2
    max_duration: Annotated[float, Field(ge=0.5, le=60), _NEUTRAL] = 7
    min_duration: Annotated[float, Field(ge=0, le=60), _NEUTRAL] = 1
    max_pause: Annotated[float, Field(ge=0, le=60), _NEUTRAL] = 1.5
    reading_speed: Annotated[float, Field(ge=1, le=1000), _NEUTRAL] = 17
    highlight_words: Annotated[bool, _NEUTRAL] = False


class PassageSettings(_Section):
    enabled: Annotated[bool, _NEUTRAL] = False
    model: Annotated[str, Field(min_length=1), _NEUTRAL] = PASSAGE_MODEL


class CacheSettings(_Section):
    dir: Annotated[Path | None, _NEUTRAL] = None
    limit: Annotated[ByteSize | None, BeforeValidator(values.off), Field(ge=0), _NEUTRAL] = (
        ByteSize(20 * 10**9)
    )

    @property
    def folder(self) -> Path:
        return self.dir or home() / "stages"


class S3Settings(_Section):
    endpoint: Annotated[str | None, _NEUTRAL] = None
    region: Annotated[str | None, _NEUTRAL] = None


class RunSettings(_Section):
    root: Annotated[str | None, _NEUTRAL] = None
    include: Annotated[tuple[str, ...], BeforeValidator(values.one_or_more), _NEUTRAL] = ()
    exclude: Annotated[tuple[str, ...], BeforeValidator(values.one_or_more), _NEUTRAL] = ()
    only: Annotated[
        tuple[Literal["new", "failed", "flagged", "stale"], ...],
        BeforeValidator(values.as_list),
        _NEUTRAL,
    ] = ()
    prune: Annotated[bool, _NEUTRAL] = False
    confirm: Annotated[bool, _NEUTRAL] = False
    reset: Annotated[tuple[str, ...], BeforeValidator(values.as_list), _NEUTRAL] = ()
    publish: Annotated[str | None, BeforeValidator(values.destination), _NEUTRAL] = None
    max_time: Annotated[float | None, BeforeValidator(values.seconds), _NEUTRAL] = None
    manifest: Annotated[Path | None, _NEUTRAL] = None  # a recording counts its own row instead
    dask: Annotated[str | None, BeforeValidator(values.cluster), _NEUTRAL] = None
    retries: Annotated[int, Field(ge=0, le=10), _NEUTRAL] = 2
    fail_flow: Annotated[bool, _NEUTRAL] = False
    shard_windows: Annotated[int, Field(ge=0, le=100_000), _NEUTRAL] = 0


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: ModelSettings = ModelSettings()
    engine: EngineSettings = EngineSettings()
    audio: AudioSettings = AudioSettings()
    vad: VadSettings = VadSettings()
    windows: WindowSettings = WindowSettings()
    decode: DecodeSettings = DecodeSettings()
    align: AlignSettings = AlignSettings()
    speakers: SpeakerSettings = SpeakerSettings()
    export: ExportSettings = ExportSettings()
    subtitles: SubtitleSettings = SubtitleSettings()
    passages: PassageSettings = PassageSettings()
    cache: CacheSettings = CacheSettings()
    s3: S3Settings = S3Settings()
    run: RunSettings = RunSettings()

    def overridden(self, changes: Iterable[tuple[str, Any]]) -> "Settings":
        """Returns a copy with other values for some `section.key`. They must be valid already."""
        result = self
        for key, value in changes:
            section, _, name = key.partition(".")
            result = result.model_copy(
                update={section: getattr(result, section).model_copy(update={name: value})}
            )
        return result

    def affecting_rows(self) -> Mapping[str, Any]:
        """Returns the settings that can change rows, by `section.key`, as JSON values."""
        return {
            f"{name}.{key}": value
            for name, section in self
            for key, value in section.affecting_rows().items()
        }

    def unset(self) -> set[str]:
        """Returns the `section.key` of each setting that the user left to its default."""
        return {
            f"{name}.{key}"
            for name, section in self
            for key in type(section).model_fields.keys() - section.model_fields_set
        }
