//! One keyed state backend, as its task thread uses it.

use std::ops::ControlFlow;

use slackwater_state::raw::{self, Layout};
use slackwater_state::{Backend, Monitor};

use crate::cut::{Cut, View};
use crate::fault::{Fault, Result, catching};
use crate::page::Page;
use crate::request::{Op, Request, array_len, malformed, take_i64, take_u32};

pub(crate) struct Session {
    backend: Backend,
    /// Requests name a state by its place here.
    states: Vec<raw::State>,
    answer: Vec<u8>,
    last_checkpoint: u64,
    /// Writes are queued, so when one fails, Java has long gone on as if it had not. Nothing may be
    /// read or checkpointed after that.
    failure: Option<Fault>,
}

impl Session {
    pub(crate) fn new(backend: Backend) -> Self {
        Self { backend, states: Vec::new(), answer: Vec::new(), last_checkpoint: 0, failure: None }
    }

    pub(crate) fn monitor(&self) -> Monitor {
        self.backend.monitor()
    }

    /// Opens or creates a state, and gives its number.
    pub(crate) fn declare(&mut self, name: &str, layout: Layout) -> Result<usize> {
        self.guarded(|session| {
            // Flink allows names that a backend keeps for itself.
            session.states.push(session.backend.raw(&format!("flink/{name}"), layout)?);
            Ok(session.states.len() - 1)
        })
    }

    /// Serves the requests in order, and gives the answer to the last, if it has one.
    #[inline]
    pub(crate) fn exchange(&mut self, mut requests: &[u8]) -> Result<Option<&[u8]>> {
        let is_answered = self.guarded(|session| {
            let mut is_answered = false;
            while !requests.is_empty() {
                is_answered = session.serve(Request::take(&mut requests)?)?;
            }
            Ok(is_answered)
        })?;
        Ok(is_answered.then_some(&self.answer))
    }

