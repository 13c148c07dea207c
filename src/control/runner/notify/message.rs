//! A message in each chat's own format, such that no part of it is read as markup or as a mention.

use serde::Serialize;
use serde_json::{Value, json};

use crate::model::{ChatFormat, Name};
use crate::rollout::{Kind, Status};

/// Discord takes 2,000 characters, of which escapes may be half.
const LONGEST_ON_DISCORD: usize = 990;
/// Discord's message flag that keeps links from being unfolded.
const SUPPRESS_EMBEDS: u32 = 1 << 2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::control::runner) enum Event {
    Started,
    AwaitingApproval,
    Promoted,
    RolledBack,
    Stuck,
}

pub(in crate::control::runner) struct News {
    pub(in crate::control::runner) rollout: Name,
    pub(in crate::control::runner) event: Event,
    pub(in crate::control::runner) sentence: String,
    pub(in crate::control::runner) status: Status,
}

impl Event {
    /// `None` for a decision that is not worth a message.
    pub(in crate::control::runner) fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Started => Some(Self::Started),
            Kind::AwaitingApproval => Some(Self::AwaitingApproval),
            Kind::Promoted => Some(Self::Promoted),
            Kind::RolledBack | Kind::PromotionUndone => Some(Self::RolledBack),
            _ => None,
        }
    }
}

impl News {
    pub(super) fn body(&self, format: ChatFormat) -> Value {
        let Self { rollout, event, sentence, status } = self;
        let advice = status.advice.iter().filter(|_| *event != Event::Started);
        let text = format!(
            "{rollout}: {sentence}{}",
            String::from_iter(advice.map(|it| format!("\n{it}")))
        );
        match format {
            ChatFormat::Slack => {
                let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
                json!({ "text": text, "mrkdwn": false, "parse": "none", "unfurl_links": false })
            }
            ChatFormat::Discord => {
                let escaped = text.chars().take(LONGEST_ON_DISCORD).flat_map(|c| {
                    r"\*_~`|<>[]#@".contains(c).then_some('\\').into_iter().chain([c])
                });
                json!({
                    "content": String::from_iter(escaped),
                    "allowed_mentions": { "parse": [] },
                    "flags": SUPPRESS_EMBEDS,
                })
            }
            // A `TextBlock` is Markdown, and a `TextRun` is not.
            ChatFormat::Teams => {
                let lines = text.lines().map(|line| {
                    json!({ "type": "RichTextBlock", "inlines": [{ "type": "TextRun", "text": line }] })
                });
                let card = json!({ "type": "AdaptiveCard", "version": "1.2", "body": Vec::from_iter(lines) });
                json!({
                    "type": "message",
                    "attachments": [{ "contentType": "application/vnd.microsoft.card.adaptive", "content": card }],
                })
            }
            ChatFormat::Json => json!({ "event": event, "text": text, "rollout": status }),
        }
    }
}
