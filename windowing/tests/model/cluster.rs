//! Runs a script through some instances of an operator, and disturbs them on the way.

use std::fmt::Debug;

use fastrand::Rng;
use slackwater_engine::testing::SimDisk;
use slackwater_windowing::state::{KeyGroups, Options, Resources};
use slackwater_windowing::{Arrival, Backend, Operator, Result};

use crate::script::{Row, Step};

/// A result in a form that all operators share.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Out {
    pub(crate) key: u8,
    pub(crate) time: i64,
    pub(crate) text: String,
}

impl Out {
    pub(crate) fn new(key: u8, time: i64, rest: impl Debug) -> Self {
        Self { key, time, text: format!("{rest:?}") }
    }
}

/// What one step of a script brings about.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Effect {
    pub(crate) arrival: Option<Arrival>,
    pub(crate) outs: Vec<Out>,
}

pub(crate) struct Subject<'a, O: Operator> {
    pub(crate) open: &'a dyn Fn(&mut Backend) -> Result<O>,
    pub(crate) push: &'a dyn Fn(&mut O, &mut Backend, Row) -> Result<Arrival>,
    pub(crate) view: &'a dyn Fn(O::Output) -> Out,
    /// How far the output watermark should be behind.
    pub(crate) hold: i64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Trouble {
    Nothing,
    Restores,
    Rescales,
}

impl<O: Operator> Subject<'_, O> {
    pub(crate) fn run_calmly(&self, steps: &[Step]) -> Vec<Effect> {
        Cluster::new(self, Trouble::Nothing, Rng::with_seed(0)).run(steps)
    }

    /// Every step must have the `expected` effect, whatever happens to the state.
    pub(crate) fn check(&self, case: &str, random: &mut Rng, steps: &[Step], expected: &[Effect]) {
        let calm = self.run_calmly(steps);
        let restored = Cluster::new(self, Trouble::Restores, random.fork()).run(steps);
        let rescaled = Cluster::new(self, Trouble::Rescales, random.fork()).run(steps);
        let by_key = |effect: &Effect| {
            let mut effect = effect.clone();
            effect.outs.sort_by_key(|out| out.key);
            effect
        };
        assert_eq!(expected.len(), steps.len());
        for (index, step) in steps.iter().enumerate() {
            let at = format!("{case}, step {index}: {step:?}");
            assert_eq!(by_key(&calm[index]), by_key(&expected[index]), "{at}");
            assert_eq!(restored[index], calm[index], "with restores; {at}");
            assert_eq!(by_key(&rescaled[index]), by_key(&calm[index]), "with rescales; {at}");
        }
    }
}

struct Instance<O> {
    backend: Backend,
    operator: O,
    /// Every result must be above this.
    promised: i64,
    /// The time of the last result that a watermark brought.
    latest: i64,
}

struct Cluster<'a, O: Operator> {
    subject: &'a Subject<'a, O>,
    trouble: Trouble,
    random: Rng,
    options: Options,
    groups: KeyGroups,
    generation: usize,
    instances: Vec<Instance<O>>,
}

impl<'a, O: Operator> Cluster<'a, O> {
    fn new(subject: &'a Subject<'a, O>, trouble: Trouble, random: Rng) -> Self {
        let resources = Resources::builder().workers(0).build().unwrap();
        let mut options = Options::new().disk(&SimDisk::new()).resources(&resources);
        if trouble != Trouble::Nothing {
            options = options.write_buffer(8 << 10);
        }
        let groups = KeyGroups::new(8).unwrap();
        let mut backend = options.clone().key_groups(groups).open("0-0").unwrap();
        let operator = (subject.open)(&mut backend).unwrap();
        let instances = vec![Instance { backend, operator, promised: i64::MIN, latest: i64::MIN }];
        Self { subject, trouble, random, options, groups, generation: 0, instances }
    }

