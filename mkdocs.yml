site_name: ding_ext
theme: readthedocs
strict: true
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - index.md
  - install.md
  - tutorial.md
  - How-tos:
      - envs.md
      - models.md
      - decisions.md
      - problems.md
      - items.md
      - control-logs.md
      - logs.md
      - recommenders.md
      - explaining.md
      - serving.md
      - tracking.md
      - studies.md
      - extending.md
  - troubleshooting.md
  - results.md
  - Look-up:
      - auto.md
      - learners.md
      - exploration.md
      - configs.md
      - runs.md
      - reference.md
      - migrating.md
      - contributing.md
