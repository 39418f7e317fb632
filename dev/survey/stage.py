"""The scratch home and project, and what a server leaves in them."""

import hashlib
import os
import shutil
import subprocess
import zipfile
from pathlib import Path

from .servers import Work

FILES = {"project/notes.txt": "hello from the project\n", "Documents/letter.txt": "hello from the documents\n"}
WHEN = "2026-01-01T00:00:00Z"


def reset(work: Work) -> None:
    shutil.rmtree(work.home, ignore_errors=True)
    for name, text in (FILES | work.expand(work.server.files)).items():
        (work.home / name).parent.mkdir(parents=True, exist_ok=True)
        (work.home / name).write_text(text)
        (work.home / name).chmod(0o755 if text.startswith("#!") else 0o644)
    env = {"PATH": os.environ["PATH"], "GIT_AUTHOR_DATE": WHEN, "GIT_COMMITTER_DATE": WHEN}
    git = ["git", "-c", "user.name=survey", "-c", "user.email=survey@example.test"]
    for step in ("init --initial-branch main --template=", "add .", "commit --message Start"):
        subprocess.run([*git, *step.split()], cwd=work.project, env=env, check=True, capture_output=True)


def forget(work: Work) -> None:
    """Removes what an earlier survey left under this name. The store and the solved runtimes stay, for speed."""
    name = work.server.name
    for folder in (work.sealcask_home / "state", *(work.sealcask_home / "config").glob("*/")):
        for path in (folder / name, *folder.glob(f"{name}.*")):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)


def digest(path: Path) -> str:
    """An office document is a zip, whose dates and properties tell when it was saved."""
    if not zipfile.is_zipfile(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()
    with zipfile.ZipFile(path) as archive:
        members = sorted(name for name in archive.namelist() if not name.startswith("docProps/"))
        return hashlib.sha256(b"".join(map(archive.read, members))).hexdigest()


def users_files(work: Work) -> dict[str, str]:
    """A sealed server has a home of its own, so dot files and Library do not count. Nor do logs, git's index and
    the snapshots that Playwright names by the time."""
    found = {str(path.relative_to(work.home)): path for path in work.home.rglob("*") if not path.is_symlink()}
    passed_over = (".", "Library/", "project/.git/index", "project/.git/logs", "project/.playwright-mcp")
    files = {name: path for name, path in found.items() if path.is_file() and path.suffix != ".log"}
    return {name: digest(path) for name, path in files.items() if not name.startswith(passed_over)}
