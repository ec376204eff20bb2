import pytest
from applications import AppUser


@pytest.fixture
def app(user):
    return AppUser(user)
