//! A job of several backends equals the model, through checkpoints, power cuts and rescales.

use fastrand::Rng;
use slackwater_engine::testing::{Calls, Loss, SimDisk};
use slackwater_state::{
    AggregatingState, Backend, KeyGroups, Keys, ListState, MapIter, MapState, Options,
    ReducingState, Result, Retention, Timer, TimerQueue, ValueState,
};

use crate::model::{self, Key, Model, Op, STATES, State, TTL, Tally, flat, fold};
use crate::rig::{Case, all, cramped, groups, on_event_time, seeds, take};

struct Instance {
    backend: Backend,
    value: ValueState<Key, i64>,
    list: ListState<Key, i64>,
    map: MapState<Key, i16, i64>,
    reducing: ReducingState<Key, i64>,
    aggregating: AggregatingState<Key, Tally>,
    timers: TimerQueue<Key>,
}

impl Instance {
    fn new(mut backend: Backend) -> Result<Self> {
        Ok(Self {
            value: backend.value("value")?,
            list: backend.list(on_event_time("list", TTL as u64))?,
            map: backend.map(on_event_time("map", TTL as u64))?,
            reducing: backend.reducing("reducing", fold)?,
            aggregating: backend.aggregating("aggregating", Tally)?,
            timers: backend.timers("timers")?,
            backend,
        })
    }

    fn apply(&mut self, key: &Key, op: &Op) -> Result<Vec<i64>> {
        let Self { backend, value, list, map, reducing, aggregating, timers } = self;
        let (bare, target) = (&key.key, &key.namespace);
        let folding = |number| move |old: Option<i64>| fold(old.unwrap_or(0), number);
        let some = |mut iter: MapIter<i16, i64>, backend: &mut Backend, count| {
            flat(all(|| iter.next(backend)).into_iter().take(count))
        };
        match *op {
            Op::Get(State::Value) => return Ok(Vec::from_iter(value.get(backend, key)?)),
            Op::Get(State::List) => {
                let mut lent = Vec::new();
                list.for_each(backend, key, |&element| lent.push(element))?;
                assert_eq!(
                    (list.is_empty(backend, key)?, &lent),
                    (lent.is_empty(), &list.get(backend, key)?)
                );
                return Ok(lent);
            }
            Op::Get(State::Map) => {
                let mut lent = Vec::new();
                map.for_each(backend, key, .., |&map_key, &value| lent.push((map_key, value)))?;
                assert_eq!(
                    (map.is_empty(backend, key)?, &lent),
                    (lent.is_empty(), &map.entries(backend, key, ..)?)
                );
                return Ok(flat(lent));
            }
            Op::Get(State::Reducing) => return Ok(Vec::from_iter(reducing.get(backend, key)?)),
            Op::Get(State::Aggregating) => {
                return Ok(aggregating.get(backend, key)?.unwrap_or_default());
            }
            Op::Add(State::Value, number, _) => {
                value.update(backend, key, folding(number)).map(drop)?
            }
            Op::Add(State::List, number, _) => list.push(backend, key, &number)?,
            Op::Add(State::Map, number, at) => {
                map.update(backend, key, &at, folding(number)).map(drop)?
            }
            Op::Add(State::Reducing, number, _) => reducing.add(backend, key, number).map(drop)?,
            Op::Add(State::Aggregating, number, 0..) => aggregating.add(backend, key, &number)?,
            Op::Add(State::Aggregating, number, _) => {
                aggregating.add_many(backend, &[(key, number)])?
            }
            Op::Clear(State::Value) => value.clear(backend, key)?,
            Op::Clear(State::List) => list.clear(backend, key)?,
            Op::Clear(State::Map) => map.clear(backend, key)?,
            Op::Clear(State::Reducing) => reducing.clear(backend, key)?,
            Op::Clear(State::Aggregating) => aggregating.clear(backend, key)?,
            Op::Merge(state, ref from) => match state {
                State::Value => value.merge_namespaces(backend, bare, target, from, fold)?,
                State::List => list.merge_namespaces(backend, bare, target, from)?,
                State::Map => map.merge_namespaces(backend, bare, target, from, fold)?,
                State::Reducing => reducing.merge_namespaces(backend, bare, target, from)?,
                State::Aggregating => aggregating.merge_namespaces(backend, bare, target, from)?,
            },
            Op::Put(number) => value.put(backend, key, &number)?,
            Op::Replace(ref numbers) => list.replace(backend, key, numbers)?,
            Op::MapPut(at, number) => map.put(backend, key, &at, &number)?,
            Op::MapGet(at) => return Ok(Vec::from_iter(map.get(backend, key, &at)?)),
            Op::MapRemove(at) => map.remove(backend, key, &at)?,
            Op::MapRemoveRange(span) => map.remove_range(backend, key, span)?,
            Op::MapFirst(span, count) => {
                return Ok(some(map.range(backend, key, span)?, backend, count));
            }
            Op::MapLast(span, count) => {
                return Ok(some(map.range_reverse(backend, key, span)?, backend, count));
            }
            Op::Register(time) => timers.register(backend, key, time)?,
            Op::Cancel(time) => timers.cancel(backend, key, time)?,
            Op::AddTimer(time) => return Ok(vec![timers.add(backend, key, time)?.into()]),
            Op::RemoveTimer(time) => return Ok(vec![timers.remove(backend, key, time)?.into()]),
            Op::HasTimer(time) => return Ok(vec![timers.contains(backend, key, time)?.into()]),
        }
        Ok(Vec::new())
    }

