from tests.dataio.conftest import record, resave, timit

__all__ = ["record", "resave", "timit"]
