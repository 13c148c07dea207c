//! Follows nginx's directives for one request, in nginx's order.

use http::header::{CONNECTION, CONTENT_TYPE, LOCATION};
use http::{HeaderValue, StatusCode};

use super::edits::Edits;
use super::variables::Variables;
use crate::model::snippet::{Block, Comparison, Edit, Place, Snippet, Step, Test, Variable};
use crate::model::{NginxPolicy, PathType};
use crate::proxy::own::Own;

/// nginx closes the connection in place of an answer with this status.
const NO_ANSWER: u16 = 444;

pub(super) struct Script<'a> {
    variables: Variables<'a>,
    edits: Box<Edits>,
}

impl<'a> Script<'a> {
    pub(super) fn new(variables: Variables<'a>) -> Self {
        Self { variables, edits: Box::default() }
    }

    pub(super) fn path(&self) -> &[u8] {
        &self.variables.path
    }

    pub(super) fn finish(self) -> Box<Edits> {
        self.edits
    }

    /// The error is the answer that a directive gives.
    pub(super) fn run_server(&mut self, snippets: &[&Snippet]) -> Result<(), Own> {
        self.run(snippets.iter().map(|snippet| &snippet.block))?;
        let locations = snippets.iter().flat_map(|snippet| &snippet.locations);
        match self.locate(locations) {
            Some(block) => self.run([block].into_iter()),
            None => Ok(()),
        }
    }

    pub(super) fn run_location(&mut self, policy: &NginxPolicy) -> Result<(), Own> {
        self.variables.forget_captures();
        let auth = policy.auth_headers.iter();
        let auth = auth.map(|(name, value)| Edit::Set(name.clone(), self.variables.fill(value)));
        self.edits.auth = auth.collect();
        self.edits.drops_odd_names = !policy.keeps_odd_names;
        self.run(policy.location.iter().map(|block| &**block))
    }

    /// Runs the blocks of one level. Of its `if`s that hold, only the last one's edits are made.
    fn run<'b>(&mut self, blocks: impl Iterator<Item = &'b Block> + Clone) -> Result<(), Own> {
        let mut entered = None;
        let mut steps = blocks.clone().flat_map(|block| &block.steps);
        let outcome = steps.try_for_each(|step| self.step(step, &mut entered));
        self.edits.add_level(blocks, &self.variables);
        self.edits.add_level(entered.into_iter(), &self.variables);
        outcome
    }

    fn step<'b>(&mut self, step: &'b Step, entered: &mut Option<&'b Block>) -> Result<(), Own> {
        match step {
            Step::If(test, block) if self.holds(test) => {
                *entered = Some(block);
                block.steps.iter().try_for_each(|step| self.step(step, entered))
            }
            Step::If(..) => Ok(()),
            Step::Return(status, text) => Err(answer(*status, self.variables.fill(text))),
            Step::Redirect { pattern, status, to, keeps_query } => {
                let path = self.variables.path.clone();
                match pattern {
                    Some(pattern) if !self.variables.matches(pattern, &path, true) => return Ok(()),
                    Some(_) => {}
                    None => self.variables.forget_captures(),
                }
                let (mut url, query) =
                    (self.variables.fill(to), self.variables.get(&Variable::Query));
                if *keeps_query && !query.is_empty() {
                    url.push(if url.contains(&b'?') { b'&' } else { b'?' });
                    url.extend(query);
                }
                Err(answer(*status, url))
            }
        }
    }

    fn holds(&mut self, Test { subject, comparison, is_negated }: &Test) -> bool {
        let value = self.variables.get(subject);
        let is_met = match comparison {
            Comparison::IsSet => !matches!(&value[..], b"" | b"0"),
            Comparison::Equals(text) => {
                text.0.iter().flat_map(|piece| self.variables.get(piece)).eq(value)
            }
            Comparison::Matches(pattern) => {
                self.variables.matches(pattern, &value, *subject == Variable::Path)
            }
        };
        is_met != *is_negated
    }

    /// The snippets' `location` that takes the request from the route which matched it, if one does.
    fn locate<'b>(
        &mut self,
        mut all: impl Iterator<Item = &'b (Place, Block)> + Clone,
    ) -> Option<&'b Block> {
        let (path, matched) = (self.variables.path.clone(), self.variables.matched);
        let is_it = |place: &Place| matches!(place, Place::Exact(own) if own.as_bytes() == path);
        if let Some((_, block)) = all.clone().find(|(place, _)| is_it(place)) {
            return Some(block);
        }
        if matched.is_some_and(|matched| matched.kind == PathType::Exact) {
            return None;
        }
        let least = matched.map_or(0, |matched| matched.rank());
        let prefixes = all.clone().filter_map(|(place, block)| match place {
            Place::Prefix { text, is_final } if path.starts_with(text.as_bytes()) => {
                Some((text.len(), *is_final, block))
            }
            _ => None,
        });
        let prefix = prefixes.max_by_key(|(length, ..)| *length).filter(|it| it.0 >= least);
        let is_final = prefix.is_some_and(|(_, is_final, _)| is_final);
        let by_pattern = all.find(|(place, _)| match place {
            Place::Matching(pattern) => !is_final && self.variables.matches(pattern, &path, true),
            _ => false,
        });
        by_pattern.map(|(_, block)| block).or(prefix.map(|(.., block)| block))
    }
}

/// `text` is the URL of a redirect, or else the body.
fn answer(status: StatusCode, mut text: Vec<u8>) -> Own {
    let own = Own::empty(status);
    match status.as_u16() {
        NO_ANSWER => own.with(CONNECTION, HeaderValue::from_static("close")),
        204 | 304 => own,
        _ if text.is_empty() => own,
        301..=303 | 307 | 308 => {
            // nginx puts its own host before a path. A browser reads `//other` as another host.
            let slashes = text.iter().take_while(|byte| b"/\\".contains(byte)).count();
            text.drain(1.min(slashes)..slashes);
            match HeaderValue::from_bytes(&text) {
                Ok(url) => own.with(LOCATION, url),
                Err(_) => own,
            }
        }
        _ => Own {
            body: text.into(),
            ..own.with(CONTENT_TYPE, HeaderValue::from_static("text/html"))
        },
    }
}
