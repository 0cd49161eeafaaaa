"""Makes catalog entries of an MCP server's tools and resources."""

from collections.abc import Collection

from warmline.catalog.entries import Entry, plain_name
from warmline.catalog.mcp.listings import Listing, RemoteResource
from warmline.wire.prompt import digest

_ANY_RESOURCE = RemoteResource("read_resource", "Give any URI of this server.", "{+uri}", ("uri",))


def listed_entries(server: str, listing: Listing, only: Collection[str] | None) -> list[Entry]:
    """`only` names the tools to keep, if not all."""
    entries = [
        Entry(
            plain_name(f"{server}__{tool.name}"),
            "tool",
            tool.description.strip(),
            group=server,
            schema=tool.schema,
            read_only=tool.read_only,
            remote_name=tool.name,
        )
        for tool in listing.tools
        if only is None or tool.name in only
    ]
    taken = {entry.name for entry in entries}
    for resource in [*listing.resources, _ANY_RESOURCE] if listing.resources else ():
        name = plain_name(f"{server}__{resource.name}")
        if name in taken:
            name = plain_name(f"{name}_{digest(resource.uri.encode())[:4]}")
        taken.add(name)
        entries.append(_resource_entry(name, server, resource))
    return entries


def _resource_entry(name: str, server: str, resource: RemoteResource) -> Entry:
    # Variables in a query, as in `{?page,size}`, may be left out.
    path = resource.uri.partition("{?")[0]
    schema = {
        "type": "object",
        "properties": {variable: {"type": "string"} for variable in resource.variables},
        "required": [variable for variable in resource.variables if variable in path],
        "additionalProperties": False,
    }
    address = "a resource" if resource is _ANY_RESOURCE else f"the resource {resource.uri}"
    description = f"Read {address}. {resource.description}".strip()
    return Entry(
        name, "resource", description, server, schema, read_only=True, remote_name=resource.uri
    )
