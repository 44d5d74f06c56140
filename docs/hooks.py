"""The MkDocs hook that gives the site its files.

The site has the repository's layout, so one relative link works in both. Each `api/MODULE.md` in the
navigation is generated from that module's `__all__` and docstrings.
"""

import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
PAGES = ("README.md", "docs/**/*.md", "adapters/*/README.md")
LINK = re.compile(r"\]\(([^):#]+)[)#]")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme = [file for file in files if file.src_dir != config.docs_dir]
    pages = {page for pattern in PAGES for page in ROOT.glob(pattern)}
    written = [_file(path, config) for path in sorted(pages.union(*map(_linked_files, pages)))]
    (reference,) = (entry["API reference"] for entry in config.nav or () if "API reference" in entry)
    return Files([*theme, *written, *(_reference_page(path, config) for path in reference)])


def _linked_files(page: Path) -> set[Path]:
    """Return the files that a page links to, such as its pictures. MkDocs reports those that are missing."""
    targets = ((page.parent / link).resolve() for link in LINK.findall(page.read_text(encoding="utf-8")))
    return set(filter(Path.is_file, targets))


def _file(path: Path, config: MkDocsConfig) -> File:
    return File(path.relative_to(ROOT).as_posix(), str(ROOT), config.site_dir, config.use_directory_urls)


def _reference_page(path: str, config: MkDocsConfig) -> File:
    module = Path(path).stem
    return File.generated(config, path, content=f"# {module}\n\n::: {module}\n")
