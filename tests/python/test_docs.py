"""The examples in the documentation."""

import re
import subprocess
from pathlib import Path

import gamut
import numpy as np
import onnx
import pytest
from conftest import make_model, rand

ROOT = Path(__file__).parents[2]
ENCODER = make_model(
    """(int64[batch, seq] input_ids, int64[batch, seq] attention_mask) => (float[?, ?, ?] y) {
        y = Gather(table, input_ids) }""",
    table=rand(9, 4),
)


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    chosen = [(language, code) for language, code in found if language in languages]
    assert chosen
    return chosen


def follow(page, languages=("python", "sh"), **names):
    for language, code in blocks(page, *languages):
        if language == "python":
            exec(code, names)
        else:
            subprocess.run(["bash", "-ec", code], check=True)
    return names


def test_the_tutorial():
    follow("docs/tutorial.md")
    assert "<polyline" in Path("latency.svg").read_text()


@pytest.mark.parametrize("page", ["README.md", "docs/library.md"])
def test_python_examples(page):
    onnx.save(ENCODER, "model.onnx")
    ids = np.ones((2, 3), np.int64)
    assert "session" in follow(page, ["python"], ids=ids, mask=ids)


def test_the_config_file_and_the_text_ir(cli):
    onnx.save(ENCODER, "model.onnx")
    Path("model.toml").write_text(blocks("docs/command-line.md", "toml")[0][1])
    cli("tune model.onnx --config model.toml --trials 1 -o model.gamut")
    assert gamut.load("model.gamut").dims == {"batch": (1, 1, 32), "seq": (1, 128, 512)}
    Path("model.gir").write_text(blocks("docs/text-ir.md", "")[0][1])
    gamut.check("model.gir")


@pytest.mark.parametrize(
    ("page", "folders"), [("CONTRIBUTING.md", "frontend ir passes schedule"), ("docs/library.md", "examples")]
)
def test_cpp_examples_are_quoted_from_code_that_is_built(page, folders):
    sources = "".join(path.read_text() for folder in folders.split() for path in (ROOT / folder).rglob("*.cpp"))
    for _, code in blocks(page, "cpp"):
        assert [line for line in code.splitlines() if line.strip() not in sources] == []


def test_the_readme_lists_the_packages_that_the_build_asks_for():
    needed = re.findall(r"gamut_need\(\w+ ([\w-]+)\)", (ROOT / "cmake/Dependencies.cmake").read_text())
    assert {*needed} - {*(ROOT / "README.md").read_text().split()} == {"doctest-dev"}
