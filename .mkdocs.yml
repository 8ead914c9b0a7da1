site_name: privfair_cvx
docs_dir: docs
exclude_docs: "*.py"
hooks: [docs/course.py, docs/formulas.py]
extra_css: [manual.css]
theme:
  name: material
  font: false  # Web fonts would need the network.
  palette: {primary: teal, accent: teal}
  features: [navigation.tabs, navigation.footer, navigation.top, content.code.copy, search.highlight]
use_directory_urls: false  # So that the built site also opens from a folder.
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - tables
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
  - pymdownx.arithmatex: {generic: true}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            heading_level: 2
            members_order: source
            filters: ["!^_"]
nav:
  - Start:
      - index.md
      - start.md
      - tutorials/paper.md
      - tutorials/device.md
      - changelog.md
  - The course:
      - teachers.md
      - course/01_the_trade_off.md
      - course/02_algorithm_1.md
      - course/03_privacy_metrics.md
      - course/04_certificates.md
      - course/05_the_slides.md
      - course/06_compas.md
      - course/07_modeling.md
      - course/08_your_own_term.md
  - Research:
      - research/programs.md
      - research/measures.md
      - research/divergences.md
      - research/own-functions.md
      - research/constraints.md
      - research/cvxpy.md
      - research/large-problems.md
      - research/few-codes.md
      - research/frontiers.md
      - research/methods.md
      - research/verifying.md
  - Practice:
      - practice/fitting.md
      - practice/people.md
      - practice/reading.md
      - practice/promises.md
      - practice/audits.md
      - practice/devices.md
      - practice/protection.md
  - Gallery:
      - gallery.md
      - gallery/compression.md
      - gallery/secrets.md
      - gallery/local-privacy.md
      - gallery/dependence.md
      - gallery/scores.md
      - gallery/fairness.md
  - Explanations:
      - explanations/slides.md
      - explanations/channels.md
      - explanations/bound.md
      - explanations/column-generation.md
      - explanations/sets.md
      - explanations/fixed-codes.md
      - explanations/any-f.md
      - explanations/curves.md
      - explanations/kernel.md
  - Reference:
      - reference/glossary.md
      - reference/commands.md
      - reference/plots.md
      - reference/files.md
      - reference/model-file.md
      - reference/old-formats.md
      - reference/limits.md
      - reference/limits-tables.md
      - reference/benchmarks.md
      - reference/benchmarks-tables.md
      - reference/architecture.md
      - reference/adding-a-term.md
      - reference/references.md
  - API:
      - reference/api/programs.md
      - reference/api/terms.md
      - reference/api/methods.md
      - reference/api/results.md
      - reference/api/frontiers.md
      - reference/api/tables.md
      - reference/api/plots.md
      - reference/api/files.md
