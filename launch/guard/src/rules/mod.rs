//! The rules that the guard applies, each by itself.

pub mod apps;
pub(crate) mod budget;
mod instance;
mod paths;
mod pins;
mod routes;
pub(crate) mod schema;
mod schema_cost;
mod settings;
mod unsteady;
mod zone;

pub use pins::{Kind, Pins};
pub use routes::{Route, missing_routes};
pub use settings::Settings;
pub use zone::in_zone;
