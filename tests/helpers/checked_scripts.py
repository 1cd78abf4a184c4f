"""A script under the check, and edits of it."""

import shutil
from contextlib import ExitStack, contextmanager

from profine_ls.measure.claims import claim_for
from profine_ls.measure.comparer import Comparer
from profine_ls.measure.launching.opening import open_launcher
from profine_ls.measure.versions import current_version
from profine_ls.records.base import EditClass
from profine_ls.settings.project import RunSettings
from support import REPOSITORY, Sandbox

SCRIPTS = REPOSITORY / "tests" / "data" / "proof"


class Subject:
    """A script, and a comparer that remembers its runs."""

    def __init__(self, launcher):
        self.script, self.comparer = launcher.script, Comparer(launcher)
        self.original = current_version(launcher.context, self.script)

    def edit(self, *replacements):
        source = self.original.files[self.script]
        for old, new in replacements:
            assert old in source.text
            source = source.with_text(source.text.replace(old, new))
        edited = self.original.edited("edited", {self.script: source})
        claim = claim_for(self.script, self.original, edited, EditClass.REORDERED)
        return self.original, edited, claim

    def check(self, *replacements):
        return self.comparer.check_first_steps(*self.edit(*replacements))

    def locate(self, *replacements):
        """Returns the result, and the text of the line that it blames."""
        original, edited, claim = self.edit(*replacements)
        result = self.comparer.check_first_steps(original, edited, claim, locates=True)
        return result, edited.files[self.script].line(result.location.line)


@contextmanager
def opened(folders, script, text=None, folder=SCRIPTS):
    sandbox = Sandbox(folders.mktemp("proof").resolve())
    if text is None:
        shutil.copy(folder / script, sandbox.root)
    else:
        sandbox.write(script, text)
    with open_launcher(sandbox.context, script, RunSettings(steps=30, warmup=2)) as launcher:
        yield Subject(launcher)


@contextmanager
def subjects_in(folders, folder=SCRIPTS):
    """Gives a function that opens each script only once, so that its baseline's runs are reused."""
    subjects = {}
    with ExitStack() as launchers:

        def subject(script, text=None):
            if script not in subjects:
                subjects[script] = launchers.enter_context(opened(folders, script, text, folder))
            return subjects[script]

        yield subject
