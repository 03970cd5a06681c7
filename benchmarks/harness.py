"""What the benchmarks share: fresh processes, their time and memory, and Markdown tables."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

SHARED = Path(__file__).resolve().parents[2] / "shared"
KETFIT = [sys.executable, "-m", "ketfit"]

# These two pin OpenBLAS to an older, slower kernel on some machines.
ENVIRONMENT = {k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")}
ENVIRONMENT["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(SHARED / "reference")]))


def run(command: Sequence[object]) -> dict[str, Any]:
    """The JSON object on the command's last line, if any, with the process's `wall_s` and `peak_gb`."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.read()[-2000:]}")
        last = (output.read().splitlines() or [""])[-1]
    peak = usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    return {**(json.loads(last) if last.startswith("{") else {}), "wall_s": wall, "peak_gb": peak}


def median(runs: Sequence[dict[str, Any]], key: str) -> float:
    return statistics.median(each[key] for each in runs)


def seconds(value: float) -> str:
    return f"{value * 1e3:.3g} ms" if value < 0.9995 else f"{value:.3g} s"


def ratio(slow: float, fast: float) -> str:
    return f"{slow / fast:.1f}x" if slow < 20 * fast else f"{slow / fast:,.0f}x"


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
