"""Strongly connected components.

networkx has them too, but building its graph for every loop took a seventh of a library's whole analysis.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence, Set


def cyclic_components(
    edges: Sequence[Collection[int]], among: Set[int], roots: Iterable[int]
) -> Iterator[set[int]]:
    """The components `among` these vertices that hold a cycle and that a root reaches, by Tarjan's method."""
    finished = len(edges)
    # The earliest open vertex that each one is known to reach, as a position in `open_vertices`.
    lowest: dict[int, int] = {}
    open_vertices: list[int] = []
    for root in roots:
        if root in lowest:
            continue
        lowest[root] = 0
        open_vertices.append(root)
        path = [(root, 0, iter(edges[root]))]
        while path:
            vertex, position, pending = path[-1]
            for other in pending:
                if other not in among:
                    continue
                if other not in lowest:
                    lowest[other] = len(open_vertices)
                    path.append((other, len(open_vertices), iter(edges[other])))
                    open_vertices.append(other)
                    break
                if lowest[other] < lowest[vertex]:
                    lowest[vertex] = lowest[other]
            else:
                path.pop()
                if lowest[vertex] < position:
                    parent = path[-1][0]
                    lowest[parent] = min(lowest[parent], lowest[vertex])
                    continue
                component = open_vertices[position:]
                del open_vertices[position:]
                for member in component:
                    lowest[member] = finished
                if len(component) > 1 or vertex in edges[vertex]:
                    yield set(component)
