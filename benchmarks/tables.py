"""Prints results as the Markdown tables of docs/performance.md."""


def row(*cells):
    return "| " + " | ".join("" if c is None else f"{c:.4f}" if isinstance(c, float) else c for c in cells) + " |"


def table(titles, rows):
    print("\n".join(["", row(*titles), "|---" * len(titles) + "|", *(row(*cells) for cells in rows)]), flush=True)
