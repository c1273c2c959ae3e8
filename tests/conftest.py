import os
from pathlib import Path

import pytest
from hypothesis import settings

from helpers import tiny_timm

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

REAL_DATA = os.environ.get("VITLIB_DATA")


@pytest.fixture(scope="session")
def cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def isolated(tmp_path, cache, monkeypatch):
    """No test sees the user's data, runs or cache."""
    monkeypatch.setenv("VITLIB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("VITLIB_RUNS", str(tmp_path / "runs"))
    monkeypatch.setenv("VITLIB_CACHE", str(cache))
    monkeypatch.setenv("VITLIB_CHECKPOINT_SECONDS", "0")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def real_data(monkeypatch):
    def use(name):
        if not REAL_DATA or not (Path(REAL_DATA) / name).exists():
            pytest.skip(f"needs the real data: set VITLIB_DATA to a folder that holds {name}")
        monkeypatch.setenv("VITLIB_DATA", REAL_DATA)
        return Path(REAL_DATA) / name

    return use


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Parameters that name two small random backbones: one of each library."""
    import torch
    import transformers

    root = tmp_path_factory.mktemp("models")
    torch.manual_seed(0)
    config = transformers.ViTConfig(
        hidden_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=32,
        image_size=32,
        patch_size=8,
        hidden_dropout_prob=0.1,
    )
    transformers.ViTModel(config, add_pooling_layer=False).save_pretrained(root / "tiny-vit")
    (root / "tiny-vit" / "preprocessor_config.json").write_text(
        '{"image_mean": [0.5, 0.5, 0.5], "image_std": [0.5, 0.5, 0.5]}'
    )
    tiny_timm(root / "tiny-cnn", "test_resnet")
    return {"vit": str(root / "tiny-vit"), "cnn": str(root / "tiny-cnn"), "image_size": 32}


@pytest.fixture(scope="session")
def chromium():
    import shutil

    from playwright.sync_api import sync_playwright

    path = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not path:
        pytest.skip("needs Chromium on PATH")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update"]
        yield playwright.chromium.launch(executable_path=path, args=quiet)


@pytest.fixture
def page(chromium):
    """A page that reaches only files and loopback, and remembers what went wrong."""
    context = chromium.new_context()
    page = context.new_page()
    page.faults = []

    def gate(route):
        if route.request.url.startswith(("file:", "http://127.0.0.1:")):
            route.continue_()
        else:
            page.faults.append(route.request.url)
            route.abort()

    context.route("**/*", gate)
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    yield page
    context.close()


@pytest.fixture
def displayed(monkeypatch):
    """All the HTML that a notebook's code has shown so far."""
    blocks = []
    monkeypatch.setattr("IPython.display.display", blocks.append)
    return lambda: "".join(block.html for block in blocks)


@pytest.fixture
def runs(tmp_path):
    from vitlib.runs.frame import load_with_failures

    return lambda: load_with_failures(tmp_path / "store")
