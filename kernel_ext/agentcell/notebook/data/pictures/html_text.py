"""HTML as text for a model: Markdown, with the values of its tables in their columns."""

import re
from typing import TYPE_CHECKING

from agentcell._text import cut_middle
from agentcell.notebook.data.text import LIMIT

if TYPE_CHECKING:
    from bs4 import BeautifulSoup, Tag

_MAX_MARKUP = 200_000
_MAX_SPAN = 200


def html_text(html: str) -> str:
    """What a page would show of some HTML, in about 8,000 characters at most. Nothing is loaded or run."""
    import nh3
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    # A styled table is mostly styles and attributes. nh3 drops them far faster than Python could parse them.
    spans = {"colspan", "rowspan"}
    markup = nh3.clean(
        html,
        tags=nh3.ALLOWED_TAGS - {"img", "a"} | {"tfoot"},
        clean_content_tags={"script", "style", "svg", "iframe", "template", "noscript"},
        attributes={"td": spans, "th": spans},
    )
    page = BeautifulSoup(markup[:_MAX_MARKUP], "html.parser")
    for raised in page.find_all("sup"):  # Or ten to the fifth would read as 105.
        raised.replace_with(f"^{raised.get_text()}")
    page.smooth()
    for table in page.find_all("table"):
        _fill_spans(page, table)
    converter = MarkdownConverter(
        heading_style="atx",
        bullets="-",
        escape_underscores=False,
        escape_asterisks=False,
        table_infer_header=True,
    )
    text = re.sub(r"\n\s*\n", "\n\n", converter.convert_soup(page).replace("\xa0", " ")).strip()
    return cut_middle(text, LIMIT) + ("\n[The rest is left out.]" if len(markup) > _MAX_MARKUP else "")


def _fill_spans(page: "BeautifulSoup", table: "Tag") -> None:
    """Repeat a cell in each row and column that it spans, as the labels of a MultiIndex do."""
    above: dict[tuple[int, int], str] = {}
    rows = (row for row in table.find_all("tr") if row.find_parent("table") is table)
    for number, row in enumerate(rows):
        texts: list[str] = []
        for cell in [*row.find_all(["td", "th"], recursive=False), None]:
            while (number, len(texts)) in above:
                texts.append(above.pop((number, len(texts))))
            if cell is None:
                break
            text = " ".join(cell.get_text(" ").split()).replace("|", "\\|")
            for _ in range(_span(cell, "colspan")):
                above |= {(number + down, len(texts)): text for down in range(1, _span(cell, "rowspan"))}
                texts.append(text)
        row.clear()
        for text in texts:
            row.append(page.new_tag("td", string=text))


def _span(cell: "Tag", name: str) -> int:
    span = str(cell.get(name, ""))
    return max(1, min(int(span), _MAX_SPAN)) if span.isdecimal() else 1
