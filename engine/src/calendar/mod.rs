//! A queue's newest writes, kept in the order in which polls will want them.
//!
//! Memtables and tables are in key order, group by group, so a poll must gather from all groups and
//! sort. A calendar deals its records by their *position* instead, into piles that each cover one
//! stretch of the queue. A pile is unsorted and small enough to be sorted within the processor's
//! cache when its turn comes. What is consumed before the next flush is never put in key order, and
//! its pages are used again.
//!
//! It takes only puts and deletes that are short and never expire, and cannot be read by key until it
//! is closed.

mod closed;
mod fences;
mod hand;
mod pages;
mod split;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use closed::{CalendarCursor, ClosedCalendar};

use self::fences::Fences;
use self::pages::{Offset, Pages, Pile};
use crate::key::{Bound, Position};
use crate::raw::Mapping;
use crate::value::{Kind, NEVER, Value};

#[derive(Debug)]
pub(crate) struct Calendar {
    prefix_len: usize,
    page_len: usize,
    /// The size at which a pile is split.
    pile_pages: usize,
    pages: Pages,
    /// The latest writes. Dealing a page of them at once lets their searches overlap.
    inbox: Pile,
    /// In the queue's order, and never none.
    piles: Vec<Pile>,
    fences: Fences,
    records: usize,
    /// The bits that are set in the first two bytes of any key.
    leading_bits: u16,
}

impl Calendar {
    pub(crate) fn new(prefix_len: usize, write_buffer: usize) -> Self {
        let pile_len = (write_buffer / 256).clamp(256, 128 << 10);
        let page_len = (pile_len / 8).next_power_of_two().clamp(128, pages::MOST_PAGE_LEN);
        Self::with_sizes(prefix_len, page_len, pile_len / page_len)
    }

    fn with_sizes(prefix_len: usize, page_len: usize, pile_pages: usize) -> Self {
        Self {
            prefix_len,
            page_len,
            pile_pages,
            pages: Pages::new(page_len),
            inbox: Pile::default(),
            piles: vec![Pile::default()],
            fences: Fences::new(Vec::new()),
            records: 0,
            leading_bits: 0,
        }
    }

    pub(crate) fn prefix_len(&self) -> usize {
        self.prefix_len
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.records == 0
    }

    /// Whether all its records would fit into so many piles.
    pub(crate) fn fits_in_piles(&self, piles: usize) -> bool {
        self.pages.held_and_free().0 <= piles * self.pile_pages * self.page_len
    }

    /// With the key order that closing it will need, which is built through a copy.
    pub(crate) fn memory(&self) -> usize {
        self.pages.memory()
            + self.fences.memory()
            + size_of_val(&self.piles[..])
            + 2 * self.records * size_of::<Offset>()
    }

    pub(crate) fn wants_pages(&self) -> Option<&Arc<Mapping>> {
        self.pages.wants_pages()
    }

    #[inline(always)]
    pub(crate) fn accepts(&self, key: &[u8], value: Value<'_>) -> bool {
        matches!(value.kind, Kind::Put | Kind::Delete)
            && value.expiry == NEVER
            && self.pages.can_hold(key, value.bytes)
            && !self.pages.is_full()
    }

    /// Adds a write that it [accepts](Self::accepts).
    #[inline(always)]
    pub(crate) fn push(&mut self, key: &[u8], value: Value<'_>) {
        if !self.inbox.has_room(pages::most_record_len(key, value.bytes)) {
            self.deal_inbox();
        }
        self.pages.push(&mut self.inbox, key, value);
        self.records += 1;
        self.leading_bits |= key.first_chunk().map_or(u16::MAX, |bytes| u16::from_be_bytes(*bytes));
    }

    /// Hides the key's records, if there are any.
    pub(crate) fn hide(&mut self, key: &[u8]) {
        if !self.is_empty() && self.pages.can_hold(key, &[]) {
            self.push(key, Value::DELETE);
        }
    }

