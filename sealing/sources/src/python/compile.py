"""Compiles sources from stdin to bytecode on stdout. It imports and runs none of them.

Each item, either way, is four bytes of length and then that many bytes. A path and its source go
in; a hash-based .pyc (PEP 552) comes out, or nothing where the source does not compile.
"""

import _imp
import marshal
import sys
from _frozen_importlib_external import MAGIC_NUMBER

UNCHECKED_HASH = (1).to_bytes(4, "little")
Code = type((lambda: None).__code__)


def read_item() -> bytes:
    return sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(4), "little"))


def has_stable_order(constant: object) -> bool:
    """Before 3.11 a set is written in hash order, and the hash of None is its address."""
    if isinstance(constant, frozenset):
        return all(isinstance(member, (str, bytes, int)) for member in constant)
    return not isinstance(constant, Code) or all(map(has_stable_order, constant.co_consts))


def bytecode(path: str, source: bytes) -> bytes:
    try:
        code = compile(source, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Packages ship templates and Python 2 under .py names.
        return b""
    if sys.version_info < (3, 11) and not has_stable_order(code):
        return b""
    source_hash = _imp.source_hash(int.from_bytes(MAGIC_NUMBER, "little"), source)
    return MAGIC_NUMBER + UNCHECKED_HASH + source_hash + marshal.dumps(code)


def main() -> None:
    while path := read_item():
        compiled = bytecode(path.decode(), read_item())
        sys.stdout.buffer.write(len(compiled).to_bytes(4, "little") + compiled)


main()
