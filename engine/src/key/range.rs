use super::{Key, PrefixRule, compare, equal, is_before, just_after, prefix_end, starts_with};
use crate::encoding::{Decoder, Encoder};

/// A half-open range of keys in byte order. One whose end is not above its start is empty.
///
/// ```
/// use slackwater_engine::KeyRange;
///
/// assert!(KeyRange::prefix(b"user/").contains(b"user/ada"));
/// assert!(!KeyRange::new(b"a", b"c").contains(b"c"));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyRange {
    start: Key,
    end: Option<Key>,
}

impl KeyRange {
    /// Every key.
    pub fn all() -> Self {
        Self::starting_at(&[])
    }

    /// From `start` up to, and without, `end`.
    pub fn new(start: &[u8], end: &[u8]) -> Self {
        Self::between(start, Some(end))
    }

    /// `start` and every key above it.
    pub fn starting_at(start: &[u8]) -> Self {
        Self::between(start, None)
    }

    /// The keys that start with `prefix`.
    #[inline]
    pub fn prefix(prefix: &[u8]) -> Self {
        Self { start: Key::from_slice(prefix), end: prefix_end(prefix) }
    }

    /// The least key in the range.
    #[inline]
    pub fn start(&self) -> &[u8] {
        &self.start
    }

    /// The least key above the range, if there is one.
    #[inline]
    pub fn end(&self) -> Option<&[u8]> {
        self.end.as_deref()
    }

    /// Whether `key` is in the range.
    #[inline]
    pub fn contains(&self, key: &[u8]) -> bool {
        compare(&self.start, key).is_le() && is_before(key, self.end())
    }

    /// The keys that are in both ranges.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        let end = match (self.end(), other.end()) {
            (Some(a), Some(b)) => Some(a.min(b)),
            (a, b) => a.or(b),
        };
        Self::between(self.start().max(other.start()), end)
    }

    pub(crate) fn between(start: &[u8], end: Option<&[u8]>) -> Self {
        Self { start: Key::from_slice(start), end: end.map(Key::from_slice) }
    }

    /// From `first` to `last`, both included.
    pub(crate) fn inclusive(first: &[u8], last: &[u8]) -> Self {
        Self { start: Key::from_slice(first), end: Some(just_after(last)) }
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !is_before(&self.start, self.end())
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        let start = self.start().max(other.start());
        is_before(start, self.end()) && is_before(start, other.end())
    }

    /// What is left of the range once a walk has passed `passed`, which lies in it.
    pub(crate) fn beyond(&self, passed: &Self, reverse: bool) -> Self {
        match passed.end() {
            _ if reverse => Self::new(self.start(), passed.start()),
            Some(end) => Self::between(end, self.end()),
            None => Self::new(&[], &[]),
        }
    }

    /// The least range that holds both.
    pub(crate) fn hull(&self, other: &Self) -> Self {
        let end = self.end().zip(other.end()).map(|(a, b)| a.max(b));
        Self::between(self.start().min(other.start()), end)
    }

    /// The one prefix that all keys of the range have, if they have one.
    #[inline]
    pub(crate) fn sole_prefix(&self, rule: PrefixRule) -> Option<&[u8]> {
        let prefix = rule.prefix_of(&self.start)?;
        let stays_inside = match (self.end(), prefix.split_last()) {
            (Some(end), _) if starts_with(end, prefix) => true,
            (Some([start @ .., last]), Some((own_last @ ..=0xfe, own_start))) => {
                *last == own_last + 1 && equal(start, own_start)
            }
            _ => self.end == prefix_end(prefix),
        };
        stays_inside.then_some(prefix)
    }

    /// The length of its two bounds.
    pub(crate) fn bounds_len(&self) -> usize {
        self.start.len() + self.end().map_or(0, <[u8]>::len)
    }

    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        out.put_bytes(&self.start);
        out.push(self.end.is_some().into());
        if let Some(end) = self.end() {
            out.put_bytes(end);
        }
    }

    pub(crate) fn decode(input: &mut Decoder<'_>) -> Option<Self> {
        let start = input.bytes()?;
        let end = if input.bool()? { Some(input.bytes()?) } else { None };
        Some(Self::between(start, end))
    }
}