    fn run(mut self, steps: &[Step]) -> Vec<Effect> {
        let effects = steps.iter().map(|&step| self.step(step)).collect();
        for Instance { backend, .. } in &mut self.instances {
            for state in backend.states() {
                assert_eq!(
                    backend.count_entries(&state.name).unwrap(),
                    0,
                    "left in {}",
                    state.name
                );
            }
        }
        effects
    }

    fn step(&mut self, step: Step) -> Effect {
        let mut effect = Effect::default();
        match step {
            Step::Push(row) => {
                let group = self.groups.group_of(&row.key).unwrap();
                let owner = self.groups.instance_of(group, self.instances.len()).unwrap();
                let Instance { backend, operator, .. } = &mut self.instances[owner];
                let late_before = operator.late_rows();
                let arrival = (self.subject.push)(operator, backend, row).unwrap();
                assert_eq!(operator.late_rows() - late_before, u64::from(arrival.is_late()));
                effect.arrival = Some(arrival);
            }
            Step::Advance(watermark) => {
                for Instance { backend, operator, .. } in &mut self.instances {
                    operator.advance(backend, watermark).unwrap();
                }
            }
        }
        self.disturb();
        while let Some(out) = self.take(matches!(step, Step::Advance(_))) {
            effect.outs.push(out);
            self.disturb();
        }
        for Instance { operator, .. } in &self.instances {
            let held = match operator.watermark() {
                i64::MAX => i64::MAX,
                watermark => watermark.saturating_sub(self.subject.hold),
            };
            assert_eq!(operator.output_watermark(), held);
        }
        effect
    }

    fn take(&mut self, is_on_time: bool) -> Option<Out> {
        self.instances.iter_mut().find_map(|Instance { backend, operator, promised, latest }| {
            *promised = operator.output_watermark().max(*promised);
            let out = (self.subject.view)(operator.next(backend).unwrap()?);
            assert!(out.time > *promised, "{out:?} is behind the output watermark {promised}");
            if is_on_time {
                assert!(out.time >= *latest, "{out:?} comes after a result at {latest}");
                *latest = out.time;
            }
            Some(out)
        })
    }

    fn disturb(&mut self) {
        let any = self.random.usize(..self.instances.len());
        match (self.trouble, self.random.u8(..60)) {
            (Trouble::Nothing, _) => {}
            (_, 0 | 1) => self.instances[any].backend.flush().unwrap(),
            (_, 2) => self.instances[any].backend.compact().unwrap(),
            (_, 3) | (Trouble::Restores, 4) => self.reopen(any),
            (Trouble::Rescales, 4) => self.rescale(),
            _ => {}
        }
    }

    fn reopen(&mut self, index: usize) {
        let Instance { mut backend, promised, latest, .. } = self.instances.remove(index);
        backend.checkpoint().unwrap().wait().unwrap();
        drop(backend);
        let mut backend = self.options.open(format!("{}-{index}", self.generation)).unwrap();
        let operator = (self.subject.open)(&mut backend).unwrap();
        self.instances.insert(index, Instance { backend, operator, promised, latest });
    }

    fn rescale(&mut self) {
        let mut old = std::mem::take(&mut self.instances);
        let checkpoints: Vec<_> =
            old.iter_mut().map(|old| old.backend.checkpoint().unwrap().wait().unwrap()).collect();
        let promised = old.iter().map(|old| old.promised).min().unwrap();
        let latest = old.iter().map(|old| old.latest).min().unwrap();
        self.generation += 1;
        let parallelism = self.random.usize(1..=4);
        for index in 0..parallelism {
            let options =
                self.options.clone().key_groups(self.groups.share(index, parallelism).unwrap());
            let dir = format!("{}-{index}", self.generation);
            let mut backend = options.restore(dir, &checkpoints).unwrap();
            let operator = (self.subject.open)(&mut backend).unwrap();
            self.instances.push(Instance { backend, operator, promised, latest });
        }
    }
}
