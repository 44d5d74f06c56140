site_name: agentcell
site_description: Coding agents in Jupyter cells, on your live data
use_directory_urls: false # So that site/index.html works from the disk.
hooks: [docs/hooks.py]
watch: [README.md, adapters, kernel_ext]
exclude_docs: "!.gemini" # The page of Gemini links to files there.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 2 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [kernel_ext, adapters/*]
          options:
            filters: public
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_signature_annotations: true
            show_source: false
            signature_crossrefs: true

# Paths start at the repository's root: see docs/hooks.py.
nav:
  - Overview: README.md
  - docs/tutorial.md
  - Guides:
      - docs/guides/warehouse.md
      - docs/guides/labelling.md
      - docs/guides/sharing.md
      - docs/guides/local-model.md
      - docs/troubleshooting.md
      - docs/glossary.md
  - In a notebook:
      - docs/magics.md
      - docs/data.md
      - docs/exploring.md
      - docs/steps.md
      - docs/undo.md
      - docs/threads.md
      - docs/replay.md
      - docs/export.md
      - docs/widgets.md
  - In Python:
      - docs/python.md
      - docs/tools.md
      - docs/batch.md
      - docs/testing.md
  - Providers:
      - docs/providers.md
      - adapters/claude/README.md
      - adapters/codex/README.md
      - adapters/gemini/README.md
      - adapters/copilot/README.md
      - adapters/api/README.md
      - adapters/acp/README.md
      - adapters/antigravity/README.md
  - The project:
      - docs/security.md
      - docs/performance.md
      - docs/architecture.md
  - API reference:
      - api/agentcell.md
      - api/agentcell.notebook.md
      - api/agentcell.toolsy.md
      - api/agentcell.testing.md
      - api/agentcell.testing.conformance.md
      - api/agentcell.driver.md
      - api/agentcell_claude.md
      - api/agentcell_codex.md
      - api/agentcell_gemini.md
      - api/agentcell_copilot.md
      - api/agentcell_api.md
      - api/agentcell_acp.md
