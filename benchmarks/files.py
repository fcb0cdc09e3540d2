"""Time and peak memory of `fidelity score --json`, on files at its limits and past them.

Name some to run only those: `files.py rows jsonl`. Each file takes up to 500 MB of scratch space.
`files.py million` also times a default `fidelity train`, which is the yardstick for that file.
"""

import gzip
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

FIDELITY = [sys.executable, "-m", "fidelity"]
ROWS = 10_000_000


def rewards(count: int) -> Iterator[tuple[int, str]]:
    """Steps, each with a reward of 17 digits."""
    return enumerate(itertools.islice(itertools.cycle([repr(n / 997) for n in range(997)]), count))


def write(path: Path, start: str, rows: Iterable[str], end: str = "") -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(itertools.chain([start], rows, [end]))


def million(path: Path) -> None:
    lines = (f"{n},configuration_no_{n // 250_000},{r}\n" for n, r in rewards(1_000_000))
    write(path, "step,configuration,reward\n", lines)


def rows(path: Path) -> None:
    lines = (f"{n},configuration_no_{n * 4 // ROWS},{r}\n" for n, r in rewards(ROWS))
    write(path, "step,configuration,reward\n", lines)


def ragged(path: Path) -> None:
    lines = (f"{n},configuration_🔥_{n * 4 // ROWS},{r},\n" for n, r in rewards(ROWS))
    write(path, "step,configuration,reward\n", lines)


def jsonl(path: Path) -> None:
    write(path, "", (f'{{"t":{n},"task":{n * 4 // ROWS},"r":{r}}}\n' for n, r in rewards(ROWS)))


def json_list(path: Path) -> None:
    items = (f'{"," * bool(n)}{{"t":{n},"task":{n * 4 // ROWS},"r":{r}}}' for n, r in rewards(ROWS))
    write(path, "[", items, "]")


def json_object(path: Path) -> None:
    items = (f'{"," * bool(n)}{{"t":{n},"task":"a","r":{r}}}' for n, r in rewards(2_999_999))
    write(path, '{"log":[', items, "]}")


def json_columns(path: Path) -> None:
    import numpy as np
    import pandas as pd

    steps = np.arange(3_999_998)
    pd.DataFrame({"t": steps, "task": "calm", "r": steps % 997 / 997}).to_json(path)


def parquet(path: Path) -> None:
    import numpy as np
    import pandas as pd

    steps = np.arange(ROWS)
    rewards = np.random.default_rng(0).random(ROWS)
    pd.DataFrame({"step": steps, "task": steps * 4 // ROWS, "r": rewards}).to_parquet(path)


def runs_and_shifts(path: Path) -> None:
    lines = (f"{n // 1010},{n // 10 % 2},{r}\n" for n, r in rewards(1_010_000))
    write(path, "run,task,r\n", lines)


def names(path: Path) -> None:
    write(path, "task,r" + "".join(f",c{n}" for n in range(9_998)) + "\n", ["a,1\n" * 200_000])


def empty_columns(path: Path) -> None:
    header = "task,r" + "".join(f",c{n}" for n in range(298))
    write(path, f"{header}\n", itertools.repeat(f"a,1{',' * 298}\n", 1_000_000))


def stray_cell(path: Path) -> None:
    import openpyxl

    book = openpyxl.Workbook()
    book.active.append(["task", "r"])
    book.active.append(["a", 1])
    book.active["XFD1048576"] = "x"
    book.save(path)


def long_label(path: Path) -> None:
    import numpy as np
    import pandas as pd

    labels = pd.Categorical.from_codes(np.zeros(5_000_000, int), ["x" * 2_000])
    pd.DataFrame({"task": labels, "r": 1}).to_parquet(path, store_schema=False)


def long_list(path: Path) -> None:
    with gzip.open(path, "wt", compresslevel=1, encoding="utf-8") as file:
        file.writelines(["[", *['{"task":"a","r":1},' * 1_000_000] * 24, '{"task":"a","r":1}]'])


FILES: dict[Callable[[Path], None], str] = {
    million: "CSV, 1,000,000 rows",
    rows: "CSV, 10,000,000 rows",
    ragged: "CSV, 10,000,000 rows with an emoji and a comma too many",
    jsonl: "JSON Lines, 10,000,000 rows",
    json_list: "JSON list, 10,000,000 rows",
    json_object: "JSON object round a list, 12,000,000 values",
    json_columns: "JSON from `to_json()`, 12,000,000 values",
    parquet: "Parquet, 10,000,000 rows",
    runs_and_shifts: "CSV, 1,000 runs and 100,000 shifts",
    names: "CSV, 10,000 names over 200,000 short rows",
    empty_columns: "CSV, 1,000,000 rows of 300 mostly empty columns",
    stray_cell: "xlsx, with a stray cell at XFD1048576",
    long_label: "Parquet, 5,000,000 rows with a 2,000-character label",
    long_list: "Gzipped JSON list, 24,000,000 rows",
}


class Usage(NamedTuple):
    refused: bool
    seconds: float
    cpu_seconds: float
    gigabytes: float


def usage_of(*words: str | Path) -> Usage:
    with tempfile.TemporaryFile("w+", encoding="utf-8") as notes:
        started = time.perf_counter()
        command = subprocess.Popen([*FIDELITY, *words], stdout=subprocess.DEVNULL, stderr=notes)
        _, status, usage = os.wait4(command.pid, 0)
        seconds = time.perf_counter() - started
        notes.seek(0)
        said = notes.read()
    if status and "over the limit" not in said:
        sys.exit(f"fidelity {words[0]} failed: {said}")
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Usage(bool(status), seconds, usage.ru_utime + usage.ru_stime, peak / 1e9)


def measure(label: str, path: Path) -> Usage:
    used = usage_of("score", path, "--json")
    print(
        f"{label} ({path.stat().st_size / 1e6:.3g} MB): {'refused' if used.refused else 'scored'} "
        f"in {used.seconds:.1f} s, {used.cpu_seconds:.1f} s of CPU, {used.gigabytes:.2f} GB.",
        flush=True,
    )
    return used


def compare_with_training(scoring: Usage, scratch: Path) -> None:
    os.environ["FIDELITY_CACHE"] = str(scratch / "cache")
    usage_of("train", "--out", scratch / "first")  # which also makes the supervised start
    training = usage_of("train", "--out", scratch / "second").cpu_seconds
    share = scoring.cpu_seconds / training
    print(
        f"That is {share:.2f} of a default train, which took {training:.1f} s of CPU.", flush=True
    )


def main() -> None:
    # Another process writes the files, since a command's peak starts at its parent's.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as writer:
        for make, label in FILES.items():
            if make.__name__ in sys.argv[1:] or not sys.argv[1:]:
                writer.submit(make, Path(scratch, "trace")).result()
                used = measure(label, Path(scratch, "trace"))
                if make is million:
                    compare_with_training(used, Path(scratch))


if __name__ == "__main__":
    main()
