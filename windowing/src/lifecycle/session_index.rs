//! The live sessions of each key.
//!
//! The newest are in the key's head record, so a row that is about in order of time costs one
//! lookup. Earlier ones are in a map under their anchors.

use slackwater_state::{MapState, ValueState};

use super::session::{Head, Placed, Session, own_millis};
use crate::storage::{Merge, each_entry, each_value};
use crate::{Backend, Codec, EncodeAs, Result, Window};

pub(super) struct SessionIndex<K, A> {
    heads: ValueState<K, Head<A>>,
    earlier: MapState<K, i64, Session<A>>,
    merge: Merge<A>,
    /// After `get`, the rest of the head that it read.
    reused: Head<A>,
    /// The anchor that `get` was last asked for, if it took that session out of `reused`.
    taken: Option<i64>,
}

impl<K: Codec, A: Codec> SessionIndex<K, A> {
    pub(super) fn open(backend: &mut Backend, name: &str, merge: Merge<A>) -> Result<Self> {
        Ok(Self {
            heads: backend.value(format!("{name}/newest"))?,
            earlier: backend.map(format!("{name}/earlier"))?,
            merge,
            reused: Head::default(),
            taken: None,
        })
    }

    /// Merges a row's window with the sessions it touches. If there are none, it opens a session
    /// only if `may_open`.
    #[inline(always)]
    pub(super) fn place(
        &mut self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        window: Window,
        may_open: bool,
        add: impl FnOnce(Option<A>) -> A,
    ) -> Result<Option<Placed>> {
        let (mut add, mut placed, mut surplus) = (Some(add), None, None);
        if may_open {
            self.heads.update_reusing(backend, key, &mut self.reused, |head, is_found| {
                if !is_found {
                    head.clear();
                }
                if let Some(add) = add.take_if(|_| !head.may_reach_earlier(window)) {
                    placed = Some(head.place(window, add, &self.merge));
                    surplus = head.take_surplus();
                }
            })?;
        }
        if let Some(surplus) = surplus {
            self.earlier.put(backend, key, &surplus.anchor, &surplus)?;
        }
        add.map_or(Ok(placed), |add| self.place_behind(backend, key, window, may_open, add))
    }

    /// For a row that is behind the watermark or the newest sessions.
    #[inline(never)]
    fn place_behind(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        window: Window,
        may_open: bool,
        add: impl FnOnce(Option<A>) -> A,
    ) -> Result<Option<Placed>> {
        let mut head = self.heads.get(backend, key)?.unwrap_or_default();
        let mut joined = None;
        if head.may_reach_earlier(window) {
            joined = self.merge_earlier(backend, key, window, head.floor)?;
        }
        if head.newest.iter().any(|session| session.touches(window)) {
            if let Some(joined) = &mut joined {
                self.unlist(backend, key, joined)?;
            }
            let placed = head.place_among(joined, window, add, &self.merge);
            for session in &mut head.newest {
                self.sweep_tombstones(backend, key, session)?;
            }
            self.heads.put(backend, key, &head)?;
            return Ok(Some(placed));
        }
        if joined.is_none() && !may_open {
            return Ok(None);
        }
        let (mut session, placed) = Session::with_row(joined, window, add);
        self.sweep_tombstones(backend, key, &mut session)?;
        self.earlier.put(backend, key, &session.anchor, &session)?;
        if session.anchor < head.floor {
            head.floor = session.anchor;
            self.heads.put(backend, key, &head)?;
        }
        Ok(Some(placed))
    }

    /// The bounds of the key's earliest session.
    pub(super) fn first(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
    ) -> Result<Option<Window>> {
        let Some(head) = self.heads.get(backend, key)? else { return Ok(None) };
        let earlier = self.earlier.range(backend, key, head.floor..)?.next(backend)?;
        Ok(earlier.as_ref().map(|(_, session)| session).or(head.newest.first()).map(|it| it.window))
    }

    fn unlist(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        session: &mut Session<A>,
    ) -> Result<()> {
        session.tombstones = session.tombstones.saturating_add(1);
        Ok(self.earlier.remove(backend, key, &session.anchor)?)
    }

