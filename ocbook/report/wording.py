"""Numbers as a reader wants them."""


def counted(count: int, noun: str) -> str:
    """1 run, or 1,200 runs."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def r2_text(r2: float) -> str:
    """Three decimals, or four near 1, and a power of ten for a forecast that diverged."""
    text = f"{r2:z.{4 if r2 > 0.999 else 3}f}" if r2 > -1000 else f"{r2:.0e}"
    return text.replace("-", "−")
