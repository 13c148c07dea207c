//! Who gets which variant.

mod assign;
mod request;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

pub use assign::{Assigner, Cohort, Key};
pub(crate) use request::{RandomId, RequestView};

use crate::model::{self, Condition, KeySource, Sticky};

/// One rule's overrides, stickiness and weights, ready to decide for a request.
#[derive(Debug)]
pub(crate) struct Splitter {
    assigner: Assigner,
    overrides: Box<[(Condition, usize)]>,
    sticky: Sticky,
}

/// A variant, as an index into the rule's variants, and how it was chosen.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Choice {
    pub(crate) variant: usize,
    pub(crate) why: Why,
    /// The variant that was drawn, where it could not serve.
    pub(crate) instead_of: Option<usize>,
    key: Key,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Why {
    /// The override at this index matched.
    Override(usize),
    /// The sticky source at this index gave the key.
    Sticky(usize),
    /// No source was present, and the answer issues this id.
    NewVisitor(RandomId),
    Random,
    /// No other variant has weight.
    Only,
}

impl Splitter {
    pub(crate) fn new(rule: &model::Rule) -> Self {
        let weights = rule.variants.iter().map(|variant| (&*variant.name, variant.weight));
        let assigner = Assigner::new(&rule.policy.salt, weights);
        let overrides = rule.overrides.iter().filter_map(|rule_override| {
            let variant =
                rule.variants.iter().position(|variant| variant.name == rule_override.to)?;
            Some((rule_override.when.clone(), variant))
        });
        let sticky = match &rule.policy.sticky {
            Some(sticky) => sticky.clone(),
            None if assigner.live() > 1 => Sticky::by_issued_cookie(),
            None => Sticky::default(),
        };
        Self { assigner, overrides: overrides.collect(), sticky }
    }

    /// The stickiness in force, with the default applied.
    pub(crate) fn sticky(&self) -> &Sticky {
        &self.sticky
    }

    pub(crate) fn overrides(&self) -> &[(Condition, usize)] {
        &self.overrides
    }

    /// `None` only if the rule has no variant of positive weight, and no override matches.
    pub(crate) fn choose(&self, request: &RequestView) -> Option<Choice> {
        if let Some(index) = self.overrides.iter().position(|(when, _)| request.meets(when)) {
            return Some(Choice {
                variant: self.overrides[index].1,
                why: Why::Override(index),
                instead_of: None,
                key: Key::default(),
            });
        }
        let (key, why) = self.identify(request);
        Some(Choice { variant: self.assigner.assign(key)?, why, instead_of: None, key })
    }

    /// Where this user goes among the variants that are `usable`. An override goes nowhere else.
    pub(crate) fn fail_over(
        &self,
        choice: &Choice,
        usable: impl Fn(usize) -> bool,
    ) -> Option<Choice> {
        if matches!(choice.why, Why::Override(_)) {
            return None;
        }
        let variant = self
            .assigner
            .assign_among(choice.key, |other| other != choice.variant && usable(other))?;
        Some(Choice { variant, instead_of: Some(choice.variant), ..*choice })
    }

    /// Whether more than one variant has weight.
    pub(crate) fn is_split(&self) -> bool {
        self.assigner.live() > 1
    }

    fn identify(&self, request: &RequestView) -> (Key, Why) {
        for (index, source) in self.sticky.0.iter().enumerate() {
            let value = match source {
                KeySource::Field(field) => request.find(field, |value| !value.is_empty()),
                KeySource::Ip => Some(Cow::Owned(request.client.to_string().into_bytes())),
                KeySource::SetCookie(name) => {
                    request.cookies(name).find(|id| !id.is_empty()).map(Cow::Borrowed)
                }
            };
            if let Some(value) = value {
                return (self.assigner.key(&value), Why::Sticky(index));
            }
        }
        if self.sticky.issued_cookie().is_some() {
            let id = RandomId::random();
            (self.assigner.key(id.as_bytes()), Why::NewVisitor(id))
        } else if self.is_split() {
            (Key::random(), Why::Random)
        } else {
            (Key::default(), Why::Only)
        }
    }
}

impl Why {
    /// The word for it in the access log.
    pub(crate) fn label(&self) -> &'static str {
        match self {
            Self::Override(_) => "override",
            Self::Sticky(_) => "sticky",
            Self::NewVisitor(_) => "new_visitor",
            Self::Random => "random",
            Self::Only => "only",
        }
    }
}
