# Added by sealcask. The function above asks ldconfig or a compiler, and a bundle has neither.
def find_library(name: str) -> "str | None":
    import glob
    import os

    for folder in ("/usr/lib64", "/cask/runtime/lib"):
        found = glob.glob(f"{folder}/lib{glob.escape(name)}.so*")
        if found:
            # The shortest name with a version is the one that programs are linked against.
            best = min(found, key=lambda path: (path.endswith(".so"), len(path)))
            return os.path.basename(best) if folder == "/usr/lib64" else best
    return None
