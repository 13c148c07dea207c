//! The stored form of a rollout's state, the same on disk and in the cluster.
//!
//! It is a JSON object of `version`, `rollout` (its name) and `state`. Unknown fields are ignored.
//! Version 2 adds the causes `refused`, `redirected`, `empty` and `undone`, the order `undo`, the stage
//! `baking` and the decision `superseded`. A state is written in the lowest version that holds it, so
//! that a downgrade still finds which backend was promoted.

use serde::{Deserialize, Serialize};

use super::{Cause, Kind, Stage, State, Verb};

const VERSION: u64 = 2;

#[derive(Deserialize)]
struct Header {
    version: u64,
}

#[derive(Deserialize, Serialize)]
struct Stored<N, S> {
    version: u64,
    rollout: N,
    state: S,
}

impl State {
    pub(crate) fn encode(&self, rollout: &str) -> Result<String, String> {
        let version = match self.stage {
            Stage::RolledBack(
                Cause::Refused | Cause::Redirected | Cause::Empty | Cause::Undone,
            )
            | Stage::Baking => 2,
            _ if self.decisions.iter().any(|it| it.kind == Kind::Superseded) => 2,
            _ if self.answer.as_ref().is_some_and(|it| it.order.verb == Verb::Undo) => 2,
            _ => 1,
        };
        let stored = Stored { version, rollout, state: self };
        serde_json::to_string_pretty(&stored).map_err(|error| error.to_string())
    }

    pub(crate) fn decode(rollout: &str, text: &[u8]) -> Result<Self, String> {
        let unreadable = |error| format!("the state is unreadable: {error}");
        let Header { version } = serde_json::from_slice(text).map_err(unreadable)?;
        if !(1..=VERSION).contains(&version) {
            let age = if version > VERSION { "a newer" } else { "an unknown" };
            return Err(format!(
                "the state has {age} format, version {version}; this Splitway reads up to version {VERSION}"
            ));
        }
        let stored: Stored<String, Self> = serde_json::from_slice(text).map_err(unreadable)?;
        if stored.rollout != rollout {
            return Err(format!("the state is that of another rollout, {:?}", stored.rollout));
        }
        Ok(stored.state)
    }
}
