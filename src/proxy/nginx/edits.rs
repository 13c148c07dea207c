//! The changes of headers that nginx's directives ask for, with one request's values filled in.

use http::header::{CONTENT_LENGTH, LOCATION, REFRESH, SET_COOKIE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::ErrorPage;
use super::variables::Variables;
use crate::model::snippet::{Block, Edit, Part, Search, Text, Variable};
use crate::model::{Editable, hop};
use crate::proxy::guard::remove_with_lookalikes;
use crate::proxy::inbound::Inbound;

type Filled = Edit<Vec<u8>>;

#[derive(Default)]
pub(in crate::proxy) struct Edits {
    input: Vec<Filled>,
    request: Vec<Filled>,
    pub(super) auth: Vec<Filled>,
    answer: Vec<Filled>,
    pub(super) drops_odd_names: bool,
    pub(in crate::proxy) error_page: Option<Box<ErrorPage>>,
}

impl Edits {
    /// Takes in the edits of a `server`, a `location` or an `if`.
    pub(super) fn add_level<'a>(
        &mut self,
        blocks: impl Iterator<Item = &'a Block> + Clone,
        variables: &Variables,
    ) {
        // A level with an `add_header` inherits none.
        let mut answer_edits = blocks.clone().flat_map(|block| &block.answer_edits);
        if answer_edits.any(|edit| matches!(edit, Edit::Add { .. })) {
            self.answer.retain(|edit| !matches!(edit, Edit::Add { .. }));
        }
        for block in blocks {
            let fill = |edit| fill(edit, variables);
            self.input.extend(block.input_edits.iter().map(fill));
            self.request.extend(block.request_edits.iter().map(fill));
            self.answer.extend(block.answer_edits.iter().map(fill));
        }
    }

    pub(super) fn make_on_arrival(&mut self, request: &mut Inbound) {
        for edit in &self.input {
            make_on_request(edit, &mut request.headers);
            // From here on it is the snippet's word, and no longer the client's.
            request.claims.retain(|claim| !matches!(edit, Edit::Set(name, _) if name == claim));
        }
    }

    pub(in crate::proxy) fn make_on_auth_request(&self, headers: &mut HeaderMap) {
        self.drop_odd_names(headers, &[]);
        self.auth.iter().for_each(|edit| make_on_request(edit, headers));
    }

    /// `vouched` are the headers that an auth service has set.
    pub(in crate::proxy) fn make_on_request(&self, headers: &mut HeaderMap, vouched: &[Editable]) {
        self.drop_odd_names(headers, vouched);
        self.request.iter().for_each(|edit| make_on_request(edit, headers));
    }

    /// Backends of nginx count on never seeing a client's `X_User`, which they would read as `X-User`.
    fn drop_odd_names(&self, headers: &mut HeaderMap, vouched: &[Editable]) {
        let is_odd = |name: &&HeaderName| name.as_str().contains(['_', '.']);
        let is_ours = |name: &HeaderName| {
            vouched.iter().any(|it| it.0 == name)
                || self.input.iter().any(|edit| matches!(edit, Edit::Set(own, _) if own == name))
        };
        let odd = headers.keys().filter(|name| self.drops_odd_names && is_odd(name));
        for name in Vec::from_iter(odd.filter(|name| !is_ours(name)).cloned()) {
            headers.remove(name);
        }
    }

    /// The edits that concern only what a backend has said.
    pub(in crate::proxy) fn make_on_backends_answer(&self, headers: &mut HeaderMap) {
        for edit in &self.answer {
            if let Edit::Hide(name) = edit {
                headers.remove(name);
            }
        }
        if self.answer.iter().any(|edit| matches!(edit, Edit::Replace(..))) {
            for (name, value) in headers.iter_mut() {
                let new = self.replace_in(name, value.as_bytes());
                if let Some(new) = new.and_then(|new| HeaderValue::from_bytes(&new).ok()) {
                    *value = new;
                }
            }
        }
    }

    pub(in crate::proxy) fn make_on_answer(&self, status: StatusCode, headers: &mut HeaderMap) {
        let is_good = matches!(status.as_u16(), 200 | 201 | 204 | 206 | 301..=304 | 307 | 308);
        for edit in &self.answer {
            if !matches!(edit, Edit::Add { is_always: false, .. }) || is_good {
                make(edit, headers);
            }
        }
    }

    fn replace_in(&self, name: &HeaderName, value: &[u8]) -> Option<Vec<u8>> {
        match *name {
            LOCATION => self.replace(Part::Redirect, value),
            REFRESH => {
                let start = value.windows(4).position(|it| it.eq_ignore_ascii_case(b"url="))? + 4;
                Some([&value[..start], &self.replace(Part::Redirect, &value[start..])?].concat())
            }
            SET_COOKIE => {
                let mut pieces = value.split(|&byte| byte == b';');
                let pair = pieces.next().map(<[u8]>::to_vec);
                let attributes =
                    pieces.map(|it| self.replace_attribute(it).unwrap_or_else(|| it.to_vec()));
                Some(Vec::from_iter(pair.into_iter().chain(attributes)).join(&b';'))
            }
            _ => None,
        }
    }

    fn replace_attribute(&self, attribute: &[u8]) -> Option<Vec<u8>> {
        let (name, value) = attribute.split_at(memchr::memchr(b'=', attribute)? + 1);
        let part = match &*name.trim_ascii().to_ascii_lowercase() {
            b"domain=" => Part::CookieDomain,
            b"path=" => Part::CookiePath,
            _ => return None,
        };
        Some([name, &self.replace(part, value.trim_ascii())?].concat())
    }

    /// The first replacement that fits is made.
    fn replace(&self, part: Part, value: &[u8]) -> Option<Vec<u8>> {
        let bare = |domain: &[u8]| domain.strip_prefix(b".").unwrap_or(domain).to_ascii_lowercase();
        self.answer.iter().find_map(|edit| match edit {
            Edit::Replace(own, search, new) if *own == part => match search {
                Search::Text(old) if part == Part::CookieDomain => {
                    let dot = &value[..usize::from(value.starts_with(b"."))];
                    (bare(old) == bare(value))
                        .then(|| [dot, new.strip_prefix(dot).unwrap_or(new)].concat())
                }
                Search::Text(old) => Some([new, value.strip_prefix(&**old)?].concat()),
                Search::Pattern(pattern) => {
                    let mut replaced = Vec::new();
                    pattern.regex().captures(value)?.expand(new, &mut replaced);
                    Some(replaced)
                }
            },
            _ => None,
        })
    }
}