    fn keys(&self, state: State) -> Keys<Key> {
        match state {
            State::Value => self.value.keys(),
            State::List => self.list.keys(),
            State::Map => self.map.keys(),
            State::Reducing => self.reducing.keys(),
            State::Aggregating => self.aggregating.keys(),
        }
    }

    fn owns(&self, key: &Key) -> bool {
        let groups = self.backend.key_groups();
        groups.owns(groups.group_of(key).unwrap())
    }

    fn own_timers(&self, model: &Model) -> Vec<(i64, Key)> {
        model.timers.iter().filter(|(_, key)| self.owns(key)).cloned().collect()
    }

    /// Takes up to `count` due timers, by one of the two ways.
    fn poll(&mut self, model: &mut Model, count: usize, in_bulk: bool) -> Result<()> {
        let up_to = if in_bulk { model.watermark } else { i64::MAX };
        let mut expected = self.own_timers(model).into_iter().filter(|(time, _)| *time <= up_to);
        let mut due = self.timers.bulk_poll(up_to);
        for _ in 0..count {
            let backend = &mut self.backend;
            let timer = if in_bulk {
                due.next(backend)?.cloned()
            } else {
                self.timers.poll(backend, i64::MAX)?
            };
            let timer = timer.map(pair);
            assert_eq!(timer, expected.next());
            timer.map(|timer| model.timers.remove(&timer));
        }
        Ok(())
    }

    fn check_all(&mut self, model: &mut Model) -> Result<()> {
        assert_eq!(self.backend.watermark(), model.watermark);
        let own = Vec::from_iter(model::every_key().filter(|key| self.owns(key)));
        for state in STATES {
            let mut present = Vec::new();
            for key in &own {
                let expected = model.apply(key, &Op::Get(state));
                assert_eq!(self.apply(key, &Op::Get(state))?, expected, "{state:?} of {key:?}");
                present.extend((!expected.is_empty()).then(|| key.clone()));
            }
            let mut keys = self.keys(state);
            let mut listed = all(|| keys.next(&mut self.backend));
            listed.sort();
            present.sort();
            assert_eq!(listed, present, "{state:?}");
        }

        let (mut expected, groups) = (self.own_timers(model), self.backend.key_groups());
        let Self { backend, timers, .. } = self;
        assert_eq!(timers.len(backend)?, expected.len() as u64);
        assert_eq!(timers.peek(backend, i64::MAX)?.map(pair).as_ref(), expected.first());
        expected.sort_by_key(|(_, key)| groups.group_of(key).unwrap());
        let by_group = groups.owned().map(|group| timers.iter_group(group)).collect();
        for iters in [vec![timers.iter()], by_group] {
            let listed = iters.into_iter().flat_map(|mut iter| all(|| iter.next(backend)));
            assert_eq!(Vec::from_iter(listed.map(pair)), expected);
        }
        Ok(())
    }
}

fn pair(timer: Timer<Key>) -> (i64, Key) {
    (timer.time(), timer.into_key())
}

