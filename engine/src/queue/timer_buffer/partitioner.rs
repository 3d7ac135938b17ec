//! Partitioning one page of records: those of the inbox, or of a bucket that is split.
//!
//! Finding the buckets and copying to them are two passes, each short enough for many of its cache
//! misses to overlap. They work on a copy of the page, whose fixed size spares the bounds checks.

use std::cell::RefCell;

use super::fences::Fences;
use super::pages::{Bucket, MOST_PAGE_LEN, SHORT_RECORD, Shape, array_at, prefetch_ahead};
use crate::key::Position;

const MOST_RECORDS: usize = MOST_PAGE_LEN / 2;

pub(super) struct Partitioner {
    page: [u8; MOST_PAGE_LEN + SHORT_RECORD],
    /// Of each record in turn.
    buckets: [u32; MOST_RECORDS],
    /// The number and the start of each record that the guide could not place.
    unsure: [[u16; 2]; MOST_RECORDS],
    records: usize,
    /// How many have been copied, and where the next starts.
    copied: (usize, usize),
}

impl Partitioner {
    /// Each thread keeps one, since clearing it would push the buckets out of the processor's cache.
    pub(super) fn with<T>(work: impl FnOnce(&mut Self) -> T) -> T {
        thread_local! {
            static OWN: RefCell<Partitioner> = const {
                RefCell::new(Partitioner {
                    page: [0; _],
                    buckets: [0; _],
                    unsure: [[0; 2]; _],
                    records: 0,
                    copied: (0, 0),
                })
            };
        }
        OWN.with_borrow_mut(work)
    }

    #[inline(always)]
    fn at<const N: usize>(&self, offset: usize) -> [u8; N] {
        array_at(&self.page, offset % MOST_PAGE_LEN)
    }

    #[inline(never)]
    pub(super) fn assign(&mut self, page: &[u8], fences: &Fences, prefix_len: usize) {
        self.page[..page.len()].copy_from_slice(page);
        let (guides, prefix_len) = (fences.guides(), prefix_len.min(MOST_PAGE_LEN));
        let (mut record, mut count, mut unsure) = (0, 0, 0);
        while record < page.len() {
            let Shape { header_len, key_len, len } = Shape::of(self.at(record));
            let head = u64::from_be_bytes(self.at(record + header_len + prefix_len));
            let (bucket, is_sure) = guides.guess(head);
            // Without a branch, since many timers may share one time, in no order.
            self.unsure[unsure % MOST_RECORDS] = [count as u16, record as u16];
            unsure += usize::from(!is_sure | (key_len < prefix_len + size_of_val(&head)));
            self.buckets[count % MOST_RECORDS] = bucket;
            (record, count) = (record + len, count + 1);
        }
        for [index, record] in self.unsure[..unsure].iter().map(|it| it.map(usize::from)) {
            let Shape { header_len, key_len, .. } = Shape::of(self.at(record));
            let position = Position::of(&self.page[record + header_len..][..key_len], prefix_len);
            let guided = guides.bucket_within_head(position.suffix);
            self.buckets[index] = guided.unwrap_or_else(|| fences.search(position) as u32);
        }
        (self.records, self.copied) = (count, (0, 0));
    }

    /// Goes on until a bucket needs a new page, and gives that bucket.
    #[inline(never)]
    pub(super) fn copy_out(&mut self, pages: &mut [u8], buckets: &mut [Bucket]) -> Option<usize> {
        let (copied, mut record) = self.copied;
        for (index, &at) in self.buckets[..self.records].iter().enumerate().skip(copied) {
            let (bucket, len) = (&mut buckets[at as usize], Shape::of(self.at(record)).len);
            if !bucket.has_room(len) {
                self.copied = (index, record);
                return Some(at as usize);
            }
            let to = bucket.advance(len);
            pages[to..to + SHORT_RECORD].copy_from_slice(&self.at::<SHORT_RECORD>(record));
            for done in (SHORT_RECORD..len).step_by(SHORT_RECORD) {
                let part = self.at::<SHORT_RECORD>(record + done);
                pages[to + done..][..SHORT_RECORD].copy_from_slice(&part);
            }
            prefetch_ahead(pages, to);
            record += len;
        }
        None
    }
}
