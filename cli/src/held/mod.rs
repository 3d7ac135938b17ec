//! What an operator holds, in the form that `state dump` shows.

mod lines;
mod objects;

pub(crate) use self::lines::Lines;
pub(crate) use self::objects::{Objects, Shown};
