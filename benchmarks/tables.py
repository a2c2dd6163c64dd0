"""Results as Markdown tables."""

from __future__ import annotations

import re
import statistics
from collections import defaultdict
from collections.abc import Iterable

from benchmarks.results import OURS, PEERS, PUBLISHED, Result, load

MEMORY_BOUND = ("norm", "partial_sum", "elementwise")
LARGE_TRAFFIC, NEAR_THE_FLOOR, TOLERATED = 32e6, 0.85, 1 / 1.05


def _markdown(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def _time(micros: float | None) -> str:
    return "" if micros is None else f"{micros:.{0 if micros >= 100 else 1}f}"


def _peers_in(results: list[Result]) -> list[str]:
    return [peer for peer in PEERS if any(peer in result.micros for result in results)]


def by_family(results: list[Result]) -> dict[str, list[Result]]:
    families = defaultdict(list)
    for result in results:
        families[result.family].append(result)
    return families


def leads(results: list[Result], peer: str) -> list[float]:
    return [lead for result in results if (lead := result.lead_over([peer]))]


def cases(results: list[Result]) -> str:
    contenders = [OURS, *_peers_in(results)]
    rows = []
    for result in results:
        times = map(_time, [result.floor, *map(result.micros.get, contenders)])
        lead, share = result.lead_over(), result.floor / result.micros[OURS]
        rows.append([result.name, *times, f"{share:.0%}", f"{lead:.2f}x" if lead else ""])
        if peaks := {name: f"{size / 1e6:.0f}" for name, size in result.peak_bytes.items()}:
            sizes = [peaks.get(name, "") for name in contenders]
            rows.append(["its peak memory in MB", "", *sizes, "", ""])
    header = ["Case", "Floor", "Ours", *contenders[1:], "Floor / ours", "Best peer / ours"]
    return _markdown(header, rows)


def worst_first(results: list[Result]) -> list[Result]:
    """The losses by their ratio to the best peer, then the rest by their ratio to the floor."""
    return sorted(results, key=lambda r: (min(r.lead_over() or 1, 1), r.floor / r.micros[OURS]))


def worst(results: list[Result]) -> str:
    return cases([r for family in by_family(results).values() for r in worst_first(family)[:2]])


def summary(results: list[Result]) -> str:
    """Each family's geometric mean against each peer, and how many of its cases miss."""
    peers = _peers_in(results)
    rows = []
    for name, family in by_family(results).items():
        ratios = [leads(family, peer) for peer in peers]
        means = [f"{statistics.geometric_mean(some):.2f}x" if some else "" for some in ratios]
        behind = sum((result.lead_over() or 1) < TOLERATED for result in family)
        large = [r for r in family if name in MEMORY_BOUND and r.traffic > LARGE_TRAFFIC]
        near = sum(r.floor / r.micros[OURS] >= NEAR_THE_FLOOR for r in large)
        rows.append(
            [name, str(len(family)), *means, str(behind), f"{near} of {len(large)}" * bool(large)]
        )
    misses = ["Over 5% behind a peer", "Over 32 MB, at 85% of the floor"]
    return _markdown(["Family", "Cases", *peers, *misses], rows)


def interfaces(results: list[Result]) -> str:
    """A column for each family, with our time and Paddle's."""
    columns = by_family(results)
    cells = {(r.name, r.family): " / ".join(map(_time, r.micros.values())) for r in results}
    names = dict.fromkeys(result.name for result in results)
    rows = ([name, *(cells.get((name, column), "") for column in columns)] for name in names)
    return _markdown(["Call", *columns], rows)


def growth(results: list[Result]) -> str:
    """Each family holds a usual case and then a tenfold one."""
    rows = [
        [
            usual.name,
            f"{large.micros[OURS] / usual.micros[OURS]:.1f}x",
            f"{large.peak_bytes[OURS] / usual.peak_bytes[OURS]:.1f}x",
        ]
        for usual, large in by_family(results).values()
    ]
    return _markdown(["Ten times the rows of", "Time", "Peak memory"], rows)


def filled(page: str) -> str:
    """Replaces the table below each comment such as `<!-- cases gpu ^linear -->`.

    That names a function of this module or "machine", a file of published results and a pattern.
    """

    def fill(match: re.Match[str]) -> str:
        comment, kind, name, pattern = match.groups()
        machine, results = load(PUBLISHED / f"{name}.jsonl")
        chosen = [result for result in results if re.search(pattern, result.name)]
        return f"{comment}\n{machine if kind == 'machine' else globals()[kind](chosen)}\n"

    return re.sub(r"(<!-- (\w+) (\S+) ?(.*) -->)\n(?:.+\n)*", fill, page)
