"""The code around exported `try_python` steps, which keeps them from changing the notebook's variables."""

from collections.abc import Collection, Sequence

from agentcell.notebook.export.source import Source
from agentcell.notebook.tracing.names import step_names

UNAPPROVED = "The agent ran this on copies, in a boundary and with no approval. Here it has no boundary."
WROTE = "This step is left out. It tried to write files, which its boundary refused."

HELPER = '''\
def _on_copies(copied, replaced):
    """Give these names copies. The function that is returned puts all of the names back."""
    import copy
    import random
    import sys
    import types

    originals = {name: globals()[name] for name in (*copied, *replaced) if name in globals()}
    generators = [(random.setstate, random.getstate())]
    if numpy := sys.modules.get("numpy"):
        generators.append((numpy.random.set_state, numpy.random.get_state()))
    for name in originals.keys() & copied:
        if not isinstance(originals[name], types.ModuleType):
            globals()[name] = copy.deepcopy(originals[name])

    def put_back():
        globals().update(originals)
        for set_state, state in generators:
            set_state(state)

    return put_back'''
END = "_put_back();"


def globals_bound(source: Source) -> set[str]:
    """The globals that code may set."""
    return names.bound if (names := step_names(source.python)) else source.names_bound()


def beginning(sources: Sequence[Source], copies: Collection[str], variables: Collection[str]) -> str:
    """The code before a run of such steps, which had `copies`. `variables` are the notebook's so far."""
    replaced = set().union(*map(globals_bound, sources)).intersection(variables).difference(copies)
    return f"_put_back = _on_copies({sorted(copies)}, {sorted(replaced)})"
