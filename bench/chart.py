"""A small SVG of the main rows: one panel of bars for each, on a scale of its own."""

from bench.peers import OURS

SECTION = "40 ms"
ROWS = (
    "Command, reading, back to back",
    "Read 1 KB",
    "Write 1 KB",
    "Upload 200 MB",
    "Download 200 MB",
    "Upload 2,000 files of 1 KB",
)
WIDTH, HEIGHT, LABEL, BAR, STEP = 380, 160, 125, 185, 18


def chart(medians):
    """`medians` has each peer's milliseconds, by section and row."""
    panels = [(name, medians[SECTION, name]) for name in ROWS if medians.get((SECTION, name))]
    width, height = 2 * WIDTH + 20, 45 + HEIGHT * ((len(panels) + 1) // 2)
    title = f"Median time in milliseconds over a {SECTION} link. Shorter is better."
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" role="img" '
        'font-family="sans-serif" font-size="12" fill="#1f2328">',
        f"<title>{title}</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        f'<text x="15" y="24" font-size="14">{title}</text>',
    ]
    for place, (name, times) in enumerate(panels):
        shapes += _panel(name, times, 15 + WIDTH * (place % 2), 55 + HEIGHT * (place // 2))
    return "\n".join([*shapes, "</svg>\n"])


def _panel(name, times, left, top):
    yield f'<text x="{left}" y="{top}" font-weight="bold">{name}</text>'
    for line, peer in enumerate(sorted(times, key=times.get), 1):
        y, length = top + line * STEP, BAR * times[peer] / max(times.values())
        colour = "#0969da" if peer == OURS else "#afb8c1"
        yield f'<text x="{left}" y="{y}">{peer}</text>'
        yield f'<rect x="{left + LABEL}" y="{y - 11}" width="{length:.0f}" height="13" fill="{colour}"/>'
        yield f'<text x="{left + LABEL + length + 5:.0f}" y="{y}">{times[peer]:,.0f}</text>'
