//! A session, and the record that holds a key's newest ones.
//!
//! An anchor is some time inside a session that stays the same as the session grows. Sessions are
//! disjoint, so anchors are in their order.

use std::ops::RangeInclusive;

use smallvec::SmallVec;

use crate::storage::Merge;
use crate::{Codec, Window, state, varint};

#[derive(Clone)]
pub(super) struct Session<A> {
    pub(super) anchor: i64,
    pub(super) window: Window,
    /// How often it has fired with these bounds.
    pub(super) fired: u64,
    /// Whether it holds a row that no firing has shown.
    pub(super) is_pending: bool,
    /// How many anchors inside it have been deleted one by one.
    pub(super) tombstones: u32,
    pub(super) value: A,
}

impl<A: Codec> Codec for Session<A> {
    fn type_name() -> String {
        format!("Session<{}>", A::type_name())
    }

    varint::same_value_form!();

    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) -> state::Result<()> {
        let Self { anchor, window, fired, is_pending, tombstones, .. } = *self;
        anchor.encode_value(out)?;
        varint::put(anchor.wrapping_sub(window.start).cast_unsigned(), out);
        if window.nanos != (0, 0) {
            // No session ends at its anchor, so that can say that nanoseconds follow.
            for number in [0, window.nanos.0, window.nanos.1] {
                varint::put(number.into(), out);
            }
        }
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

    #[inline(always)]
    fn decode(input: &mut &[u8]) -> state::Result<Self> {
        let anchor = i64::decode_value(input)?;
        let start = anchor.wrapping_sub_unsigned(varint::take(input)?);
        let (nanos, to_end) = match varint::take(input)? {
            0 => ((varint::take(input)? as u32, varint::take(input)? as u32), varint::take(input)?),
            to_end => ((0, 0), to_end),
        };
        let end = anchor.wrapping_add_unsigned(to_end);
        let flags = varint::take(input)?;
        Ok(Self {
            anchor,
            window: Window { start, end, nanos },
            fired: if flags & 2 == 0 { 0 } else { varint::take(input)? },
            is_pending: flags & 1 != 0,
            tombstones: (flags >> 2) as u32,
            value: A::decode_value(input)?,
        })
    }
}

/// The milliseconds that hold a session's rows, and no other session's.
pub(super) fn own_millis(session: Window) -> RangeInclusive<i64> {
    session.start..=session.bounds().end.millis - 1
}

/// What became of a row.
pub(super) struct Placed {
    pub(super) anchor: i64,
    pub(super) window: Window,
    /// Whether a session under this anchor was waiting to fire already.
    pub(super) was_pending: bool,
}

impl<A> Session<A> {
    pub(super) fn touches(&self, row: Window) -> bool {
        let (own, row) = (self.window.bounds(), row.bounds());
        own.start <= row.end && row.start <= own.end
    }

    /// The two as one, under this one's anchor.
    pub(super) fn join(mut self, later: Self, merge: &Merge<A>) -> Self {
        merge(&mut self.value, later.value);
        let window = Window::between(self.window.bounds().start, later.window.bounds().end);
        let tombstones = self.tombstones.saturating_add(later.tombstones);
        Self { window, fired: 0, tombstones, ..self }
    }

    #[inline(always)]
    pub(super) fn with_row(
        old: Option<Self>,
        row: Window,
        add: impl FnOnce(Option<A>) -> A,
    ) -> (Self, Placed) {
        let was_pending = old.as_ref().is_some_and(|old| old.is_pending);
        let new = match old {
            None => Self {
                anchor: row.start,
                window: row,
                fired: 0,
                is_pending: true,
                tombstones: 0,
                value: add(None),
            },
            Some(old) => {
                let (own, row) = (old.window.bounds(), row.bounds());
                let window = Window::between(own.start.min(row.start), own.end.max(row.end));
                let fired = if window == old.window { old.fired } else { 0 };
                Self { window, fired, is_pending: true, value: add(Some(old.value)), ..old }
            }
        };
        let placed = Placed { anchor: new.anchor, window: new.window, was_pending };
        (new, placed)
    }
}

/// Two, because a key's next session often opens before the watermark has closed its last.
const MOST_NEWEST: usize = 2;

