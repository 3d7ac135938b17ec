//! What a source keeps among a checkpoint's positions. Times have their sign bit flipped, since a
//! restore takes the highest of each position.
//!
//! ```text
//! NAME/3            the next offset to read in partition 3
//! NAME/3/time       the largest event time seen there, if any
//! NAME/watermark    the source's watermark, if it has moved
//! ```

use std::collections::BTreeMap;

use crate::Position;

pub(super) struct Names(pub(super) String);

pub(super) struct Stored {
    pub(super) offsets: BTreeMap<i32, Position>,
    pub(super) times: BTreeMap<i32, i64>,
    pub(super) watermark: i64,
}

impl Default for Stored {
    fn default() -> Self {
        Self { offsets: BTreeMap::new(), times: BTreeMap::new(), watermark: i64::MIN }
    }
}

impl Names {
    pub(super) fn write(&self, stored: &Stored) -> Vec<(String, u64)> {
        let name = &self.0;
        let offsets = stored.offsets.iter().map(|(number, at)| (format!("{name}/{number}"), at.0));
        let times =
            stored.times.iter().map(|(number, &time)| (format!("{name}/{number}/time"), time));
        let watermark =
            (stored.watermark > i64::MIN).then(|| (format!("{name}/watermark"), stored.watermark));
        offsets
            .chain(
                times
                    .chain(watermark)
                    .map(|(name, time)| (name, (time ^ i64::MIN).cast_unsigned())),
            )
            .collect()
    }

    pub(super) fn read<N: AsRef<str>>(
        &self,
        positions: impl IntoIterator<Item = (N, u64)>,
    ) -> Stored {
        let mut stored = Stored::default();
        for (name, value) in positions {
            let own = name.as_ref().strip_prefix(&self.0).and_then(|rest| rest.strip_prefix('/'));
            let Some(own) = own else { continue };
            if own == "watermark" {
                stored.watermark = value.cast_signed() ^ i64::MIN;
            } else if let Some(Ok(number)) = own.strip_suffix("/time").map(str::parse) {
                stored.times.insert(number, value.cast_signed() ^ i64::MIN);
            } else if let Ok(number) = own.parse() {
                stored.offsets.insert(number, Position(value));
            }
        }
        stored
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_pinned_and_keeps_the_order_of_times() {
        let pinned = [
            ("kafka:clicks/3", 42),
            ("kafka:clicks/3/time", 0x8000_0000_0000_0064),
            ("kafka:clicks/watermark", 0x7fff_ffff_ffff_fffb),
        ];
        let names = Names("kafka:clicks".into());
        let stored = names.read(pinned.into_iter().chain([("kafka:clicks2/3", 7)]));
        assert_eq!(stored.offsets, [(3, Position(42))].into());
        assert_eq!((&stored.times, stored.watermark), (&[(3, 100)].into(), -5));
        assert_eq!(names.write(&stored), pinned.map(|(name, value)| (name.to_owned(), value)));
    }
}
