# For Binder and conda. torch comes from conda-forge, whose CPU build is a fraction of the size of
# PyPI's. pip installs the rest, at the versions in constraints.txt.
name: nodegen
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pytorch-cpu=2.13.0
  - pip
  - pip:
      - --constraint constraints.txt
      - jupyterlab
      # Binder comes with a Notebook that allows only an older JupyterLab.
      - notebook
      - -e .