fn fill(edit: &Edit, variables: &Variables) -> Filled {
    let fill = |text| variables.fill(text);
    match edit {
        Edit::Set(name, value) => Edit::Set(name.clone(), fill(value)),
        Edit::Add { name, value, is_always } => {
            Edit::Add { name: name.clone(), value: fill(value), is_always: *is_always }
        }
        Edit::ClearAll(start) => Edit::ClearAll(start.clone()),
        Edit::Hide(name) => Edit::Hide(name.clone()),
        Edit::Replace(part, Search::Text(old), new) => {
            Edit::Replace(*part, Search::Text(fill(old)), fill(new))
        }
        Edit::Replace(part, Search::Pattern(pattern), new) => {
            // These captures are of the answer, so they stay for the regex library to fill in.
            let pieces = new.0.iter().map(|piece| match piece {
                Variable::Capture(number) => Variable::Literal(format!("${{{number}}}").into()),
                other => other.clone(),
            });
            let new = variables.fill(&Text(pieces.collect()));
            Edit::Replace(*part, Search::Pattern(pattern.clone()), new)
        }
    }
}

fn make_on_request(edit: &Filled, headers: &mut HeaderMap) {
    if let Edit::Set(name, _) = edit {
        remove_with_lookalikes(headers, name.as_str());
    }
    make(edit, headers);
}

fn make(edit: &Filled, headers: &mut HeaderMap) {
    let valid = |value: &[u8]| HeaderValue::from_bytes(value).ok().filter(|it| !it.is_empty());
    match edit {
        Edit::Set(name, value) => match valid(value) {
            Some(value) => drop(headers.try_insert(name, value)),
            None => drop(headers.remove(name)),
        },
        Edit::Add { name, value, .. } => drop(valid(value).map(|it| headers.try_append(name, it))),
        Edit::ClearAll(start) => {
            let frames = |name: &HeaderName| name == CONTENT_LENGTH || hop::is_hop_by_hop(name);
            let names =
                headers.keys().filter(|it| it.as_str().starts_with(&**start) && !frames(it));
            Vec::from_iter(names.cloned()).into_iter().for_each(|name| drop(headers.remove(name)));
        }
        Edit::Hide(_) | Edit::Replace(..) => {}
    }
}
