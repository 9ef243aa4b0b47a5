import re
import runpy

import pytest

from support import ROOT, SMALL, as_flags


@pytest.mark.parametrize("page", ["config", "api"])
def test_the_references_are_current(page):
    tool = f"tools/write_{page}_reference.py"
    assert (ROOT / "docs" / f"{page}.md").read_text() == runpy.run_path(ROOT / tool)["reference"](), f"run {tool}"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))], ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_examples_run(tmp_path, monkeypatch, capsys, cli):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(ROOT / "examples" / "first_dataset.py", run_name="__main__")
    assert capsys.readouterr().out.count("2, 16, 5, 128, 128") == 2
    runpy.run_path(ROOT / "examples" / "own_scene.py", run_name="__main__")
    assert "(17, 17, 2)\npeople in view: [1 2]" in capsys.readouterr().out
    model = f"{ROOT / 'examples' / 'own_model.py'}:drift"
    assert cli("sweep", "--model", model, "--vary", "camera.speed=2", "--n", 2, "--out", "s", *as_flags(SMALL))[0] == 0
    assert "pel_mpjpe_mm" in (tmp_path / "s" / "results.csv").read_text()
