"""Measurements, and the files that store them: a line on the machine, then one for each case."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

PUBLISHED = Path(__file__).parent / "published"
OURS = "ours"
PEERS = ["Paddle", "PyTorch", "float", "compile", "Liger", "QuACK", "cuBLASLt"]


@dataclass
class Result:
    family: str
    name: str
    micros: dict[str, float]  # of each contender
    floor: float = 0
    traffic: int = 0
    peak_bytes: dict[str, int] = field(default_factory=dict)

    def lead_over(self, peers: list[str] = PEERS) -> float | None:
        """The best time among those of the peers that ran, divided by ours."""
        times = [self.micros[peer] for peer in peers if peer in self.micros]
        return min(times) / self.micros[OURS] if times else None


def as_micros(seconds: float) -> float:
    return float(f"{seconds * 1e6:.4g}")


def stored(results: Iterable[Result], machine: str, path: Path) -> Iterator[Result]:
    """Passes the results on, and writes each as it comes."""
    with path.open("w", encoding="utf-8") as file:
        print(json.dumps(machine), file=file)
        for result in results:
            fields = {name: value for name, value in asdict(result).items() if value}
            print(json.dumps(fields, separators=(",", ":")), file=file, flush=True)
            yield result


def fingerprint() -> str:
    """Of the published sweeps. The chart carries it, so that a test can tell when it is stale."""
    sweeps = sorted(PUBLISHED.glob("sweep-*.jsonl"))
    return hashlib.sha256(repr([load(path) for path in sweeps]).encode()).hexdigest()


def load(path: Path) -> tuple[str, list[Result]]:
    machine, *rows = map(json.loads, path.read_text(encoding="utf-8").splitlines())
    return machine, [Result(**row) for row in rows]
