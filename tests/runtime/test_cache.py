"""The disk cache: it is used when whole and current, and never causes an error."""

import shutil
import sys
from pathlib import Path

import pytest

import fastrbf

pytestmark = pytest.mark.slow

COUNT_COMPILES = """
    from numba.core import event
    import fastrbf
    with event.install_recorder("numba:compile") as compiled:
        print(fastrbf.basis_matrix([[0]], spread=1)[0, 0], bool(compiled.buffer))
"""


@pytest.fixture
def package_copy(tmp_path):
    source, skip = Path(fastrbf.__file__).parent, shutil.ignore_patterns("__pycache__")
    return shutil.copytree(source, tmp_path / "fastrbf", ignore=skip)


def test_the_cache_serves_until_any_callee_changes(package_copy, run_python):
    def run():
        return run_python(COUNT_COMPILES, cwd=package_copy.parent, NUMBA_CACHE_DIR="")

    assert (run(), run()) == ("1.0 True", "1.0 False")
    callee = package_copy / "basis" / "elementary.py"
    callee.write_text(callee.read_text("utf-8").replace("+ 1.0) * bits", "+ 2.0) * bits"), "utf-8")
    assert run() == "2.0 True"


def test_common_and_other_kernels_are_cached_apart_and_leave_the_collector_as_it_was(
    tmp_path, run_python
):
    code = """
        import gc, fastrbf
        for kernel in "gaussian", "cubic", "matern32":
            value = fastrbf.basis_matrix([[0], [2]], spread=2**0.5, kernel=kernel)[0, 1]
            print(f"{value:.3f}", gc.isenabled(), end=" ")
            gc.disable()
    """
    for _ in range(2):
        assert (
            run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "0.368 True 1.000 False 0.298 False"
        )
    assert len(list(tmp_path.rglob("*._fill.*"))) == 2


def test_nowhere_to_write_a_cache(package_copy, run_python):
    blocked = package_copy / "basis" / "__pycache__"
    blocked.touch()  # a file in the folder's place stops even root
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    for _ in range(2):
        assert run_python(COUNT_COMPILES, cwd=package_copy.parent, **homes) == "1.0 True"


def test_a_constant_in_a_module_without_kernels_is_noticed(package_copy, run_python):
    code = """
        import fastrbf
        print(fastrbf.Toeplitz([1, 0.9]).solve([1, 0.9], "levinson").round(6).tolist())
    """
    errors = package_copy / "toeplitz" / "errors.py"
    good = errors.read_text("utf-8")
    errors.write_text(good.replace("2.0**-52", "0.5"), "utf-8")
    failing = code.replace("[1, 0.9]", "[1, 0.9, 0.81]")
    with pytest.raises(AssertionError, match="not positive definite"):
        run_python(failing, cwd=package_copy.parent, NUMBA_CACHE_DIR="")
    errors.write_text(good, "utf-8")
    assert run_python(failing, cwd=package_copy.parent, NUMBA_CACHE_DIR="").startswith("[1.0")


def test_a_damaged_file_costs_one_compile(tmp_path, run_python):
    def run():
        return run_python(COUNT_COMPILES, NUMBA_CACHE_DIR=str(tmp_path))

    run()
    (file,) = tmp_path.rglob("*.nbc")
    whole = file.read_bytes()
    for damaged in b"", whole[:5000] + bytes(64) + whole[5064:]:
        file.write_bytes(damaged)
        assert (run(), run()) == ("1.0 True", "1.0 False")


@pytest.mark.parametrize(
    "fault",
    [
        "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))",
        "from numba.core import caching; del caching.CompileResultCacheImpl",
        "from numba.core import caching; caching.CompileResultCacheImpl.reduce = None",
    ],
    ids=["a full disk", "a missing class", "a missing method"],
)
@pytest.mark.skipif(sys.platform == "win32", reason="needs `resource`")
def test_a_cache_that_cannot_be_written(fault, tmp_path, run_python):
    code = f"\n    {fault}{COUNT_COMPILES}"
    assert run_python(code, NUMBA_CACHE_DIR=str(tmp_path)) == "1.0 True"
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_disabling_the_compiler_is_named(run_python):
    with pytest.raises(AssertionError, match=r"RuntimeError: .*NUMBA_DISABLE_JIT"):
        run_python(COUNT_COMPILES, NUMBA_DISABLE_JIT="1")
