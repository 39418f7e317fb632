//! Push bundles to OCI registries and pull them back.
