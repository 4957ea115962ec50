# PyTorch without CUDA, within the bounds of setup.py and of DI-engine. pip installs the rest: see docs/install.md.
name: ding_ext
channels: [conda-forge, nodefaults]
dependencies:
  - python>=3.11,<3.13
  - pytorch-cpu>=2.10,<2.13
  - numpy<2
  - setuptools<=66.1.1
  - pip
