//! Check a bundle's signatures, policy and bytes, offline.