    /// The last answer, with the memory that it takes.
    pub(crate) fn take_answer(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.answer)
    }

    pub(crate) fn checkpoint(&mut self) -> Result<Cut> {
        self.guarded(|session| {
            let pending = session.backend.checkpoint()?;
            session.last_checkpoint = pending.id();
            Ok(Cut::new(pending))
        })
    }

    pub(crate) fn view(&mut self) -> Result<View> {
        self.guarded(|session| Ok(View::new(session.backend.raw_snapshot()?, &session.states)))
    }

    #[inline(always)]
    fn guarded<T>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if let Some(failure) = &self.failure {
            return Err(Fault::new(format_args!("the state backend failed earlier: {failure}")));
        }
        catching(|| work(self)).inspect_err(|fault| self.failure = Some(fault.clone()))
    }

    /// Says whether it has left an answer.
    #[inline(always)]
    fn serve(&mut self, request: Request<'_>) -> Result<bool> {
        let Request { op, state, key, mut value, expires_at } = request;
        let Self { backend, states, answer, .. } = self;
        let state = *states.get(state).ok_or_else(malformed)?;
        answer.clear();
        match op {
            Op::Put => state.put(backend, key, value, expires_at)?,
            Op::Append => state.append(backend, key, value, expires_at)?,
            Op::Delete => state.delete(backend, key)?,
            Op::DeletePrefix => clear_map(state, backend, key, answer)?,
            Op::AdvanceClock => state.advance_clock(backend, take_i64(&mut value)?)?,
            Op::Consume => {
                let count = take_u32(&mut value)?;
                if state.consume(backend, count)? != count {
                    return Err(Fault::new("more timers were polled than the queue held"));
                }
            }
            Op::Get => {
                let Some(found) = state.get(backend, key)? else { return Ok(false) };
                // A list can have grown too long for Java, and is then not worth a copy.
                array_len(found)?;
                answer.extend_from_slice(found);
                return Ok(true);
            }
            Op::Scan | Op::ScanKeys | Op::Peek => {
                let mut page = Page::new(answer, take_u32(&mut value)?);
                match op {
                    Op::Scan => state.scan(backend, key, value, |key, value| page.add(key, value)),
                    Op::ScanKeys => state.scan(backend, key, value, |key, _| page.add(key, &[])),
                    _ => state.peek_batch(backend, |key, _| page.add(key, &[])),
                }?;
                page.finish();
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Flink's operators clear millions of tiny or empty maps, and each range delete is a burden on
/// all reads until the next full compaction. So only a large map gets one.
fn clear_map(
    state: raw::State,
    backend: &mut Backend,
    prefix: &[u8],
    keys: &mut Vec<u8>,
) -> Result<()> {
    const MOST_POINT_DELETES: usize = 16;
    let (mut ends, mut count) = ([0; MOST_POINT_DELETES + 2], 0);
    state.scan(backend, prefix, &[], |key, _| {
        keys.extend_from_slice(key);
        count += 1;
        ends[count] = keys.len();
        if count > MOST_POINT_DELETES { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    if count > MOST_POINT_DELETES {
        return Ok(state.delete_prefix(backend, prefix)?);
    }
    for &[start, end] in ends[..=count].array_windows() {
        state.delete(backend, &keys[start..end])?;
    }
    Ok(())
}

impl Drop for Session {
    /// Closing would finish the pending checkpoints, whose files are about to be removed.
    fn drop(&mut self) {
        let completed = self.backend.checkpoints().unwrap_or_default();
        for pending in completed.last().map_or(1, |last| last.id() + 1)..=self.last_checkpoint {
            self.backend.release_checkpoint(pending).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PUT: &[u8] = b"\0\0\0\0\0\0\0\x03\0\0\0\x02\0\x07khi";
    const GET: &[u8] = b"\x06\0\0\0\0\0\0\x03\0\0\0\0\0\x07k";

    fn session(dir: &tempfile::TempDir) -> Session {
        let mut session = Session::new(Backend::open(dir).unwrap());
        session.declare("$state", Layout::Values).unwrap();
        session
    }

    #[test]
    fn queued_writes_come_before_the_read() {
        let dir = tempfile::tempdir().unwrap();
        let mut session = session(&dir);
        assert_eq!(session.exchange(GET).unwrap(), None);
        assert_eq!(session.exchange(&[PUT, GET].concat()).unwrap(), Some(&b"hi"[..]));
    }

    #[test]
    fn a_map_of_any_size_is_cleared_and_its_neighbour_kept() {
        let dir = tempfile::tempdir().unwrap();
        let mut backend = Backend::open(&dir).unwrap();
        let maps = backend.raw("maps", Layout::Maps).unwrap();
        maps.put(&mut backend, b"\0\x07\x01b", b"", raw::NEVER).unwrap();
        for size in 0..20 {
            for entry in 0..size {
                maps.put(&mut backend, &[0, 7, 1, b'a', entry], b"", raw::NEVER).unwrap();
            }
            clear_map(maps, &mut backend, b"\0\x07\x01a", &mut Vec::new()).unwrap();
            assert_eq!(backend.count_entries("maps").unwrap(), 1, "of {size}");
        }
    }

    #[test]
    fn a_request_cut_short_is_refused() {
        for len in 1..PUT.len() {
            assert!(Request::take(&mut &PUT[..len]).is_err(), "at {len}");
        }
    }

    #[test]
    fn nothing_is_read_or_checkpointed_after_a_panic() {
        let dir = tempfile::tempdir().unwrap();
        let mut session = session(&dir);
        let fault = session.guarded::<()>(|_| panic!("in page {}", 7)).unwrap_err();
        assert_eq!(fault.to_string(), "the native library panicked: in page 7");
        let later = [session.exchange(GET).err(), session.checkpoint().err(), session.view().err()];
        for fault in later {
            assert!(fault.unwrap().to_string().ends_with("the native library panicked: in page 7"));
        }
    }
}
