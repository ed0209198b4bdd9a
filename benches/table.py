"""The table of results in docs/benchmarks.md."""

from pathlib import Path

from harness import Result

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"
_HEADER = [
    "| Job | Input | Peer | Speed-up | Target "
    "| Time: ours / peer | Peak MB: ours / peer | Quality: ours / peer |",
    "| --- | --- | --- | --- | --- | --- | --- | --- |",
]


def _format_duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.1 else f"{1000 * seconds:.3g} ms"


def format_row(
    job: str, corpus: str, target: float | None, result: Result, peer_name: str, peer: Result | None
) -> str:
    results = [result, peer] if peer else [result]
    ratio = peer.seconds / result.seconds if peer else None
    is_missed = target and ratio and round(ratio, 1) < target
    cells = [
        job,
        corpus,
        peer_name if peer else f"{peer_name}: missing",
        f"**{ratio:.1f}x**" if ratio else "",
        f"{target:g}x{', missed' if is_missed else ''}" if target else "",
        " / ".join(_format_duration(measured.seconds) for measured in results),
        " / ".join(f"{measured.peak_bytes / 2**20:,.0f}" for measured in results),
        " / ".join(measured.quality for measured in results),
    ]
    return f"| {' | '.join(cells)} |"


def _get_row_key(line: str) -> tuple[str, str, str]:
    """Returns the job, the input's name up to its first comma, and the peer."""
    job, corpus, peer = line.split(" | ")[:3]
    return job, corpus.partition(",")[0], peer.removesuffix(": missing")


def update_page(rows: list[str], machine: str) -> None:
    """Replaces the rows for the same job, input and peer, and adds the others."""
    prefix, remainder = PAGE.read_text().split("<!-- results -->")
    table, suffix = remainder.split("<!-- end of results -->")
    old_rows = [line for line in table.splitlines() if line.startswith("|")][len(_HEADER) :]
    merged = {_get_row_key(line): line for line in old_rows + rows}
    jobs = list(dict.fromkeys(job for job, *_ in merged))
    lines = [merged[key] for key in sorted(merged, key=lambda key: jobs.index(key[0]))]
    table = "\n".join(
        [
            "<!-- results -->",
            f"The latest run was on {machine}.",
            "",
            *_HEADER,
            *lines,
            "<!-- end of results -->",
        ]
    )
    PAGE.write_text(prefix + table + suffix)
