site_name: orbitwise
site_description: Find out which transformations your model should ignore, from the data alone.
site_dir: build/site
use_directory_urls: false

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Choosing augmentations:
      - Rank transformations: rank.md
      - Large images: resolution.md
      - Advice for the field: field.md
      - Check your pipeline: check.md
      - Ultralytics: ultralytics.md
      - Export code: export.md
      - How good the advice is: advice.md
  - What goes in and out:
      - Data: data.md
      - Boxes and masks on disk: annotations.md
      - Targets: targets.md
      - Transformations: transformations.md
      - Results and files: results.md
  - Models:
      - Train and compare: training.md
      - Audit a model: audit.md
      - Certify an error rate: certify.md
      - Select by evidence: select.md
  - Theory:
      - Covering numbers: cover.md
      - Generalisation bounds: bounds.md
      - The papers' experiments: papers.md
      - Errata of the papers: errata.md
  - Look up:
      - Glossary: glossary.md
      - API reference: reference.md
      - Speed: speed.md
      - Development: development.md
      - Truth from real models: truth.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            allow_inspection: false
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            extensions: [scripts/docs_extension.py]
            filters: ["!^_", "^__call__$", "!^(forward|extra_repr|train)$"]
            heading_level: 3
            line_length: 80
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
