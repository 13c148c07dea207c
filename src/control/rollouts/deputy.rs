//! Judges rollouts while no leader does, as when the API server is down.
//!
//! A deputy only ever takes traffic from a canary, which needs no store. So it needs no election
//! either: each replica whose counts nobody asks for becomes one, until another asks for them.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::control::{Control, unix_time};
use crate::model::Name;
use crate::rollout::{Facts, Machine, Report, Reports};

/// What a deputy judges, by the name of the rollout.
pub(crate) type Cases = BTreeMap<String, Case>;

#[derive(Deserialize, Serialize)]
pub(crate) struct Case {
    run: u32,
    /// In the bake, the baseline is to have traffic for a comparison.
    is_comparing: bool,
}

impl Control {
    /// The rollouts that this replica is to judge now.
    pub(crate) fn deputy_cases(&mut self) -> Cases {
        let defaults = &self.rollouts.defaults;
        let cases = self.rollouts.entries.iter_mut().filter_map(|(name, entry)| {
            let is_judged = entry.applied.as_ref()?.routing.judged_by().is_some();
            let is_needed = is_judged && entry.counting.as_ref()?.is_unattended();
            let state = is_needed.then(|| entry.state(defaults)).flatten();
            let deputy = &mut entry.counting.as_mut()?.deputy;
            deputy.take_if(|_| state.is_none());
            let state = state?;
            let state = deputy.get_or_insert_with(|| Box::new(Machine::new(state, 0))).state();
            Some((name.to_string(), Case { run: state.run, is_comparing: state.is_comparing() }))
        });
        cases.collect()
    }

    /// Answers a deputy, where no leader asks. Of two deputies, the one that `outranks` goes on.
    pub(crate) fn reports_for_deputy(&mut self, cases: &Cases, outranks: bool) -> Reports {
        let mut names = Vec::new();
        for (name, entry) in &mut self.rollouts.entries {
            if let Some((case, counting)) = cases.get(&**name).zip(entry.counting.as_mut())
                && counting.counters.run == case.run
                && counting.follows_deputy(outranks)
            {
                if counting.is_comparing.replace(case.is_comparing) != Some(case.is_comparing) {
                    self.rollouts.stale.insert(name.clone());
                }
                names.push(name.clone());
            }
        }
        self.publish();
        self.take_reports(names)
    }

    /// Judges one second, from this replica's counts and the reports of the others.
    pub(crate) fn judge_as_deputy(&mut self, mut others: Vec<Reports>) {
        let has_deputy = |name: &&Name| {
            self.rollouts.entries[*name].counting.as_ref().is_some_and(|it| it.deputy.is_some())
        };
        let names = Vec::from_iter(self.rollouts.entries.keys().filter(has_deputy).cloned());
        others.push(self.take_reports(names.clone()));
        for name in names {
            let reports = others.iter_mut().filter_map(|all| all.remove(&*name));
            self.judge_case(&name, reports.collect());
        }
        self.publish();
    }

    fn judge_case(&mut self, name: &Name, reports: Vec<Report>) -> Option<()> {
        let state = self.rollouts.entries.get(name)?.latest()?;
        let facts = Facts {
            replicas: reports.into_iter().map(|report| (String::new(), Some(report))).collect(),
            ..self.pod_facts(name, state)
        };
        let entry = self.rollouts.entries.get_mut(name)?;
        let (settings, counting) =
            (entry.applied.as_ref()?.routing.judged_by()?, entry.counting.as_mut()?);
        let deputy = counting.deputy.as_mut()?;
        deputy.tick_as_deputy(settings, &facts, unix_time());
        for decision in deputy.take_decisions() {
            let (rollout, reason) = (&**name, decision.sentence);
            tracing::warn!(rollout, reason, "this replica judges, since no leader does");
            counting.is_comparing = Some(deputy.state().is_comparing());
            self.rollouts.stale.insert(name.clone());
        }
        let rollback = deputy.state().stage.is_rolled_back().then(|| deputy.state().clone())?;
        self.rollouts.set_rollback(name, rollback);
        Some(())
    }
}