pub(super) struct Head<A> {
    /// In order, and never empty in a stored head.
    pub(super) newest: SmallVec<[Session<A>; MOST_NEWEST]>,
    /// A floor under the anchors of the earlier sessions, which spares scans the tombstones below
    /// it. `i64::MAX` if there are none.
    pub(super) floor: i64,
}

impl<A> Default for Head<A> {
    #[inline]
    fn default() -> Self {
        Self { newest: SmallVec::new(), floor: i64::MAX }
    }
}

impl<A> Head<A> {
    #[inline]
    pub(super) fn clear(&mut self) {
        self.newest.clear();
        self.floor = i64::MAX;
    }

    pub(super) fn position(&self, anchor: i64) -> Option<usize> {
        self.newest.iter().position(|session| session.anchor == anchor)
    }

    /// Whether the row may touch, or lie among, the earlier sessions.
    #[inline]
    pub(super) fn may_reach_earlier(&self, row: Window) -> bool {
        let starts_later = |it: &Session<A>| row.bounds().start < it.window.bounds().start;
        self.floor != i64::MAX && self.newest.first().is_some_and(starts_later)
    }

    /// As `place_among`. Most rows extend the last session or follow it, and then no other moves.
    #[inline(always)]
    pub(super) fn place(
        &mut self,
        row: Window,
        add: impl FnOnce(Option<A>) -> A,
        merge: &Merge<A>,
    ) -> Placed {
        let start = row.bounds().start;
        let extended = match self.newest.last() {
            Some(last) if start < last.window.bounds().start => {
                return self.place_among(None, row, add, merge);
            }
            Some(last) if start <= last.window.bounds().end => self.newest.pop(),
            _ => None,
        };
        let (session, placed) = Session::with_row(extended, row, add);
        self.newest.push(session);
        placed
    }

    /// Joins the row with `joined` and the sessions here that it touches, under the last one's anchor.
    #[inline]
    pub(super) fn place_among(
        &mut self,
        mut joined: Option<Session<A>>,
        row: Window,
        add: impl FnOnce(Option<A>) -> A,
        merge: &Merge<A>,
    ) -> Placed {
        let ends_before = |it: &&Session<A>| it.window.bounds().end < row.bounds().start;
        let at = self.newest.iter().take_while(ends_before).count();
        while self.newest.get(at).is_some_and(|session| session.touches(row)) {
            let next = self.newest.remove(at);
            let (anchor, is_pending) = (next.anchor, next.is_pending);
            joined = Some(match joined {
                None => next,
                Some(earlier) => Session { anchor, is_pending, ..earlier.join(next, merge) },
            });
        }
        let (session, placed) = Session::with_row(joined, row, add);
        self.newest.insert(at, session);
        placed
    }

    /// Takes out a session that no longer fits, and counts it among the earlier ones.
    #[inline]
    pub(super) fn take_surplus(&mut self) -> Option<Session<A>> {
        let first = (self.newest.len() > MOST_NEWEST).then(|| self.newest.remove(0))?;
        self.floor = self.floor.min(first.anchor);
        Some(first)
    }
}

impl<A: Codec> Codec for Head<A> {
    fn type_name() -> String {
        format!("Newest<{}>", Session::<A>::type_name())
    }

    varint::same_value_form!();

    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) -> state::Result<()> {
        let has_floor = self.floor != i64::MAX;
        ((self.newest.len() as u8) << 1 | u8::from(has_floor)).encode(out)?;
        if has_floor {
            self.floor.encode_value(out)?;
        }
        self.newest.iter().try_for_each(|session| session.encode(out))
    }

    #[inline(always)]
    fn decode(input: &mut &[u8]) -> state::Result<Self> {
        let mut head = Self::default();
        head.decode_value_into(input)?;
        Ok(head)
    }

    #[inline(always)]
    fn decode_value_into(&mut self, input: &mut &[u8]) -> state::Result<()> {
        self.clear();
        let shape = u8::decode(input)?;
        if shape & 1 != 0 {
            self.floor = i64::decode_value(input)?;
        }
        for _ in 0..shape >> 1 {
            self.newest.push(Session::decode(input)?);
        }
        Ok(())
    }
}
