//! Turns serde's stock messages into a cause and advice, for every type at once.

use crate::model::did_you_mean;

pub(super) fn reword(message: &str) -> String {
    unknown(message, "unknown field `", "key")
        .or_else(|| unknown(message, "unknown variant `", "value"))
        .or_else(|| missing(message))
        .or_else(|| mistyped(message))
        .unwrap_or_else(|| message.to_owned())
}

fn unknown(message: &str, prefix: &str, what: &str) -> Option<String> {
    let (wrong, expected) = message.strip_prefix(prefix)?.rsplit_once("`, expected ")?;
    let known = expected.split('`').skip(1).step_by(2);
    Some(format!("unknown {what} `{wrong}`: {}", did_you_mean(wrong, known)))
}

fn missing(message: &str) -> Option<String> {
    let key = message.strip_prefix("missing field ")?;
    Some(format!("{key} is missing: add it"))
}

fn mistyped(message: &str) -> Option<String> {
    let rest = message
        .strip_prefix("invalid type: ")
        .or_else(|| message.strip_prefix("invalid value: "))?;
    let (found, expected) = rest.rsplit_once(", expected ")?;
    let found = match found {
        "map" => "a table",
        "sequence" => "a list",
        other => other,
    };
    let expected = match expected {
        "a sequence" => "a list, in `[…]` or as `[[…]]` sections",
        "a boolean" => "true or false, without quotes",
        "f64" => "a number, without quotes",
        "a nonzero u16" => "a whole number from 1 to 65535",
        "u8" => "a whole number from 0 to 255",
        "u16" => "a whole number from 0 to 65535",
        "a nonzero u8" => "a whole number from 1 to 255",
        "a nonzero u32" => "a whole number above 0",
        other => other,
    };
    Some(format!("{found} does not fit here: write {expected}"))
}
