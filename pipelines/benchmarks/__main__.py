"""Times dgl_gsl beside its peers, prints the tables, and stores them in results/speed.csv.

python pipelines/benchmarks --root data --photo amazon_electronics_photo.npz

Run it on an idle Linux machine. It needs the `benchmarks` extra. To bring docs/speed.md up to date,
run `python -m pipelines.experiments docs` afterwards.
"""

import argparse
import re
import sys
from pathlib import Path

from dgl_gsl.errors import SettingError, exit_on_error

# isort: split
from cases import Case, all_cases
from measure import Entry, side_by_side
from rows import conditions, save, show, store


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", help="where cora and ogbn-arxiv are, or are downloaded to")
    parser.add_argument("--photo", help="Amazon Photo as an .npz file; without it, no such rows")
    parser.add_argument("--only", default="", help="a pattern to find in 'section: case'")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--results", type=Path, default=store.RESULTS, help="where speed.csv is")
    parser.add_argument(
        "--against", type=Path, help="a checkout to time ours beside; stores nothing"
    )
    parser.add_argument("--turns", type=int, help="with --against: how many each side takes")
    arguments = parser.parse_args()
    if arguments.against:
        compare_with_checkout(arguments)
    else:
        compare_with_peers(arguments)


def compare_with_peers(arguments: argparse.Namespace) -> None:
    path, measured = arguments.results / "speed.csv", []
    for title, cases in all_cases(arguments.root, arguments.photo).items():
        chosen = (case for case in cases if re.search(arguments.only, f"{title}: {case.name}"))
        rows = [row_of(title, case, arguments.device) for case in chosen]
        if rows:
            save(path, rows, is_whole_section=len(rows) == len(cases))
            measured += rows
    if not measured:
        raise SettingError(f"No 'section: case' matches {arguments.only!r}.")
    show(path, measured)


def compare_with_checkout(arguments: argparse.Namespace) -> None:
    """Each case's own contender, here and in another checkout, such as that of a release."""
    checkout = arguments.against.resolve()
    if not (checkout / "pipelines/benchmarks").is_dir():
        raise SettingError(f"{checkout} is no checkout of dgl_gsl: it has no pipelines/benchmarks.")
    for title, cases in all_cases(arguments.root, arguments.photo).items():
        for case in cases:
            if re.search(arguments.only, name := f"{title}: {case.name}"):
                entries = [Entry(case.ours, case.data, place) for place in (None, checkout)]
                here, there = side_by_side(
                    entries, arguments.device, arguments.turns or case.rounds
                )
                print(
                    f"{name}: {here.seconds / there.seconds:.2f} times the time "
                    f"({1e3 * here.seconds:,.1f} ms against {1e3 * there.seconds:,.1f}; "
                    f"{here.megabytes:,.0f} MB against {there.megabytes:,.0f})",
                    flush=True,
                )


def row_of(title: str, case: Case, device: str) -> store.Row:
    entries = [Entry(who, case.data) for who in (case.ours, case.peer)]
    ours, peer = side_by_side(entries, device, case.rounds)
    print(f"{title}: {case.name}", ours, peer, file=sys.stderr)
    return {
        "section": title,
        "case": case.name,
        "series": "",
        "seconds": ours.seconds,
        "megabytes": ours.megabytes,
        "peer_seconds": peer.seconds,
        "peer_megabytes": peer.megabytes,
        "ratio": peer.seconds / ours.seconds,
        "conditions": conditions(device),
    }


if __name__ == "__main__":
    with exit_on_error():
        main()
