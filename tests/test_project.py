"""The project as a whole: its layers, its documents, and installing it."""

import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest
import typer

import workbench as wb
from workbench.kernel.bundled import REFERENCE_RESULTS
from workbench.kernel.lambdas import checked_shapes
from workbench.operators.catalog import find_operator, operator_names
from workbench.present.commands.app import app
from workbench.present.commands.compare import REGRESSION_STATUS
from workbench.present.commands.targets import find_subjects

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def commit_all(program, folder):
    git = [program("git"), "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "all"]):
        run(*git, *step)


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def test_imports_point_down():
    assert "2 kept, 0 broken" in run(Path(sysconfig.get_path("scripts"), "lint-imports"), "--no-cache", cwd=ROOT)


def test_no_layer_reaches_up_through_the_package_itself():
    """The names in `workbench` load on first use, so the layer contract can't follow them."""
    stub = (ROOT / "workbench" / "__init__.pyi").read_text(encoding="utf-8")
    top_names = "|".join(re.findall(r"^from \.present\S* import (\w+)", stub, re.MULTILINE))
    facade = r"^\s*(import workbench\b(?!\.)|from workbench import)"
    below = {folder.parent.name for folder in (ROOT / "workbench").glob("*/__init__.py")} - {"present", "operators"}
    forbidden = dict.fromkeys(below, facade)
    for layer, pattern in (forbidden | {"operators": rf"\bwb\.({top_names})\b"}).items():
        files = (ROOT / "workbench" / layer).rglob("*.py")
        assert not [file.name for file in files if re.search(pattern, file.read_text(encoding="utf-8"), re.MULTILINE)]


def test_the_functions_that_share_a_name_with_a_folder_stay_functions():
    script = "import workbench.scoreboard.board, workbench as wb; print(callable(wb.devices), callable(wb.scoreboard))"
    assert run(sys.executable, "-c", script).split() == ["True", "True"]


@pytest.mark.parametrize("name", wb.__all__)
def test_a_public_name_is_documented_with_all_its_parameters(name):
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    section = reference.partition(f"\n## `{name}`\n")[2].split("\n#")[0]
    assert re.sub(r"```.*```", "", section, flags=re.DOTALL).strip(), "Add a docstring, and run docs/make_api.py."
    if inspect.isfunction(function := getattr(wb, name)):
        for parameter in inspect.signature(function).parameters.values():
            assert parameter.kind is not parameter.VAR_KEYWORD or parameter.name != "options"
            assert parameter.name in section, "Run docs/make_api.py."


def test_a_worker_starts_without_the_heavy_libraries():
    script = "import sys, workbench.worker.requests; print({'pandas', 'matplotlib', 'scipy'} & set(sys.modules))"
    assert run(sys.executable, "-c", script).strip() == "set()"


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.stem)
def test_the_examples_run(page, write, program):
    script = "\n".join(examples(page))
    if "qemu-" in script:
        program("qemu-aarch64")
    if "sanitize(" in script:
        program("oclgrind")
    run(sys.executable, write("examples.py", script))


def commands(*pages):
    """The arguments of each `workbench` command in a block of shell."""
    texts = (page.read_text(encoding="utf-8") for page in pages)
    blocks = (block for text in texts for block in re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    lines = (line for block in blocks for line in re.findall(r"(?:^|bin/)workbench (.*)", block, re.MULTILINE))
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("words", commands(*PAGES), ids=" ".join)
def test_the_commands_name_real_options_operators_and_shape_keys(words):
    """Running them all would take a GPU and many minutes."""
    given = typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:]).params
    for name in given.get("operators") or ():
        find_operator(name)
    if "target" in given and ".py" not in given["target"] and given["target"] != "captured":
        (subject,) = find_subjects(given["target"], "native", None)
        checked_shapes(subject.shapes(given["shape"]), subject.make_kernel)


def test_the_commands_on_a_users_own_kernel_run(write, command, program):
    page = (ROOT / "docs" / "own-kernel.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"^```\w+\n(?:#|//) (\S+)\n(.*?)^```", page, re.DOTALL | re.MULTILINE):
        write(name, text)
    for copy in ("old.cl", "new.cl"):
        shutil.copy("scale.cl", copy)
    commit_all(program, Path())
    run("git", "update-ref", "refs/remotes/origin/main", "HEAD")
    own = [words for words in commands(*PAGES) if any(word.startswith("my_kernel.py") for word in words)]
    assert {words[0] for words in own} == {"tune", "compare"}
    for words in own:
        status, printed = command(*words, *["--limit", 0.05] * (words[0] == "compare"))
        assert status in (0, REGRESSION_STATUS), printed


def test_links_lead_somewhere():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                    page.name
                )


def test_every_operator_has_a_small_recorded_gpu_run():
    assert sum(file.stat().st_size for file in REFERENCE_RESULTS.iterdir()) < 3_000_000
    assert not wb.load(REFERENCE_RESULTS).empty
    for name in operator_names():
        origins = {origin for table in wb.recorded(name).values() for origin in table["origin"]}
        assert any("NVIDIA" in origin for origin in origins), name


def test_a_wheel_built_from_a_git_url_runs_the_main_job_outside_the_checkout(tmp_path, program):
    clone = shutil.copytree(ROOT, tmp_path / "clone", ignore=shutil.ignore_patterns(".git", ".venv", ".*_cache"))
    commit_all(program, clone)
    pip = [sys.executable, "-m", "pip", "-q"]
    run(*pip, "wheel", "--no-deps", "--no-build-isolation", f"git+{clone.as_uri()}")
    shutil.rmtree(clone)

    # The new environment borrows this one's libraries, but not its link to the checkout.
    venv.create("env")
    python = tmp_path / "env" / "bin" / "python"
    run(*pip, "--python", python, "install", "--no-deps", "--no-index", *Path().glob("*.whl"))
    (site,) = Path("env").absolute().glob("lib/*/site-packages")
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    outside = {"env": {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}}

    assert re.fullmatch(r"kernel-workbench [\d.]+\n", run(python.with_name("workbench"), "--version", **outside))
    for device in ("cpu", "native"):
        tuning = ["tune", "softmax", "--shape", "64x1000", "--device", device, "--budget", "2"]
        assert "2 ok.\nBest: " in run(python.with_name("workbench"), *tuning, **outside)
    script = """if True:
        import workbench as wb
        from workbench.kernel.bundled import NOTEBOOKS
        print(wb.__file__, (NOTEBOOKS / "tour.ipynb").exists(), bool(wb.recorded("softmax")), len(wb.load()))
    """
    assert run(python, "-c", script, **outside).split() == [
        str(site / "workbench" / "__init__.py"),
        "True",
        "True",
        "4",
    ]
