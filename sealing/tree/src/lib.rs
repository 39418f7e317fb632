//! A file tree under construction. Every source ends as one, and every bundle is packed from one.

mod archive;
mod content;
mod disk;
mod tree;

pub use archive::{Member, MemberKind, Unpacker, unpack_tar, unpack_zip, visit_tar};
pub use content::{Content, Spool};
pub use disk::read_folder;
pub use tree::{Node, Tree};
