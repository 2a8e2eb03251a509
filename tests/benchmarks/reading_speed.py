"""Time reading a table of a million ratings, and refusing one that is past the row limit.

Run with: python tests/benchmarks/reading_speed.py
"""

import tempfile
import time
from pathlib import Path

import earmark as em
from earmark.annotations import limits

HEADER = "item,annotator,rating\n"
ROW_COUNT = 1_000_000


def time_reading(path):
    start = time.perf_counter()
    try:
        outcome = f"read {len(em.read_annotations(path, scale=(1, 5)).table):,} answers"
    except em.InputError as error:
        outcome = str(error)
    print(f"{time.perf_counter() - start:.1f} s: {outcome}")


def main():
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "ratings.csv"
        path.write_text(HEADER + "".join(f"clip{row // 50},p{row % 500},{1 + row % 5}\n" for row in range(ROW_COUNT)))
        time_reading(path)
        path.write_text(HEADER + "clip,p,1\n" * (limits.ANSWERS + 1))
        time_reading(path)


if __name__ == "__main__":
    main()
