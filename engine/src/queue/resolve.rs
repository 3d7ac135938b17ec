//! Leaves a sorted head batch with what a read would give: one put for each live key.

use super::entries::{MOST_POLLED_LEN, Record};
use super::head_batch::HeadBatch;
use crate::error::{Error, ErrorKind, Result};
use crate::key::{self, Bound, Key};
use crate::memtable::KeyHash;
use crate::read::{Cleanups, View};
use crate::sort::Slot;
use crate::value::{Kind, MergeBuffer, NEVER, Value};

const PREFETCH_DISTANCE: usize = 16;

#[derive(Debug)]
pub(super) struct Resolved {
    /// No entry changes by itself before this time.
    pub(super) first_expiry: i64,
    /// The last of the dead entries before the first live one, and their number.
    pub(super) dead_at_head: Option<(Record, usize)>,
    pub(super) has_lowered_bound: bool,
    /// The head batch ends before a key whose fold fails in this way.
    pub(super) failed_fold: Option<Error>,
}

impl HeadBatch {
    pub(super) fn resolve(&mut self, view: View<'_>) -> Result<Resolved> {
        let mut resolved = Resolved {
            first_expiry: NEVER,
            dead_at_head: None,
            has_lowered_bound: false,
            failed_fold: None,
        };
        if self.traits.has_operands {
            self.fold_versions(view, &mut resolved)?;
        }
        if self.traits.has_deletes_or_expiry || self.traits.has_operands {
            self.drop_dead(view, &mut resolved);
        }
        Ok(resolved)
    }

    /// Leaves each key one put or delete.
    fn fold_versions(&mut self, view: View<'_>, resolved: &mut Resolved) -> Result<()> {
        // Folded values can be far longer than what was fetched.
        let most_len = 2 * self.entries.len().min(MOST_POLLED_LEN / 2) + self.sizer.ceiling;
        let (mut merge_buffer, mut key) = (MergeBuffer::default(), Key::new());
        let (mut kept, mut next) = (0, 0);
        while let Some(&oldest) = self.slots.get(next) {
            if kept > 0 && self.entries.len() > most_len {
                self.end_before(oldest, resolved);
                break;
            }
            let key_of = |slot: Slot| self.entries.key(slot.reference());
            let is_newer =
                |&&slot: &&Slot| slot.ties(oldest) && key::equal(key_of(slot), key_of(oldest));
            let newer = self.slots[next + 1..].iter().take_while(is_newer).count();
            let versions = &self.slots[next..=next + newer];
            for ahead in self.slots[next..].iter().skip(PREFETCH_DISTANCE).take(versions.len()) {
                self.entries.prefetch(ahead.reference());
            }
            next += versions.len();

            let mut record = versions[newer].reference();
            let kind = self.entries.kind(record);
            if kind == Kind::Operand && newer == 0 && !self.traits.has_stand_ins {
                // Merging into an absent value gives the operand.
                self.entries.set_kind(record, Kind::Put);
            } else if !matches!(kind, Kind::Put | Kind::Delete) {
                key.clear();
                key.extend_from_slice(self.entries.key(record));
                let found = if self.traits.has_stand_ins {
                    view.find(&key, KeyHash::of(&key), &mut merge_buffer, Cleanups::Unwanted)
                } else {
                    let values =
                        versions.iter().rev().map(|slot| self.entries.get(slot.reference()).1);
                    merge_buffer.gather(values, view.header.clock.at(&key));
                    view.fold_gathered(&key, &mut merge_buffer)
                };
                let found = match found {
                    Err(error) if error.kind() == ErrorKind::Fold => {
                        self.end_before(oldest, resolved);
                        resolved.failed_fold = Some(error);
                        break;
                    }
                    found => found?,
                };
                let mut value = Value::DELETE;
                if let Some(found) = &found {
                    value = Value::put(found.bytes(&merge_buffer), found.expiry);
                    Error::check_limit("a polled value", value.bytes.len(), MOST_POLLED_LEN)?;
                    resolved.first_expiry =
                        resolved.first_expiry.min(found.first_expiry(&merge_buffer));
                }
                record = self.entries.push(&key, value);
            }
            self.slots[kept] = oldest.with_reference(record);
            kept += 1;
        }
        self.slots.truncate(kept);
        Ok(())
    }

    fn end_before(&mut self, slot: Slot, resolved: &mut Resolved) {
        self.bound = Some(Bound::at(self.position(slot.reference())));
        resolved.has_lowered_bound = true;
    }

    fn drop_dead(&mut self, view: View<'_>, resolved: &mut Resolved) {
        let (slots, entries, mut live) = (&mut self.slots[..], &self.entries, 0);
        for index in 0..slots.len() {
            if let Some(ahead) = slots.get(index + PREFETCH_DISTANCE) {
                entries.prefetch(ahead.reference());
            }
            let slot = slots[index];
            let is_live = entries.is_put_if_plain(slot.reference()).unwrap_or_else(|| {
                let (key, Value { expiry, .. }) = entries.get(slot.reference());
                let is_live = !view.header.clock.has_expired(key, expiry);
                resolved.first_expiry =
                    resolved.first_expiry.min(if is_live { expiry } else { NEVER });
                is_live
            });
            slots[live] = slot;
            live += usize::from(is_live);
            if live == 0 {
                resolved.dead_at_head = Some((slot.reference(), index + 1));
            }
        }
        self.slots.truncate(live);
    }
}
