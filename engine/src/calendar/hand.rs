//! Dealing one page of records, the inner loop of all writes to a queue.
//!
//! Finding the piles and copying to them are two passes, each short enough for many of its cache
//! misses to overlap. They work on a copy of the page, whose fixed size spares the bounds checks.

use super::fences::Fences;
use super::pages::{MOST_PAGE_LEN, Pile, SHORT_RECORD, Shape, array_at};
use crate::key::Position;
use crate::raw;

const MOST_RECORDS: usize = MOST_PAGE_LEN / 2;

pub(super) struct Hand {
    page: [u8; MOST_PAGE_LEN + SHORT_RECORD],
    /// Of each record in turn.
    piles: [u32; MOST_RECORDS],
    records: usize,
    /// How many have been laid down, and where the next starts.
    laid: (usize, usize),
}

impl Hand {
    pub(super) fn new() -> Self {
        Self { page: [0; _], piles: [0; _], records: 0, laid: (0, 0) }
    }

    #[inline(always)]
    fn at<const N: usize>(&self, offset: usize) -> [u8; N] {
        array_at(&self.page, offset % MOST_PAGE_LEN)
    }

    #[inline(never)]
    pub(super) fn take_up(&mut self, page: &[u8], fences: &Fences, prefix_len: usize) {
        self.page[..page.len()].copy_from_slice(page);
        let (guide, prefix_len) = (fences.guide(), prefix_len.min(MOST_PAGE_LEN));
        let (mut record, mut count) = (0, 0);
        while record < page.len() {
            let Shape { header_len, key_len, len } = Shape::of(self.at(record));
            let key = record + header_len;
            let head = u64::from_be_bytes(self.at(key + prefix_len));
            let pile = match guide.pile_for(head) {
                Some(pile) if key_len >= prefix_len + size_of_val(&head) => pile,
                _ => search(fences, &self.page, key, key_len, prefix_len),
            };
            self.piles[count % MOST_RECORDS] = pile;
            (record, count) = (record + len, count + 1);
        }
        (self.records, self.laid) = (count, (0, 0));
    }

    /// Goes on until a pile needs a new page, and gives that pile.
    #[inline(never)]
    pub(super) fn lay_down(&mut self, pages: &mut [u8], piles: &mut [Pile]) -> Option<usize> {
        let (laid, mut record) = self.laid;
        for (index, &at) in self.piles[..self.records].iter().enumerate().skip(laid) {
            let (pile, len) = (&mut piles[at as usize], Shape::of(self.at(record)).len);
            if !pile.has_room(len) {
                self.laid = (index, record);
                return Some(at as usize);
            }
            let to = pile.advance(len);
            pages[to..to + SHORT_RECORD].copy_from_slice(&self.at::<SHORT_RECORD>(record));
            if len > SHORT_RECORD {
                pages[to..to + len].copy_from_slice(&self.page[record..record + len]);
            }
            // The processor does not follow so many streams by itself.
            raw::prefetch(pages, to + 96);
            record += len;
        }
        None
    }
}

#[inline(never)]
fn search(fences: &Fences, page: &[u8], key: usize, key_len: usize, prefix_len: usize) -> u32 {
    fences.search(Position::of(&page[key..key + key_len], prefix_len)) as u32
}
