"""The examples in the README and the manual run."""

import re
from pathlib import Path

import pytest

from bench import diabetes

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
