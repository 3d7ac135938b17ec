//! What a keyspace should hold, and comparing a store with that through every kind of read.

use std::collections::{BTreeMap, BTreeSet};

use slackwater_engine::{
    Access, Entry, ErrorKind, KeyRange, Keyspace, KeyspaceOptions, Merge, Queue, Result, Scan,
    Store,
};

use crate::rig::{Case, assert_fails};

/// A key, its value and its expiry.
type Row = (Vec<u8>, (Vec<u8>, Option<i64>));

#[derive(Default)]
pub(super) struct Expected {
    pub(super) name: &'static str,
    pub(super) tag: &'static str,
    pub(super) access: Access,
    pub(super) merge: Option<Merge>,
    pub(super) entries: BTreeMap<Vec<u8>, (Vec<u8>, Option<i64>)>,
    /// Keys that were written and are gone.
    pub(super) absent: &'static [&'static str],
    /// The time at some keys. Without any, the clock has not started.
    pub(super) clocks: &'static [(&'static str, i64)],
    pub(super) counter: u64,
}

impl Expected {
    pub(super) fn new(name: &'static str, access: Access) -> Self {
        Self { name, access, ..Self::default() }
    }

    pub(super) fn with(
        mut self,
        pairs: impl IntoIterator<Item = (impl Into<Vec<u8>>, impl Into<Vec<u8>>)>,
    ) -> Self {
        let rows = pairs.into_iter().map(|(key, value)| (key.into(), (value.into(), None)));
        self.entries.extend(rows);
        self
    }

    pub(super) fn with_expiring(mut self, key: &str, value: &str, expiry: i64) -> Self {
        self.entries.insert(key.into(), (value.into(), Some(expiry)));
        self
    }

    pub(super) fn open_in(&self, store: &mut Store) -> Keyspace {
        let options = KeyspaceOptions::new(self.access).tag(self.tag);
        let options = self.merge.iter().cloned().fold(options, KeyspaceOptions::merge);
        store.keyspace(self.name, options).unwrap()
    }

    fn within(&self, range: &KeyRange) -> Vec<Row> {
        let rest = self.entries.range(range.start().to_vec()..);
        let rows = rest.take_while(|(key, _)| range.contains(key));
        rows.map(|(key, value)| (key.clone(), value.clone())).collect()
    }

    /// Comes first, since opening the keyspace would supply what was not stored.
    fn check_definition(&self, store: &mut Store) {
        let info = store.keyspaces().into_iter().find(|info| info.name == self.name).unwrap();
        assert_eq!((&info.tag[..], info.access), (self.tag, self.access));
        if let Some(merge) = &self.merge {
            let other = KeyspaceOptions::new(self.access).merge(Merge::fold("other", |_, _| {}));
            let stored = format!("stored with {merge:?}");
            assert_fails(store.keyspace(self.name, other), ErrorKind::Incompatible, &stored);
        } else {
            assert_fails(store.merge(info.keyspace, b"", b""), ErrorKind::InvalidInput, "no merge");
        }
    }

    fn check_entries(&self, store: &mut Store, keyspace: Keyspace) {
        let mut all = self.within(&KeyRange::all());
        assert_eq!(rows(store.scan(keyspace, KeyRange::all())), all);
        all.reverse();
        assert_eq!(rows(store.scan_reverse(keyspace, KeyRange::all())), all);
        for expected in &all {
            let found = store.get_entry(keyspace, &expected.0).unwrap().map(row);
            assert_eq!(found.as_ref(), Some(expected));
        }
        for key in self.absent {
            assert_eq!(store.get(keyspace, key.as_bytes()).unwrap(), None, "{key}");
        }

        if let Access::Prefix(_) = self.access {
            // Among all starts of keys are the prefixes, whatever the rule.
            let starts = all.iter().flat_map(|(key, _)| (1..=key.len()).map(|len| &key[..len]));
            for range in BTreeSet::from_iter(starts).into_iter().map(KeyRange::prefix) {
                assert_eq!(rows(store.scan(keyspace, range.clone())), self.within(&range));
            }
        }
        if let Access::Queue { prefix_len } = self.access {
            all.sort_by_key(|(key, _)| (key[prefix_len..].to_vec(), key.clone()));
            let mut poll = Queue::new(keyspace, prefix_len).bulk_poll(None);
            let polled = std::iter::from_fn(|| poll.next(store).unwrap().map(row));
            assert_eq!(Vec::from_iter(polled), all);
        }
    }

    fn check_clock_and_counter(&self, store: &mut Store, keyspace: Keyspace) {
        let clocks = if self.clocks.is_empty() { &[("", i64::MIN)] } else { self.clocks };
        for &(key, time) in clocks {
            assert_eq!(store.clock(keyspace, key.as_bytes()).unwrap(), time, "{key}");
        }
        assert_eq!(store.next_count(keyspace).unwrap(), self.counter);
    }
}

/// Takes the store, because polling and counting change it.
pub(super) fn check(mut store: Store, keyspaces: &[Expected]) {
    store.verify().unwrap();
    assert_eq!(store.keyspaces().len(), keyspaces.len());
    for expected in keyspaces {
        let _case = Case(expected.name.into());
        expected.check_definition(&mut store);
        let keyspace = expected.open_in(&mut store);
        expected.check_entries(&mut store, keyspace);
        expected.check_clock_and_counter(&mut store, keyspace);
    }
}

/// A fold whose result differs from that of appending.
pub(super) fn joined() -> Merge {
    Merge::fold("joined", |all, operand| {
        all.push(b'+');
        all.extend_from_slice(operand);
    })
}

fn row(entry: Entry<'_>) -> Row {
    (entry.key.to_vec(), (entry.value.to_vec(), entry.expires_at))
}

fn rows(scan: Result<Scan<'_>>) -> Vec<Row> {
    let mut scan = scan.unwrap();
    std::iter::from_fn(|| scan.next().unwrap().map(row)).collect()
}
