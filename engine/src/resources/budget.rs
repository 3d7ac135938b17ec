//! Who holds how much memory.
//!
//! ```text
//! | 1/8 the stores' shares | 1/8 tables being built | 5/8 the pool | 1/8 |
//!                                                    \__ the cache has what is not borrowed, up to 3/8
//! ```
//!
//! The shares that no store has taken add to the pool.
//!
//! Nothing here blocks. A store that finds the pool overdrawn waits for its own flush.

use std::any::Any;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use super::cache::BlockCache;
use super::spare::{Spare, Spares};
use crate::error::{Error, ErrorKind, Result};
use crate::sync::{AtomicBool, Mutex};

#[derive(Debug)]
pub(crate) struct Budget {
    total: usize,
    most_stores: usize,
    books: Mutex<Books>,
    cache: BlockCache,
}

#[derive(Debug, Default)]
struct Books {
    charged: usize,
    /// The sum of what accounts hold beyond their shares.
    borrowed: usize,
    cache_capacity: usize,
    stores: Vec<Weak<Account>>,
}

impl Budget {
    pub(super) fn new(total: usize, most_stores: usize) -> Arc<Self> {
        let cache_capacity = total / 8 * 3;
        let books = Mutex::new(Books { cache_capacity, ..Books::default() });
        Arc::new(Self { total, most_stores, books, cache: BlockCache::new(cache_capacity) })
    }

    pub(crate) fn total(&self) -> usize {
        self.total
    }

    pub(crate) fn used(&self) -> usize {
        let books = self.books.lock();
        books.charged + self.cache.memory()
    }

    pub(crate) fn cache(&self) -> &BlockCache {
        &self.cache
    }

    pub(crate) fn open_stores(&self) -> usize {
        self.books.lock().stores.len()
    }

    pub(crate) fn is_overdrawn(&self) -> bool {
        let books = self.books.lock();
        books.borrowed > self.pool(&books)
    }

    /// What is left to borrow.
    pub(crate) fn room(&self) -> usize {
        let books = self.books.lock();
        self.pool(&books).saturating_sub(books.borrowed)
    }

    /// Whether little is left to borrow. A store that has asked others back ends the overdraft with
    /// its own flush, however small, and often before they hear of it.
    pub(crate) fn is_tight(&self) -> bool {
        self.room() < self.total / 8
    }

    fn share(&self) -> usize {
        self.total / 8 / self.most_stores
    }

    fn pool(&self, books: &Books) -> usize {
        self.total / 8 * 5 + (self.most_stores - books.stores.len()) * self.share()
    }

    pub(super) fn background_account(self: &Arc<Self>) -> Arc<Account> {
        Account::new(self, self.total / 8)
    }

    /// For the memory filters of all stores. It borrows all that it holds.
    pub(super) fn filter_account(self: &Arc<Self>) -> Arc<Account> {
        Account::new(self, 0)
    }

    /// An account with a store's share, which is taken until [`Account::close`] or the last drop.
    pub(crate) fn open_account(self: &Arc<Self>) -> Result<Arc<Account>> {
        let mut books = self.books.lock();
        books.stores.retain(|store| store.strong_count() > 0);
        if books.stores.len() == self.most_stores {
            let message = format!(
                "the memory budget has shares for {} stores, and all are taken",
                self.most_stores
            );
            return Err(Error::new(ErrorKind::Limit, message));
        }
        let account = Account::new(self, self.share());
        books.stores.push(Arc::downgrade(&account));
        Ok(account)
    }

    fn fit_cache(&self, books: &mut Books) {
        // The allocator keeps what the cache gives up, so its largest size adds to a full pool.
        let lent = books.borrowed.next_multiple_of(self.total / 64).max(self.total / 8 * 3);
        let capacity = (self.total / 4 * 3).saturating_sub(lent).max(self.total / 16);
        if std::mem::replace(&mut books.cache_capacity, capacity) != capacity {
            self.cache.set_capacity(capacity);
        }
    }
}

