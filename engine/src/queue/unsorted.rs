//! Fetching from closed calendars that nobody has put in key order yet. Their piles are in the queue's
//! order already, so a poll need not wait for the flush to sort them.

use std::ops::Range;

use super::excerpt::Excerpt;
use crate::calendar::ClosedCalendar;
use crate::encoding::Decoder;
use crate::key::{Bound, Position, PrefixRule, RangeSet};
use crate::read::{Layer, Sink, View};
use crate::value::Value;

/// Each entry of such a pile is looked up among the range deletes, so more are worth the sort.
const MOST_PARTLY_HIDDEN: usize = 4;

/// The newest layers of a view, if they are such calendars.
pub(super) struct Unsorted<'a> {
    /// Newest first, each with the piles that are partly hidden. Those before them are wholly.
    calendars: Vec<(&'a ClosedCalendar, Range<usize>)>,
    hidden: &'a RangeSet,
    floor: Option<&'a Bound>,
}

impl<'a> Unsorted<'a> {
    /// The layers have no live entry below `floor`. The deletes there are left out, so the caller
    /// must leave out what the older layers have there too.
    pub(super) fn of(view: View<'a>, prefix_len: usize, floor: Option<&'a Bound>) -> Option<Self> {
        let hidden = view.active.filter(|active| !active.has_entries())?.range_deletes();
        let unsorted = view.layers.memtables.iter().map_while(|frozen| match frozen.layer() {
            Layer::Calendar(closed) if closed.prefix_len() == prefix_len => Some(closed),
            _ => None,
        });
        let mut unsorted: Vec<_> = unsorted.collect();
        unsorted.truncate(unsorted.iter().rposition(|closed| !closed.is_sorted())? + 1);

        let visible_from = end_of_hidden(hidden, prefix_len, floor)?;
        let calendars = unsorted.into_iter().map(|closed| {
            let first = floor.map_or(0, |floor| closed.pile_of(floor));
            let end = visible_from.as_ref().map_or(0, |from| closed.pile_of(from) + 1);
            (end - first <= MOST_PARTLY_HIDDEN).then_some((closed, first..end))
        });
        Some(Self { calendars: calendars.collect::<Option<_>>()?, hidden, floor })
    }

    pub(super) fn layers(&self) -> usize {
        self.calendars.len()
    }

    /// Brings the bound down to where a calendar has given its part of the excerpt.
    pub(super) fn limit(&self, excerpt: &mut Excerpt) {
        let len = excerpt.pace.target / self.calendars.len();
        let ends =
            self.calendars.iter().filter_map(|(closed, piles)| closed.end_of(piles.end, len));
        for end in ends {
            if excerpt.bound.as_ref().is_none_or(|bound| bound.is_above(end.position())) {
                excerpt.bound = Some(end.clone());
            }
        }
    }

    /// Must follow all older layers.
    pub(super) fn add_to(&self, excerpt: &mut Excerpt) {
        for (closed, partly_hidden) in self.calendars.iter().rev() {
            for page in closed.pages_of(partly_hidden.clone()) {
                let mut rest = Decoder::new(page);
                while let Some((key, value)) = Value::decode_entry(&mut rest) {
                    let position = Position::of(key, excerpt.prefix_len);
                    let is_passed = self.floor.is_some_and(|floor| floor.is_above(position));
                    if !is_passed && !self.hidden.covers(key) {
                        excerpt.groups.insert(position.prefix);
                        excerpt.add(key, value);
                    }
                }
            }
            let end = closed.piles_below(excerpt.bound.as_ref()).max(partly_hidden.end);
            excerpt.add_pages(closed.pages_of(partly_hidden.end..end));
        }
    }
}

/// The position from which nothing is hidden, if anything is. None if a range passes the end of a group.
fn end_of_hidden(
    hidden: &RangeSet,
    prefix_len: usize,
    floor: Option<&Bound>,
) -> Option<Option<Bound>> {
    let mut highest = floor.cloned();
    for range in hidden.iter() {
        let prefix = range.sole_prefix(PrefixRule::Fixed(prefix_len))?;
        let end = Position::of(range.end().filter(|end| end.starts_with(prefix))?, prefix_len);
        if highest.as_ref().is_none_or(|highest| !highest.is_above(end)) {
            highest = Some(Bound::at(end));
        }
    }
    Some(highest)
}
