"""Load 5,000 records: copies of the published ones, under new ids."""

import json
from itertools import cycle
from pathlib import Path

from common import cold, timed

from vitlib import load_runs


def main() -> None:
    published = (Path(__file__).parents[1] / "results").glob("*/record.json")
    records = [json.loads(path.read_bytes()) for path in published]
    with cold() as store:
        for index, record in zip(range(5000), cycle(records), strict=False):
            (store / str(index)).mkdir()
            (store / f"{index}/record.json").write_text(json.dumps(record | {"run_id": str(index)}))
        bare = timed(lambda: [json.loads(p.read_bytes()) for p in store.glob("*/record.json")])
        ours = timed(lambda: load_runs(store))
    print(f"load_runs, 5,000 records: {ours:.2f} s, {ours / bare:.1f}× parsing their JSON")


if __name__ == "__main__":
    main()
