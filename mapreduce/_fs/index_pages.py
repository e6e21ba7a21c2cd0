"""Find the files and subdirectories that a web server's index page links to."""

from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit


class Link(NamedTuple):
    """Describes a link to something below the directory of an index page."""

    steps: tuple[str, ...]  # its path below that directory, as the page spells it
    query: str
    url: str


class _LinkParser(HTMLParser):
    """Collects the targets of a page's links, and the page's `<base>`."""

    def __init__(self) -> None:
        super().__init__()
        self.base = ""
        self.targets: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        target = (dict(attrs).get("href") or "").strip()
        if tag == "a":
            self.targets.append(target)
        elif tag == "base" and not self.base:
            self.base = target


def path_steps(url: str) -> list[str]:
    """Return the names in a URL's path, with their percent-escapes decoded."""
    return [unquote(step, errors="surrogateescape") for step in urlsplit(url).path.split("/") if step]


def links_below(page_url: str, html: str) -> list[Link]:
    """Return the page's links that lead below its own URL, on the same host.

    That leaves out the parent directory, other sites, and the links that sort the page. A link with a query, such as
    `a.log?download=1`, is left out if the page also has the plain one.
    """
    parser = _LinkParser()
    parser.feed(html)
    parser.close()
    page = urlsplit(page_url)
    directory = path_steps(page_url)
    base = urljoin(page_url, parser.base)
    links: dict[tuple[tuple[str, ...], str], Link] = {}
    for target in parser.targets:
        try:
            parts = urlsplit(urljoin(base, target))._replace(fragment="")
        except ValueError:  # not a URL
            continue
        steps = path_steps(parts.geturl())
        is_same_site = parts.scheme in ("http", "https") and parts.hostname == page.hostname
        if is_same_site and len(steps) > len(directory) and steps[: len(directory)] == directory:
            spelled = [step for step in parts.path.split("/") if step][len(directory) :]
            links.setdefault((tuple(steps), parts.query), Link(tuple(spelled), parts.query, parts.geturl()))
    return [link for (steps, query), link in links.items() if not query or (steps, "") not in links]
