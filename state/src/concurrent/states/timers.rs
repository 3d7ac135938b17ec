use std::fmt::Debug;
use std::marker::PhantomData;

use super::looking_for;
use crate::backend::DeclaredState;
use crate::backend::due::earliest;
use crate::codec::{Owned, owned};
use crate::concurrent::call::gather;
use crate::concurrent::firing;
use crate::concurrent::scope::StateRef;
use crate::handle::{Types, copyable_handle};
use crate::key::layout;
use crate::keyed::write_set::{Edit, View};
use crate::{
    AsyncBackend, Call, Codec, EncodeAs, Error, Fired, KeyGroups, Result, Scope, StateSpec,
    TimeDomain, Timer, Turn,
};

/// A [`TimerService`](crate::TimerService) of an [`AsyncBackend`].
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # futures_executor::block_on(async {
/// use slackwater_state::{AsyncBackend, Error};
///
/// let backend = AsyncBackend::open(&dir)?;
/// let carts = backend.list::<String, u32>("carts").await?;
/// let timeouts = backend.timer_service::<String>("timeouts").await?;
/// carts.push(&backend, "ada", &7).await?;
/// timeouts.event_time().register(&backend, "ada", 30).await?;
///
/// backend.advance_watermark(60).await?;
/// let fired = timeouts.fire(&backend, 1000, |turn, timer, _| async move {
///     carts.clear(&turn, timer.key()).await?;
///     Ok::<_, Error>(turn)
/// });
/// assert_eq!(fired.await?.count, 1);
/// # Ok::<(), Error>(()) })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct AsyncTimerService<K> {
    event: AsyncTimerQueue<K>,
    processing: AsyncTimerQueue<K>,
}

copyable_handle!(AsyncTimerService<K>, event);

/// The timers of an [`AsyncTimerService`] in one domain of time: a set of (time, key).
pub struct AsyncTimerQueue<K> {
    pub(in crate::concurrent) state: StateRef,
    types: Types<K>,
}

copyable_handle!(AsyncTimerQueue<K>, state);

impl AsyncBackend {
    /// Opens or creates a timer service. Fails if its name holds another kind or type.
    pub async fn timer_service<K: Codec>(
        &self,
        spec: impl Into<StateSpec>,
    ) -> Result<AsyncTimerService<K>> {
        let (spec, types) = (spec.into(), PhantomData);
        let again = spec.clone();
        let event = self.declare(move |it| Ok(it.timer_service::<K>(spec)?.event_time().declared));
        let processing =
            self.declare(move |it| Ok(it.timer_service::<K>(again)?.processing_time().declared));
        Ok(AsyncTimerService {
            event: AsyncTimerQueue { state: event.await?, types },
            processing: AsyncTimerQueue { state: processing.await?, types },
        })
    }
}

impl<K: Codec> AsyncTimerService<K> {
    /// The timers that are due once the [watermark](AsyncBackend::advance_watermark) reaches them.
    pub fn event_time(&self) -> AsyncTimerQueue<K> {
        self.event
    }

    /// The timers that are due once the [clock](AsyncBackend::now) reaches them.
    pub fn processing_time(&self) -> AsyncTimerQueue<K> {
        self.processing
    }

    /// Once all earlier work has ended, fires at most `budget` due timers, each in its key's turn.
    /// Later watermarks and checkpoints wait until the result has been awaited or dropped.
    ///
    /// A key's timers in one domain fire in order, and those of different keys concurrently. The
    /// callback hands the turn back to have it committed, which also removes the timer. If it
    /// fails, its timer stays, none of its writes are applied, and firing stops once the callbacks
    /// that are running have ended. Checkpoints go on, unless it had asked for follow-ups, which
    /// firing again would repeat: that is one of the backend's [failures](AsyncBackend::failures).
    pub fn fire<E, F, Fut>(
        &self,
        backend: &AsyncBackend,
        budget: usize,
        callback: F,
    ) -> impl Future<Output = Result<Fired, E>> + use<K, E, F, Fut>
    where
        K: Debug + Send + 'static,
        E: From<Error>,
        F: Fn(Turn, Timer<K>, TimeDomain) -> Fut,
        Fut: Future<Output = Result<Turn, E>>,
    {
        let sources = [(self.event, TimeDomain::Event), (self.processing, TimeDomain::Processing)];
        firing::fire(backend, sources, budget, callback)
    }
}

impl<K: Codec> AsyncTimerQueue<K> {
    /// Adds a timer without reading. Adding it again changes nothing.
    pub fn register(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Call<()> {
        self.state
            .write(scope, key, |groups| Ok(Edit::Put(timed(groups, key, time)?, Owned::new())))
    }

    /// Removes a timer, if it is there, without reading.
    pub fn cancel(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Call<()> {
        self.state.write(scope, key, |groups| timed(groups, key, time).map(Edit::Delete))
    }

    /// Whether the timer is there.
    pub fn contains(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Call<bool> {
        self.state.read(scope, key, |groups| Ok(looking_for(timed(groups, key, time)?)))
    }

    /// Adds a timer, and says whether it is new.
    pub fn add(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Call<bool> {
        self.state.update(scope, key, |groups| Ok(setting(timed(groups, key, time)?, true)))
    }

    /// Removes a timer, and says whether it was there.
    pub fn remove(
        &self,
        scope: &impl Scope,
        key: &(impl EncodeAs<K> + ?Sized),
        time: i64,
    ) -> Call<bool> {
        self.state.update(scope, key, |groups| Ok(setting(timed(groups, key, time)?, false)))
    }

    /// The time of the first timer that has been committed. It does not wait for turns.
    pub fn earliest(
        &self,
        backend: &AsyncBackend,
    ) -> impl Future<Output = Result<Option<i64>>> + Send + use<K> {
        let calls = backend.shards().iter().enumerate().map(|(index, shard)| {
            let keyspace = backend.declared(self.state, index)?.keyspace;
            Ok(shard.run(move |backend| earliest(&mut backend.store, keyspace)))
        });
        let calls = calls.collect::<Result<_>>();
        async { Ok(gather(calls?).await?.into_iter().flatten().min()) }
    }
}

fn timed<K>(groups: KeyGroups, key: &(impl EncodeAs<K> + ?Sized), time: i64) -> Result<Owned> {
    owned(|out| layout::timed(out, groups, key, time))
}

/// Makes the timer present or absent, and says whether that was a change.
fn setting(
    timer: Owned,
    present: bool,
) -> impl FnOnce(&mut View<'_>, &DeclaredState) -> Result<bool> {
    move |view, declared| {
        let changes = view.get(declared, &timer)?.is_some() != present;
        if changes {
            let edit = if present { Edit::Put(timer, Owned::new()) } else { Edit::Delete(timer) };
            view.write_set.edit(declared, edit);
        }
        Ok(changes)
    }
}