#[derive(Debug)]
pub(crate) struct Account {
    budget: Arc<Budget>,
    share: usize,
    /// Changed only with the books locked.
    used: AtomicUsize,
    is_asked_back: AtomicBool,
    /// The one thing that the writer looks at in every call: the version has changed, the store
    /// has failed, or memory is wanted back.
    is_signalled: AtomicBool,
    spares: Spares,
}

impl Account {
    fn new(budget: &Arc<Budget>, share: usize) -> Arc<Self> {
        Arc::new(Self {
            budget: budget.clone(),
            share,
            used: AtomicUsize::new(0),
            is_asked_back: AtomicBool::new(false),
            is_signalled: AtomicBool::new(false),
            spares: Spares::default(),
        })
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    pub(crate) fn share(&self) -> usize {
        self.share
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    /// Whether the pool is overdrawn and this account is among the borrowers.
    pub(crate) fn is_pressed(&self) -> bool {
        self.used() > self.share && self.budget.is_overdrawn()
    }

    pub(crate) fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        let mut charge = Charge { account: self.clone(), bytes: 0 };
        charge.resize(bytes);
        charge
    }

    /// Asks the stores that hold more than this one to seal at their next call.
    pub(crate) fn ask_others_back(&self) {
        let books = self.budget.books.lock();
        let stores = books.stores.iter().filter_map(Weak::upgrade);
        for other in stores.filter(|other| other.used() > self.used()) {
            other.is_asked_back.store(true, Ordering::Relaxed);
            other.signal();
        }
    }

    /// Frees what the other stores can spare, also those that are idle.
    pub(crate) fn release_spares_of_others(&self) {
        // Freeing needs the books.
        let stores = self.budget.books.lock().stores.clone();
        let others = stores.iter().filter(|store| !std::ptr::eq(store.as_ptr(), self));
        others.filter_map(Weak::upgrade).for_each(|other| other.spares.release());
    }

    pub(crate) fn take_request(&self) -> bool {
        self.is_asked_back.swap(false, Ordering::Relaxed)
    }

    pub(crate) fn signal(&self) {
        self.is_signalled.swap(true, Ordering::Release);
    }

    #[inline]
    pub(crate) fn is_signalled(&self) -> bool {
        self.is_signalled.load(Ordering::Relaxed)
    }

    /// Must come before looking at what has changed, or a signal in between would be missed.
    pub(crate) fn clear_signal(&self) -> bool {
        self.is_signalled.swap(false, Ordering::Acquire)
    }

    /// Frees the share for another store. What snapshots still hold stays charged.
    pub(crate) fn close(&self) {
        self.budget.books.lock().stores.retain(|store| !std::ptr::eq(store.as_ptr(), self));
    }
}

/// Memory that is counted until this is dropped.
#[derive(Debug)]
pub(crate) struct Charge {
    account: Arc<Account>,
    bytes: usize,
}

impl Charge {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn is_pressed(&self) -> bool {
        self.account.is_pressed()
    }

    /// Keeps `value` for as long as no other store needs its memory.
    pub(crate) fn keep_spare<T: Any + Send + Sync>(&self, value: &Arc<T>) -> Spare<T> {
        self.account.spares.keep(value)
    }

    pub(crate) fn resize(&mut self, bytes: usize) {
        if bytes == self.bytes {
            return;
        }
        let Account { budget, share, used, .. } = &*self.account;
        let mut books = budget.books.lock();
        let before = used.load(Ordering::Relaxed);
        let after = before - self.bytes + bytes;
        used.store(after, Ordering::Relaxed);
        books.charged = books.charged - before + after;
        books.borrowed =
            books.borrowed - before.saturating_sub(*share) + after.saturating_sub(*share);
        budget.fit_cache(&mut books);
        self.bytes = bytes;
    }

    /// Moves `bytes` to a charge of their own, without counting them twice in between.
    pub(crate) fn split_off(&mut self, bytes: usize) -> Self {
        self.resize(self.bytes.max(bytes));
        self.bytes -= bytes;
        Self { account: self.account.clone(), bytes }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(0);
    }
}
