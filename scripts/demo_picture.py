"""Writes docs/demo.svg: some steps of a real tour, with its throwaway folder shown as `~`."""

import asyncio
import io
import re
from html import escape
from pathlib import Path

from rich.console import Console
from rich.text import Text

from longline.cli.running import log_to_stderr
from longline.demo.tour import run_tour

# A step is shown if it holds one of these. None of them prints an account's name.
SHOWN = ('host="tag:web"', "COMMAND_REFUSED", "ssh_edit_file", "echo migrating")
COLUMNS = 100
CELL_WIDTH, LINE_HEIGHT, MARGIN = 8.5, 18, 20
COLOURS: dict[int | None, str] = {3: "#e3b341", 6: "#56d4dd"}  # by ANSI number


def picture() -> str:
    recording = io.StringIO()
    console = Console(file=recording, width=COLUMNS, color_system="standard", no_color=False, highlight=False)
    asyncio.run(run_tour(console))
    tour = re.sub(r"/\S*longline-demo-\w+/host/home", "~", recording.getvalue())
    steps = [step for step in tour.split("\n\n") if any(sign in step for sign in SHOWN)]
    lines = Text.from_ansi("\n\n".join(["$ longline demo", *steps])).split()
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, len(lines) * LINE_HEIGHT + 2 * MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:g}" height="{height}"'
            f' viewBox="0 0 {width:g} {height}" font-family="Menlo, Consolas, monospace" font-size="14">',
            "<title>Steps from the tour that longline demo gives</title>",
            f'<rect width="{width:g}" height="{height}" rx="8" fill="#161b22"/>',
            *(_draw(console, line, row) for row, line in enumerate(lines, 1) if line),
            "</svg>",
        ]
    )


def _draw(console: Console, line: Text, row: int) -> str:
    """In the style of the line's last character, since the tour gives a line one colour."""
    style = line.get_style_at_offset(console, -1)
    colour = COLOURS.get(style.color.number, "#e6edf3") if style.color else "#e6edf3"
    text = line.plain.lstrip()
    x, y = MARGIN + (len(line) - len(text)) * CELL_WIDTH, MARGIN + row * LINE_HEIGHT - 4
    weight = ' font-weight="bold"' * bool(style.bold)
    return f'<text x="{x:g}" y="{y}" fill="{colour}"{weight}>{escape(text, quote=False)}</text>'


if __name__ == "__main__":
    log_to_stderr("error")
    (Path(__file__).parent.parent / "docs" / "demo.svg").write_text(picture() + "\n", encoding="utf-8")
