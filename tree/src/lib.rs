//! A file tree under construction. Every source ends as one, and every bundle is packed from one.

mod content;
mod disk;
mod tree;

pub use content::{Content, Spool};
pub use tree::{Node, Tree};
