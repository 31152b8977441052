"""Every setting, with its type, its limits and its default."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from tapemill.configs.languages import language_code

Stage = Literal["audio", "vad", "windows", "mel", "encode", "decode", "align", "export"]
STAGES: tuple[Stage, ...] = get_args(Stage)

_NEUTRAL = object()  # marks a setting that changes how rows are made but never what they hold


def _as_list(value: Any) -> Any:
    """One value, or text with commas, stands for a list."""
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _languages(value: Any) -> Any:
    names = [] if value in (None, "auto") else _as_list(value)
    return sorted({language_code(str(name)) for name in names})


def _odd(value: int) -> int:
    if value % 2 == 0:
        raise ValueError(f"it must be odd; the nearest is {value + 1}")
    return value


def _off(value: Any) -> Any:
    """TOML has no null."""
    return None if value is False or str(value).lower() in ("none", "off") else value


_Threshold = Annotated[float | None, BeforeValidator(_off)]


class _Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def affecting_rows(self) -> dict[str, Any]:
        values = self.model_dump(mode="json")
        fields = type(self).model_fields
        return {key: value for key, value in values.items() if _NEUTRAL not in fields[key].metadata}


class Model(_Section):
    name: Annotated[str, Field(min_length=1)] = "small"
    draft: Annotated[str, Field(min_length=1), _NEUTRAL] = "auto"


class Engine(_Section):
    name: Literal["auto", "cpu", "mlx"] = "auto"
    precision: Literal["auto", "int8", "float32", "float16"] = "auto"
    threads: Annotated[int, Field(ge=0, le=1024), _NEUTRAL] = 0
    tile: Annotated[Literal["auto", "vnni512", "vnni256", "avx2", "portable"], _NEUTRAL] = "auto"


class Audio(_Section):
    timeout: Annotated[float, Field(gt=0, le=86_400), _NEUTRAL] = 120


class Vad(_Section):
    method: Literal["energy", "none"] = "energy"
    margin_db: Annotated[float, Field(ge=0, le=60)] = 6
    padding: Annotated[float, Field(ge=0, le=10)] = 0.3
    min_silence: Annotated[float, Field(ge=0, le=3600)] = 2


class Decode(_Section):
    language: Annotated[tuple[str, ...], BeforeValidator(_languages)] = ()
    task: Literal["transcribe", "translate"] = "transcribe"
    prompt: Annotated[str, Field(max_length=10_000, coerce_numbers_to_str=True)] = ""
    timestamps: bool = False
    beam_size: Annotated[int, Field(ge=1, le=32)] = 1
    patience: Annotated[float, Field(gt=0, le=10)] = 1.0
    length_penalty: Annotated[Annotated[float, Field(ge=0, le=2)] | None, BeforeValidator(_off)] = (
        None
    )
    best_of: Annotated[int, Field(ge=1, le=32)] = 1
    temperatures: Annotated[
        tuple[Annotated[float, Field(ge=0, le=2)], ...],
        BeforeValidator(_as_list),
        Field(min_length=1, max_length=32),
    ] = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
    logprob_threshold: _Threshold = -1.0
    compression_ratio_threshold: _Threshold = 2.4
    no_speech_threshold: _Threshold = 0.6
    batch_size: Annotated[int, Field(ge=1, le=256), _NEUTRAL] = 8
    draft_tokens: Annotated[int, Field(ge=1, le=32), _NEUTRAL] = 4


class Align(_Section):
    enabled: bool = True
    median_width: Annotated[int, Field(ge=1, le=31), AfterValidator(_odd)] = 7


class Cache(_Section):
    dir: Annotated[Path | None, _NEUTRAL] = None


class Run(_Section):
    retries: Annotated[int, Field(ge=0, le=10), _NEUTRAL] = 2
    shard_windows: Annotated[int, Field(ge=0, le=100_000), _NEUTRAL] = 0


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: Model = Model()
    engine: Engine = Engine()
    audio: Audio = Audio()
    vad: Vad = Vad()
    decode: Decode = Decode()
    align: Align = Align()
    cache: Cache = Cache()
    run: Run = Run()

    def affecting_rows(self) -> Mapping[str, Any]:
        """By `section.key`."""
        return {
            f"{name}.{key}": value
            for name, section in self
            for key, value in section.affecting_rows().items()
        }

    def changed(self) -> Mapping[str, Any]:
        """Those that affect rows and differ from their default: never a newly added one."""
        defaults = Settings().affecting_rows()
        return {
            key: value for key, value in self.affecting_rows().items() if value != defaults[key]
        }
