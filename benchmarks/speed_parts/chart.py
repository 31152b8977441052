"""Draws the main result as an SVG bar chart, in colours that are legible on white and black."""

import sys
from collections.abc import Iterator
from html import escape

from benchmarks.speed_parts.bench import Figures

COLOURS = {"faster-whisper": "#9aa4af", "tapemill": "#2f81f7"}
INK = "#737d88"
WIDTH, TOP, LEFT, LONGEST, BAR, GROUP = 640, 58, 62, 410, 20, 60  # pixels


def draw(figures: Figures) -> str:
    parts = [figures[name] for name in ("smaller", "longform") if name in figures]
    if not parts:
        sys.exit("The chart needs the part longform or smaller, from this run or from --save.")
    models = {name: each for part in parts for name, each in part["models"].items()}
    scale = LONGEST / max(each[tool]["seconds"] for each in models.values() for tool in COLOURS)
    title = "Seconds to transcribe 30 minutes of speech, with word times"
    machines = " and ".join(dict.fromkeys(part["machine"] for part in parts))
    height = TOP + GROUP * len(models) - 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" role="img" fill="{INK}" font-size="13" '
        'font-family="system-ui, Helvetica, Arial, sans-serif">',
        f"<title>{title}</title>",
        f'<text y="16" font-size="15" font-weight="600">{title}</text>',
        f'<text y="36">Whole process, int8, greedy; {escape(machines)}. Shorter is better.</text>',
    ]
    for number, (model, tools) in enumerate(models.items()):
        lines += group(model, tools, TOP + GROUP * number, scale)
    return "\n".join([*lines, "</svg>\n"])


def group(model: str, tools: Figures, top: int, scale: float) -> Iterator[str]:
    yield f'<text y="{top + BAR + 6}" font-weight="600">{escape(model)}</text>'
    for row, (tool, colour) in enumerate(COLOURS.items()):
        seconds, y = tools[tool]["seconds"], top + row * (BAR + 3)
        length, label, style = seconds * scale, f"{tool} {seconds:.0f} s", ""
        if tool == "tapemill":
            label += f", {tools[tool]['speed']:.1f} times as fast"
            style = f' fill="{colour}" font-weight="600"'
        size = f'width="{length:.1f}" height="{BAR}"'
        yield f'<rect x="{LEFT}" y="{y}" {size} rx="2" fill="{colour}"/>'
        yield f'<text x="{LEFT + length + 8:.1f}" y="{y + 15}"{style}>{label}</text>'
