//! Fetches the next slice of a queue: the head of each group, up to one common bound.
//!
//! The bound is not known beforehand. It starts above everything and comes down whenever a group
//! has given more than its share of the last slice suggests, or all together have given too much.
//! As it is a whole position, no number of equal times can overflow a slice.

use std::collections::BTreeMap;

use super::entries::{Bound, Entries, Position};
use super::read_ahead::ReadAhead;
use crate::error::{Error, ErrorKind, Result};
use crate::key::{self, Key, KeyRange};
use crate::read::{Scan, View};

/// How many entries each group gave to the last slice.
struct Shares {
    fetched: BTreeMap<Key, usize>,
    total: usize,
}

impl Shares {
    /// The part of `target` that a group can be expected to give, and at least an even one.
    fn quota(&self, prefix: &[u8], target: usize) -> usize {
        let own =
            self.fetched.get(prefix).map_or(0, |fetched| fetched * target / self.total.max(1));
        own.max(target / self.fetched.len().max(1))
    }
}

impl ReadAhead {
    /// Starts afresh from `view`, which must be settled, with about `most` bytes at most. Gives
    /// the stretches of dead keys that it met, so that no later refill has to walk them.
    pub(crate) fn refill(&mut self, view: View<'_>, most: usize) -> Result<Vec<KeyRange>> {
        const LEAST: usize = 4 << 10;
        const LEAST_PER_GROUP: usize = 8 * Entries::OVERHEAD;
        let wanted =
            (2 * self.taken_size).max(self.target / 2).max(self.groups.len() * LEAST_PER_GROUP);
        self.target = wanted.min(most).max(LEAST);

        let numbers = std::mem::take(&mut self.group_numbers).into_iter();
        let fetched: BTreeMap<_, _> = numbers
            .map(|(prefix, number)| (prefix, self.groups[number as usize].fetched))
            .collect();
        let shares = Shares { total: fetched.values().sum(), fetched };
        self.forget();
        self.groups.clear();
        self.entries.clear(2 * self.target);
        self.sorted.shrink_to(2 * self.target / Entries::OVERHEAD);
        (self.bound, self.taken_size) = (None, 0);

        let dead = self.fetch(view, &shares).inspect_err(|_| self.forget())?;
        self.drop_beyond_bound();
        self.entries.sort(&mut self.sorted);
        self.sorted
            .iter()
            .for_each(|&slot| self.groups[self.entries.group(slot) as usize].fetched += 1);
        Ok(dead)
    }

    fn fetch(&mut self, view: View<'_>, shares: &Shares) -> Result<Vec<KeyRange>> {
        const MOST_DEAD_KEYS: usize = 16;
        let (prefix_len, mut dead) = (self.prefix_len(), Vec::new());
        let mut scan = Scan::new(view, KeyRange::all(), false)?;
        // Where the scan's next step starts; none for just after the entry that was last fetched.
        let mut resumed_at = Some(Key::new());
        let (mut prefix, mut group, mut quota) = (None::<Key>, 0, 0);
        let mut last_fetched = key::Slot::default();
        loop {
            scan.advance()?;
            let entry = scan.entry();
            if scan.skipped() > MOST_DEAD_KEYS {
                let start = resumed_at
                    .clone()
                    .unwrap_or_else(|| key::just_after(self.entries.entry(last_fetched).key));
                dead.push(KeyRange::between(&start, entry.map(|entry| entry.key)));
            }
            let Some(entry) = entry else { return Ok(dead) };

            let position = Position::of(entry.key, prefix_len);
            if !prefix.as_ref().is_some_and(|prefix| key::equal(prefix, position.prefix)) {
                if prefix.is_some_and(|previous| *previous > *position.prefix) {
                    return Err(Error::new(
                        ErrorKind::Corruption,
                        "a table of a queue has keys out of order",
                    ));
                }
                // The first group to fill its quota sets the bound. The others get slack, so that
                // chance alone does not bring it down and waste what has been fetched.
                quota = shares.quota(position.prefix, self.target).max(1)
                    << usize::from(self.bound.is_some());
                (prefix, group) = (Some(Key::from_slice(position.prefix)), u32::MAX);
            }

            let is_wanted = self.bound.as_ref().is_none_or(|bound| bound.is_above(position));
            if is_wanted && quota > 0 {
                if group == u32::MAX {
                    group = self.group_number(position.prefix);
                }
                quota =
                    quota.saturating_sub(entry.key.len() + entry.value.len() + Entries::OVERHEAD);
                let first_expiry = scan.first_expiry_of_parts().or(entry.expires_at);
                self.first_expiry =
                    first_expiry.map_or(self.first_expiry, |expiry| expiry.min(self.first_expiry));
                (last_fetched, resumed_at) = (self.entries.push(entry, group), None);
                self.sorted.push(last_fetched);
                if self.entries.size() > 2 * self.target {
                    resumed_at = Some(key::just_after(entry.key));
                    self.halve();
                }
                continue;
            }
            if is_wanted {
                self.bound = Some(Bound::at(position));
            }
            let is_whole_prefix = position.prefix.len() == prefix_len;
            let next_group = if is_whole_prefix {
                key::prefix_end(position.prefix)
            } else {
                Some(key::just_after(entry.key))
            };
            let Some(next_group) = next_group else { return Ok(dead) };
            scan.skip_to(&next_group)?;
            resumed_at = Some(next_group);
        }
    }

    fn drop_beyond_bound(&mut self) {
        let Some(bound) = &self.bound else { return };
        let probe = key::Slot::new(&bound.suffix, 0);
        self.sorted.retain(|&slot| {
            if slot.ties(probe) {
                bound.is_above(self.entries.position(slot))
            } else {
                slot < probe
            }
        });
    }

    /// Brings the bound down to the median, and frees what is beyond it.
    #[cold]
    fn halve(&mut self) {
        self.drop_beyond_bound();
        if self.sorted.len() >= 2 {
            let mut slots = self.sorted.clone();
            let median = *slots
                .select_nth_unstable_by(self.sorted.len() / 2, |&a, &b| self.entries.compare(a, b))
                .1;
            self.bound = Some(Bound::at(self.entries.position(median)));
            self.drop_beyond_bound();
        }
        let mut kept = Entries::new(self.prefix_len());
        for slot in &mut self.sorted {
            *slot = kept.push(self.entries.entry(*slot), self.entries.group(*slot));
        }
        self.entries = kept;
    }
}