    #[inline(always)]
    fn position(&self, record: Offset) -> Position<'_> {
        Position::of(self.pages.key(record), self.prefix_len)
    }

    #[inline(never)]
    fn deal_inbox(&mut self) {
        if self.inbox.records() == 0 {
            return;
        }
        let mut overgrown = Vec::new();
        let (inbox, piles) = (std::mem::take(&mut self.inbox), (&mut self.piles[..], &self.fences));
        self.pages.deal(inbox, piles, self.prefix_len, |at, pile| {
            overgrown.extend((pile.full_pages() >= self.pile_pages).then_some(at));
        });
        overgrown.sort_unstable();
        overgrown.dedup();
        // From the last, since a split moves the piles behind it.
        for at in overgrown.into_iter().rev() {
            self.split(at);
        }
    }

    /// Where the first `len` bytes of records end, roughly; none if that is all of them.
    pub(crate) fn end_of_first(&mut self, len: usize) -> Option<Bound> {
        self.deal_inbox();
        let (mut at, mut sum) = (0, 0);
        while at < self.piles.len() && sum < len / 2 {
            let pile_len = self.piles[at].len();
            if pile_len <= 2 * len || !self.split(at) {
                (at, sum) = (at + 1, sum + pile_len);
            }
        }
        self.fences.bounds().get(at.saturating_sub(1)).cloned()
    }

    /// All records below `end` and perhaps some more, encoded as in tables, each key's from the
    /// oldest on. It must follow [`Self::end_of_first`].
    pub(crate) fn first_pages(&self, end: Option<&Bound>) -> impl Iterator<Item = &[u8]> + use<'_> {
        self.pages_of(0..self.piles_below(end))
    }

    /// How many piles start below `end`.
    fn piles_below(&self, end: Option<&Bound>) -> usize {
        end.map_or(self.piles.len(), |end| {
            1 + self.fences.bounds().partition_point(|fence| end.is_above(fence.position()))
        })
    }

    fn pages_of(&self, piles: Range<usize>) -> impl Iterator<Item = &[u8]> {
        self.piles[piles].iter().flat_map(|pile| self.pages.encoded(pile))
    }

    /// Hands over all records, each key's from the oldest on. The pages are kept.
    pub(crate) fn drain(&mut self, mut visit: impl FnMut(&[u8], Value<'_>)) {
        // The inbox holds the newest, so it can do without being dealt.
        self.piles.push(std::mem::take(&mut self.inbox));
        for pile in &self.piles {
            self.pages.for_each(pile, |record, _| {
                let (key, value) = self.pages.entry(record);
                visit(key, value);
            });
        }
        self.drop_piles(self.piles.len());
    }

    /// Forgets all records below `floor`, also the deletes.
    pub(crate) fn drop_below(&mut self, floor: &Bound) {
        self.deal_inbox();
        let cut = self.fences.search(floor.position());
        if self.fences.bounds()[..cut]
            .last()
            .is_some_and(|start| start.position().equals(floor.position()))
        {
            return self.drop_piles(cut);
        }
        self.part(cut, vec![floor.clone()]);
        self.drop_piles(cut + 1 + usize::from(self.piles[cut + 1].records() == 0));
    }

    fn drop_piles(&mut self, count: usize) {
        for pile in self.piles.drain(..count) {
            self.records -= pile.records();
            self.pages.release(pile);
        }
        self.fences.replace(0, count.min(self.fences.bounds().len()), Vec::new());
        if self.piles.is_empty() {
            self.piles.push(Pile::default());
        }
    }

    /// Gives back the pages of a drained queue by copying what is left, if that is a short pause.
    pub(crate) fn reclaim(&mut self) {
        const MOST_COPIED: usize = 2 << 20;
        let (held, free) = self.pages.held_and_free();
        if held <= MOST_COPIED && free > 3 * held {
            let empty = Self::with_sizes(self.prefix_len, self.page_len, self.pile_pages);
            std::mem::replace(self, empty).drain(|key, value| self.push(key, value));
        }
    }

    pub(crate) fn close(mut self) -> ClosedCalendar {
        self.deal_inbox();
        ClosedCalendar::new(self)
    }
}
