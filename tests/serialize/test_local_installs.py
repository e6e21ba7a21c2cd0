"""A package that was installed from a local directory is the user's code."""

import json

import pytest

from mapreduce._serialize import cluster_modules, module_origins

FILES = {"myproj/__init__.py": "RATE = 1\ndef rate(): return RATE\n", "myproj/data-files/rates.txt": "1"}


@pytest.fixture
def install(file, tmp_path):
    """Lay out a distribution as pip does, and return the directory that holds it."""

    def lay_out(files=FILES, origin=None, installer="pip", root="lib/site-packages"):
        origin = origin or {"url": tmp_path.as_uri(), "dir_info": {}}
        for path, text in files.items():
            file(text, f"{root}/{path}")
        file(json.dumps(origin), f"{root}/myproj-1.dist-info/direct_url.json")
        file(f"{installer}\n", f"{root}/myproj-1.dist-info/INSTALLER")
        file("".join(f"{path},,\n" for path in files), f"{root}/myproj-1.dist-info/RECORD")
        return tmp_path / root

    return lay_out


@pytest.mark.parametrize("root", ["lib/site-packages", "target"])
def test_its_globals_reach_workers_and_the_cache(script, install, root):
    out = script.output(
        """
        import myproj
        from mapreduce import emit, read, run
        for myproj.RATE in 2, 2, 3:
            result = run(lambda n: emit(n, myproj.rate()), inputs=read.items([0]), cache="cache")
            print(dict(result)[0], result.stats.cached_tasks)
        """,
        env={"PYTHONPATH": str(install(root=root))},
    )
    assert out == "2 0\n2 1\n3 0\n"


@pytest.mark.parametrize(
    "options",
    [
        {"installer": "conda"},
        {"origin": {"url": "file:///myproj-1-py3-none-any.whl", "archive_info": {}}},
        {"origin": {"url": "file:///", "dir_info": {"editable": True}}},
        {"origin": {"url": "file:///removed/build", "dir_info": {}}, "files": FILES | {"myproj/fast.so": ""}},
        {"files": FILES | {"mapreduce/__init__.py": ""}},
    ],
)
def test_other_distributions_stay_libraries(install, options):
    assert not module_origins.is_user_file(str(install(**options) / "myproj/__init__.py"))


def test_a_cluster_gets_it_with_its_data_files(install, monkeypatch):
    monkeypatch.syspath_prepend(install())
    assert cluster_modules.collect({"myproj"}) == {path: text.encode() for path, text in FILES.items()}
