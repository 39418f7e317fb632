//! Where sealcask keeps its files, and how they get there whole.

mod atomic;
pub mod client_configs;
mod file_lock;
mod folders;
mod host_path;
mod read;

pub use atomic::{Access, AtomicFile, write_atomically};
pub use file_lock::FileLock;
pub use folders::{Places, ensure_private_folder, expand_tilde, path_as_text, spare_owner_from_umask};
pub use host_path::HostPath;
pub use read::{list_folder, read_bounded, read_file, read_if_present};
