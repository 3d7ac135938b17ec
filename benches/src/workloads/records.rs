//! Work on 10M random keys of 16 bytes, whose values compress to half.

use anyhow::{Result, ensure};

use super::{Drive, PageCache, SEED, Script, Size, Workload, scrambled, skewed};
use crate::measure::{Checksum, Meter};
use crate::roles::{RecordKey, Records};

type Store = dyn Records;

const KEYS: u64 = 10_000_000;
const GETS: u64 = 5_000_000;
const COLD_UPDATES: u64 = 100_000;
const BATCHES: u64 = 6_400;
const BATCH_LEN: usize = 64;
const VALUE_LEN: usize = 100;
const COLD_VALUE_LEN: usize = 200;

/// Every engine's write buffer fills up somewhere in this range, so the longest pause is for a full one.
const PUTS_BETWEEN_CHECKPOINTS: [u64; 5] = [300_000, 350_000, 400_000, 450_000, 500_000];

const fn spilling(name: &'static str, script: &'static Script<Store>) -> Workload {
    Workload { must_spill: true, ..Workload::new(name, Drive::Records(script)) }
}

pub(super) const FILL: Workload =
    spilling("kv-fill", &Script { load: None, run: fill, audit: Some(audit) });

pub(super) const GET: Workload =
    spilling("kv-get", &Script { load: Some(load::<VALUE_LEN>), run: get, audit: None });

pub(super) const COLD: Workload = Workload {
    page_cache: PageCache::NothingAtFirst,
    ..Workload::new(
        "update-cold",
        Drive::Records(&Script { load: Some(load::<COLD_VALUE_LEN>), run: update, audit: None }),
    )
};

pub(super) const BEYOND_RAM: Workload = Workload {
    page_cache: PageCache::ATenth,
    ..Workload::new(
        "update-beyond-ram",
        Drive::Records(&Script {
            load: Some(load::<COLD_VALUE_LEN>),
            run: update_in_batches,
            audit: None,
        }),
    )
};

pub(super) const CHECKPOINT: Workload =
    spilling("checkpoint-pause", &Script { load: None, run: checkpoint, audit: Some(audit) });

fn key_of(id: u64) -> RecordKey {
    (u128::from(scrambled(id)) << 64 | u128::from(scrambled(!id))).to_le_bytes()
}

/// Random bytes, and then the same again.
fn fill_value(key: &RecordKey, value: &mut [u8]) {
    let (first, second) = value.split_at_mut(value.len() / 2);
    fastrand::Rng::with_seed(u128::from_le_bytes(*key) as u64).fill(first);
    second.copy_from_slice(first);
}

fn load<const LEN: usize>(records: &mut Store, size: Size) -> Result<()> {
    records.load(&mut (0..size.of(KEYS)).map(key_of), LEN, fill_value)
}

fn put_all(records: &mut Store, meter: &mut Meter, ids: std::ops::Range<u64>) -> Result<()> {
    let mut value = [0; VALUE_LEN];
    for key in ids.map(key_of) {
        fill_value(&key, &mut value);
        meter.step(|checksum| {
            checksum.add_bytes(&key);
            records.put(&key, &value)
        })?;
    }
    Ok(())
}

fn fill(records: &mut Store, meter: &mut Meter, size: Size) -> Result<()> {
    meter.start();
    put_all(records, meter, 0..size.of(KEYS))
}

/// Reads back a sample of what was put, down from the last.
fn audit(records: &mut Store, puts: u64) -> Result<()> {
    let mut expected = [0; VALUE_LEN];
    for id in (0..puts).rev().step_by(499) {
        let (key, mut is_right) = (key_of(id), false);
        fill_value(&key, &mut expected);
        records.get(&key, &mut |value| is_right = value == expected)?;
        ensure!(is_right, "put number {id} does not read back");
    }
    Ok(())
}

fn get(records: &mut Store, meter: &mut Meter, size: Size) -> Result<()> {
    let ids = 2 * size.of(KEYS);
    let mut random = fastrand::Rng::with_seed(SEED);
    meter.start();
    for _ in 0..size.of(GETS) {
        let key = key_of(random.u64(..ids));
        meter.step(|checksum| records.get(&key, &mut |value| checksum.add_bytes(value)))?;
    }
    Ok(())
}

fn update(records: &mut Store, meter: &mut Meter, size: Size) -> Result<()> {
    let ids = size.of(KEYS);
    let mut random = fastrand::Rng::with_seed(SEED);
    meter.start();
    for _ in 0..size.of(COLD_UPDATES) {
        let key = key_of(random.u64(..ids));
        meter.step(|checksum| records.update(&key, &mut |value| change(value, checksum)))?;
        meter.lap();
    }
    Ok(())
}

fn change(value: &mut [u8], checksum: &mut Checksum) {
    value.iter_mut().take(8).for_each(|byte| *byte = byte.wrapping_add(1));
    checksum.add_bytes(value);
}

/// A batch's first step does its work, and each step checks one answer.
fn update_in_batches(records: &mut Store, meter: &mut Meter, size: Size) -> Result<()> {
    let ids = size.of(KEYS);
    let mut random = fastrand::Rng::with_seed(SEED);
    meter.start();
    for _ in 0..size.of(BATCHES) {
        let keys = [(); BATCH_LEN].map(|()| key_of(skewed(&mut random, ids)));
        let mut answers = [Checksum::default(); BATCH_LEN];
        for index in 0..BATCH_LEN {
            meter.step(|checksum| {
                if index == 0 {
                    records.update_many(&keys, &mut |at, value| change(value, &mut answers[at]))?;
                }
                checksum.add_all(answers[index]);
                Ok(())
            })?;
        }
        meter.lap();
    }
    Ok(())
}

fn checkpoint(records: &mut Store, meter: &mut Meter, size: Size) -> Result<()> {
    let mut done = 0;
    meter.start();
    for puts in PUTS_BETWEEN_CHECKPOINTS.map(|puts| size.of(puts)) {
        put_all(records, meter, done..done + puts)?;
        done += puts;
        meter.checkpoint(records)?;
        meter.between_steps(|| records.settle())?;
    }
    Ok(())
}
