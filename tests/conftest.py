import os
from pathlib import Path

import pytest

# Kernels compile once for all runs, and no user's cache or CMU archive is touched.
os.environ["SYNTH_CACHE"] = str(Path(__file__).parent.parent / ".cache")
os.environ.pop("SYNTH_CMU", None)
os.environ.setdefault("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    """Eight training and two test clips of 64x64. Tests that change it take a copy."""
    import synth

    from support import SMALL

    return synth.generate(SMALL | {"n": 8, "n_test": 2, "clip.frames": 17}, tmp_path_factory.mktemp("dataset"))


@pytest.fixture(scope="session")
def smpl_file(tmp_path_factory):
    from support import write_smpl_like

    return write_smpl_like(tmp_path_factory.mktemp("smpl") / "basicModel_m.pkl")


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs the command in this process. Gives its status and all that it printed."""
    import logging

    from synth.cli import main

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["synth", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, "".join(capsys.readouterr())

    yield run
    logging.getLogger("synth").handlers, logging.getLogger("synth").propagate = [], True
