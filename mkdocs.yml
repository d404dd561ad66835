site_name: jaxreg
theme:
  name: readthedocs
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            inherited_members: [converged]
            heading_level: 3
            docstring_options:
              warn_unknown_params: false
nav:
  - index.md
  - switching.md
  - Penalties:
      - penalized.md
      - paths.md
      - derivatives.md
      - tuning.md
      - proximal-gradient.md
  - Selection:
      - selection.md
      - choosing.md
      - best-subset.md
  - Working with it:
      - data.md
      - sklearn.md
      - plots.md
      - large.md
      - scaling.md
  - accuracy.md
  - performance.md
  - reference.md
