//! The typed handles. Each stores exactly what its synchronous namesake does.

mod aggregating;
mod list;
mod map;
mod reducing;
mod timers;
mod value;

pub use aggregating::AsyncAggregatingState;
pub use list::AsyncListState;
pub use map::AsyncMapState;
pub use reducing::AsyncReducingState;
pub use timers::{AsyncTimerQueue, AsyncTimerService};
pub use value::AsyncValueState;

use crate::backend::DeclaredState;
use crate::codec::{Owned, owned, value_from};
use crate::key::layout;
use crate::keyed::write_set::View;
use crate::{Codec, EncodeAs, KeyGroups, Result};

fn point<K>(groups: KeyGroups, key: &(impl EncodeAs<K> + ?Sized)) -> Result<Owned> {
    owned(|out| layout::point(out, groups, key))
}

/// Reads what is under a stored key, and hands the bytes to `decode`.
fn read<T>(
    view: &mut View<'_>,
    declared: &DeclaredState,
    key: &[u8],
    decode: impl FnOnce(Option<&[u8]>) -> Result<T>,
) -> Result<T> {
    decode(view.get(declared, key)?.as_ref().map(|found| &found.value[..]))
}

fn reading<T>(
    key: Owned,
    decode: impl FnOnce(Option<&[u8]>) -> Result<T>,
) -> impl FnOnce(&mut View<'_>, &DeclaredState) -> Result<T> {
    move |view, declared| read(view, declared, &key, decode)
}

/// Whether there is anything under a stored key.
fn looking_for(key: Owned) -> impl FnOnce(&mut View<'_>, &DeclaredState) -> Result<bool> {
    move |view, declared| view.contains(declared, &key)
}

fn decoded<V: Codec>(bytes: Option<&[u8]>) -> Result<Option<V>> {
    bytes.map(value_from).transpose()
}
