import importlib.util
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from synth_core import kernel_cache
from synth_core.cache import versioned_cache_dir

SOURCE = """
from synth_core.kernels import cpu_kernel

@cpu_kernel
def double(x):
    return 2 * x
"""


@pytest.fixture
def compiles(tmp_path, monkeypatch):
    """Imports a tiny kernel afresh and runs it. Gives whether it had to be compiled."""
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "tiny.py").write_text(SOURCE)

    def run(argument=21):
        kernel_cache._cache_folder.cache_clear()
        spec = importlib.util.spec_from_file_location("tiny", tmp_path / "package" / "tiny.py")
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "tiny", module)
        spec.loader.exec_module(module)
        assert module.double(argument) == 2 * argument
        assert not (tmp_path / "package" / "__pycache__").exists()
        return bool(module.double.stats.cache_misses)

    return run


def test_each_signature_and_each_state_of_the_sources_compiles_once(compiles, tmp_path):
    assert [compiles(1), compiles(0.25), compiles(1), compiles(0.25)] == [True, True, False, False]
    (tmp_path / "package" / "callee.py").write_text("CHANGED = True")
    assert compiles(1)


def test_of_processes_that_need_a_kernel_at_once_only_one_compiles_it(compiles, tmp_path):
    script = "import tiny; print(flush=True); input(); tiny.double(1); print(len(tiny.double.stats.cache_misses))"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path / "package", **pipes) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert sorted(int(process.communicate()[0]) for process in processes) == [0, 1]


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:100], flip_a_bit])
def test_a_damaged_cache_is_rebuilt(compiles, tmp_path, damage):
    compiles()
    for path in (tmp_path / "cache").rglob("*.bin"):
        path.write_bytes(damage(path.read_bytes()))
    assert [compiles(), compiles()] == [True, False]


def test_a_read_only_cache_is_used(compiles, tmp_path, monkeypatch):
    compiles()
    real_open = os.open

    def refuse_writes(path, flags, *rest, **options):  # Permissions would not hold for root.
        if str(path).startswith(str(tmp_path / "cache")) and flags & (os.O_WRONLY | os.O_RDWR):
            raise PermissionError(13, "Permission denied")
        return real_open(path, flags, *rest, **options)

    monkeypatch.setattr(os, "open", refuse_writes)
    assert [compiles(1), compiles(0.25), compiles(0.25)] == [False, True, True]


def test_a_cache_that_is_removed_or_cannot_be_made_only_costs_time(compiles, tmp_path):
    compiles()
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").write_text("a file in the folder's place")
    assert compiles()


def test_only_folders_that_nobody_has_used_for_a_month_are_pruned(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path))
    in_use = versioned_cache_dir("motions", []).name
    for name, age_days in {in_use: 40, "a" * 16: 40, "b" * 16: 20, "my notes": 40}.items():
        (folder := tmp_path / "motions" / name).mkdir(parents=True)
        (folder / "file").touch()
        os.utime(folder, (time.time() - age_days * 86_400,) * 2)
    versioned_cache_dir("motions", [])
    versioned_cache_dir("motions", [Path(__file__)])  # Another install sees that ours is in use.
    assert set(os.listdir(tmp_path / "motions")) == {in_use, "b" * 16, "my notes"}


def test_an_unexpected_end_of_file_is_not_taken_for_ctrl_d(cli, monkeypatch):
    def fail(folder):
        raise EOFError("Ran out of input")

    monkeypatch.setattr("synth.info.summarise", fail)
    with pytest.raises(RuntimeError, match="ended too soon") as raised:
        cli("info", "data")
    assert isinstance(raised.value.__cause__, EOFError)
