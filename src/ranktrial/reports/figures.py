"""How numbers are written in every report."""

from ranktrial.scoring.measures import direction


def figure(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.4f}"


def signed(value: float | None) -> str:
    return "n/a" if value is None else f"{value:+.4f}"


def signed_percent(share: float) -> str:
    return ("-" if share < 0 else "+") + percent(abs(share))


def format_p(p_value: float | None) -> str:
    return "<0.0001" if p_value is not None and p_value < 0.0001 else figure(p_value)


def percent(share: float | None) -> str:
    """Write a share as a percentage, without rounding a little to 0% or nearly all to 100%."""
    if share is None:
        return "n/a"
    if 0 < share < 0.0005:
        return "<0.1%"
    if 0.9995 <= share < 1 - 1e-12:
        return ">99.9%"
    return f"{share:.1%}"


def size_text(size: int | None) -> str:
    """Write a number of bytes in kB, MB or GB."""
    if size is None:
        return "n/a"
    if size < 1e6:
        return f"{size / 1e3:.0f} kB"
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def tone_of(delta: float | None, measure: str) -> str:
    """Return whether a change in a measure is `good`, `bad` or `flat`."""
    if not delta:
        return "flat"
    return "good" if delta * direction(measure) > 0 else "bad"
