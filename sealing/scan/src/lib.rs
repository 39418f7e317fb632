//! What is known against a bundle's packages, and what their code does that a reviewer should see.
//!
//! osv-scanner and ast-grep do the matching, in a jail with no network. No package's code is run.

mod accepted;
mod advisories;
mod code;
mod finding;
mod metadata;
mod owners;
mod report;
mod scanner;

pub use accepted::Accepted;
pub use advisories::{Database, Mirror, Screen};
pub use finding::{Kind, Part, Severity};
pub use owners::Owners;
pub use report::{Gate, Report};
pub use scanner::Scanner;
