//! Make, store and use private keys.
