//! The live sessions of each key.
//!
//! The latest is in the key's head record, so a row in order of time costs one read and one write.
//! Earlier ones are in a map under their anchors. An anchor is some time inside a session that
//! stays the same as the session grows; sessions are disjoint, so anchors are in their order.

use slackwater_state::{MapState, ValueState};

use crate::storage::{Merge, each_entry, each_value, varint};
use crate::{Backend, Codec, EncodeAs, Result, Window, state};

#[derive(Clone)]
pub(super) struct Session<A> {
    pub(super) anchor: i64,
    pub(super) window: Window,
    /// How often it has fired with these bounds.
    pub(super) fired: u64,
    /// Whether it holds a row that no firing has shown.
    pub(super) is_pending: bool,
    /// How many anchors inside it have been deleted one by one.
    tombstones: u32,
    pub(super) value: A,
}

/// Scans must step over tombstones, so this many are replaced by one range delete. The engine keeps
/// those in memory, so there cannot be one for each merge.
const MOST_TOMBSTONES: u32 = 64;

impl<A: Codec> Codec for Session<A> {
    fn type_name() -> String {
        format!("Session<{}>", A::type_name())
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> state::Result<()> {
        let Self { anchor, window, fired, is_pending, tombstones, .. } = *self;
        anchor.encode_value(out)?;
        varint::put(anchor.wrapping_sub(window.start).cast_unsigned(), out);
        varint::put(window.end.wrapping_sub(anchor).cast_unsigned(), out);
        varint::put(
            u64::from(tombstones) << 2 | u64::from(fired > 0) << 1 | u64::from(is_pending),
            out,
        );
        if fired > 0 {
            varint::put(fired, out);
        }
        self.value.encode_value(out)
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> state::Result<Self> {
        let anchor = i64::decode_value(input)?;
        let start = anchor.wrapping_sub_unsigned(varint::take(input)?);
        let end = anchor.wrapping_add_unsigned(varint::take(input)?);
        let flags = varint::take(input)?;
        Ok(Self {
            anchor,
            window: Window { start, end },
            fired: if flags & 2 == 0 { 0 } else { varint::take(input)? },
            is_pending: flags & 1 != 0,
            tombstones: (flags >> 2) as u32,
            value: A::decode_value(input)?,
        })
    }
}

/// The latest session, and a floor under the anchors of the others that spares scans the
/// tombstones below it. `i64::MAX` if there have been no others.
struct Head<A>(Session<A>, i64);

impl<A: Codec> Codec for Head<A> {
    fn type_name() -> String {
        format!("Latest<{}>", Session::<A>::type_name())
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>) -> state::Result<()> {
        let Self(latest, floor) = self;
        latest.encode(out)?;
        (*floor != i64::MAX).then(|| latest.anchor.wrapping_sub(*floor)).encode(out)
    }

    #[inline]
    fn decode(input: &mut &[u8]) -> state::Result<Self> {
        let (latest, distance) = (Session::decode(input)?, Option::<i64>::decode(input)?);
        let floor = distance.map_or(i64::MAX, |below| latest.anchor.wrapping_sub(below));
        Ok(Self(latest, floor))
    }
}

pub(super) struct SessionIndex<K, A> {
    heads: ValueState<K, Head<A>>,
    earlier: MapState<K, i64, Session<A>>,
    merge: Merge<A>,
}

/// What became of a row.
pub(super) struct Placed {
    pub(super) anchor: i64,
    pub(super) window: Window,
    /// Whether a session under this anchor was waiting to fire already.
    pub(super) was_pending: bool,
}

fn touch(a: Window, b: Window) -> bool {
    a.start <= b.end && b.start <= a.end
}

impl<K: Codec, A: Codec> SessionIndex<K, A> {
    pub(super) fn open(backend: &mut Backend, name: &str, merge: Merge<A>) -> Result<Self> {
        Ok(Self {
            heads: backend.value(format!("{name}/latest"))?,
            earlier: backend.map(format!("{name}/earlier"))?,
            merge,
        })
    }

    /// Merges a row's window with the sessions it touches. If there are none, it opens a session
    /// only if `may_open`.
    pub(super) fn place(
        &self,
        backend: &mut Backend,
        key: &(impl EncodeAs<K> + ?Sized),
        window: Window,
        may_open: bool,
        add: impl FnOnce(Option<A>) -> A,
    ) -> Result<Option<Placed>> {
        let (mut latest, stored_floor) =
            self.heads.get(backend, key)?.map(|Head(latest, floor)| (latest, floor)).unzip();
        let mut floor = stored_floor.unwrap_or(i64::MAX);
        let mut joined = None;
        if floor != i64::MAX && latest.as_ref().is_some_and(|s| window.start < s.window.start) {
            joined = self.merge_earlier(backend, key, window, floor)?;
        }
        let is_latest = latest.as_ref().is_none_or(|latest| latest.window.start <= window.end);
        if let Some(latest) = latest.take_if(|latest| touch(latest.window, window)) {
            let (anchor, is_pending) = (latest.anchor, latest.is_pending);
            joined = Some(match joined {
                None => latest,
                Some(earlier) => {
                    self.earlier.remove(backend, key, &earlier.anchor)?;
                    Session { anchor, is_pending, ..self.join(earlier, latest) }
                }
            });
        }
        if joined.is_none() && !may_open {
            return Ok(None);
        }
        let was_pending = joined.as_ref().is_some_and(|session| session.is_pending);
        let mut session = Self::grow(joined, window, add);
        if session.tombstones >= MOST_TOMBSTONES {
            self.earlier.remove_range(backend, key, session.window.start..session.window.end)?;
            session.tombstones = 0;
        }
        let placed = Placed { anchor: session.anchor, window: session.window, was_pending };

        let (head, earlier) = match latest {
            Some(latest) if !is_latest => (latest, Some(session)),
            latest => (session, latest),
        };
        if let Some(earlier) = earlier {
            floor = floor.min(earlier.anchor);
            self.earlier.put(backend, key, &earlier.anchor, &earlier)?;
        }
        if is_latest || Some(floor) != stored_floor {
            self.heads.put(backend, key, &Head(head, floor))?;
        }
        Ok(Some(placed))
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
        if floor <= window.start {
            let mut before = self.earlier.range_reverse(backend, key, floor..=window.start)?;
            joined = before.next(backend)?.map(|(_, s)| s).filter(|s| touch(s.window, window));
        }
        if joined.as_ref().is_some_and(|session| session.window.end >= window.end) {
            return Ok(joined);
        }
        let mut after = self.earlier.range(backend, key, floor.max(window.start + 1)..)?;
        while let Some((anchor, next)) = after.next(backend)? {
            if !touch(next.window, window) {
                break;
            }
            joined = Some(match joined {
                None => next,
                Some(joined) => {
                    self.earlier.remove(backend, key, &anchor)?;
                    self.join(joined, next)
                }
            });
        }
        Ok(joined)
    }

    fn join(&self, mut earlier: Session<A>, later: Session<A>) -> Session<A> {
        (self.merge)(&mut earlier.value, later.value);
        let window = Window { end: later.window.end, ..earlier.window };
        let tombstones = earlier.tombstones.saturating_add(later.tombstones + 1);
        Session { window, fired: 0, tombstones, ..earlier }
    }

    fn grow(old: Option<Session<A>>, row: Window, add: impl FnOnce(Option<A>) -> A) -> Session<A> {
        let Some(old) = old else {
            return Session {
                anchor: row.start,
                window: row,
                fired: 0,
                is_pending: true,
                tombstones: 0,
                value: add(None),
            };
        };
        let window =
            Window { start: row.start.min(old.window.start), end: row.end.max(old.window.end) };
        let fired = if window == old.window { old.fired } else { 0 };
        Session { window, fired, is_pending: true, value: add(Some(old.value)), ..old }
    }

    pub(super) fn prefetch(&self, backend: &mut Backend, keys: &[K]) -> Result<()> {
        Ok(self.heads.prefetch(backend, keys)?)
    }

    pub(super) fn get(
        &self,
        backend: &mut Backend,
        key: &K,
        anchor: i64,
    ) -> Result<Option<Session<A>>> {
        match self.heads.get(backend, key)? {
            Some(Head(latest, _)) if latest.anchor == anchor => Ok(Some(latest)),
            Some(Head(_, floor)) if floor <= anchor => {
                Ok(self.earlier.get(backend, key, &anchor)?)
            }
            _ => Ok(None),
        }
    }

    /// Replaces the session that has the same anchor.
    pub(super) fn put(&self, backend: &mut Backend, key: &K, session: Session<A>) -> Result<()> {
        match self.heads.get(backend, key)? {
            Some(Head(latest, floor)) if latest.anchor == session.anchor => {
                self.heads.put(backend, key, &Head(session, floor))?;
            }
            _ => self.earlier.put(backend, key, &session.anchor, &session)?,
        }
        Ok(())
    }

    /// Removes the key's first session.
    pub(super) fn remove_first(&self, backend: &mut Backend, key: &K, anchor: i64) -> Result<()> {
        match self.heads.get(backend, key)? {
            Some(Head(latest, _)) if latest.anchor != anchor => {
                self.earlier.remove(backend, key, &anchor)?;
                self.heads.put(backend, key, &Head(latest, anchor + 1))?;
            }
            _ => self.heads.clear(backend, key)?,
        }
        Ok(())
    }

    pub(super) fn each(
        &self,
        backend: &mut Backend,
        mut visit: impl FnMut(&mut Backend, &K, Session<A>) -> Result<()>,
    ) -> Result<()> {
        each_entry(backend, &self.earlier, |backend, key, _, session| {
            visit(backend, key, session)
        })?;
        each_value(backend, &self.heads, |backend, key, Head(latest, _)| {
            visit(backend, key, latest)
        })
    }
}
