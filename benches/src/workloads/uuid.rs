//! Keys in the usual form of UUIDs. They are computed, since a table of them would add a cache miss to
//! every contestant's steps.

use super::scrambled;
use crate::roles::Text;

pub(super) struct Uuid(Text);

impl Uuid {
    #[inline]
    pub(super) fn of(id: u64) -> Self {
        let words = [scrambled(id), scrambled(!id)];
        let [a, b, c, d] = [words[0], words[0] >> 4, words[1], words[1] >> 4].map(hex_digits);
        let mut text = [b'-'; 36];
        for (at, digits) in
            [(0, &a[..]), (9, &b[..4]), (14, &b[4..]), (19, &c[..4]), (24, &c[4..]), (28, &d[..])]
        {
            text[at..][..digits.len()].copy_from_slice(digits);
        }
        Self(text)
    }

    #[inline]
    #[expect(
        unsafe_code,
        reason = "a job's keys are strings already, so no step should check that"
    )]
    pub(super) fn as_str(&self) -> &str {
        // SAFETY: `of` writes only hyphens and hexadecimal digits.
        unsafe { str::from_utf8_unchecked(&self.0) }
    }
}

/// Of the low half of each byte.
#[inline]
fn hex_digits(word: u64) -> [u8; 8] {
    const ONES: u64 = u64::MAX / 255;
    let nibbles = word & (15 * ONES);
    let is_letter = ((nibbles + 6 * ONES) >> 4) & ONES;
    (nibbles + u64::from(b'0') * ONES + is_letter * u64::from(b'a' - b'0' - 10)).to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_have_the_form_of_uuids() {
        assert_eq!(&hex_digits(0x0f0a_0900_1122_334b), b"b32109af");
        let key = String::from_utf8(Uuid::of(7).0.into()).unwrap();
        assert!(key.split('-').map(str::len).eq([8, 4, 4, 4, 12]), "{key}");
    }
}
