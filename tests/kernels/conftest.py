import pytest

from pneumojax.kernels.platforms import compiling_for


@pytest.fixture(autouse=True, params=["cpu", pytest.param("gpu", marks=pytest.mark.slow)])
def forms_of(request):
    """Every kernel's test runs on each platform's forms, on whatever device there is."""
    with compiling_for(request.param):
        yield
