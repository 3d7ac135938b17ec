//! What the store can answer from memory is answered on the caller's thread, and nothing else is.

use futures_util::FutureExt;
use slackwater_engine::testing::{CallKind, Calls, SimDisk};
use slackwater_state::{AsyncBackend, AsyncValueState, Call, ReadMode, Result};

use crate::rig::{DIR, is_pending, on_futures, threaded};

/// With a value under the key 0, in memory.
async fn open(disk: &SimDisk) -> Result<(AsyncBackend, AsyncValueState<u32, u32>)> {
    let backend = threaded(disk).read_mode(ReadMode::Positional).shards(1).open_async(DIR)?;
    let counts = backend.value("counts").await?;
    counts.put(&backend, &0, &0).await?;
    Ok((backend, counts))
}

/// A call that is done at once may still let other tasks run first.
fn at_once<T>(mut call: Call<T>) -> Option<Result<T>> {
    (&mut call).now_or_never().or_else(|| call.now_or_never())
}

/// The shard's thread gives the store up only after its last answer.
async fn until_idle(backend: &AsyncBackend, counts: AsyncValueState<u32, u32>) -> Result<()> {
    backend.stats().await?;
    while at_once(counts.contains(backend, &0)).is_none() || backend.load().in_flight > 0 {
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    Ok(())
}

#[test]
fn a_turn_on_state_in_memory_takes_no_trip_but_lets_other_tasks_run() {
    on_futures(|| async {
        let (backend, counts) = open(&SimDisk::new()).await?;
        until_idle(&backend, counts).await?;
        for count in 0..100 {
            let turn = backend.turn(&0u32).await?;
            assert_eq!(at_once(counts.get(&turn, &0)).transpose()?, Some(Some(count)));
            counts.put(&turn, &0, &(count + 1)).await?;
            assert_eq!(at_once(turn.commit()).transpose()?, Some(()));
        }
        let yields = (0..1024).filter(|_| is_pending(&mut counts.get(&backend, &0))).count();
        assert_eq!(yields, 8);
        Ok(())
    });
}

#[test]
fn a_read_of_a_table_is_left_to_the_shard_and_later_calls_wait_behind_it() {
    on_futures(|| async {
        let disk = SimDisk::new();
        let (backend, counts) = open(&disk).await?;
        counts.put(&backend, &1, &1).await?;
        backend.flush().await?;
        counts.put(&backend, &0, &0).await?;
        until_idle(&backend, counts).await?;

        let hold = disk.hold(Calls::of(CallKind::Read).named(".table"));
        let mut before = counts.get(&backend, &1);
        let (put, after) = (counts.put(&backend, &1, &2), counts.get(&backend, &1));
        hold.wait_until_reached();
        assert!(is_pending(&mut before));
        drop(hold);
        assert_eq!((before.await?, put.await?, after.await?), (Some(1), (), Some(2)));
        Ok(())
    });
}

#[test]
fn a_callers_function_never_runs_on_its_own_thread() {
    on_futures(|| async {
        let (backend, counts) = open(&SimDisk::new()).await?;
        until_idle(&backend, counts).await?;
        let caller = std::thread::current().id();
        let change = move |_| u32::from(std::thread::current().id() == caller);
        assert_eq!(counts.update(&backend, &0, change).await?, 0);
        until_idle(&backend, counts).await?;
        let turn = backend.turn(&0u32).await?;
        assert_eq!(counts.update(&turn, &0, change).await?, 0);
        turn.commit().await
    });
}