    /// Scans must step over tombstones, so many are replaced by one range delete.
    fn sweep_tombstones(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        session: &mut Session<A>,
    ) -> Result<()> {
        const MOST_TOMBSTONES: u32 = 64;
        if session.tombstones >= MOST_TOMBSTONES {
            self.earlier.remove_range(backend, key, own_millis(session.window))?;
            session.tombstones = 0;
        }
        Ok(())
    }

    /// Joins the earlier sessions that `window` touches under the first one's anchor, and removes
    /// the other anchors.
    fn merge_earlier(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        window: Window,
        floor: i64,
    ) -> Result<Option<Session<A>>> {
        let mut joined = None;
        if floor < window.start {
            let mut before = self.earlier.range_reverse(backend, key, floor..window.start)?;
            joined = before.next(backend)?.map(|(_, s)| s).filter(|s| s.touches(window));
        }
        if joined.as_ref().is_some_and(|it| it.window.bounds().end >= window.bounds().end) {
            return Ok(joined);
        }
        let mut after = self.earlier.range(backend, key, floor.max(window.start)..)?;
        while let Some((_, mut next)) = after.next(backend)? {
            if !next.touches(window) {
                break;
            }
            joined = Some(match joined {
                None => next,
                Some(joined) => {
                    self.unlist(backend, key, &mut next)?;
                    joined.join(next, &self.merge)
                }
            });
        }
        Ok(joined)
    }

    #[inline]
    pub(super) fn prefetch<'k, Q: EncodeAs<K> + ?Sized + 'k>(
        &self,
        backend: &mut Backend,
        keys: impl Iterator<Item = &'k Q>,
    ) -> Result<()> {
        Ok(self.heads.prefetch(backend, keys)?)
    }

    #[inline(always)]
    pub(super) fn get(
        &mut self,
        backend: &mut Backend,
        key: &K,
        anchor: i64,
    ) -> Result<Option<Session<A>>> {
        if !self.heads.get_reusing(backend, key, &mut self.reused)? {
            self.reused.clear();
        }
        let place = self.reused.position(anchor);
        self.taken = place.map(|_| anchor);
        match place {
            Some(at) => Ok(Some(self.reused.newest.remove(at))),
            None if self.reused.floor <= anchor => Ok(self.earlier.get(backend, key, &anchor)?),
            None => Ok(None),
        }
    }

    /// Replaces the session that has the same anchor.
    pub(super) fn put(&self, backend: &mut Backend, key: &K, session: Session<A>) -> Result<()> {
        let mut head = self.heads.get(backend, key)?.unwrap_or_default();
        let Some(at) = head.position(session.anchor) else {
            return Ok(self.earlier.put(backend, key, &session.anchor, &session)?);
        };
        head.newest[at] = session;
        Ok(self.heads.put(backend, key, &head)?)
    }

    /// Removes the key's first session. That is the one which [`Self::get`] has just given.
    pub(super) fn remove_first(
        &mut self,
        backend: &mut Backend,
        key: &K,
        anchor: i64,
    ) -> Result<()> {
        let head = &mut self.reused;
        if self.taken.take() == Some(anchor) {
            head.floor = i64::MAX;
        } else {
            self.earlier.remove(backend, key, &anchor)?;
            head.floor = anchor + 1;
        }
        if head.newest.is_empty() {
            return Ok(self.heads.clear(backend, key)?);
        }
        Ok(self.heads.put(backend, key, &*head)?)
    }

    pub(super) fn each(
        &self,
        backend: &mut Backend,
        mut visit: impl FnMut(&mut Backend, &K, Session<A>) -> Result<()>,
    ) -> Result<()> {
        each_entry(backend, &self.earlier, |backend, key, _, session| {
            visit(backend, key, session)
        })?;
        each_value(backend, &self.heads, |backend, key, head| {
            head.newest.into_iter().try_for_each(|session| visit(backend, key, session))
        })
    }
}
