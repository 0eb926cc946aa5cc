from tests.service.conftest import livectr

__all__ = ["livectr"]
