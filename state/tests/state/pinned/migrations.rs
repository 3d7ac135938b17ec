//! A backend that a crash has left in the midst of two migrations.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::Path;

use slackwater_state::{Durability, Options, Result};

fn widen(old: u8) -> Result<u64> {
    Ok(u64::from(old) + 1_000)
}

/// The draft of `begun` has half its values. That of `copied` lacks only its final name.
pub(super) fn write(dir: &Path, options: &Options) -> Result<()> {
    let mut backend = options.clone().durability(Durability::Logged).open(dir)?;
    for name in ["begun", "copied"] {
        let values = backend.value::<u8, u8>(name)?;
        (0..10).try_for_each(|n| values.put(&mut backend, &n, &n))?;
    }
    backend.migrate("copied", widen)?;
    let mut left = 0..5;
    let stopping = |old| left.next().map_or_else(|| resume_unwind(Box::new(())), |_| widen(old));
    catch_unwind(AssertUnwindSafe(|| backend.migrate("begun", stopping))).unwrap_err();
    backend.close()?;

    let logged = slackwater_engine::Options::new().durability(Durability::Logged);
    let mut store = logged.open(dir)?;
    let named = |name| store.keyspaces().into_iter().find(|it| it.name == name).unwrap().keyspace;
    let (_, copied) = (named("$migrating begun"), named("copied"));
    store.rename_keyspace(copied, "$migrating copied")?;
    Ok(store.close()?)
}

pub(super) fn check(dir: &Path, options: &Options) -> Result<()> {
    let backend = &mut options.clone().durability(Durability::Logged).open(dir)?;
    for (name, is_still_old) in [("begun", true), ("copied", false)] {
        assert_eq!(backend.migrate(name, widen)?, is_still_old, "{name}");
        let values = backend.value::<u8, u64>(name)?;
        for n in 0..10 {
            assert_eq!(values.get(backend, &n)?, Some(widen(n)?), "{name}");
        }
    }
    Ok(())
}
