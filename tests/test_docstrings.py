"""`help` is enough to start: each public name explains its arguments, and has an example that runs."""

import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import ketfit as kf

PACKAGE = Path(kf.__file__).parent
LONGEST_EXAMPLE = 8  # statements
NEVER_CONSTRUCTED = {
    "Calibration",
    "Comparison",
    "ConvergenceWarning",
    "ModeFit",
    "DataError",
    "Design",
    "DetectorFit",
    "ErrorBudget",
    "Estimate",
    "GateFit",
    "GateSetFit",
    "GateSetPlan",
    "GoodnessOfFit",
    "ProcessFit",
    "Sequences",
    "StateFit",
    "Study",
    "Sweep",
    "UnitaryFit",
}
PUBLIC = {
    **{name: getattr(kf, name) for name in kf.__all__ if name != "__version__"},
    **{f"plots.{name}": getattr(kf.plots, name) for name in kf.plots.__all__},
    # `from_tally` is what the other constructors and the readers end in.
    **{
        f"Counts.{name}": getattr(kf.Counts, name)
        for name in dir(kf.Counts)
        if name.startswith("from_") and name != "from_tally"
    },
}


def examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        if ">>>" in path.read_text("utf-8"):
            name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
            yield from (found for found in doctest.DocTestFinder().find(import_module(name)) if found.examples)


EXAMPLES = list(examples())


def documented_arguments(docstring):
    """The names that head the entries under Args. Several may share an entry."""
    section = docstring.partition("\nArgs:\n")[2].partition("\n\n")[0]
    return [name for names in re.findall(r"(?m)^    (\w+(?:, \w+)*): \S", section) for name in names.split(", ")]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_the_example_runs(example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example.globs = {}  # a reader has none of the module's names
    report = []
    assert not doctest.DocTestRunner(verbose=False).run(example, out=report.append).failed, "".join(report)


def test_no_example_is_overlooked():
    written = sum(len(re.findall(r"(?m)^\s*>>> ", path.read_text("utf-8"))) for path in PACKAGE.rglob("*.py"))
    assert written == sum(len(each.examples) for each in EXAMPLES)


@pytest.mark.parametrize("name", PUBLIC)
def test_it_has_a_short_example(name):
    assert 0 < len(doctest.DocTestParser().get_examples(PUBLIC[name].__doc__)) <= LONGEST_EXAMPLE


@pytest.mark.parametrize("name", [name for name in PUBLIC if name not in NEVER_CONSTRUCTED])
def test_it_documents_each_argument_and_no_other(name):
    documented = documented_arguments(inspect.cleandoc(PUBLIC[name].__doc__))
    assert sorted(documented) == sorted(inspect.signature(PUBLIC[name]).parameters)
