//! Making a backend of an open store.

use std::path::Path;

use slackwater_engine::{Access, Batch, Durability, Store};

use super::journal::{HEADER_KEY, Journal, SYSTEM};
use super::{Backend, Options};
use crate::checkpoint::{Header, SystemState};
use crate::timer::Lookahead;
use crate::{Error, Result};

impl Backend {
    pub(crate) fn over(mut store: Store, options: &Options, dir: &Path) -> Result<Self> {
        let keyspaces = store.keyspaces();
        let logged = match keyspaces.iter().find(|info| info.name == SYSTEM) {
            Some(info) => store.get(info.keyspace, HEADER_KEY)?.map(<[u8]>::to_vec),
            None => None,
        };
        let stored = match (logged, store.checkpoints().last()) {
            (Some(bytes), _) => Some(Header::decode(&bytes, dir)?),
            (None, Some(last)) => Some(Header::decode(last.metadata(), dir)?),
            (None, None) if keyspaces.iter().all(|info| info.name == SYSTEM) => None,
            (None, None) => {
                let dir = dir.display();
                return Err(Error::incompatible(format!(
                    "{dir} is a bare store, not a state backend"
                )));
            }
        };
        let (groups, system_state) = match stored {
            Some(header) => (header.groups, header.system_state),
            None => (options.groups.unwrap_or_default(), SystemState::new()),
        };
        options.check_groups(groups, dir)?;
        let system = store.keyspace(SYSTEM, Access::Point)?;
        let mut backend = Self {
            system,
            store,
            groups,
            system_state,
            key: Vec::new(),
            value: Vec::new(),
            batch_keys: Vec::new(),
            batch: Batch::new(),
            owed_timers: Vec::new(),
            lookahead: Lookahead::default(),
            journal: Journal::new(system),
            changes: super::torn::Changes::default(),
            claims: super::operators::Claims::default(),
            watermark_handles: Vec::new(),
            expiry: super::expiry::ExpiringStates::default(),
            clock: options.clock.clone(),
            logged: options.durability == Durability::Logged,
        };
        backend.replay_journal()?;
        backend.log_system_state()?;
        backend.recover_migrations()?;
        Ok(backend)
    }
}
