"""Format sizes, durations and counts for people to read."""


def size(count: float) -> str:
    """Return a number of bytes as text such as "1.5 MB". The units are powers of 1024."""
    for unit in ("B", "KB", "MB", "GB"):
        if count < 1024:
            decimals = 0 if unit == "B" or count >= 100 else 1
            return f"{count:.{decimals}f} {unit}"
        count /= 1024
    return f"{count:.1f} TB"


def duration(seconds: float) -> str:
    """Return a number of seconds as text such as "0.25 s" or "3 min 20 s"."""
    if seconds < 0.001:
        return "0 s"
    if seconds < 10:
        return f"{seconds:.2g} s"
    if seconds < 60:
        return f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s"
    return f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, singular: str, plural: str = "") -> str:
    """Return a count with its noun, such as "1 run" or "1,200 runs". By default, the plural adds an "s"."""
    if count == 1:
        return f"{count:,} {singular}"
    return f"{count:,} {plural or singular + 's'}"
