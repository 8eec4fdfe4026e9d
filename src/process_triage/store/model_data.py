"""The signatures, launchers and likelihoods that ship with pt."""

import os
from functools import cache

import msgspec

from process_triage.model.settings import Launcher, Likelihoods, Signature


def _read(name: str) -> bytes:
    with open(os.path.join(os.path.dirname(__file__), "data", name), "rb") as file:
        return file.read()


@cache
def builtin_signatures() -> tuple[Signature, ...]:
    signatures = msgspec.json.decode(_read("signatures.json"), type=tuple[Signature, ...])
    return tuple(msgspec.structs.replace(signature, is_built_in=True) for signature in signatures)


@cache
def builtin_launchers() -> tuple[Launcher, ...]:
    return msgspec.json.decode(_read("launchers.json"), type=tuple[Launcher, ...])


@cache
def likelihoods() -> Likelihoods:
    return msgspec.json.decode(_read("likelihoods.json"), type=Likelihoods)
