//! Users have this format on their disks and in their clusters. Add a version rather than edit it.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::rollout::{Cause, History, Kind, Stage, State, Verb};

const VERSION_1: &str = include_str!("state-v1.json");

#[test]
fn version_1_is_read_and_written_again_with_only_fields_added() {
    let state = State::decode("shop", VERSION_1.as_bytes()).unwrap();
    assert_eq!((state.stage, &**state.serving()), (Stage::RolledBack(Cause::Errors), "v2"));
    let mut expected: Value = serde_json::from_str(VERSION_1).unwrap();
    for side in ["canary", "baseline"] {
        for added in ["refused", "redirected", "empty"] {
            expected["state"]["progress"]["evidence"][side][added] = 0.into();
        }
    }
    assert_eq!(state.encode("shop").unwrap().parse::<Value>().unwrap(), expected);
}

#[test]
fn only_the_new_causes_are_written_as_version_2() {
    for cause in ["refused", "redirected", "empty", "undone"] {
        let text = VERSION_1
            .replace(r#""version": 1"#, r#""version": 2"#)
            .replace(r#""rolled_back": "errors""#, &format!(r#""rolled_back": "{cause}""#));
        let written = State::decode("shop", text.as_bytes()).unwrap().encode("shop").unwrap();
        let written: Value = written.parse().unwrap();
        assert_eq!(written["version"], 2);
        assert_eq!(written["state"]["stage"]["rolled_back"], cause);
    }
}

#[test]
fn every_word_of_version_1_is_read() {
    fn read<T: DeserializeOwned>(words: &str) {
        for word in words.split_whitespace() {
            assert!(serde_json::from_value::<T>(word.into()).is_ok(), "{word}");
        }
    }
    read::<Stage>(
        "starting applying observing awaiting_approval preparing promoting promoted removing",
    );
    read::<Cause>("errors slow webhook check deadline aborted");
    read::<Verb>("pause resume promote abort retry");
    read::<Kind>(
        "started stepped awaiting_approval approved paused resumed promoting promoted rolled_back \
         removed promotion_undone webhook_failed",
    );
}

#[test]
fn what_cannot_be_trusted_is_refused() {
    for (rollout, text, reason) in [
        ("shop", r#"{"version": 3, "shape": "new"}"#, "a newer format"),
        ("shop", r#"{"version": 0}"#, "an unknown format"),
        ("shop", r#"{"version": 1}"#, "unreadable"),
        ("shop", &VERSION_1[..VERSION_1.len() / 2], "unreadable"),
        ("shop", &VERSION_1.replace("25.0", "250.0"), "unreadable"),
        ("shop", "", "unreadable"),
        ("cart", VERSION_1, "another rollout"),
    ] {
        let error = State::decode(rollout, text.as_bytes()).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn version_1_of_the_history_is_read_and_kept_whole() {
    const STORED: &str = include_str!("history-v1.json");
    let history = History::decode("shop", Some(STORED.as_bytes())).unwrap();
    assert_eq!(serde_json::to_value(&history).unwrap(), STORED.parse::<Value>().unwrap());
    assert_eq!(History::update("shop", Some(STORED.as_bytes()), &history.releases), Ok(None));
    let newer = History::update("shop", Some(br#"{"version": 2}"#), &history.releases);
    assert!(newer.unwrap_err().contains("version 2"));
}
