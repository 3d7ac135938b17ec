//! Values that time out, over ordered stores: one for the values, and one for their timers.

use anyhow::{Context, Result};

use super::{OrderedStore, TimerCache, decode_tally, encode_tally, group_of_text, stored_text};
use crate::roles::{Store, Tally, Text, Timeouts, Timer};

/// A timer's key is the text's first eight bytes, and this many follow.
const REST: usize = size_of::<Text>() - 8;

/// A value is `tally | the time of its timer`.
pub(crate) struct TimedTexts<S> {
    state: S,
    timers: TimerCache<S, REST>,
    value: Vec<u8>,
}

impl<S> TimedTexts<S> {
    pub(crate) fn new(state: S, timers: TimerCache<S, REST>) -> Box<Self> {
        Box::new(Self { state, timers, value: Vec::new() })
    }
}

impl<S: OrderedStore> Store for TimedTexts<S> {
    fn settle(&mut self) -> Result<()> {
        self.timers.settle()?;
        self.state.settle()
    }

    fn checkpoint(&mut self) -> Result<()> {
        self.timers.checkpoint()?;
        self.state.checkpoint()
    }
}

fn decode(value: &[u8]) -> Result<Option<(Tally, i64)>> {
    let Some((tally, &time)) = value.split_last_chunk() else { return Ok(None) };
    Ok(Some((decode_tally(tally)?, i64::from_le_bytes(time))))
}

impl<S: OrderedStore> Timeouts for TimedTexts<S> {
    fn add(&mut self, key: &str, amount: u64, deadline: i64) -> Result<Tally> {
        let key: &Text = key.as_bytes().try_into()?;
        let (tally, earlier) = self.state.update(&stored_text(key), &mut self.value, |value| {
            let (tally, earlier) = decode(value)?.unzip();
            let tally = tally.unwrap_or_default().plus(Tally::of(amount));
            encode_tally(tally)[..].clone_into(value);
            value.extend(deadline.to_le_bytes());
            Ok((tally, earlier))
        })?;
        let (group, start, rest) =
            (group_of_text(key), u64::from_be_bytes(key[..8].try_into()?), key[8..].try_into()?);
        if let Some(time) = earlier {
            self.timers.set(group, (Timer { time, key: start }, rest), false)?;
        }
        self.timers.set(group, (Timer { time: deadline, key: start }, rest), true)?;
        Ok(tally)
    }

    fn expire(&mut self, watermark: i64) -> Result<Option<(i64, Tally)>> {
        let Some((timer, rest)) = self.timers.pop(watermark)? else { return Ok(None) };
        let mut key = [0; size_of::<Text>()];
        key[..8].copy_from_slice(&timer.key.to_be_bytes());
        key[8..].copy_from_slice(&rest);
        let (tally, _) = self.state.get(&stored_text(&key), decode)??.context("no value")?;
        self.state.delete(&stored_text(&key))?;
        Ok(Some((timer.time, tally)))
    }
}
