"""A run as Markdown. As a program, it puts the last run's tables and chart in docs/performance.md."""

import json
import re
import statistics
from itertools import groupby

from bench.chart import chart
from bench.peers import CHECKOUT, EMPTY, OURS

SAMPLES = CHECKOUT / "build" / "bench.json"
PAGE = CHECKOUT / "docs" / "performance.md"
P95_FROM_SAMPLES = 10

_SCALES = {"ms": 1000, "MB": 1e-6}


def medians(row):
    cells = row["cells"].items()
    return {name: statistics.median(cell) * _SCALES[row["unit"]] for name, cell in cells if isinstance(cell, list)}


def number(value):
    return f"{value:.1f}" if value < 100 else f"{value:,.0f}"


def progress(row):
    figures = (
        f"{name} {_cell(row, name)}" for name, cell in row["cells"].items() if len(cell) > 1 or name in medians(row)
    )
    return f"{row['section']}: {row['name']}: {', '.join(figures)} {' '.join(_verdict(row))}"


def parts(run):
    """By the name of their place on the page."""
    beside = [row for row in run["rows"] if OURS in row["cells"]]
    alone = [row for row in run["rows"] if OURS not in row["cells"]]
    machine = f"{run['machine']}. The run took {run['seconds'] / 60:.1f} minutes"
    return {
        "peers": _beside_peers(beside) if beside else "",
        "alone": _alone(alone) if alone else "",
        "machine": f"{machine}, and the load average before it was {run['load']:.1f}.",
    }


def _cell(row, name):
    samples = row["cells"].get(name, "")
    if isinstance(samples, str):
        return samples
    median = number(medians(row)[name])
    if len(samples) < P95_FROM_SAMPLES:
        return median
    return f"{median} ({number(statistics.quantiles(samples, n=20, method='inclusive')[-1] * _SCALES[row['unit']])})"


def _verdict(row):
    """Longline's ratio to the baseline, and how that stands to the target."""
    known, baseline, target = medians(row), row["baseline"], row["target"]
    if OURS not in known or (baseline and baseline not in known):
        return "", ""
    value = known[OURS] / known[baseline] if baseline else known[OURS]
    ratio = f"{value:.2f}" if baseline else ""
    if target is None:
        return ratio, ""
    if value > target and ratio == f"{target:.2f}":
        ratio = f"{value:.3f}"
    goal = f"{target:.2f} of {baseline}" if baseline else f"{target:g}"
    if baseline == EMPTY:
        goal += f" ({_cell(row, EMPTY).split()[0]})"
    return ratio, f"{goal.removesuffix(' of mcp-ssh-multi')}, {'met' if value <= target else '**missed**'}"


def _beside_peers(rows):
    names = [name for name in rows[0]["cells"] if name != EMPTY]
    lines = [["Median (p95), in ms", "n", *names, "Ratio", "Target"], ["---", *["---:"] * (len(names) + 2), "---"]]
    for title, section in groupby(rows, lambda row: row["section"]):
        lines.append([f"**{title}**", *[""] * (len(names) + 3)])
        for row in section:
            known = {name: median for name, median in medians(row).items() if name != EMPTY}
            best = min(known, key=known.get) if len(known) > 1 else None
            cells = [f"**{_cell(row, name)}**" if name == best else _cell(row, name) for name in names]
            lines.append([row["name"], len(row["cells"][OURS]) if OURS in known else 0, *cells, *_verdict(row)])
    return _table(lines)


def _alone(rows):
    names = list(rows[0]["cells"])
    lines = [[row["name"], *(_cell(row, name) for name in names)] for row in rows]
    return _table([["Median (p95), in ms", *names], ["---", *["---:"] * len(names)], *lines])


def _table(lines):
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def publish():
    run, page = json.loads(SAMPLES.read_text()), PAGE.read_text()
    for place, text in parts(run).items():
        page = re.sub(rf"(?s)(<!-- {place} -->\n).*?(<!-- end -->)", rf"\g<1>\n{text}\n\n\2", page)
    PAGE.write_text(page)
    PAGE.with_suffix(".svg").write_text(chart({(row["section"], row["name"]): medians(row) for row in run["rows"]}))


if __name__ == "__main__":
    publish()
