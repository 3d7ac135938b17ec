//! Joins of two inputs on equal keys. A join has one watermark: give it the lower of its inputs'.

mod interval;
mod temporal;
mod window;

use std::fmt;

pub use interval::IntervalJoin;
pub use temporal::TemporalJoin;
pub use window::WindowJoin;

use crate::Window;

/// Which rows are emitted alone if they have no partner.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum JoinKind {
    /// None.
    Inner,
    /// Those of the left input.
    Left,
    /// Those of the right input.
    Right,
    /// Those of both.
    Full,
}

impl JoinKind {
    fn keeps_left(self) -> bool {
        matches!(self, Self::Left | Self::Full)
    }

    fn keeps_right(self) -> bool {
        matches!(self, Self::Right | Self::Full)
    }
}

// Stored with each operator, so the text must not change.
impl fmt::Display for JoinKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Inner => "inner",
            Self::Left => "left",
            Self::Right => "right",
            Self::Full => "full",
        })
    }
}

/// A pair of rows, or one row that has no partner.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Joined<K, L, R> {
    /// The key of both.
    pub key: K,
    /// The window's last instant, else the left row's time, else the right row's.
    pub time: i64,
    /// The window, in a [`WindowJoin`].
    pub window: Option<Window>,
    /// The left row.
    pub left: Option<L>,
    /// The right row.
    pub right: Option<R>,
}

#[cfg(test)]
mod tests {
    use super::JoinKind::{Full, Inner, Left, Right};

    #[test]
    fn kinds_keep_the_names_that_format_1_stores() {
        assert_eq!(format!("{Inner} {Left} {Right} {Full}"), "inner left right full");
    }
}
