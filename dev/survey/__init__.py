"""Compares real servers, bare and as `sealcask adopt` converts them. See docs/servers.md."""
