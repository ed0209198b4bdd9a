# `zensical build` writes the guides and the generated reference to site/.
site_name: fastnlp
nav:
  - Overview: index.md
  - Guides:
      - corpora.md
      - models.md
      - language-models.md
      - tokenizers.md
      - vectors.md
      - clusters.md
      - alignment.md
      - tagging.md
      - classification.md
      - topics.md
      - neural.md
      - encoders.md
      - translation.md
      - pipelines.md
      - switching.md
  - Reference:
      - reference/api.md
      - reference/command-line.md
  - benchmarks.md
  - architecture.md
markdown_extensions:
  - attr_list
  - tables
  - pymdownx.superfences
  - mkdocs-click
  - toc:
      permalink: true
plugins:
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: google
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            show_if_no_docstring: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            separate_signature: true
            show_source: false
