import pytest
import zoo


@pytest.fixture
def model(request):
    return zoo.fitted(request.param)
