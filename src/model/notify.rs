//! Where people are told of rollouts.

use std::str::FromStr;

use serde::Deserialize;

use super::parse::deserialize_from_str;
use super::{Url, did_you_mean};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Notify {
    pub(crate) url: Url,
    pub(crate) format: ChatFormat,
}

/// A `[[notify]]` section.
#[derive(Clone, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a `[[notify]]` section with `url` or `url_file`")]
#[cfg_attr(test, schemars(extend("oneOf" = [{ "required": ["url"] }, { "required": ["url_file"] }])))]
pub(crate) struct WrittenNotify {
    /// The webhook to post to.
    pub(crate) url: Option<Url>,
    /// A file that holds that URL, which is usually a secret.
    pub(crate) url_file: Option<String>,
    /// `slack`, `teams`, `discord` or `json`. Left out: that of the URL's host, or else `json`.
    pub(crate) format: Option<ChatFormat>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ChatFormat {
    Slack,
    Teams,
    Discord,
    Json,
}

impl Notify {
    pub(crate) const MOST: usize = 8;

    pub(crate) fn new(url: Url, format: Option<ChatFormat>) -> Self {
        let host = url.authority.host().to_ascii_lowercase();
        let is_under = |domains: &[&str]| {
            domains.iter().any(|it| {
                host.strip_suffix(it).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
            })
        };
        let format = format.unwrap_or(match () {
            () if is_under(&["slack.com"]) => ChatFormat::Slack,
            () if is_under(&["discord.com", "discordapp.com"]) => ChatFormat::Discord,
            () if is_under(&["office.com", "logic.azure.com", "powerplatform.com"]) => {
                ChatFormat::Teams
            }
            () => ChatFormat::Json,
        });
        Self { url, format }
    }

    /// Reads a URL that is kept secret, so the error does not quote it.
    pub(crate) fn of_secret(url: &[u8], format: Option<ChatFormat>) -> Result<Self, String> {
        let url = String::from_utf8_lossy(url).trim_start_matches('\u{feff}').trim().parse();
        let url =
            url.map_err(|_| "it does not hold one `http` or `https` URL with no user name")?;
        Ok(Self::new(url, format))
    }
}

impl FromStr for ChatFormat {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let all = [
            ("slack", Self::Slack),
            ("teams", Self::Teams),
            ("discord", Self::Discord),
            ("json", Self::Json),
        ];
        let found = all.into_iter().find(|(word, _)| word.eq_ignore_ascii_case(text.trim()));
        found.map(|(_, format)| format).ok_or_else(|| {
            format!("{text:?} is not a format: {}", did_you_mean(text, all.map(|(word, _)| word)))
        })
    }
}

deserialize_from_str!(
    ChatFormat,
    "`slack`, `teams`, `discord` or `json`",
    "(?i:slack|teams|discord|json)"
);
