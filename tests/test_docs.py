"""The examples in the README and the manual run."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import jaxreg
from bench import diabetes, experiment
from jaxreg import plot, sklearn

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for code in re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, capsys):
    exec(code, {})
    output = capsys.readouterr().out
    assert output
    assert "nan" not in output


def test_diabetes(capsys):
    diabetes.main()
    assert (
        "best_subset: CV error 2944.9 with sex, bmi, bp, s1, s2, s4, s5" in capsys.readouterr().out
    )


def test_the_manual_builds_with_every_public_name(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    reference = (tmp_path / "reference" / "index.html").read_text("utf-8")
    for module in jaxreg, plot, sklearn:
        assert all(f'id="{module.__name__}.{name}"' in reference for name in module.__all__)


def test_the_functions_need_no_extras():
    code = (
        "import sys; sys.modules.update(dict.fromkeys(['sklearn', 'matplotlib', 'pandas']));"
        "import jaxreg; print(jaxreg.ridge([[0], [1]], [0, 3], 0).coef.round(9))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True, cwd=ROOT) == "[3.]\n"


def test_the_experiment_agrees_with_its_loop(capsys):
    assert experiment.run(8, 40, 6, sampled=8, ratios=[0.2, 4]) < 1e-6
    assert "relaxed LASSO" in capsys.readouterr().out
