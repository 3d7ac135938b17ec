use std::ops::Range;

use crate::{Codec, EncodeAs, Error, ErrorKind, Result};

/// What one row adds to its window's sorted collection, whose members are stored one by one.
///
/// It lets an [`Aggregate`](super::Aggregate) count distinct values, or find a quantile, in windows
/// larger than memory. Members are ordered by their [key form](Codec).
#[derive(Debug)]
pub struct Members {
    /// The parts that enclose the next member.
    path: Vec<u8>,
    bytes: Vec<u8>,
    staged: Vec<(Range<usize>, bool)>,
}

impl Members {
    /// The most bytes in an encoded member.
    pub const MAX_LEN: usize = 16 << 10;
    /// The most members that one row may have.
    pub const MAX_PER_ROW: usize = 1 << 12;

    pub(crate) fn new() -> Self {
        Self { path: Vec::new(), bytes: Vec::new(), staged: Vec::new() }
    }

    /// Adds a member that the window holds once, however often it is added. Fails past the limits.
    pub fn insert<T>(&mut self, member: &(impl EncodeAs<T> + ?Sized)) -> Result<()> {
        self.stage(member, false)
    }

    /// Adds a member that the window holds as often as it is added. Fails past the limits.
    pub fn push<T>(&mut self, member: &(impl EncodeAs<T> + ?Sized)) -> Result<()> {
        self.stage(member, true)
    }

    /// Keeps what `add` adds apart from other parts, for an aggregate made of several.
    /// [`Member::split_part`] undoes it.
    pub fn part(&mut self, part: u16, add: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let depth = self.path.len();
        part.encode(&mut self.path)?;
        let outcome = add(self);
        self.path.truncate(depth);
        outcome
    }

    fn stage<T>(&mut self, member: &(impl EncodeAs<T> + ?Sized), repeats: bool) -> Result<()> {
        let start = self.bytes.len();
        self.bytes.extend_from_slice(&self.path);
        member.encode_as(&mut self.bytes)?;
        let (len, most) = (self.bytes.len() - start, Self::MAX_LEN);
        if len > most {
            return Err(Error::limit(format!("a value of {len} bytes to collect is over {most}")));
        }
        if self.staged.len() == Self::MAX_PER_ROW {
            return Err(Error::limit(format!("a row has over {} members", Self::MAX_PER_ROW)));
        }
        self.staged.push((start..self.bytes.len(), repeats));
        Ok(())
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.staged.clear();
    }

    /// Each member's bytes, and whether it may repeat.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&[u8], bool)> {
        self.staged.iter().map(|(range, repeats)| (&self.bytes[range.clone()], *repeats))
    }

    /// Above 0, and different for each member of each row.
    pub(crate) fn repeat_number(arrival: u64, index: usize) -> u64 {
        (arrival + 1) * Self::MAX_PER_ROW as u64 + index as u64
    }
}

/// One of a window's [`Members`].
#[derive(Debug, Clone, Copy)]
pub struct Member<'a>(&'a [u8]);

impl<'a> Member<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The value that was added. Fails unless its bytes are exactly one `T`.
    pub fn decode<T: Codec>(mut self) -> Result<T> {
        let value = T::decode(&mut self.0)?;
        if !self.0.is_empty() {
            let message = format!("a member is longer than a {}", T::type_name());
            return Err(Error::new(ErrorKind::Codec, message));
        }
        Ok(value)
    }

    /// The [part](Members::part) it was added in, and the member within that.
    pub fn split_part(mut self) -> Result<(u16, Self)> {
        Ok((u16::decode(&mut self.0)?, self))
    }
}