struct Job {
    disk: SimDisk,
    groups: KeyGroups,
    rescales: usize,
    instances: Vec<Instance>,
    model: Model,
    /// The last checkpoint that all instances completed, by its id in each.
    saved: (Vec<u64>, Model),
}

impl Job {
    fn options(&self) -> Options {
        cramped(&self.disk).retention(Retention::Last(2))
    }

    fn dir(&self, instance: usize) -> String {
        format!("{}-{instance}", self.rescales)
    }

    fn checkpoint(&mut self) -> Result<()> {
        let ids = self.instances.iter_mut().map(|it| Ok(it.backend.checkpoint()?.wait()?.id()));
        self.saved = (ids.collect::<Result<_>>()?, self.model.clone());
        Ok(())
    }

    /// The power fails somewhere in a checkpoint, or just after it.
    fn crash(&mut self, random: &mut Rng) -> Result<()> {
        self.disk.cut_power_at(Calls::any().nth(random.u64(..80)));
        assert!(self.checkpoint().is_ok() || self.disk.power_is_cut());
        self.disk = self.disk.after_power_cut(Loss::Seeded(random.u64(..)));
        let opened = self.saved.0.iter().enumerate();
        let opened =
            opened.map(|(index, &id)| Instance::new(self.options().open_at(self.dir(index), id)?));
        self.instances = opened.collect::<Result<_>>()?;
        self.model = self.saved.1.clone();
        Ok(())
    }

    fn rescale(&mut self) -> Result<()> {
        let from = Vec::from_iter(self.instances.iter_mut().map(|it| take(&mut it.backend)));
        self.rescales += 1;
        let parallelism = [1, 3, 2][self.rescales % 3];
        let restored = (0..parallelism).map(|index| {
            let options = self.options().key_groups(self.groups.share(index, parallelism)?);
            Instance::new(options.restore(self.dir(index), &from)?)
        });
        self.instances = restored.collect::<Result<_>>()?;
        let ids = self.instances.iter().map(|it| it.backend.checkpoints().unwrap()[0].id());
        self.saved = (ids.collect(), self.model.clone());
        Ok(())
    }

    fn check_all(&mut self) -> Result<()> {
        self.instances.iter_mut().try_for_each(|it| it.check_all(&mut self.model))
    }

    fn step(&mut self, random: &mut Rng) -> Result<()> {
        let key = model::random_key(random);
        let instance = self.instances.iter_mut().find(|it| it.owns(&key)).unwrap();
        match random.u32(..1000) {
            0..3 => self.rescale().and_then(|()| self.check_all()),
            3..6 => self.crash(random).and_then(|()| self.check_all()),
            6..12 => self.checkpoint(),
            12..14 => instance.backend.compact(),
            14..50 => instance.poll(&mut self.model, random.usize(..10), random.u8(..4) > 0),
            50..100 => {
                self.model.watermark += random.i64(0..4);
                self.model.expire(self.model.watermark);
                let watermark = self.model.watermark;
                self.instances
                    .iter_mut()
                    .try_for_each(|it| it.backend.advance_watermark(watermark).map(drop))
            }
            _ => {
                let op = model::random_op(random, self.model.watermark);
                assert_eq!(
                    instance.apply(&key, &op)?,
                    self.model.apply(&key, &op),
                    "{op:?} on {key:?}"
                );
                Ok(())
            }
        }
    }
}

#[test]
fn every_kind_of_state_equals_its_model() {
    for seed in seeds(40) {
        let _case = Case(format!("SLACKWATER_SEED={seed}"));
        let (random, disk) = (&mut Rng::with_seed(seed), SimDisk::new());
        let groups = groups([3, 8, 128][random.usize(..3)]);
        let mut backend =
            cramped(&disk).retention(Retention::Last(2)).key_groups(groups).open("0-0").unwrap();
        let mut model = Model::default();
        model.watermark = -50;
        backend.advance_watermark(model.watermark).unwrap();
        let (instances, saved) = (vec![Instance::new(backend).unwrap()], Default::default());
        let mut job = Job { disk, groups, rescales: 0, instances, model, saved };
        job.checkpoint().unwrap();
        (0..3000).for_each(|_| job.step(random).unwrap());
        job.check_all().unwrap();
    }
}
