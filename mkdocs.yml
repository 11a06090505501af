site_name: gmcrf
site_dir: build/site
use_directory_urls: false # so that the site also opens from disk
exclude_docs: |
  hooks.py
hooks: [docs/hooks.py]
extra_css: [style.css]

theme:
  name: readthedocs
  highlightjs: false # it would come from another site
  navigation_depth: 3

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight: { noclasses: true, pygments_style: friendly }
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            allow_inspection: false # the sources are enough, so the manual builds without the kernels or torch
            docstring_section_style: list
            docstring_options: { warn_missing_types: false }
            filters: ["!^_", "!^(snapshot|chains)$"]
            heading_level: 3
            inherited_members: true
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_attribute_values: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Start: index.md
  - Tutorials:
      - tutorials/tagging.md
      - tutorials/trees.md
      - tutorials/feeds.md
      - tutorials/neural.md
      - tutorials/graphs.md
      - tutorials/images.md
      - tutorials/recipes.md
  - Switching:
      - coming-from.md
  - Commands and data:
      - commands.md
      - formats.md
      - files.md
      - annotations.md
      - text.md
      - frames.md
  - Improving a tagger:
      - errors.md
      - labelling.md
      - calibration.md
  - Models:
      - models.md
      - features.md
      - many-labels.md
      - explaining.md
  - Structures:
      - custom.md
      - cycles.md
      - layers.md
      - hidden-states.md
      - arrays.md
      - trees.md
      - charts.md
      - factor-graphs.md
      - dense-crfs.md
  - Training:
      - trainers.md
      - learning.md
      - big-corpora.md
  - Neural models:
      - encoders.md
      - bilstm.md
      - neural.md
      - shipping.md
  - Tasks on trees:
      - functions.md
      - roles.md
      - feeds.md
      - edits.md
  - Extending: extending.md
  - Reference:
      - reference/gmcrf.md
      - reference/templates.md
      - reference/results.md
      - reference/tasks.md
      - reference/improve.md
      - reference/nn.md
      - reference/extend.md
      - reference/testing.md
      - reference/plot.md
      - reference/compat.md
  - The project:
      - performance.md
      - limits.md
      - model-file.md
      - architecture.md
      - examples.md
