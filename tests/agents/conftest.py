import pytest


@pytest.fixture
def default_boundary(request):
    """A fake provider starts twice as fast with none, and `tests/workcell` covers what a boundary changes."""
    return "auto" if request.node.get_closest_marker("real_cli") else "host"
