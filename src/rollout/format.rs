//! The stored form of a rollout's state, the same on disk and in the cluster.
//!
//! Format version 1 is a JSON object of `version`, `rollout` (its name) and `state`.

use serde::{Deserialize, Serialize};

use super::State;

const VERSION: u64 = 1;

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
        let stored = Stored { version: VERSION, rollout, state: self };
        serde_json::to_string_pretty(&stored).map_err(|error| error.to_string())
    }

    pub(crate) fn decode(rollout: &str, text: &[u8]) -> Result<Self, String> {
        let unreadable = |error| format!("the state is unreadable: {error}");
        let Header { version } = serde_json::from_slice(text).map_err(unreadable)?;
        if version != VERSION {
            let age = if version > VERSION { "a newer" } else { "an unknown" };
            return Err(format!(
                "the state has {age} format, version {version}; this Splitway reads version {VERSION}"
            ));
        }
        let stored: Stored<String, Self> = serde_json::from_slice(text).map_err(unreadable)?;
        if stored.rollout != rollout {
            return Err(format!("the state is that of another rollout, {:?}", stored.rollout));
        }
        Ok(stored.state)
    }
}
