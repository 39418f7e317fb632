//! Write the reproducible OCI image, and keep the store.
