"""Parses `Link` headers (RFC 8288).

`httpx.Response.links` splits inside targets and quoted strings, and indexes links by the literal
value of `rel`.
"""

import re

import httpx

QUOTED_STRING = r'"(?:[^"\\]|\\.)*"'
# Some servers omit the angle brackets around the target.
LINK_VALUE = re.compile(
    rf"(?:<(?P<target>[^>]*)>|(?P<bare_target>[^\s,;]+))(?P<parameters>(?:{QUOTED_STRING}|[^,])*)"
)
PARAMETER = re.compile(rf";\s*([^\s;=]+)\s*(?:=\s*({QUOTED_STRING}|[^;]*))?")


def find_next_target(response: httpx.Response) -> str | None:
    """Return the unresolved target of the first link from `response` with the relation `next`."""
    for header in response.headers.get_list("Link"):
        for link in LINK_VALUE.finditer(header):
            parameters = _parse_parameters(link["parameters"])
            relation_types = parameters.get("rel", "").lower().split()
            if "next" in relation_types and _is_context(parameters.get("anchor", ""), response.url):
                return (link["target"] or link["bare_target"] or "").strip()
    return None


def _parse_parameters(text: str) -> dict[str, str]:
    """Return the first value of each link parameter, unquoted, by its lower-case name."""
    parameters: dict[str, str] = {}
    for name, value in PARAMETER.findall(text):
        unquoted_value = re.sub(r"\\(.)", r"\1", value.strip().strip("\"'"))
        parameters.setdefault(name.lower(), unquoted_value)
    return parameters


def _is_context(anchor: str, page_url: httpx.URL) -> bool:
    """Return whether `anchor` identifies the page, rather than a fragment or another resource.

    The anchor may omit query parameters of `page_url`, such as credentials.
    """
    page_url = page_url.copy_with(fragment=None)
    context_url = page_url.join(anchor)
    is_same_path = context_url.copy_with(query=None) == page_url.copy_with(query=None)
    context_parameters = set(context_url.params.multi_items())
    return is_same_path and context_parameters <= set(page_url.params.multi_items())
