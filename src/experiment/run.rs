//! One version of an experiment's settings, as the workers use it.

use std::borrow::Cow;
use std::mem::take;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::batch::Batch;
use crate::model::{Experiment, KeySource};
use crate::split::{Assigner, RandomId, RequestView, cookie};
use crate::telemetry::{PerWorker, WorkerId};

#[derive(Debug)]
pub(crate) struct Run {
    pub(crate) experiment: Arc<Experiment>,
    assigner: Assigner,
    /// Only the control thread contends for these, twice a second.
    batches: PerWorker<Mutex<Batch>>,
}

/// The arm that a request gets, as an index, and why.
#[derive(Debug)]
pub(crate) enum Assignment<'a> {
    /// By the override with the second index.
    Forced(usize, usize),
    Drawn(usize, Visitor<'a>),
    OutsideAudience,
    /// The request has no key, and is given none. It has an arm only if the control has no weight.
    Unknown(Option<usize>),
}

#[derive(Debug)]
pub(crate) struct Visitor<'a> {
    pub(crate) key: Cow<'a, [u8]>,
    /// The index of the sticky source that gave the key.
    pub(crate) source: usize,
    /// What stands for the key in the counts.
    pub(crate) hash: u64,
    /// The key is an id that has just been made.
    pub(crate) is_new: bool,
}

impl Run {
    pub(crate) fn new(experiment: Arc<Experiment>) -> Self {
        // The name is in the salt, so that no two experiments draw alike.
        let salt = format!("experiment:{}:{}", experiment.name, experiment.salt);
        let assigner = Assigner::new(&salt, experiment.arms.iter().map(|it| (&*it.name, it.share)));
        Self { experiment, assigner, batches: PerWorker::default() }
    }

    /// `issued` is the request's value of the issued cookie. `new_id` gives an id to a new visitor.
    #[inline]
    pub(crate) fn assign<'a>(
        &self,
        request: &RequestView<'a>,
        issued: Option<&'a [u8]>,
        new_id: impl FnOnce() -> Option<RandomId>,
    ) -> Assignment<'a> {
        let Experiment { overrides, audience, sticky, .. } = &*self.experiment;
        if let Some(index) = overrides.iter().position(|(when, _)| request.meets(when)) {
            return Assignment::Forced(overrides[index].1, index);
        }
        if !request.is_in(audience) {
            return Assignment::OutsideAudience;
        }
        let sent = sticky.0.iter().enumerate().find_map(|(index, source)| {
            let key = match source {
                KeySource::Field(field) => request.find(field, |value| !value.is_empty())?,
                KeySource::Ip => request.client.to_string().into_bytes().into(),
                KeySource::SetCookie(_) => cookie::id(issued?).into(),
            };
            Some((key, index, false))
        });
        let new = || {
            let source = sticky.0.iter().position(|it| matches!(it, KeySource::SetCookie(_)))?;
            Some((new_id()?.as_bytes().to_vec().into(), source, true))
        };
        let Some((key, source, is_new)) = sent.or_else(new) else {
            let arms = &self.experiment.arms;
            let stand_in = arms.iter().position(|arm| arm.share > 0.0).filter(|arm| *arm > 0);
            return Assignment::Unknown(stand_in);
        };
        let (arm, hash) = self.draw(&key);
        Assignment::Drawn(arm, Visitor { key, source, hash, is_new })
    }

    /// A key's arm and hash.
    pub(super) fn draw(&self, key: &[u8]) -> (usize, u64) {
        let key = self.assigner.key(key);
        (self.assigner.assign(key).unwrap_or_default(), key.fingerprint())
    }

    pub(crate) fn batch(&self, worker: WorkerId) -> MutexGuard<'_, Batch> {
        lock(self.batches.get(worker))
    }

    /// What each worker has noted since the last call. With `forget`, each visitor's next request is
    /// noted as if it were their first.
    pub(super) fn take_batches(&self, forget: bool) -> impl Iterator<Item = Batch> {
        let batches = self.batches.iter().map(move |own| {
            let mut own = lock(own);
            let mut batch = take(&mut *own);
            let familiar = take(&mut batch.familiar);
            if !forget {
                own.familiar = familiar;
            }
            batch
        });
        batches.filter(|batch| batch.len() > 0)
    }
}

fn lock(batch: &Mutex<Batch>) -> MutexGuard<'_, Batch> {
    batch.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Assignment<'_> {
    /// `None` for a request that is not in the experiment, and is served as the control.
    pub(crate) fn arm(&self) -> Option<usize> {
        match self {
            Self::Forced(arm, _) | Self::Drawn(arm, _) => Some(*arm),
            Self::Unknown(arm) => *arm,
            Self::OutsideAudience => None,
        }
    }
}
