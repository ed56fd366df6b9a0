"""Whose word it takes to run the YAML of a pretrained embedding."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from smp_speechbrain.errors import CannotLoad
from smp_speechbrain.lobes import pretrained

_allowed: ContextVar[Collection[str] | None] = ContextVar("allowed", default=None)


@contextmanager
def consenting(sources: Collection[str] | None) -> Iterator[None]:
    """While modules are built from a model's file, allow only these sources. None allows any."""
    token = _allowed.set(sources)
    try:
        yield
    finally:
        _allowed.reset(token)


def require_consent(source: str, revision: str | None) -> None:
    """Refuse a source that the user has not named. They cannot have named a revision on the hub."""
    if (allowed := _allowed.get()) is None:
        return
    if pretrained.is_folder(source, revision):
        folders = [own for own in allowed if pretrained.is_folder(own, None)]
        is_named = source in [str(pretrained.absolute_folder(own)) for own in folders]
    else:
        is_named = source in allowed and revision == pretrained.cached_commit(source)
    if not is_named:
        raise CannotLoad(
            f"This model uses the pretrained embedding {source!a}. Loading that runs its YAML, "
            "which could do anything here. If you trust it, give --allow_code."
        )
