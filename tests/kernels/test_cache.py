"""A kernel runs whatever has become of its cache, and mends a damaged one."""

import importlib.util
import sys

import numba
import pytest

from pyomo_spo.kernels.running import patience

SOURCE = """
from pyomo_spo.kernels.running import kernel

@kernel
def double(value):
    return 2 * value
"""
DAMAGES = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "garbage": lambda content: content[::-1],
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Gives a tiny kernel anew, as another process would, with its cache in ``tmp_path``."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    (tmp_path / "tiny.py").write_text(SOURCE)
    specification = importlib.util.spec_from_file_location("tiny", tmp_path / "tiny.py")
    module = importlib.util.module_from_spec(specification)
    monkeypatch.setitem(sys.modules, "tiny", module)

    def kernel():
        specification.loader.exec_module(module)
        return module.double

    return kernel


def compilations(kernel):
    """How many it takes for ``kernel`` to give the right answer twice."""
    with numba.core.event.install_recorder("numba:compile") as recorder, patience(0.0):
        assert (kernel(21), kernel(4)) == (42, 8)
    return sum(event.is_end and event.data["dispatcher"].signatures != [] for _, event in recorder.buffer)


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("pattern", ["*.nbc", "*.nbi"])
def test_a_damaged_cache_is_mended(load, tmp_path, pattern, damage):
    assert compilations(load()) == 1
    (file,) = tmp_path.rglob(pattern)
    file.write_bytes(DAMAGES[damage](file.read_bytes()))
    assert [compilations(load()) for _ in range(2)] == [1, 0]


@pytest.mark.parametrize("damaged", [False, True])
@pytest.mark.parametrize("room", [0, 2000], ids=["for nothing", "for the index"])
def test_a_full_disk_costs_one_compilation(load, tmp_path, room, damaged):
    resource = pytest.importorskip("resource")
    if damaged:
        compilations(load())
        next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    kernel, limits = load(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        assert compilations(kernel) == 1
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
