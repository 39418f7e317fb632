//! Describe bundles for reviewers: differences and bills of materials.
