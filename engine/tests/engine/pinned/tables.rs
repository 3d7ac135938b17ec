//! The same two runs under each codec: every kind of filter, block and entry.

use std::path::Path;

use slackwater_engine::{Access, Compression, KeyRange, Keyspace, Merge, PrefixRule, Queue, Store};

use super::expected::{Expected, joined};
use super::options;

type Pairs = Vec<(Vec<u8>, Vec<u8>)>;

const STORES: [(&str, Compression); 3] =
    [("never", Compression::Never), ("always", Compression::Always), ("dense", Compression::Dense)];

/// Bytes that do not compress, from a formula that no dependency can change.
fn noise(seed: u64, len: usize) -> Vec<u8> {
    let next = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    let states = std::iter::successors(Some(seed), next).skip(2);
    states.map(|state| (state >> 56) as u8).take(len).collect()
}

fn numbered(numbers: impl Iterator<Item = u32>) -> Pairs {
    numbers
        .map(|n| (format!("key-{n:03}").into(), format!("value {n} ").repeat(3).into()))
        .collect()
}

fn unusual() -> Pairs {
    let mut pairs = Pairs::new();
    // Blocks that are stored as they are in a compressed table.
    pairs.extend((0..50).map(|n| (format!("noise-{n:02}").into(), noise(n, 200))));
    // Too long for the length in a hash index.
    pairs.push((b"large".into(), b"0123456789".repeat(1700)));
    // Each path of the hash, and empty values.
    pairs.extend([0, 3, 8, 16, 128, 240, 1100].map(|len| (vec![b'h'; len], Vec::new())));
    pairs
}

/// Their separators are as long, and fill several index blocks.
fn long_keys() -> Pairs {
    (0..20).map(|n| ([vec![b'k'; 1100], vec![n]].concat(), vec![n])).collect()
}

/// Small groups, one that takes several blocks, and a key that is too short to have a prefix.
fn grouped(
    name: &'static str,
    rule: PrefixRule,
    prefix: fn(u8) -> Vec<u8>,
    short: &[u8],
) -> Expected {
    let members = (0..20).flat_map(|group| {
        (0..if group == 7 { 100 } else { 4 }).map(move |member| {
            let value = format!("member {member} of {group} ");
            ([prefix(group), vec![member]].concat(), value.repeat(if group == 7 { 6 } else { 1 }))
        })
    });
    Expected::new(name, Access::Prefix(rule)).with(members).with([(short, "short")])
}

fn prefixed() -> [Expected; 3] {
    let delimited = PrefixRule::Delimited { skip: 1, delimiter: b'/' };
    let with_length = |group: u8| match group {
        0 => [&b"g\x82\x01"[..], &[b'p'; 130]].concat(),
        _ => [vec![b'g', group], vec![b'p'; group.into()]].concat(),
    };
    [
        grouped("fixed", PrefixRule::Fixed(3), |group| format!("g{group:02}").into(), b"g1"),
        grouped("delimited", delimited, |group| format!("/{group}/").into(), b"/1"),
        grouped("with length", PrefixRule::LengthPrefixed { skip: 1 }, with_length, b"g\x09p"),
    ]
}

/// Each group fills several blocks, which a flush writes in turns.
fn timers(first: u16) -> Pairs {
    let at = |time: u16| {
        (0..3).map(move |group| {
            ([&[group][..], &time.to_be_bytes()].concat(), format!("timer at {time:010}").into())
        })
    };
    (first..250).flat_map(at).collect()
}

fn merged(name: &'static str, merge: Merge, [two, three]: [&str; 2]) -> Expected {
    Expected {
        merge: Some(merge),
        clocks: &[("", 200)],
        ..Expected::new(name, Access::Point)
            .with([("operand", two), ("operands", three), ("put with operands", two)])
            .with_expiring("expiring", "e", 500)
    }
}

