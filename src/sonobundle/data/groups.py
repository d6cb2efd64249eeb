"""Grouping positions in a list."""

from collections.abc import Hashable, Iterable, Sequence


def sharing(keys: Iterable[Hashable | None]) -> list[list[int]]:
    """The positions at which a key recurs."""
    positions: dict[Hashable, list[int]] = {}
    for index, key in enumerate(keys):
        if key is not None:
            positions.setdefault(key, []).append(index)
    return [group for group in positions.values() if len(group) > 1]


def connect(count: int, links: Sequence[Sequence[int]]) -> list[list[int]]:
    """Divide range(count) into sorted groups, such that no link is cut."""
    if not links:
        return [[index] for index in range(count)]
    from scipy.cluster.hierarchy import DisjointSet  # slow to import

    groups = DisjointSet(range(count))
    for first, *others in links:
        for other in others:
            groups.merge(first, other)
    return sorted(sorted(group) for group in groups.subsets())
