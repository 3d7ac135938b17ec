//! Some of the keys of a batch, or of the runs of a tree, as the bits of a word.

use std::ops::BitOr;

/// It gives its members in order.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Subset(u64);

impl Subset {
    pub(super) const MOST_LEN: usize = u64::BITS as usize;

    pub(super) fn all(len: usize) -> Self {
        Self(!u64::MAX.unbounded_shl(len as u32))
    }

    #[inline(always)]
    pub(super) fn is_empty(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub(super) fn insert_if(&mut self, member: usize, condition: bool) {
        self.0 |= u64::from(condition) << member;
    }

    #[inline(always)]
    pub(super) fn only(self, mut is_kept: impl FnMut(usize) -> bool) -> Self {
        let mut kept = Self::default();
        for member in self {
            kept.insert_if(member, is_kept(member));
        }
        kept
    }

    #[inline(always)]
    pub(super) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

impl Iterator for Subset {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        let first = (self.0 != 0).then(|| self.0.trailing_zeros() as usize)?;
        self.0 &= self.0 - 1;
        Some(first)
    }
}

impl DoubleEndedIterator for Subset {
    #[inline(always)]
    fn next_back(&mut self) -> Option<usize> {
        let last = self.0.checked_ilog2()?;
        self.0 ^= 1 << last;
        Some(last as usize)
    }
}

impl BitOr for Subset {
    type Output = Self;

    #[inline(always)]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
