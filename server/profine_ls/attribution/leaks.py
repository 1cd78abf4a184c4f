"""Joins the memory that grows with the line that keeps it."""

from collections.abc import Sequence

from profine_ls.attribution.attribute import Attribution
from profine_ls.attribution.trace.chrome import Line
from profine_ls.probe.wire.results import ProbeResult
from profine_ls.probe.wire.training import GrowingContainer
from profine_ls.records.base import Location
from profine_ls.records.profile import Growth, HostGrowth, HostMemory


def with_keepers(
    growth: Sequence[Growth], attribution: Attribution, result: ProbeResult
) -> list[Growth]:
    # Each line that ties a step's graph to the previous one maps to the lines whose nodes it keeps.
    chains: dict[Line, set[Line | None]] = {}
    for link in result.graph_links:
        if (place := attribution.line_of_node(link.node)) is not None:
            chains.setdefault(place, set()).update(map(attribution.line_of_node, link.kept))
    containers = sorted(result.container_growth, key=lambda found: found.bytes_per_step)

    def with_keeper(found: Growth) -> Growth:
        # The best evidence comes first. A graph also keeps inputs that have no node.
        keepers: list[Line | GrowingContainer] = [
            *(place for place, kept in chains.items() if (found.file, found.line) in kept),
            *(c for c in containers if c.bytes_per_step >= 0.9 * found.bytes_per_step),
            *chains,
            *(c for c in containers if c.holds_graph),
            *(c for c in containers[::-1] if c.bytes_per_step >= 0.1 * found.bytes_per_step),
        ]
        if not keepers:
            return found
        place = Location(file=keepers[0].file, line=keepers[0].line)
        holder = getattr(keepers[0], "holder", None)
        return found.model_copy(update={"kept_at": place, "kept_in": holder})

    return list(map(with_keeper, growth))


def host_memory(result: ProbeResult, growth: Sequence[Growth]) -> HostMemory | None:
    """Return the host's memory, without the growth of tensors that is listed already."""
    if (seen := result.host_memory) is None:
        return None
    on_host = growth if result.environment.device == "cpu" else ()
    listed = {found.kept_at.key for found in on_host if found.kept_at}
    others = [
        HostGrowth(
            place=Location(file=found.file, line=found.line) if found.file else None,
            bytes=round(found.bytes),
            per=found.per,
            cause=found.cause,
            holder=found.holder,
            limit_bytes=found.limit_bytes,
        )
        for found in seen.growth
        if (found.file, found.line) not in listed
    ]
    return HostMemory(**{**vars(seen), "growth": others})
