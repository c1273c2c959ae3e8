# conda env create -f environment.yml && conda activate vitlib
# Run it in this folder. pip adds vitlib itself, and the few dependencies that are not listed.
# conda picks PyTorch for the machine that it runs on. On one without a GPU, such as a cluster's
# login node, put CONDA_OVERRIDE_CUDA=12.9 (the version that nvidia-smi shows on a GPU node) first.
name: vitlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - anywidget
  - beautifulsoup4
  - cloudpickle
  - filelock>=3.24
  - huggingface_hub
  - ipykernel
  - jupyter-book>=1.0.4,<2
  - loky
  - numba
  - numpy>=2
  - openpyxl
  - pandas>=2.2
  - papermill>=2.6
  - pillow>=11
  - pillow-heif
  - plotly>=6
  - pydantic>=2.7
  - pytorch>=2.9
  - pyyaml
  - safetensors
  - scikit-learn
  - scipy
  - statsmodels
  - submitit
  - timm>=1.0.15
  - torchvision
  - tqdm
  - transformers>=5
  - typer
  - pip
  - pip:
      - --editable .[book]
