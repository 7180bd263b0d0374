site_name: pgdl
site_description: Tests whether a generalization measure predicts the gap between training and test accuracy
docs_dir: docs
site_dir: site
use_directory_urls: false
hooks: [docs/readme.py]
exclude_docs: "*.py"

theme:
  name: readthedocs
  highlightjs: false  # it would load from another site

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 2
            members: false
            show_root_heading: true
            show_signature: true
            show_source: false

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - index.md
  - Start:
      - tutorial.md
      - own_study.md
      - own_model.md
      - classical.md
      - text_study.md
  - Measures:
      - measures.md
      - gap_estimate.md
      - boundary_scaling.md
      - fractal.md
  - Reference:
      - statistics.md
      - commands.md
      - python.md
      - api.md
      - formats.md
      - tasks.md
      - pytorch.md
      - running.md
      - platform.md
      - troubleshooting.md
      - upgrading.md
      - glossary.md
  - Development:
      - architecture.md
      - benchmarks.md
