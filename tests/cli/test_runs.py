from typer.testing import CliRunner

from records import HIGH, LOW, arm
from vitlib.cli import app


def test_the_command_lists_each_condition_and_filters():
    arm("ViT", HIGH)
    arm("CNN", LOW)
    listed = CliRunner().invoke(app, ["runs", "store", "--where", "family=vit"]).output
    assert "92.0 ± 1.6 %   seeds: 5" in listed and "CNN" not in listed
    assert listed.endswith("5 finished runs\n")
