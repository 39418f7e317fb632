//! Resolve and fetch servers and runtimes into pinned file trees.
