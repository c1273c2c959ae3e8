# conda env create -f environment.yml && conda activate vitlib
# Run it in this folder. pip adds vitlib itself, and finds its dependencies already met.
name: vitlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.13
  - anywidget
  - charset-normalizer
  - filelock
  - huggingface_hub
  - ipykernel
  - ipywidgets>=8
  - jupyter-book>=1.0.4,<2
  - numba
  - numpy>=2
  - openpyxl
  - pandas>=2.2
  - papermill>=2.6
  - pillow>=11
  - pillow-heif
  - plotly>=6
  - pytorch>=2.6
  - safetensors
  - scikit-learn
  - scipy
  - statsmodels
  - submitit
  - tifffile
  - timm>=1.0.15
  - torchvision
  - tqdm
  - transformers>=5
  - typer
  - voila
  - pip
  - pip:
      - --editable .
