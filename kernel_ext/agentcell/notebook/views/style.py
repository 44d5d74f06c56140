"""The look of a run, as inline styles.

An untrusted notebook drops style sheets and theme variables, so the saved output can use neither. Text
takes the page's own colour, surfaces are translucent grey, and accents are mid-tones that read on both
white and black.
"""

from html import escape

BLUE, GREEN, AMBER, RED, PURPLE, GREY = "#2f7fdb", "#2b9150", "#b87a0a", "#dd4b45", "#a65bd4", "#7d8590"

LINE = "1px solid rgba(128,128,128,0.28)"
SURFACE = "rgba(128,128,128,0.08)"
MONO = "font-family:ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace;font-size:12px"

FRAME = (
    f"border:{LINE};border-radius:10px;margin:4px 0;max-width:980px;"
    "font-size:14px;line-height:1.55;overflow:hidden"
)
HEADER = (
    f"display:flex;gap:10px;align-items:center;padding:7px 14px;border-bottom:{LINE};"
    f"background-color:{SURFACE};font-size:12px"
)
BODY = "padding:6px 14px 8px;overflow-wrap:anywhere"
FOOTER = "padding:0 14px 9px;font-size:12px;opacity:0.7"
CARD = f"border:{LINE};border-radius:8px;margin:8px 0;overflow:hidden"
ONE_LINE = "white-space:nowrap;overflow:hidden;text-overflow:ellipsis"
SUMMARY = f"padding:5px 10px;cursor:pointer;font-size:12.5px;{ONE_LINE}"
WRAP = "white-space:pre-wrap;word-break:normal;overflow-wrap:anywhere"
PRE = f"margin:0;padding:8px 12px;{MONO};line-height:1.5;{WRAP}"
SCROLL = "max-height:360px;overflow:auto"
PROMPT = (
    "width:fit-content;max-width:80%;margin:12px 0 8px auto;padding:6px 14px;border-radius:14px;"
    f"font-size:14px;line-height:1.55;{WRAP};background-color:rgba(47,127,219,0.14)"
)
MUTED = "opacity:0.7"


def tag(name: str, style: str, *html: str, attributes: str = "") -> str:
    """An element around markup that is already safe."""
    return f'<{name}{attributes and f" {attributes}"} style="{style}">{"".join(html)}</{name}>'


def span(text: str, style: str) -> str:
    """Text, escaped."""
    return tag("span", style, escape(text))


def badge(text: str, colour: str) -> str:
    shape = "border-radius:9px;padding:0 7px;white-space:nowrap;font-size:11.5px"
    return span(text, f"color:{colour};border:1px solid {colour};{shape}")