fn keyspaces() -> Vec<Expected> {
    let left = (0..200).filter(|n| ![10, 20, 21].contains(n) && !(100..120).contains(n));
    let point = Expected {
        tag: "text to text",
        absent: &["key-010", "key-021", "key-100", "key-119", "x", "zz"],
        clocks: &[("", 200)],
        counter: 300,
        ..Expected::new("point", Access::Point).with(numbered(left)).with(unusual())
    };
    let mut all = vec![
        point.with_expiring("key-020", "fresh", 500),
        Expected::new("long keys", Access::Point).with(long_keys()),
        Expected::new("queue", Access::Queue { prefix_len: 1 }).with(timers(10)),
        Expected {
            absent: &["a", "b"],
            ..Expected::new("cut", Access::Point).with(letters("cde"))
        },
        merged("append", Merge::append(), ["ab", "acd"]),
        merged("fold", joined(), ["a+b", "a+c+d"]),
    ];
    all.extend(prefixed());
    all
}

fn letters(letters: &str) -> Pairs {
    letters.bytes().map(|letter| (vec![letter], vec![letter])).collect()
}

pub(super) fn stores() -> [(&'static str, Vec<Expected>); 3] {
    STORES.map(|(name, _)| (name, keyspaces()))
}

pub(super) fn write(dir: &Path) {
    for (name, compression) in STORES {
        let mut store = options().compression(compression).open(dir.join(name)).unwrap();
        fill(&mut store);
        store.close().unwrap();
    }
}

fn put_all(store: &mut Store, keyspace: Keyspace, pairs: Pairs) {
    pairs.iter().for_each(|(key, value)| store.put(keyspace, key, value).unwrap());
}

fn fill(store: &mut Store) {
    let handles = Vec::from_iter(keyspaces().iter().map(|expected| expected.open_in(store)));
    let [point, long, queue, cut, append, fold, ..] = handles[..] else { unreachable!() };

    put_all(store, point, [numbered(0..200), unusual(), letters("x")].concat());
    store.put(point, b"zz", b"last").unwrap();
    put_all(store, long, long_keys());
    put_all(store, queue, timers(0));
    put_all(store, cut, letters("abcde"));
    for expected in prefixed() {
        let keyspace = expected.open_in(store);
        let pairs = expected.entries.into_iter().map(|(key, (value, _))| (key, value));
        put_all(store, keyspace, pairs.collect());
    }
    for keyspace in [append, fold] {
        store.put(keyspace, b"operand", b"a").unwrap();
        store.put(keyspace, b"operands", b"a").unwrap();
        store.put(keyspace, b"put with operands", b"hidden").unwrap();
    }
    store.flush().unwrap();

    // Deletes and operands are stored only above an older run.
    store.delete(point, b"key-010").unwrap();
    store.put_until(point, b"key-020", b"fresh", 500).unwrap();
    store.put_until(point, b"key-021", b"stale", 100).unwrap();
    store.delete_range(point, &KeyRange::new(b"key-100", b"key-120")).unwrap();
    store.delete_range(point, &KeyRange::starting_at(b"x")).unwrap();
    store.consume(Queue::new(queue, 1), 30).unwrap();
    // A table with no blocks.
    store.delete_range(cut, &KeyRange::new(b"a", b"c")).unwrap();
    for keyspace in [append, fold] {
        store.merge(keyspace, b"operand", b"b").unwrap();
        store.merge_until(keyspace, b"expiring", b"e", 500).unwrap();
        store.merge_until(keyspace, b"operands", b"b", 100).unwrap();
        store.merge_until(keyspace, b"operands", b"c", 500).unwrap();
        store.merge(keyspace, b"operands", b"d").unwrap();
        store.put(keyspace, b"put with operands", b"a").unwrap();
        store.merge_until(keyspace, b"put with operands", b"b", 500).unwrap();
    }
    store.flush().unwrap();

    // Only now, so that the tables hold what has expired.
    for keyspace in [point, append, fold] {
        store.advance_clock(keyspace, 200).unwrap();
    }
    (0..300).for_each(|_| _ = store.next_count(point).unwrap());
    store.flush().unwrap();
}
