//! Listing, counting and dropping the stored states.

use std::collections::BTreeMap;

use slackwater_engine::{KeyRange, Keyspace, KeyspaceInfo};

use super::Backend;
use super::declare::check_name;
use super::operators::ROOT_TAG;
use crate::checkpoint::RESERVED;
use crate::codec::tag;
use crate::timer::SERVICE_QUEUES;
use crate::{Error, Result};

/// A stored state, operator or timer service, as listed by [`Backend::states`].
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct StateInfo {
    /// The name it was declared under.
    pub name: String,
    /// Its kind, types and schema, such as `value String -> u64`.
    pub description: String,
    /// How many tables hold it.
    pub tables: usize,
    /// Their size.
    pub table_bytes: u64,
    /// The size of what is not yet in tables.
    pub memtable_bytes: usize,
    /// The states of an operator or the queues of a timer service, by name. Its sizes include theirs.
    pub parts: Vec<StateInfo>,
}

impl StateInfo {
    fn empty(name: &str, description: String) -> Self {
        let name = name.into();
        Self { name, description, tables: 0, table_bytes: 0, memtable_bytes: 0, parts: Vec::new() }
    }

    fn of(info: &KeyspaceInfo) -> Self {
        let description = tag::plain(&info.tag);
        let KeyspaceInfo { tables, table_bytes, memtable_bytes, .. } = *info;
        Self { tables, table_bytes, memtable_bytes, ..Self::empty(&info.name, description) }
    }

    fn add(&mut self, part: Self) {
        self.tables += part.tables;
        self.table_bytes += part.table_bytes;
        self.memtable_bytes += part.memtable_bytes;
        self.parts.push(part);
    }
}

type Stored = BTreeMap<String, KeyspaceInfo>;

fn is_service(stored: &Stored, name: &str) -> bool {
    let [event, processing] = SERVICE_QUEUES.map(|queue| stored.get(&format!("{name}/{queue}")));
    event.zip(processing).is_some_and(|(event, processing)| {
        [event, processing].iter().all(|it| it.tag.starts_with("timers ") && !is_root(it))
    })
}

fn is_root(info: &KeyspaceInfo) -> bool {
    info.tag.starts_with(ROOT_TAG)
}

impl Backend {
    /// Every stored state, whether or not it has been declared since opening, by name. An operator
    /// or a timer service is one entry, with [parts](StateInfo::parts).
    pub fn states(&self) -> Vec<StateInfo> {
        self.states_among(self.store.keyspaces())
    }

    /// The first of [`states`](Self::states) that has this name, or else the part that has. Other states
    /// cost it no time.
    pub fn state(&self, name: &str) -> Option<StateInfo> {
        let mut keyspaces = self.store.keyspaces_under(&format!("{name}/"));
        keyspaces.extend(self.find(name));
        self.states_among(keyspaces).into_iter().find(|state| state.name == name)
    }

    fn states_among(&self, keyspaces: Vec<KeyspaceInfo>) -> Vec<StateInfo> {
        let keyspaces = keyspaces.into_iter();
        let keyspaces = keyspaces.filter(|info| !info.name.starts_with(RESERVED));
        let stored: Stored = keyspaces.map(|info| (info.name.clone(), info)).collect();
        // A plain state may have a timer service's name. It comes first.
        let mut states = BTreeMap::<(&str, bool), StateInfo>::new();
        for (name, info) in &stored {
            let mut state = StateInfo::of(info);
            if is_root(info) {
                state.description = state.description.replacen("timers () -> ()", "operator", 1);
            } else if let Some(parent) = self.claims.parent_of(name)
                && stored.get(parent).is_some_and(is_root)
            {
                // The root's name sorts before those of its parts.
                states.entry((parent, false)).and_modify(|operator| operator.add(state));
                continue;
            } else if let Some((parent, queue)) = name.rsplit_once('/')
                && SERVICE_QUEUES.contains(&queue)
                && is_service(&stored, parent)
            {
                let description = state.description.replacen("timers", "timer service", 1);
                let service = StateInfo::empty(parent, description);
                states.entry((parent, true)).or_insert(service).add(state);
                continue;
            }
            states.insert((name, false), state);
        }
        states.into_values().collect()
    }

    /// The names of the parts of the first of [`states`](Self::states) that has this name.
    pub(super) fn parts_of(&self, name: &str) -> Vec<String> {
        self.state(name).into_iter().flat_map(|whole| whole.parts).map(|part| part.name).collect()
    }

    /// Counts what a state holds by reading it all: values, lists, map entries or timers. For an
    /// operator or a timer service, it counts all parts. Fails if there is no such state.
    pub fn count_entries(&mut self, name: &str) -> Result<u64> {
        check_name(name)?;
        let parts = self.parts_of(name);
        let names = parts.iter().map(|part| &part[..]).chain([name]);
        let states: Vec<_> = names.filter_map(|name| self.find(name)).collect();
        if states.is_empty() {
            return Err(Error::invalid(format!("there is no state {name:?}")));
        }
        self.expire()?;
        states.iter().map(|state| self.count(state.keyspace)).sum()
    }

    pub(crate) fn count(&mut self, keyspace: Keyspace) -> Result<u64> {
        let mut scan = self.store.scan(keyspace, KeyRange::all())?;
        let mut count = 0;
        while scan.next()?.is_some() {
            count += 1;
        }
        Ok(count)
    }

    /// Removes a state, an operator or a timer service with all it holds, and says whether there was
    /// one. Its handles stop working.
    ///
    /// An operator goes with its parts, its watermarks and any watermarks called `NAME/PART`. One
    /// part alone is refused.
    pub fn drop_state(&mut self, name: &str) -> Result<bool> {
        check_name(name)?;
        match self.operator_of(name) {
            Some(operator) if operator == name => {
                self.drop_operator(name, &self.watermarks_under(name)).map(|()| true)
            }
            Some(operator) => Err(Error::invalid(format!(
                "{name:?} is a part of the operator {operator:?}; \
                 drop that as a whole, with drop_state({operator:?})"
            ))),
            None => {
                let queues = self.parts_of(name);
                for queue in &queues {
                    self.remove_state(queue)?;
                }
                let was_there = self.remove_state(name)? || !queues.is_empty();
                self.forget_torn(name);
                Ok(was_there)
            }
        }
    }

    pub(super) fn remove_state(&mut self, name: &str) -> Result<bool> {
        let Some(info) = self.find(name) else { return Ok(false) };
        self.drop_keyspace(info.keyspace)?;
        self.owed_timers.retain(|(queue, _)| *queue != info.keyspace);
        self.claims.forget(name);
        self.forget_torn(name);
        if self.system_state.ttl_domains.remove(name).is_some() {
            self.log_system_state()?;
        }
        Ok(true)
    }

    pub(super) fn drop_keyspace(&mut self, keyspace: Keyspace) -> Result<()> {
        self.store.drop_keyspace(keyspace)?;
        self.expiry.forget(keyspace);
        self.lookahead.states.remove(&keyspace);
        Ok(())
    }

    pub(super) fn find(&self, name: &str) -> Option<KeyspaceInfo> {
        self.store.find_keyspace(name)
    }
}
