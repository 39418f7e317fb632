"""Calls one hook of a project's build backend (PEP 517) and leaves the result in a folder.

It runs in a jail with no network, in the project's own folder, and trusts nothing.
"""

import importlib
import os
import sys
from functools import reduce
from typing import Any


def load_backend(reference: str, search_path: list[str]) -> Any:
    sys.path[:0] = [os.path.abspath(folder) for folder in search_path]
    module, _, attributes = reference.partition(":")
    return reduce(getattr, filter(None, attributes.split(".")), importlib.import_module(module))


def main(hook: str, output: str, reference: str, *search_path: str) -> None:
    backend = load_backend(reference, list(search_path))
    if hook == "requirements":
        wanted: list[str] = getattr(backend, "get_requires_for_build_wheel", list)()
        with open(os.path.join(output, "requirements.txt"), "w", encoding="utf-8") as listing:
            listing.write("\n".join(wanted))
    elif hook == "metadata" and hasattr(backend, "prepare_metadata_for_build_wheel"):
        backend.prepare_metadata_for_build_wheel(output)
    else:
        backend.build_wheel(output)


main(*sys.argv[1:])
