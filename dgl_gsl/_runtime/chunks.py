"""Working in chunks keeps temporaries in the cache, and memory near that of the input."""

from collections.abc import Iterator


def chunks(length: int, size: int = 1 << 16) -> Iterator[slice]:
    return (slice(start, min(start + size, length)) for start in range(0, length, size))
