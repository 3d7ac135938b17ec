//! Keys: which group they belong to, and how they are laid out in the engine.

mod groups;
pub(crate) mod layout;
mod wrappers;

pub(crate) use groups::HASH_NAME;
pub use groups::KeyGroups;
pub use wrappers::{InGroup, Namespaced};
