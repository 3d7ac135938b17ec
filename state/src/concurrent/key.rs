//! What work is ordered by: a key without its namespace.

use std::fmt::{self, Debug};
use std::hash::{Hash, Hasher};

use crate::codec::{Owned, key_from, owned_with};
use crate::key::layout::{self, GROUP_LEN};
use crate::{Codec, EncodeAs, KeyGroups, Result};

#[derive(Debug)]
pub(super) struct Key {
    pub(super) group: u16,
    /// As a value under it is stored, and where the namespace begins in that.
    stored: Owned,
    end: usize,
    show: fn(&[u8]) -> String,
}

impl Key {
    #[inline]
    pub(super) fn new<K>(groups: KeyGroups, key: &(impl EncodeAs<K> + ?Sized)) -> Result<Self> {
        let (stored, (group, end)) = owned_with(|out| layout::point_and_key_end(out, groups, key))?;
        Ok(Self { group, stored, end, show: escaped })
    }

    /// One that errors [show](Self::label) as its type does.
    #[inline]
    pub(super) fn labelled<K: Codec + Debug>(
        groups: KeyGroups,
        key: &(impl EncodeAs<K> + ?Sized),
    ) -> Result<Self> {
        let show = |bytes: &[u8]| match key_from::<K>(bytes) {
            Ok(key) => format!("{key:?}"),
            Err(_) => escaped(bytes),
        };
        Ok(Self { show, ..Self::new(groups, key)? })
    }

    pub(super) fn label(&self) -> String {
        (self.show)(&self.stored[GROUP_LEN..])
    }

    #[inline]
    pub(super) fn stored(&self) -> &[u8] {
        &self.stored
    }

    #[inline]
    fn identity(&self) -> &[u8] {
        &self.stored[..self.end]
    }
}

// The derived one copies byte by byte.
impl Clone for Key {
    #[inline]
    fn clone(&self) -> Self {
        Self { stored: Owned::from_slice(&self.stored), ..*self }
    }
}

impl PartialEq for Key {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Key {}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        hasher.write(self.identity());
    }
}

/// By its bytes, since the key of a single call need not be `Debug`.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the key stored as \"{}\"", escaped(&self.identity()[GROUP_LEN..]))
    }
}

fn escaped(bytes: &[u8]) -> String {
    bytes.escape_ascii().to_string()
}
